//! A library that lacks the files that it loads for each GPU.

use super::override_advice;
use crate::coverage::Part;
use crate::gpu::{Gpu, Target};
use crate::inventory::Family;
use crate::inventory::side_files::Lack;
use crate::rules::whole::Observed;
use crate::rules::{Observation, Rule, Topic};
use crate::text;

pub fn lacking(family: &Family, lack: Lack, gpu: &Gpu) -> Observation {
    let what = match lack {
        Lack::Everything => "files",
        Lack::Catalogue => "TensileLibrary catalogue",
        Lack::Code => "code objects",
    };
    let message = format!("{} has no {what} for {gpu} in {}", family.library.name, family.folder);
    let mut observation = observe(family, vec![gpu.target().clone()], message);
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

fn observe(family: &Family, targets: Vec<Target>, message: String) -> Observation {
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
pub fn check_any_exist(part: &Part, observed: &mut Observed) {
    if let Some(family) = part.family.filter(|family| family.targets().is_empty()) {
        let message =
            format!("{} has its per-GPU files for no GPU in {}", family.library.name, family.folder);
        observed.add(&part.origin, observe(family, Target::sorted(&part.targets()), message));
    }
}
