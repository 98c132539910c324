//! What to tell someone whose package does not serve a GPU.

use super::label;
use crate::coverage::Requirement;
use crate::gpu::{Driver, Gpu, Target, Vendor, Version};
use crate::rules::{self, Finding};
use crate::text;

const TARGETS_SHOWN: usize = 12;

/// The GPUs that call for each kind of advice.
#[derive(Default)]
pub struct Remedies<'r> {
    pub lacking: Vec<&'r Gpu>,
    pub too_old: Vec<(&'r Gpu, Option<Requirement>)>,
    pub compiled: Vec<(&'r Gpu, Version)>,
    pub broken: Vec<(&'r Gpu, &'r Finding)>,
}

impl Remedies<'_> {
    pub fn sentences(&self, package: &str, built_for: &[Target]) -> Vec<String> {
        let mut sentences = Vec::new();
        if !self.lacking.is_empty() {
            let wanted = Target::by_age(
                self.lacking.iter().map(|gpu| Target::new(gpu.target().processor())).collect(),
            );
            let is_nvidia = built_for.iter().all(|target| target.vendor() == Vendor::Nvidia);
            let without_ptx =
                if is_nvidia && built_for.iter().all(Target::is_machine_code) { ", without PTX" } else { "" };
            let built =
                if built_for.is_empty() { "no GPU".into() } else { text::listed(built_for, TARGETS_SHOWN) };
            sentences.push(format!(
                "{package} is built for {built}{without_ptx}. Install a build that has {}.",
                text::all_listed(&wanted)
            ));
            for gpu in &self.lacking {
                sentences.extend(
                    rules::override_advice(gpu, built_for)
                        .map(|advice| format!("On {gpu}, you can also {advice}.")),
                );
            }
        }
        for same in self.too_old.chunk_by(|one, other| one.1 == other.1) {
            let gpus = labels(same);
            sentences.push(match &same[0] {
                (gpu, Some(Requirement { since: Some(since), need, .. })) => {
                    format!(
                        "On {gpus}, {package} needs support for {}: {}, or install an older build.",
                        rules::describe_need(need),
                        rules::upgrade_advice(gpu.vendor(), *since)
                    )
                }
                _ => format!(
                    "On {gpus}, {package} cannot be loaded by this release; `fatlint check` says why."
                ),
            });
        }
        for same in self.compiled.chunk_by(|one, other| one.1 == other.1) {
            let gpus = labels(same);
            let runtime = match same[0].0.vendor() {
                Vendor::Amd => format!("ROCm {}", same[0].1),
                Vendor::Nvidia => Driver::describe(same[0].1),
            };
            sentences
                .push(format!("On {gpus}, {package} is compiled at load, which takes {runtime} or later."));
        }
        for same in self.broken.chunk_by(|one, other| std::ptr::eq(one.1, other.1)) {
            let (gpus, error) = (labels(same), same[0].1);
            let file = text::path::file_name(&error.path);
            sentences.push(format!(
                "On {gpus}, {package} has a {} error in {file}: {}. `fatlint check --gpu {}` says more.",
                error.rule,
                error.message,
                same[0].0.target()
            ));
        }
        sentences
    }
}

fn labels<T>(gpus: &[(&Gpu, T)]) -> String {
    text::all_listed(&Vec::from_iter(gpus.iter().map(|(gpu, _)| label(gpu))))
}
