//! `missing-target`.

use super::Rule;
use super::observation::Observation;
use crate::gpu::Platform;
use crate::gpu::{self, Gpu, Target};
use crate::model::{Binary, Form, Module};
use crate::text;

/// The modules that a GPU needs code from. One that could not be read has its own report.
fn needed<'m, 'a>(binary: &'m Binary<'a>, gpu: &Gpu) -> Vec<(usize, &'m Module<'a>)> {
    let counts = |module: &Module| {
        module.is_for(gpu.vendor())
            && module.loading == crate::model::Loading::Registered
            && !module.device.is_incomplete()
    };
    binary.modules.iter().enumerate().filter(|(_, module)| counts(module)).collect()
}

pub fn check(binary: &Binary, platform: &Platform, found: &mut Vec<Observation>, notes: &mut Vec<String>) {
    // A folder of bare code objects has one for each GPU; `Coverage` judges them together.
    for gpu in platform.gpus.iter().filter(|_| binary.form != Form::DeviceOnly) {
        let modules = needed(binary, gpu);
        let unserved = |mode: &Target| -> Vec<usize> {
            modules
                .iter()
                .filter(|(_, module)| module.device.chosen_by(mode).is_none())
                .map(|(index, _)| *index)
                .collect()
        };
        let modes: Vec<(Target, Vec<usize>)> =
            gpu.modes().into_iter().map(|mode| (mode.clone(), unserved(&mode))).collect();
        let Some((best, lacking)) = modes.iter().min_by_key(|(_, lacking)| lacking.len()) else { continue };
        if !lacking.is_empty() {
            found.push(missing(binary, gpu, lacking, modules.len()));
            continue;
        }
        let failing: Vec<&Target> =
            modes.iter().filter(|(_, lacking)| !lacking.is_empty()).map(|(mode, _)| mode).collect();
        if !failing.is_empty() {
            notes.push(format!("it runs on {gpu}, but not in the mode {}", described(&failing, modes.len())));
        }
        let chosen = modules
            .iter()
            .filter_map(|(_, module)| Some(&module.device.objects[module.device.chosen_by(best)?].target));
        let compiled =
            Target::sorted(chosen.filter(|target| target.compiles_at_load() && *target != gpu.target()));
        if !compiled.is_empty() {
            let kind = if gpu.vendor() == gpu::Vendor::Nvidia { "PTX" } else { "SPIR-V" };
            notes.push(format!(
                "{gpu} is served by {kind} ({}), which the driver will compile at load",
                text::all_listed(&compiled)
            ));
        }
    }
}

/// The one setting that the failing modes share, if that says it all.
fn described(failing: &[&Target], modes: usize) -> String {
    let shared = gpu::FEATURES.iter().find_map(|feature| {
        let on = failing[0]
            .feature(feature)
            .filter(|on| failing.iter().all(|mode| mode.feature(feature) == Some(*on)))?;
        (2 * failing.len() == modes)
            .then(|| Target::new(failing[0].processor()).with_feature(feature, on).to_string())
    });
    shared.unwrap_or_else(|| text::all_listed(failing))
}

fn missing(binary: &Binary, gpu: &Gpu, lacking: &[usize], modules: usize) -> Observation {
    let built = Target::sorted(
        lacking.iter().flat_map(|index| &binary.modules[*index].device.objects).map(|object| &object.target),
    );
    let message = match lacking.len() {
        all if all == modules => format!("there is no code for {gpu}"),
        some => {
            format!("{some} of {modules} modules {} no code for {gpu}", text::agreeing(some, "has", "have"))
        }
    };
    let id = gpu.target();
    let (symptom, fix) = match id.capability() {
        Some(capability) => (
            "\"no kernel image is available for execution on the device\"",
            format!(
                "-gencode arch=compute_{0},code=sm_{0}, or {0} in CMake's CUDA_ARCHITECTURES",
                capability.number
            ),
        ),
        None => (
            "\"invalid device function\", \"device kernel image is invalid\" or a missing symbol",
            format!("--offload-arch={id}, or {id} in CMake's HIP_ARCHITECTURES or GPU_TARGETS"),
        ),
    };
    Observation::new(Rule::MissingTarget, "file", lacking.to_vec(), vec![id.clone()], message)
        .advise(super::Topic::BuiltFor, text::all_listed(&built))
        .advise(super::Topic::AtRunTime, format!("launches fail with {symptom}"))
        .advise(super::Topic::Fix, format!("build with {fix}"))
}

/// For each GPU that was asked for, whether the input has anything to offer it at all.
#[derive(Default)]
pub struct Coverage {
    offers: Vec<Target>,
    has_gpu_code: bool,
}

impl Coverage {
    pub fn of(binary: &Binary, platform: &Platform) -> Self {
        let offers = |gpu: &&Gpu| {
            let loads =
                |module: &Module| gpu.modes().iter().any(|mode| module.device.chosen_by(mode).is_some());
            let is_judged_itself = |module: &Module| {
                module.device.is_incomplete()
                    || (binary.form != Form::DeviceOnly
                        && module.loading == crate::model::Loading::Registered)
            };
            let mut modules = binary.modules.iter().filter(|module| module.is_for(gpu.vendor()));
            !binary.gaps.is_empty() || modules.any(|module| is_judged_itself(module) || loads(module))
        };
        Self {
            offers: platform.gpus.iter().filter(offers).map(|gpu| gpu.target().clone()).collect(),
            has_gpu_code: true,
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.has_gpu_code |= other.has_gpu_code;
        self.offers.extend(other.offers);
    }

    pub fn gaps(&self, platform: &Platform) -> Vec<Observation> {
        let gap = |gpu: &Gpu| {
            let message = match self.has_gpu_code {
                true => format!(
                    "the input has no {} code for {gpu}",
                    if gpu.vendor() == gpu::Vendor::Amd { "HIP" } else { "CUDA" }
                ),
                false => format!("the input has no GPU code at all, so none for {gpu}"),
            };
            Observation::new(Rule::MissingTarget, "file", Vec::new(), vec![gpu.target().clone()], message)
        };
        platform.gpus.iter().filter(|gpu| !self.offers.contains(gpu.target())).map(gap).collect()
    }
}
