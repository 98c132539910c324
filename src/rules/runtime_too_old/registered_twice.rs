//! The one form of `runtime-too-old` that is about names, and so runs while their file is open.

use foldhash::HashSet;

use super::upgrade;
use crate::gpu::{Platform, Release, Vendor};
use crate::model::{Binary, Kind, Runtime};
use crate::rules::observation::{self, Wording};
use crate::rules::{Observation, Rule, Topic};

static REGISTERED_TWICE: Wording = Wording {
    rule: Rule::RuntimeTooOld,
    kind: "registered-twice",
    headline: |group| {
        format!("the host registers {} twice, which ROCm takes only from 6.3 on", group.counted("variable"))
    },
    at_run_time: |_| "an abort at start-up with \"Cannot register Static Global Var\"".into(),
};

/// With -fgpu-rdc, each source that uses an inline or template variable registers the one shadow.
pub fn check(binary: &Binary, platform: &Platform, found: &mut Vec<Observation>) {
    let Some((since, _)) = Release::first_to_read("variable-twice") else { return };
    if platform.runtime_version(Vendor::Amd).is_none_or(|release| release >= since) {
        return;
    }
    let mut seen = HashSet::default();
    for (index, module) in
        binary.modules.iter().enumerate().filter(|(_, module)| module.runtime == Runtime::Hip)
    {
        for variable in
            module.registrations.iter().filter(|one| one.kind == Kind::Variable && one.size != Some(0))
        {
            if !seen.insert((variable.handle, variable.name)) {
                let symbol = observation::symbol(index, variable, module.device.targets().into());
                let observation = Observation::of_name(&REGISTERED_TWICE, module.runtime, symbol).explained(
                    "it is an inline or template variable that several -fgpu-rdc sources use",
                    "define it in one source, and declare it extern in the others",
                );
                found.push(observation.advise(Topic::IfInstalled, upgrade(Vendor::Amd, since)));
            }
        }
    }
}
