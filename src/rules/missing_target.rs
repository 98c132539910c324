//! `missing-target`. This file judges a package's own code, `side_files` the files that a library
//! loads for each GPU, and `vendors` whether there is any code for the GPU's vendor.

pub mod side_files;
pub mod vendors;

use super::whole::Observed;
use super::{Observation, Rule, Topic};
use crate::coverage::{Assessed, Assessment, Fit, Group, Need, PartKind, requirements_of_code};
use crate::gpu::{self, Driver, Gpu, Platform, Target, Vendor};
use crate::text;

pub fn check(group: &Group, assessment: &Assessment, platform: &Platform, observed: &mut Observed) {
    let gpu = assessment.gpu;
    for one in &assessment.parts {
        let part = one.part;
        if one.standing.fit == Fit::Nothing {
            if one.excuse.is_none() {
                observed.add(&part.origin, no_code(group, one, gpu));
            }
            continue;
        }
        if let Some(family) = part.family
            && let Some(lack) = family.lack_for(&platform.modes(gpu))
        {
            observed.add(&part.origin, side_files::lacking(family, lack, gpu));
        }
        if one.standing.is_usable() && (part.kind == PartKind::Registered || one.is_main) {
            let path = &part.file.origin.path;
            observed.notes.extend(notes(one, gpu).into_iter().map(|note| (path.clone(), note)));
        }
    }
}

fn no_code(group: &Group, one: &Assessed, gpu: &Gpu) -> Observation {
    let part = one.part;
    let message = match part.kind {
        PartKind::Registered if !one.standing.loads.is_empty() => {
            format!("the main code has nothing for {gpu}")
        }
        PartKind::Registered | PartKind::Folder => format!("there is no code for {gpu}"),
        PartKind::Embedded => format!("none of the device code in its data is for {gpu}"),
    };
    let modules = one.standing.lacking.iter().flat_map(|build| build.modules.iter().copied()).collect();
    let built = part.targets_of(one.standing.lacking.iter().copied());
    let has_only_variables =
        part.file.variables > 0 && part.file.modules.iter().all(|module| module.kernels == 0);
    let failing = if has_only_variables { "uses of its variables" } else { "launches" };
    let observation =
        Observation::new(Rule::MissingTarget, "no-code", modules, vec![gpu.target().clone()], message)
            .advise(Topic::BuiltFor, text::all_listed(&built))
            .advise(Topic::AtRunTime, format!("{failing} fail with {}", symptom(gpu.vendor())));
    if part.builds.iter().all(|build| build.example.container.split) {
        // A split library's code for each GPU comes in a package of its own.
        let advice = format!(
            "install the package with its kpack archive for {}, from the same build",
            gpu.target().processor()
        );
        return observation.advise(Topic::IfInstalled, advice);
    }
    let observation = observation.advise(Topic::Fix, format!("build with {}", flags_for(gpu)));
    let other_build = group
        .package
        .map(|_| format!("install a build of {} that has {}", group.name(), gpu.target().processor()));
    let ways: Vec<String> = other_build.into_iter().chain(override_advice(gpu, &built)).collect();
    if ways.is_empty() { observation } else { observation.advise(Topic::IfInstalled, ways.join(", or ")) }
}

pub fn override_advice(gpu: &Gpu, built: &[Target]) -> Option<String> {
    let (version, sibling) = gpu::override_for(gpu, built)?;
    Some(format!("set HSA_OVERRIDE_GFX_VERSION={version} to run the code for {}", sibling.processor()))
}

fn symptom(vendor: Vendor) -> &'static str {
    match vendor {
        Vendor::Nvidia => "\"no kernel image is available for execution on the device\"",
        Vendor::Amd => "\"invalid device function\", \"device kernel image is invalid\" or a missing symbol",
    }
}

fn flags_for(gpu: &Gpu) -> String {
    let id = gpu.target();
    match id.capability() {
        Some(capability) => format!(
            "-gencode arch=compute_{0},code=sm_{0}, or {0} in CMake's CUDA_ARCHITECTURES",
            capability.number
        ),
        None => format!("--offload-arch={id}, or {id} in CMake's HIP_ARCHITECTURES or GPU_TARGETS"),
    }
}

fn notes(one: &Assessed, gpu: &Gpu) -> Vec<String> {
    let mut notes = Vec::new();
    let worse = &one.standing.worse_modes;
    if !worse.is_empty() && gpu.vendor() == Vendor::Amd {
        notes.push(format!("it runs on {gpu}, but not in the mode {}", described(worse, gpu.modes().len())));
    }
    let compiled = one
        .standing
        .loads
        .iter()
        .filter(|load| load.code.target.compiles_at_load() && load.code.target != *gpu.target());
    let targets = Target::sorted(compiled.clone().map(|load| &load.code.target));
    if one.standing.fit == Fit::Jit && !targets.is_empty() {
        let needs = compiled.flat_map(|load| requirements_of_code(load.build.example, load.code));
        let since = needs.filter(|one| matches!(one.need, Need::Ptx(_))).filter_map(|one| one.since).max();
        let since = since.map_or_else(String::new, |cuda| format!(", from {} on", Driver::describe(cuda)));
        let form = match gpu.vendor() {
            Vendor::Amd => "SPIR-V",
            Vendor::Nvidia => "PTX",
        };
        notes.push(format!(
            "{gpu} is served by {form} ({}), which the driver will compile at load{since}",
            gpu::all_listed(&targets)
        ));
    }
    notes
}

/// The one setting that the failing modes share, if that says it all.
fn described(failing: &[Target], modes: usize) -> String {
    for feature in gpu::FEATURES {
        if let Some(on) = failing[0].feature(feature)
            && failing.iter().all(|mode| mode.feature(feature) == Some(on))
            && 2 * failing.len() == modes
        {
            return Target::new(failing[0].processor()).with_feature(feature, on).to_string();
        }
    }
    text::all_listed(failing)
}
