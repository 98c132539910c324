//! `missing-kernel` and `missing-variable` for what host code uses but nothing registers.
//!
//! nvcc takes its list of registrations from its last device pass. For a template instantiation
//! that this pass does not see it registers nothing, and the launcher that it leaves launches a null
//! kernel. The kernel's name is then known from the launcher's symbol, or from an earlier pass that
//! did compile it; failing both, only the call is left.

use foldhash::HashSet;
use rayon::prelude::*;

use super::observation::{Observation, Subject, Wording};
use super::{Cause, Rule, Symbol, Topic, cause};
use crate::gpu::{self, Target};
use crate::model::{Binary, Kind, Module, Runtime, UnregisteredHandle};
use crate::name::{self, Entity};
use crate::text;

static NEVER_COMPILED: Wording = Wording {
    rule: Rule::MissingKernel,
    kind: "null-launch",
    headline: |group| format!("the host can launch {} that no GPU has code for", group.counted("kernel")),
    at_run_time: |_| LAUNCH_FAILURE.into(),
};

static SKIPPED_BY_LAST_PASS: Wording = Wording {
    rule: Rule::MissingKernel,
    kind: "null-launch-by-order",
    headline: |group| format!("the host can launch {} that it does not register", group.counted("kernel")),
    at_run_time: |_| format!("{LAUNCH_FAILURE}, even on a GPU that has the code"),
};

/// The most characters that it takes.
const NAME_IN_A_HEADLINE: usize = 60;
const LAUNCH_FAILURE: &str = "the launch fails with \"invalid device function\"";

const BY_ORDER: [&str; 2] = [
    "nvcc registers only what its last device pass sees, and an #if hides this launch there; so the order of the -gencode options decides",
    "move the #if from around the launch into the kernel's body, or give the last -gencode to a target that has the kernel",
];

const UNREGISTERED_KERNEL: [&str; 2] = [
    "the GPU compiler pass does not see the kernel, or the function is no kernel",
    "define or instantiate it as __global__ outside any #if",
];

const UNREGISTERED_VARIABLE: [&str; 2] = [
    "the GPU compiler pass does not see the variable, or it is an ordinary host variable",
    "define it as __device__ or __constant__ outside any #if, and pass the variable itself",
];

pub fn check(binary: &Binary, found: &mut Vec<Observation>) {
    null_launches(binary, found);
    // What was not followed may have registered anything.
    if binary.gaps.is_empty() && binary.modules.iter().all(|module| module.device.gaps.is_empty()) {
        // A template kernel that nvcc did not register has a null launch for its body.
        let is_told =
            |one: &&UnregisteredHandle| one.kind == Kind::Kernel && !binary.launches.null.is_empty();
        let handles = binary.launches.unregistered.iter().filter(|one| !is_told(one));
        found.extend(handles.filter_map(|handle| unregistered_handle(binary, handle)));
    }
}

fn null_launches(binary: &Binary, found: &mut Vec<Observation>) {
    let first_of_cuda = binary.modules.iter().position(|module| module.runtime == Runtime::Cuda);
    let Some(module) = first_of_cuda.filter(|_| !binary.launches.null.is_empty()) else { return };
    let (mut launchers, mut compiled) = (Vec::new(), Vec::new());
    if binary.gaps.is_empty() {
        launchers = unregistered_launchers(binary);
        compiled = binary
            .modules
            .iter()
            .enumerate()
            .flat_map(|(index, one)| skipped_by_last_pass(index, one))
            .collect();
    }
    let key = |symbol: &Symbol| instantiation(symbol.name.as_bytes());
    if launchers.len() >= binary.launches.null.len() {
        // Every null launch has its name, so other kernels are unregistered for other reasons.
        let launched: HashSet<String> = launchers.iter().filter_map(|name| instantiation(name)).collect();
        let is_launched = |symbol: &Symbol| key(symbol).is_some_and(|key| launched.contains(&key));
        compiled.retain(is_launched);
    }
    let compiled_keys: HashSet<String> = compiled.iter().filter_map(key).collect();
    launchers.retain(|name| instantiation(name).is_none_or(|key| !compiled_keys.contains(&key)));
    if compiled.is_empty() && binary.launches.null.len() > launchers.len() {
        found.push(nameless(binary, module));
    }
    for symbol in compiled {
        let [likely_cause, fix] = BY_ORDER;
        let observation = Observation::of_name(&SKIPPED_BY_LAST_PASS, Runtime::Cuda, symbol);
        found.push(cause::with_cause(observation, Cause::Absent).explained(likely_cause, fix));
    }
    for launcher in launchers {
        let detail = Some("this is its launch code; the kernel was never compiled or registered".into());
        let targets = binary.modules[module].device.targets().into();
        let symbol =
            Symbol { name: text::lossy(launcher).into(), targets, module, detail, ..Symbol::default() };
        found.push(cause::with_cause(
            Observation::of_name(&NEVER_COMPILED, Runtime::Cuda, symbol),
            Cause::Absent,
        ));
    }
}

fn nameless(binary: &Binary, module: usize) -> Observation {
    let message = "the host can launch a template kernel that was never compiled or registered".into();
    let targets = binary.modules[module].device.targets();
    let observation =
        Observation::new(Rule::MissingKernel, "nameless-null-launch", vec![module], targets, message);
    let observation = cause::with_cause(observation, Cause::Absent);
    let places: Vec<String> = binary.launches.null.iter().map(ToString::to_string).collect();
    let place = format!(
        "nvcc left a null launch at {}; an unoptimized build with symbols gives the kernel's name",
        text::briefly_listed(&places)
    );
    observation.advise(Topic::Detail, place).advise(Topic::AtRunTime, LAUNCH_FAILURE)
}

/// The template kernels that a module does not register, and that only some of its targets have.
fn skipped_by_last_pass(index: usize, module: &Module) -> Vec<Symbol> {
    let device = &module.device;
    if module.runtime != Runtime::Cuda {
        return Vec::new();
    }
    let registered: HashSet<&[u8]> = module.registrations.iter().map(|one| one.name).collect();
    let mut holders: Vec<Vec<&Target>> = vec![Vec::new(); device.names.count()];
    for object in &device.objects {
        object.kernels.iter().for_each(|kernel| holders[kernel.name as usize].push(&object.target));
    }
    let all_targets = device.targets();
    let symbol = |(id, holders): (usize, Vec<&Target>)| {
        let name = device.names.get(id.try_into().ok()?);
        let holders = Target::sorted(holders);
        if holders.is_empty() || holders == all_targets || registered.contains(name) {
            return None;
        }
        let name = text::lossy(name);
        name::is_template(&name).then(|| Symbol {
            name: name.into(),
            detail: Some(format!(
                "it was compiled for {}, but not in nvcc's last pass",
                gpu::briefly_listed(&holders)
            )),
            targets: all_targets.clone().into(),
            device_targets: holders.into(),
            module: index,
            ..Symbol::default()
        })
    };
    holders.into_iter().enumerate().filter_map(symbol).collect()
}

/// The same for a kernel and for its launcher.
fn instantiation(name: &[u8]) -> Option<String> {
    Entity::parse(&text::lossy(name)).map(|entity| entity.path_key())
}

fn unregistered_launchers<'a>(binary: &Binary<'a>) -> Vec<&'a [u8]> {
    if binary.launches.template_launchers.is_empty() {
        return Vec::new();
    }
    let registrations = binary.modules.iter().flat_map(|module| &module.registrations);
    let kernels: Vec<_> = registrations.filter(|one| one.is_kernel()).collect();
    let keys: Vec<Option<String>> =
        kernels.par_iter().map(|kernel| instantiation(kernel.host_symbol()?)).collect();
    // A kernel whose host name cannot be read may be the one behind any launcher of its family.
    let unreadable = kernels.iter().zip(&keys).filter(|(_, key)| key.is_none());
    let doubtful: HashSet<String> =
        unreadable.map(|(kernel, _)| name::family(&text::lossy(kernel.name))).collect();
    let registered: HashSet<String> = keys.into_iter().flatten().collect();
    let is_unregistered = |launcher: &&[u8]| {
        let name = text::lossy(launcher);
        name::is_template(&name)
            && !doubtful.contains(&name::family(&name))
            && instantiation(launcher).is_some_and(|key| !registered.contains(&key))
    };
    binary.launches.template_launchers.par_iter().copied().filter(is_unregistered).collect()
}

fn unregistered_handle(binary: &Binary, used: &UnregisteredHandle) -> Option<Observation> {
    let module = binary.modules.iter().position(|module| module.runtime == used.runtime)?;
    let (rule, verb, failure, [likely_cause, fix]) = if used.kind == Kind::Kernel {
        (Rule::MissingKernel, "launches", LAUNCH_FAILURE, UNREGISTERED_KERNEL)
    } else {
        let failure = "the call fails with \"invalid device symbol\"";
        (Rule::MissingVariable, "asks the runtime for", failure, UNREGISTERED_VARIABLE)
    };
    let name = match used.host_symbol {
        Some(symbol) => name::shorten(&name::readable(&text::lossy(symbol)), NAME_IN_A_HEADLINE),
        None => format!("the address {:#x}", used.handle),
    };
    let message = format!("the host {verb} {name}, which nothing registers");
    let targets = binary.modules[module].device.targets();
    let mut observation = Observation::new(rule, "unregistered-handle", vec![module], targets, message);
    observation.subject = Subject::Handle { name, address: used.handle };
    let observation = cause::with_cause(observation, Cause::Absent).explained(likely_cause, fix);
    Some(
        observation
            .advise(Topic::Detail, format!("the call is at {}", used.place))
            .advise(Topic::AtRunTime, failure),
    )
}
