//! `missing-target`.

use super::whole::Observed;
use super::{Observation, Rule, Topic};
use crate::coverage::{Assessed, Assessment, Fit, Group, Need, Part, PartKind, requirements_of_code};
use crate::gpu::{self, Driver, Gpu, Platform, Target, Vendor};
use crate::input::Origin;
use crate::inventory::side_files::Lack;
use crate::inventory::{Family, File, Inventory, ModuleFacts};
use crate::model::Loading;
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
            observed.add(&part.origin, no_side_files(family, lack, gpu));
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
    let observation =
        Observation::new(Rule::MissingTarget, "no-code", modules, vec![gpu.target().clone()], message)
            .advise(Topic::BuiltFor, text::all_listed(&built))
            .advise(Topic::AtRunTime, format!("launches fail with {}", symptom(gpu.vendor())));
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

fn no_side_files(family: &Family, lack: Lack, gpu: &Gpu) -> Observation {
    let what = match lack {
        Lack::Everything => "files",
        Lack::Catalogue => "TensileLibrary catalogue",
        Lack::Code => "code objects",
    };
    let message = format!("{} has no {what} for {gpu} in {}", family.library.name, family.folder);
    let mut observation = side_file_observation(family, vec![gpu.target().clone()], message);
    let present = Target::by_age(family.targets());
    if !present.is_empty() {
        observation =
            observation.advise(Topic::Detail, format!("the folder serves {}", text::all_listed(&present)));
    }
    match override_advice(gpu, &present) {
        Some(advice) => observation.advise(Topic::IfInstalled, format!("or {advice}")),
        None => observation,
    }
}

fn side_file_observation(family: &Family, targets: Vec<Target>, message: String) -> Observation {
    let library = family.library;
    Observation::new(Rule::MissingTarget, "side-files", Vec::new(), targets, message)
        .advise(
            Topic::AtRunTime,
            format!("{} aborts at its first use: it cannot read its TensileLibrary", library.name),
        )
        .advise(Topic::Fix, "ship the whole folder with the library")
        .advise(
            Topic::IfInstalled,
            format!(
                "install the package with these files, or set {} to a folder that has them",
                library.variable
            ),
        )
}

/// Without its folder, a library serves none of the GPUs that it was built for.
pub fn check_side_files_exist(part: &Part, observed: &mut Observed) {
    if let Some(family) = part.family.filter(|family| family.targets().is_empty()) {
        let message =
            format!("{} has its per-GPU files for no GPU in {}", family.library.name, family.folder);
        observed.add(&part.origin, side_file_observation(family, Target::sorted(&part.targets()), message));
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
            text::all_listed(&targets)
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

/// A GPU needs some code of its vendor: in each package that was named, and in the input as a whole.
pub fn check_vendors(inventory: &Inventory, input: &Origin, platform: &Platform, observed: &mut Observed) {
    let everything =
        || inventory.files.iter().chain(&inventory.without_gpu_code).chain(&inventory.unreadable);
    let has_split_files =
        inventory.files.iter().flat_map(|file| &file.modules).any(|module| module.container.split);
    for package in &inventory.named_packages {
        let is_inside = |file: &&File| file.origin.outer_path() == package.path;
        let files: Vec<&File> = everything().filter(is_inside).collect();
        // The device half of a split package holds only kpack archives, which count as the host half's.
        if !(files.is_empty() && has_split_files) {
            // Packages that are named together need baseline entries of their own.
            let installed =
                if inventory.named_packages.len() > 1 { package.name.clone() } else { String::new() };
            let origin = Origin { path: package.path.clone(), installed, ..Origin::default() };
            check_scope(&files, "the package", &origin, platform, observed);
        }
    }
    if inventory.named_packages.is_empty() {
        check_scope(&Vec::from_iter(everything()), "the input", input, platform, observed);
    }
}

fn check_scope(files: &[&File], scope: &str, origin: &Origin, platform: &Platform, observed: &mut Observed) {
    let is_read = |file: &&File| file.gaps.is_empty() || !file.modules.is_empty();
    if !files.is_empty() && !files.iter().any(is_read) {
        return;
    }
    let modules = || files.iter().flat_map(|file| &file.modules);
    // SYCL's code may be for any GPU, and no rule judges it.
    if files.iter().any(|file| file.has_sycl) {
        return;
    }
    let is_served = |gpu: &Gpu| {
        let loads = |module: &ModuleFacts| gpu.modes().iter().any(|mode| module.chosen_by(mode).is_some());
        modules()
            .any(|module| module.is_for(gpu.vendor()) && (module.loading != Loading::Idle || loads(module)))
    };
    let scope =
        if files.iter().all(is_read) { scope.into() } else { format!("what could be read of {scope}") };
    for vendor in Vendor::ALL {
        let runtime = match vendor {
            Vendor::Amd => "HIP",
            Vendor::Nvidia => "CUDA",
        };
        let gpus: Vec<&Gpu> =
            platform.gpus.iter().filter(|gpu| gpu.vendor() == vendor && !is_served(gpu)).collect();
        if gpus.is_empty() {
            continue;
        }
        let names = text::listed(&Vec::from_iter(gpus.iter().map(ToString::to_string)), 6);
        let message = match modules().next() {
            Some(_) => format!("{scope} has no {runtime} code for {names}"),
            None => format!("{scope} has no GPU code at all, so none for {names}"),
        };
        let targets = Target::sorted(gpus.iter().map(|gpu| gpu.target()));
        let mut observation =
            Observation::new(Rule::MissingTarget, "no-vendor", Vec::new(), targets, message);
        if modules().next().is_none() {
            observation = observation.advise(
                Topic::LikelyCause,
                "it is a build for the CPU, or compiles its kernels at run time, which cannot be checked",
            );
        }
        observed.add(origin, observation);
    }
}
