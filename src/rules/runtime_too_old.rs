//! `runtime-too-old`.

pub mod registered_twice;

use std::collections::{BTreeMap, BTreeSet};

use super::observation::Subject;
use super::whole::Observed;
use super::{Observation, Rule, Severity, Topic};
use crate::coverage::{
    self, Assessment, Excuse, Fit, Group, Load, Need, Part, PartKind, Requirement, requirements_of_code,
    requirements_of_file,
};
use crate::gpu::{Driver, Gpu, Platform, Target, Vendor, Version};
use crate::inventory::SketchIndex;

pub fn check(group: &Group, assessment: &Assessment, platform: &Platform, observed: &mut Observed) {
    let gpu = assessment.gpu;
    let Some(version) = platform.runtime_version(gpu.vendor()) else { return };
    for one in &assessment.parts {
        if one.standing.fit == Fit::Nothing || one.excuse == Some(Excuse::OnPurpose) {
            continue;
        }
        let is_fatal = one.standing.fit == Fit::TooOld && one.excuse.is_none();
        let severity = if is_fatal { Severity::Error } else { Severity::Warning };
        let unmet = Unmet::of(&one.standing.loads, &one.standing.unmet_by_file);
        unmet.report(group, one.part, version, Some(gpu), severity, observed);
    }
    if let Some(unknown) = Requirement::of_gpu(gpu).filter(|needed| !needed.is_met_by(Some(version)))
        && let Some(main) =
            assessment.parts.iter().find(|one| one.is_main && one.standing.fit != Fit::Nothing)
    {
        let observation =
            observe(&unknown, gpu.vendor(), version, None, Vec::new(), vec![gpu.target().clone()]);
        observed.add(&main.part.origin, observation);
    }
}

/// With no GPU named, all machine code must be readable, and the PTX of a module that has no other code.
pub fn check_own_targets(group: &Group, platform: &Platform, observed: &mut Observed) {
    for vendor in Vendor::ALL.into_iter().filter(|vendor| !platform.has_gpu_of(*vendor)) {
        let Some(version) = platform.runtime_version(vendor) else { continue };
        let parts = group.parts.iter().filter(|part| part.vendor == vendor);
        let judged: Vec<(&Part, Unmet)> =
            parts.map(|part| (part, Unmet::of_all_code(part, version))).collect();
        let usable =
            judged.iter().filter(|(part, unmet)| part.kind == PartKind::Registered && unmet.0.is_empty());
        let usable = SketchIndex::new(usable.map(|(part, _)| (&part.file.sketch, ())));
        let has_registered_code = judged.iter().any(|(part, _)| part.kind == PartKind::Registered);
        for (part, unmet) in judged.into_iter().filter(|(_, unmet)| !unmet.0.is_empty()) {
            // Packages ship one build of a library for each toolkit, and pick the one that fits.
            if usable.siblings_of(&part.file.sketch).next().is_none() {
                let is_optional = has_registered_code && part.kind != PartKind::Registered;
                let severity = if is_optional { Severity::Warning } else { Severity::Error };
                unmet.report(group, part, version, None, severity, observed);
            }
        }
    }
}

/// The modules and targets behind each requirement that is not met.
#[derive(Default)]
struct Unmet(BTreeMap<Requirement, (BTreeSet<usize>, BTreeSet<Target>)>);

impl Unmet {
    fn of(loads: &[Load], by_file: &[Requirement]) -> Self {
        let mut unmet = Self::default();
        for load in loads {
            for requirement in load.unmet.iter().chain(by_file) {
                let (modules, targets) = unmet.0.entry(requirement.clone()).or_default();
                modules.extend(&load.build.modules);
                targets.insert(load.code.target.clone());
            }
        }
        unmet
    }

    fn of_all_code(part: &Part, version: Version) -> Self {
        let unmet = |requirements| coverage::unmet(requirements, Some(version));
        let mut loads = Vec::new();
        for build in &part.builds {
            let module = build.example;
            let has_cubins = part.vendor == Vendor::Nvidia && module.targets().any(Target::is_machine_code);
            for code in module.code.iter().filter(|code| code.target.vendor() == part.vendor) {
                if !has_cubins || code.target.is_machine_code() {
                    loads.push(Load { build, code, unmet: unmet(requirements_of_code(module, code)) });
                }
            }
        }
        if part.kind != PartKind::Registered && loads.iter().any(|load| load.unmet.is_empty()) {
            loads.retain(|load| load.unmet.is_empty());
        }
        Self::of(&loads, &unmet(requirements_of_file(part.file, part.vendor)))
    }

    fn report(
        mut self,
        group: &Group,
        part: &Part,
        version: Version,
        gpu: Option<&Gpu>,
        severity: Severity,
        observed: &mut Observed,
    ) {
        // Its toolkit, its runtime library and its compression are one fact, and one driver mends all.
        if part.vendor == Vendor::Nvidia {
            self.0 = self.0.pop_last().into_iter().collect();
        }
        for (requirement, (modules, targets)) in self.0 {
            let mut observation = observe(
                &requirement,
                part.vendor,
                version,
                gpu,
                Vec::from_iter(modules),
                Vec::from_iter(targets),
            );
            if let Some(since) = requirement.since {
                let other_build = group.package.map(|_| {
                    format!(", or install a build of {} for {}", group.name(), named(part.vendor, version))
                });
                let advice = format!("{}{}", upgrade(part.vendor, since), other_build.unwrap_or_default());
                observation = observation.advise(Topic::IfInstalled, advice);
            }
            observed.add(&part.origin, observation.with_severity(severity));
        }
    }
}

fn named(vendor: Vendor, version: Version) -> String {
    match vendor {
        Vendor::Amd => format!("ROCm {version}"),
        Vendor::Nvidia => format!("CUDA {version}"),
    }
}

pub fn upgrade(vendor: Vendor, since: Version) -> String {
    match vendor {
        Vendor::Amd => format!("update to ROCm {since} or later"),
        Vendor::Nvidia => format!("update the driver to {} or later", Driver::describe(since)),
    }
}

fn observe(
    requirement: &Requirement,
    vendor: Vendor,
    version: Version,
    gpu: Option<&Gpu>,
    modules: Vec<usize>,
    targets: Vec<Target>,
) -> Observation {
    let what = describe(&requirement.need);
    let needs = match requirement.since {
        Some(since) if requirement.exact => format!("which needs {since} or later"),
        Some(since) => format!("which needs {since} at the least"),
        None => "nor is any release known to".into(),
    };
    let runtime = match vendor {
        Vendor::Amd => named(vendor, version),
        Vendor::Nvidia => format!("a {} driver", named(vendor, version)),
    };
    let (kind, message) = match (&requirement.need, gpu) {
        (Need::Gpu(_), _) => ("gpu", format!("{runtime} does not know {what}, {needs}")),
        (Need::Import(_), _) => ("import", format!("{runtime} does not go with {what}, {needs}")),
        (Need::Ptx(_), Some(gpu)) => {
            ("ptx", format!("{gpu} is served only by {what}, {needs}; {runtime} cannot compile it"))
        }
        (Need::Ptx(_), None) => ("ptx", format!("{runtime} cannot compile {what}, {needs}")),
        _ => ("format", format!("{runtime} cannot read {what}, {needs}")),
    };
    let mut observation = Observation::new(Rule::RuntimeTooOld, kind, modules, targets, message);
    observation.subject = Subject::Need(requirement.need.clone());
    let (at_run_time, fix) = consequence(&requirement.need, vendor);
    let observation = observation.advise(Topic::AtRunTime, at_run_time);
    match fix {
        Some(fix) => observation.advise(Topic::Fix, fix),
        None => observation,
    }
}

pub fn describe(need: &Need) -> String {
    match need {
        Need::Gpu(name) | Need::Import(name) => name.clone(),
        Need::CodeObject(version) => format!("code object v{version}"),
        Need::CompressedBundle(2) => "a compressed bundle".into(),
        Need::CompressedBundle(version) => format!("compressed bundle header v{version}"),
        Need::Generic => "a generic target".into(),
        Need::CompressedGeneric => "a generic target in a compressed bundle".into(),
        Need::Spirv => "SPIR-V".into(),
        Need::Kpack => "a kpack archive".into(),
        Need::Toolkit(version) => format!("code from CUDA {}", version.major),
        Need::Zstd => "code compressed with zstd".into(),
        Need::Ptx(version) => format!("PTX {version}"),
    }
}

/// What happens at run time, and what the build can do about it.
fn consequence(need: &Need, vendor: Vendor) -> (&'static str, Option<&'static str>) {
    const NO_CODE: &str = "launches fail as if there were no code for the GPU";
    const INSUFFICIENT: &str =
        "calls fail with \"CUDA driver version is insufficient\" or \"device kernel image is invalid\"";
    match need {
        Need::Gpu(_) => ("the runtime finds no usable GPU", None),
        Need::Import(_) if vendor == Vendor::Amd => {
            ("the dynamic linker refuses the file", Some("build against the older release"))
        }
        Need::Import(_) | Need::Toolkit(_) => {
            (INSUFFICIENT, Some("build with a toolkit of the driver's major version"))
        }
        Need::CodeObject(_) => (NO_CODE, Some("build with a lower -mcode-object-version")),
        Need::CompressedBundle(1) => (
            "the runtime crashes as it reads the bundle",
            Some("build with clang 19 or later, or without --offload-compress"),
        ),
        Need::CompressedBundle(2) | Need::CompressedGeneric => {
            (NO_CODE, Some("build without --offload-compress"))
        }
        Need::CompressedBundle(_) => {
            (NO_CODE, Some("build with COMPRESSED_BUNDLE_FORMAT_VERSION=2 in the environment"))
        }
        Need::Generic | Need::Spirv => (NO_CODE, Some("build for each GPU by its own name")),
        Need::Kpack => (NO_CODE, Some("ship the binary unsplit")),
        Need::Zstd => (
            "launches fail with \"device kernel image is invalid\"",
            Some("build with --compress-mode=speed"),
        ),
        Need::Ptx(_) => (
            "launches fail with \"the provided PTX was compiled with an unsupported toolchain\"",
            Some("add a cubin for the GPU, or build with a toolkit no newer than the driver"),
        ),
    }
}
