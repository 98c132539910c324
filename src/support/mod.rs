//! Will this installation run on this machine? Each package against each GPU.

mod advice;
mod errors;

use serde::Serialize;

use crate::check::{self, Examined};
use crate::coverage::{self, Assessment, Fit, Group, Requirement};
use crate::gap;
use crate::gpu::{Driver, Gpu, Platform, Release, Target, Vendor};
use crate::inventory::{Inventory, Unchecked};
use crate::options::Options;
use crate::report::json::SCHEMA_VERSION;
use crate::rules::Rule;
use crate::scan::Input;
use crate::settings::Detail;
use advice::Remedies;
use errors::{Errors, OwnError};

/// One GPU for each generation, for when none is named.
const GENERATIONS: [&str; 18] = [
    "sm_61", "sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120", "gfx906", "gfx908",
    "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201",
];

/// What [`support`](crate::support()) found. It serializes as `docs/support.schema.json` describes.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Support {
    schema: u32,
    /// The GPUs, as in [`GpuSupport::gpu`].
    pub gpus: Vec<String>,
    /// No GPU was named, so there is one for each generation, and none can fail.
    pub survey: bool,
    /// The driver that was asked about.
    pub cuda: Option<Driver>,
    /// The release that was asked about.
    pub rocm: Option<Release>,
    /// Those with GPU code, by name.
    pub packages: Vec<PackageSupport>,
    /// The GPUs for whose vendor no package has code.
    pub unserved: Vec<String>,
    /// The files with SYCL code, which is not judged.
    pub sycl: Vec<String>,
    /// What could not be read.
    pub unchecked: Vec<Unchecked>,
}

/// A package, or a file or folder that no package owns.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct PackageSupport {
    /// The package's name, or else the last part of `path`.
    pub name: String,
    /// `None` outside a package.
    pub version: Option<String>,
    /// The package file, the record of an installed package, or what stands alone.
    pub path: String,
    /// The targets of its main code.
    pub built_for: Vec<Target>,
    /// One for each GPU.
    pub gpus: Vec<GpuSupport>,
    /// What to do about the verdicts that fail, in sentences.
    pub advice: Vec<String>,
}

/// One package on one GPU.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct GpuSupport {
    /// The product's name if it was named so, and otherwise its target.
    pub gpu: String,
    /// The GPU's own target ID.
    pub target: Target,
    /// How the package's main code serves it.
    pub verdict: SupportVerdict,
    /// The oldest ROCm release or CUDA driver that loads that code, if it is known.
    pub needs: Option<String>,
}

/// How a package's main code serves a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SupportVerdict {
    /// It has machine code that loads.
    Native,
    /// It has only PTX or SPIR-V, which the driver can compile.
    Jit,
    /// It needs a later driver or ROCm release.
    TooOld,
    /// It loads, but a check has an error for this GPU.
    Broken,
    /// It has nothing for this GPU.
    None,
    /// It is for the other vendor's GPUs.
    OtherVendor,
}

impl SupportVerdict {
    /// As tables and JSON give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Jit => "jit",
            Self::TooOld => "too-old",
            Self::Broken => "broken",
            Self::None => "none",
            Self::OtherVendor => "other-vendor",
        }
    }

    /// Whether the package cannot be relied on there.
    pub fn fails(self) -> bool {
        matches!(self, Self::TooOld | Self::Broken | Self::None)
    }
}

impl Support {
    /// 2 if something could not be read, otherwise 1 if a verdict fails or no package serves a GPU.
    pub fn exit_code(&self) -> u8 {
        let mut verdicts = self.packages.iter().flat_map(|package| &package.gpus);
        let fails = verdicts.any(|one| one.verdict.fails()) || !self.unserved.is_empty();
        gap::exit_code(self.unchecked.is_empty(), fails && !self.survey)
    }
}

fn label(gpu: &Gpu) -> String {
    gpu.product_name().map_or_else(|| gpu.target().to_string(), String::from)
}

pub fn run(input: Input, options: &Options) -> Support {
    let survey = options.gpus.is_empty();
    let mut options = options.clone();
    if survey {
        options.gpus = GENERATIONS.into_iter().map(Gpu::reported).collect();
    }
    let mut settings = options.settings(Detail::Everything);
    settings.omits_hollow_warnings = !options.policy.may_deny(Rule::HollowKernel);
    let Examined { inventory, report, .. } = check::examine(input, &options, &settings, |_, _| ());
    let groups = coverage::groups(&inventory);
    let has_code = |gpu: &Gpu| groups.iter().any(|group| is_for(group, gpu.vendor()));
    // Two products of one target each keep their column.
    let mut platform = Platform { gpus: options.gpus.clone(), ..options.platform() };
    platform.gpus.retain(|gpu| !survey || has_code(gpu));
    let errors = Errors::among(&report.findings);
    let with_code = groups.iter().filter(|group| Vendor::ALL.iter().any(|vendor| is_for(group, *vendor)));
    let mut packages: Vec<PackageSupport> =
        with_code.map(|group| judge(group, &platform, &errors.of(group), survey)).collect();
    packages.sort_by_cached_key(|package| (package.name.to_lowercase(), package.path.clone()));
    let sycl = sycl_files(&inventory);
    Support {
        schema: SCHEMA_VERSION,
        gpus: platform.gpus.iter().map(label).collect(),
        survey,
        cuda: options.cuda,
        rocm: options.rocm,
        unserved: platform.gpus.iter().filter(|gpu| !has_code(gpu) && sycl.is_empty()).map(label).collect(),
        packages,
        sycl,
        unchecked: inventory.unchecked(),
    }
}

fn sycl_files(inventory: &Inventory) -> Vec<String> {
    inventory.files.iter().filter(|file| file.has_sycl).map(|file| file.origin.path.clone()).collect()
}

/// Code that is damaged or was split off is in no part, and still tells the vendor.
fn is_for(group: &Group, vendor: Vendor) -> bool {
    let mut modules = group.files.iter().flat_map(|file| &file.modules);
    group.parts.iter().any(|part| part.vendor == vendor)
        || modules.any(|module| module.is_for(vendor) && !module.defects.is_empty())
}

fn judge(group: &Group, platform: &Platform, errors: &[OwnError], survey: bool) -> PackageSupport {
    let main = Vendor::ALL.into_iter().flat_map(|vendor| group.main_parts(vendor));
    let built_for = Target::by_age(main.flat_map(|part| part.main_targets()).collect());
    let mut advice = Remedies::default();
    let mut gpus = Vec::new();
    for gpu in &platform.gpus {
        let assessment = Assessment::of(group, gpu, platform);
        let own = errors::on_gpu(errors, gpu, assessment.as_ref(), platform);
        let needed = assessment.as_ref().and_then(newest_requirement);
        let is_too_old = own.iter().any(|error| error.rule == Rule::RuntimeTooOld);
        let verdict = match assessment.as_ref().map(|assessment| assessment.fit) {
            None if !is_for(group, gpu.vendor()) => SupportVerdict::OtherVendor,
            Some(Fit::Nothing) => SupportVerdict::None,
            Some(Fit::TooOld) => SupportVerdict::TooOld,
            _ if is_too_old => SupportVerdict::TooOld,
            _ if !own.is_empty() => SupportVerdict::Broken,
            None => SupportVerdict::None,
            Some(Fit::Jit) => SupportVerdict::Jit,
            Some(Fit::Native) => SupportVerdict::Native,
        };
        let since = needed.as_ref().and_then(|needed| needed.since);
        match verdict {
            SupportVerdict::None if !survey => advice.lacking.push(gpu),
            SupportVerdict::TooOld => advice.too_old.push((gpu, needed)),
            SupportVerdict::Broken => advice.broken.extend(own.first().map(|error| (gpu, *error))),
            SupportVerdict::Jit if !survey && platform.runtime_version(gpu.vendor()).is_none() => {
                advice.compiled.extend(since.map(|since| (gpu, since)));
            }
            _ => {}
        }
        gpus.push(GpuSupport {
            gpu: label(gpu),
            target: gpu.target().clone(),
            verdict,
            needs: since.map(|since| since.to_string()),
        });
    }
    PackageSupport {
        name: group.name().into(),
        version: group.package.and_then(|package| package.version.clone()),
        path: group.path.into(),
        advice: advice.sentences(group.name(), &built_for),
        built_for,
        gpus,
    }
}

/// What the files that the package cannot do without need most.
fn newest_requirement(assessment: &Assessment) -> Option<Requirement> {
    let mut all = Vec::from_iter(Requirement::of_gpu(assessment.gpu));
    for one in assessment.parts.iter().filter(|one| one.excuse.is_none() && one.standing.fit != Fit::Nothing)
    {
        if one.is_main || one.standing.fit != Fit::Native {
            all.extend(coverage::requirements_of_file(one.part.file, one.part.vendor));
            let is_needed = |load: &&coverage::Load| {
                one.standing.fit != Fit::Native || load.code.target.is_machine_code()
            };
            for load in one.standing.loads.iter().filter(is_needed) {
                all.extend(coverage::requirements_of_code(load.build.example, load.code));
            }
        }
    }
    all.into_iter()
        .max_by_key(|requirement| (requirement.since.is_none(), requirement.since))
        .filter(|_| assessment.fit != Fit::Nothing)
}
