//! `runtime-too-old`.

use std::collections::BTreeMap;

use super::Rule;
use super::observation::Observation;
use super::view::{Set, View};
use crate::gpu::{self, Release, Requirement};

pub fn check(view: &View, release: Option<Release>, found: &mut Vec<Observation>) {
    let Some(release) = release else { return };
    let mut unmet: BTreeMap<Requirement, Set> = BTreeMap::new();
    for (index, object) in view.objects(&view.loaded) {
        for requirement in
            gpu::requirements(&view.module.device, object).into_iter().filter(|needed| needed.since > release)
        {
            unmet.entry(requirement).or_default().insert(index);
        }
    }
    for (Requirement { since, exact, what, fix }, objects) in unmet {
        let needs = if exact { format!("{since} or later") } else { format!("{since} at the least") };
        let message = format!("ROCm {release} cannot read {what}, which needs {needs}");
        let observation =
            Observation::new(Rule::RuntimeTooOld, vec![view.index], view.targets(&objects).to_vec(), message);
        found.push(observation.with_notes([
            "at run time: launches fail as if there were no code for the GPU".into(),
            format!("fix: {fix}"),
        ]));
    }
}
