//! `missing-kernel` for kernels that nvcc's host code can launch but that nothing registers.
//!
//! nvcc takes its list of registrations from a device pass. For a template instantiation that only
//! the host pass sees it registers nothing, and the launch wrapper that it leaves launches a null
//! kernel. The wrapper's symbol names the kernel; once inlined or stripped, only the call is left.

use foldhash::HashSet;
use rayon::prelude::*;

use super::Symbol;
use super::observation::{Observation, Wording};
use super::{Cause, Rule, Topic, cause};
use crate::model::{Binary, Runtime};
use crate::name::{self, Entity};
use crate::text;

static WORDING: Wording = Wording {
    rule: Rule::MissingKernel,
    kind: "null-launch",
    headline: |group| format!("the host can launch {} that no GPU has code for", group.counted("kernel")),
    at_run_time: |_| FAILURE.into(),
};

const FAILURE: &str = "the launch fails with \"invalid device function\"";

pub fn check(binary: &Binary, found: &mut Vec<Observation>) {
    let Some(module) = binary.modules.iter().position(|module| module.runtime == Runtime::Cuda) else {
        return;
    };
    let can_name = !binary.launches.wrappers.is_empty() && binary.gaps.is_empty();
    let wrappers = if can_name { unregistered(binary) } else { Vec::new() };
    if binary.launches.null.len() > wrappers.len() {
        found.push(nameless(binary, module));
    }
    for wrapper in wrappers {
        let detail = Some("this is its launch code; the kernel was never compiled or registered".into());
        let targets = binary.modules[module].device.targets().into();
        let symbol =
            Symbol { name: text::lossy(wrapper).into(), targets, module, detail, ..Symbol::default() };
        found.push(cause::with_cause(Observation::of_name(&WORDING, Runtime::Cuda, symbol), Cause::Absent));
    }
}

fn nameless(binary: &Binary, module: usize) -> Observation {
    let message = "the host can launch a template kernel that was never compiled or registered".into();
    let targets = binary.modules[module].device.targets();
    let observation =
        Observation::new(Rule::MissingKernel, "nameless-null-launch", vec![module], targets, message);
    let observation = cause::with_cause(observation, Cause::Absent);
    let place = format!(
        "nvcc left a null launch at {}; an unoptimized build with symbols gives the kernel's name",
        text::listed(&binary.launches.null, 4)
    );
    observation.advise(Topic::Detail, place).advise(Topic::AtRunTime, FAILURE)
}

fn unregistered<'a>(binary: &Binary<'a>) -> Vec<&'a [u8]> {
    let instantiation = |name: &[u8]| Entity::parse(&text::lossy(name)).map(|entity| entity.path_key());
    let kernels: Vec<_> = binary
        .modules
        .iter()
        .flat_map(|module| &module.registrations)
        .filter(|one| one.is_kernel())
        .collect();
    let keys: Vec<Option<String>> =
        kernels.par_iter().map(|kernel| instantiation(kernel.host_symbol()?)).collect();
    // A kernel whose host name cannot be read may be the one behind any wrapper of its family.
    let unreadable = kernels.iter().zip(&keys).filter(|(_, key)| key.is_none());
    let doubtful: HashSet<String> =
        unreadable.map(|(kernel, _)| name::family(&text::lossy(kernel.name))).collect();
    let registered: HashSet<String> = keys.into_iter().flatten().collect();
    let is_unregistered = |wrapper: &&[u8]| {
        let name = text::lossy(wrapper);
        name::is_template(&name)
            && !doubtful.contains(&name::family(&name))
            && instantiation(wrapper).is_some_and(|key| !registered.contains(&key))
    };
    binary.launches.wrappers.par_iter().copied().filter(is_unregistered).collect()
}
