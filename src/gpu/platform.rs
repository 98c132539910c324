//! What the input has to run on.

use super::{Driver, Gpu, Processor, Release, Target, Vendor, Version};

/// From this version on, a Jetson Orin also runs the cubins of desktop GPUs of its generation.
const ORIN_RUNS_DESKTOP_CODE: Version = Version::new(13, 2);

#[derive(Debug, Clone, Default)]
pub struct Platform {
    /// Empty if the question is about every target that the input has.
    pub gpus: Vec<Gpu>,
    pub rocm: Option<Release>,
    pub cuda: Option<Driver>,
}

impl Platform {
    /// The ROCm release or the driver's CUDA version, if it was named.
    pub fn runtime_version(&self, vendor: Vendor) -> Option<Version> {
        match vendor {
            Vendor::Amd => self.rocm.map(|release| release.0),
            Vendor::Nvidia => self.cuda.map(|driver| driver.0),
        }
    }

    pub fn has_gpu_of(&self, vendor: Vendor) -> bool {
        self.gpus.iter().any(|gpu| gpu.vendor() == vendor)
    }

    /// Each target that the GPU can ask for. Code for any one of them serves it.
    pub fn modes(&self, gpu: &Gpu) -> Vec<Target> {
        let mut modes = gpu.modes();
        if gpu.target().as_str() == "sm_87"
            && self.cuda.is_some_and(|driver| driver.0 >= ORIN_RUNS_DESKTOP_CODE)
        {
            modes.push(Target::new("sm_86"));
        }
        modes
    }
}

/// The GPUs that a target is named after: one, or those of a generic target. PTX and SPIR-V name none.
pub fn named_by(target: &Target) -> Vec<Gpu> {
    if target.is_generic() {
        let covered = Processor::all().iter().filter(|known| known.generic == Some(target.processor()));
        return covered.map(|known| Gpu::reported(known.name)).collect();
    }
    match target.capability() {
        _ if !target.is_machine_code() => Vec::new(),
        Some(capability) => vec![Gpu::reported(capability.gpu().as_str())],
        None => vec![Gpu::reported(target.processor())],
    }
}

/// Every known GPU of the targets' vendors, and any other that the targets name.
pub fn candidates_for(targets: &[Target]) -> Vec<Gpu> {
    let known = Processor::all().iter().map(|processor| Gpu::reported(processor.name));
    let mut gpus: Vec<Gpu> = known
        .filter(|gpu| {
            !gpu.target().is_generic() && targets.iter().any(|target| target.vendor() == gpu.vendor())
        })
        .collect();
    for gpu in targets.iter().flat_map(named_by) {
        if !gpus.contains(&gpu) {
            gpus.push(gpu);
        }
    }
    gpus
}

/// The value of `HSA_OVERRIDE_GFX_VERSION` under which an AMD GPU loads one of `built`.
///
/// The RDNA GPUs of one generic target share an instruction set. So do the Vega parts that lack
/// the dot-product instructions of gfx906.
pub fn override_for(gpu: &Gpu, built: &[Target]) -> Option<(String, Target)> {
    let family = Processor::named(gpu.target().processor())?.generic?;
    let own = gpu.target();
    let is_sibling = |target: &&Target| {
        target.processor() != own.processor()
            && Processor::named(target.processor()).is_some_and(|known| known.generic == Some(family))
    };
    let minor_version = |target: &Target| target.amd_version().map(|[_, minor, _]| minor);
    let runs_there = |target: &&Target| match family {
        "gfx9-generic" => target.processor() == "gfx900",
        "gfx10-1-generic" => target.processor() == "gfx1010",
        // The gfx115x parts have instructions that the gfx110x parts lack.
        "gfx11-generic" => minor_version(target) <= minor_version(own),
        "gfx10-3-generic" | "gfx12-generic" => true,
        _ => false,
    };
    let sibling = built.iter().filter(is_sibling).find(runs_there)?;
    let [major, minor, stepping] = sibling.amd_version()?;
    Some((format!("{major}.{minor}.{stepping}"), sibling.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_leads_to_a_sibling_whose_code_runs() {
        for (gpu, built, expected) in [
            ("gfx1031", "gfx90a gfx1030", Some("10.3.0")),
            ("gfx1151", "sm_80 gfx1100", Some("11.0.0")),
            ("gfx1100", "gfx1151 sm_80", None),
            ("gfx1100", "gfx1100", None),
        ] {
            let built: Vec<Target> = built.split(' ').map(Target::new).collect();
            let version = override_for(&Gpu::reported(gpu), &built).map(|(version, _)| version);
            assert_eq!(version.as_deref(), expected, "{gpu} from {built:?}");
        }
    }
}
