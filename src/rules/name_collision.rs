//! `name-collision`.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::observation::{self, Observation, Wording};
use super::{Rule, Symbol};
use crate::gpu::Target;
use crate::model::{Binary, Registration};
use crate::{name, text};

static ONE_NAME: Wording = Wording {
    rule: Rule::NameCollision,
    kind: "one-name",
    headline: |group| format!("the host registers {} for two different things", group.counted("name")),
    at_run_time: |_| {
        "no error for kernels: one runs in place of the other. Variables share their data".into()
    },
};

static ONE_HANDLE: Wording = Wording {
    rule: Rule::NameCollision,
    kind: "one-handle",
    headline: |group| {
        format!("the host registers {} for a handle that already has another", group.counted("name"))
    },
    at_run_time: |_| {
        "for a kernel no error, and the first name's code runs; for a variable, an abort at start-up".into()
    },
};

const SHARED_NAME: [&str; 2] = [
    "two local types or lambdas mangle alike in the name that the host registers",
    "give the types distinct names, or move them out of the function",
];

const SHARED_HANDLE: [&str; 2] = [
    "two entities have one name in the host's C++ ABI, or the linker folded their handles",
    "give them distinct names, or link without identical code folding",
];

const PROFILING_PREFIX: &[u8] = b"__llvm_profile_";

pub fn check(binary: &Binary, found: &mut Vec<Observation>) {
    // The runtime's table of handles spans modules; its tables of names do not.
    let mut by_handle: HashMap<u64, &Registration> = HashMap::default();
    for (index, module) in binary.modules.iter().enumerate() {
        let mut by_name: HashMap<&[u8], &Registration> =
            HashMap::with_capacity_and_hasher(module.registrations.len(), Default::default());
        let (mut reported, mut targets) = (HashSet::default(), None);
        for registration in module.registrations.iter().filter(|registration| must_be_unique(registration)) {
            let namesake = *by_name.entry(registration.name).or_insert(registration);
            let owner = *by_handle.entry(registration.handle).or_insert(registration);
            let identity = |one: &Registration| name::identity(&text::lossy(one.name));
            let (detail, wording, [likely_cause, fix]) = if namesake.handle != registration.handle {
                let [first, second] = [namesake, registration].map(handle);
                (
                    format!("the handles {first} and {second} are both registered under it"),
                    &ONE_NAME,
                    SHARED_NAME,
                )
            } else if owner.name != registration.name && identity(owner) != identity(registration) {
                let detail = format!("its handle is already registered as {}", briefly(owner.name));
                (detail, &ONE_HANDLE, SHARED_HANDLE)
            } else {
                continue;
            };
            if reported.insert(registration.name) {
                let targets: &Arc<[Target]> = targets.get_or_insert_with(|| module.device.targets().into());
                let symbol = Symbol {
                    detail: Some(detail),
                    ..observation::symbol(index, registration, targets.clone())
                };
                found
                    .push(Observation::of_name(wording, module.runtime, symbol).explained(likely_cause, fix));
            }
        }
    }
}

/// Variables without a size share their addresses with whatever follows. Clang's profiling registers
/// its own variables once for each source, each time with a new handle.
fn must_be_unique(registration: &Registration) -> bool {
    registration.size != Some(0) && !registration.name.starts_with(PROFILING_PREFIX)
}

fn handle(registration: &Registration) -> String {
    let own_name = registration.host_symbol().filter(|symbol| *symbol != registration.name);
    own_name.map_or_else(|| format!("at {:#x}", registration.handle), briefly)
}

fn briefly(name: &[u8]) -> String {
    const WIDTH: usize = 72;
    name::shorten(&name::readable(&text::lossy(name)), WIDTH)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;

    #[test]
    fn the_profilers_variables_may_have_many_handles() {
        let variable = |name: &'static str| Registration::new(Kind::Variable, name.as_bytes(), 8, Some(8));
        assert!(!must_be_unique(&variable("__llvm_profile_raw_version")));
        assert!(must_be_unique(&variable("profile_raw_version")));
    }
}
