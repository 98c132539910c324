//! The stage for the whole input: the rules that need more than one open file.

use rayon::prelude::*;

use super::{Observation, interposed_kernel, missing_target, runtime_too_old, uneven_targets};
use crate::coverage::{self, Assessment, Group};
use crate::gap::Gap;
use crate::gpu::Platform;
use crate::input::Origin;
use crate::inventory::Inventory;
use crate::settings::Settings;

#[derive(Default)]
pub struct Observed {
    pub observations: Vec<(Origin, Observation)>,
    /// What is worth saying but is no fault, by the path of its file.
    pub notes: Vec<(String, String)>,
    /// What these rules needed and could not read, likewise.
    pub gaps: Vec<(String, Gap)>,
}

impl Observed {
    pub(super) fn add(&mut self, origin: &Origin, observation: Observation) {
        self.observations.push((origin.clone(), observation));
    }
}

/// `input` is what a finding about the input as a whole points at.
pub fn apply(inventory: &Inventory, input: &Origin, settings: &Settings, platform: &Platform) -> Observed {
    let groups = coverage::groups(inventory);
    let (of_groups, mut all) = rayon::join(
        || groups.par_iter().map(|group| judge(group, platform)).collect::<Vec<Observed>>(),
        || interposed_kernel::across_files(&inventory.linked, settings, platform),
    );
    for observed in of_groups {
        all.observations.extend(observed.observations);
        all.notes.extend(observed.notes);
        all.gaps.extend(observed.gaps);
    }
    missing_target::vendors::check(inventory, input, platform, &mut all);
    all
}

fn judge(group: &Group, platform: &Platform) -> Observed {
    let mut observed = Observed::default();
    let assessments: Vec<Assessment> =
        platform.gpus.iter().filter_map(|gpu| Assessment::of(group, gpu, platform)).collect();
    uneven_targets::check(&assessments, &mut observed);
    for assessment in &assessments {
        missing_target::check(group, assessment, platform, &mut observed);
        runtime_too_old::check(group, assessment, platform, &mut observed);
    }
    // For a vendor of which no GPU was named, the question is about all that the code is built for.
    for part in group.parts.iter().filter(|part| !platform.has_gpu_of(part.vendor)) {
        missing_target::side_files::check_any_exist(part, &mut observed);
        uneven_targets::check_own_targets(part, &mut observed);
    }
    runtime_too_old::check_own_targets(group, platform, &mut observed);
    observed
}
