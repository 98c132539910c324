//! `runtime-too-old`.

use std::collections::BTreeMap;

use super::Rule;
use super::observation::Observation;
use super::view::{Set, View};
use crate::gpu::{Release, Requirement, release};
use crate::model::{CodeFormat, CodeObject, DeviceCode};

pub fn check(view: &View, release: Option<Release>, found: &mut Vec<Observation>) {
    let Some(release) = release else { return };
    let mut unmet: BTreeMap<Requirement, Set> = BTreeMap::new();
    for (index, object) in view.objects(&view.loaded) {
        for requirement in
            requirements(&view.module.device, object).into_iter().filter(|needed| needed.since > release)
        {
            unmet.entry(requirement).or_default().insert(index);
        }
    }
    for (Requirement { since, exact, what, fix }, objects) in unmet {
        let needs = if exact { format!("{since} or later") } else { format!("{since} at the least") };
        let message = format!("ROCm {release} cannot read {what}, which needs {needs}");
        let observation = Observation::new(
            Rule::RuntimeTooOld,
            what,
            vec![view.index],
            view.targets(&objects).to_vec(),
            message,
        );
        found.push(
            observation
                .advise(super::Topic::AtRunTime, "launches fail as if there were no code for the GPU")
                .advise(super::Topic::Fix, fix),
        );
    }
}

pub fn requirements(device: &DeviceCode, object: &CodeObject) -> Vec<Requirement> {
    let from = |since, what, fix| Requirement { since, exact: true, what, fix };
    let after_6_3 = |what, fix| Requirement { since: release(6, 4), exact: false, what, fix };
    let older_code = "build with a lower -mcode-object-version";
    let own_gpus = "build for each GPU by its own name";
    let code = match object.format {
        Some(CodeFormat::Amdgpu { version: 4 }) => Some(from(release(4, 1), "code object v4", older_code)),
        Some(CodeFormat::Amdgpu { version: 5 }) => Some(from(release(5, 2), "code object v5", older_code)),
        Some(CodeFormat::Amdgpu { version: 6 }) => Some(from(release(6, 2), "code object v6", older_code)),
        Some(CodeFormat::Amdgpu { version: 7.. }) => Some(after_6_3("a code object past v6", older_code)),
        _ => None,
    };
    let compression = device.container.compressed_version.map(|version| match version {
        ..=2 => from(release(6, 2), "a compressed bundle", "build without --offload-compress"),
        _ => after_6_3(
            "compressed bundle header v3",
            "build with COMPRESSED_BUNDLE_FORMAT_VERSION=2 in the environment",
        ),
    });
    let generic = object.target.is_generic().then(|| after_6_3("a generic target", own_gpus));
    let spirv = object.target.is_spirv().then(|| after_6_3("SPIR-V", own_gpus));
    let split = device.container.split.then(|| after_6_3("a kpack archive", "ship the binary unsplit"));
    [code, compression, generic, spirv, split].into_iter().flatten().collect()
}
