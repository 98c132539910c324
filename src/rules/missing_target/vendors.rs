//! An input or a package that has no code at all for a GPU's vendor.

use foldhash::HashMap;

use crate::gpu::{Gpu, Platform, Target, Vendor};
use crate::input::Origin;
use crate::inventory::{File, Inventory, ModuleFacts};
use crate::model::Loading;
use crate::rules::whole::Observed;
use crate::rules::{Observation, Rule, Topic};
use crate::text;

/// A GPU needs some code of its vendor: in each package that was named, and in the input as a whole.
pub fn check(inventory: &Inventory, input: &Origin, platform: &Platform, observed: &mut Observed) {
    if platform.gpus.is_empty() {
        return;
    }
    let everything = inventory.files.iter().chain(&inventory.without_gpu_code).chain(&inventory.unreadable);
    if inventory.named_packages.is_empty() {
        return check_scope(&Vec::from_iter(everything), "the input", input, platform, observed);
    }
    let mut by_package: HashMap<&str, Vec<&File>> = HashMap::default();
    for file in everything {
        by_package.entry(file.origin.outer_path()).or_default().push(file);
    }
    let has_split_files =
        inventory.files.iter().flat_map(|file| &file.modules).any(|module| module.container.split);
    for package in &inventory.named_packages {
        let files = by_package.get(package.path.as_str()).map_or(&[][..], Vec::as_slice);
        // The device half of a split package holds only kpack archives, which count as the host half's.
        if files.is_empty() && has_split_files {
            continue;
        }
        // Packages that are named together need baseline entries of their own.
        let installed = if inventory.named_packages.len() > 1 { package.name.clone() } else { String::new() };
        let origin = Origin { path: package.path.clone(), installed, ..Origin::default() };
        check_scope(files, "the package", &origin, platform, observed);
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
        let names =
            text::listed(&Vec::from_iter(gpus.iter().map(ToString::to_string)), text::TARGETS_IN_A_LINE);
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
