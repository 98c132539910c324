//! From an error message to its cause.
//!
//! `clues` reads the text. A check then runs for the GPU and driver that it names, and each finding
//! that can cause one of its symptoms becomes a lead. `kernels`, `platform` and `link` add the causes
//! that are no fault of the files alone. The leads are ranked, and the first is the answer.

mod clues;
mod kernels;
mod lead;
mod link;
mod platform;
mod sightings;
mod symptom;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::check::{self, Examined};
use crate::gpu::{Driver, Platform, Release, Target, Vendor, Version};
use crate::inventory::{Inventory, Unchecked};
use crate::options::Options;
use crate::policy::Policy;
use crate::report::json::SCHEMA_VERSION;
use crate::report::{FileReport, Report};
use crate::rules::{self, Finding, PackageName, Rule, Severity};
use crate::scan::Input;
use crate::settings::Detail;
pub use clues::Clues;
pub use lead::{Certainty, Lead};
pub use sightings::{Sighting, SoughtName};
use symptom::{MODULE_RULES, Symptom};

/// The last release that aborts when a variable is registered twice.
const REFUSES_A_SECOND_REGISTRATION: Release = Release(Version::new(6, 2));

/// What [`why`](crate::why()) found. It serializes as `docs/why.schema.json` describes.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Answer {
    schema: u32,
    /// The families of messages that the text holds, such as `no-code`.
    pub symptoms: Vec<&'static str>,
    /// The GPUs that it was judged for.
    pub gpus: Vec<Target>,
    /// The driver that it was judged for.
    pub cuda: Option<Driver>,
    /// What can explain it, the likeliest first.
    pub causes: Vec<Lead>,
    /// The names in the text, and where they are.
    pub names: Vec<SoughtName>,
    /// The rules that could have explained it, were applied, and found nothing that does.
    pub ruled_out: Vec<Rule>,
    /// A GPU without code would explain it, and no GPU is known.
    pub needs_gpu: bool,
    /// The files with GPU code that were searched.
    pub files: Vec<FileReport>,
    /// What could not be read.
    pub unchecked: Vec<Unchecked>,
}

impl Answer {
    /// 1 if there is a cause. That stands even if some file could not be read, but "none" then gives 2.
    pub fn exit_code(&self) -> u8 {
        match (self.causes.is_empty(), self.unchecked.is_empty()) {
            (false, _) => 1,
            (true, true) => 0,
            (true, false) => 2,
        }
    }
}

pub fn run(clues: &Clues, input: Input, options: &Options) -> Answer {
    // A fault that a project has accepted can still be the cause.
    let mut options =
        Options { policy: Policy::default(), cuda: options.cuda.or(clues.driver), ..options.clone() };
    if options.gpus.is_empty() {
        options.gpus = clues.gpus.clone();
    }
    let (platform, mut settings) = (options.platform(), options.settings(Detail::Everything));
    if !clues.names.is_empty() {
        settings.focus.clear();
    }
    let assumed = Platform { rocm: Some(REFUSES_A_SECOND_REGISTRATION), ..Platform::default() };
    let Examined { inventory, report, extras } =
        check::examine(input, &options, &settings, |scanned, observations| {
            if clues.has(Symptom::RegisteredTwice) && platform.rocm.is_none() {
                rules::check_variables_registered_twice(&scanned.binary, &assumed, observations);
            }
            let sightings = sightings::find(scanned, &clues.names);
            (kernels::leads(scanned, clues, &sightings, &platform), sightings)
        });
    let (kernel_leads, sightings): (Vec<Vec<Lead>>, Vec<Vec<Sighting>>) = extras.into_iter().unzip();
    let names = sightings::closest(&clues.names, sightings.into_iter().flatten().collect());
    let Report { files, findings, .. } = report;

    let suspects = suspects(clues);
    let mut causes = from_findings(findings, clues, &names, &suspects);
    let mut others: Vec<Lead> = kernel_leads.into_iter().flatten().collect();
    others.extend(platform::leads(&inventory, clues, &names, &platform));
    if !clues.symbols.is_empty() {
        others.extend(link::leads(input, &settings, &clues.symbols));
    }
    merge(&mut causes, others, &inventory);
    rank(&mut causes, clues, &suspects);

    let is_found = names.iter().any(|name| name.found);
    let was_applied = |rule: &Rule| match rule {
        Rule::MissingTarget => !platform.gpus.is_empty(),
        Rule::RuntimeTooOld => Vendor::ALL.iter().any(|vendor| platform.runtime_version(*vendor).is_some()),
        _ => true,
    };
    Answer {
        schema: SCHEMA_VERSION,
        symptoms: clues.symptoms.iter().map(|symptom| symptom.name()).collect(),
        gpus: platform.gpus.iter().map(|gpu| gpu.target().clone()).collect(),
        cuda: platform.cuda,
        ruled_out: suspects
            .into_iter()
            .filter(was_applied)
            .filter(|rule| causes.iter().all(|lead| lead.rule != Some(*rule)))
            .collect(),
        needs_gpu: platform.gpus.is_empty()
            && (is_found
                || clues.is_unknown()
                || clues.symptoms.iter().any(|one| one.suggests_a_missing_target())),
        causes,
        names,
        files: files.into_iter().filter(FileReport::has_gpu_code).collect(),
        unchecked: inventory.unchecked(),
    }
}

/// The rules that can explain the text, the likeliest first.
fn suspects(clues: &Clues) -> Vec<Rule> {
    if clues.symptoms.is_empty() {
        return Rule::ALL.to_vec();
    }
    let mut seen = HashSet::default();
    clues.symptoms.iter().flat_map(|symptom| symptom.rules()).filter(|rule| seen.insert(*rule)).collect()
}

fn from_findings(
    findings: Vec<Finding>,
    clues: &Clues,
    names: &[SoughtName],
    suspects: &[Rule],
) -> Vec<Lead> {
    let sighted: Vec<&Sighting> =
        names.iter().filter(|name| name.found).flat_map(|name| &name.sightings).collect();
    let sighted_names: HashSet<&str> = sighted.iter().map(|sighting| sighting.name.as_str()).collect();
    let is_sighted = |symbol: &rules::Symbol| {
        [&symbol.name]
            .into_iter()
            .chain(&symbol.device_name)
            .chain(&symbol.siblings)
            .any(|name| sighted_names.contains(name.as_str()))
    };
    let lead = |mut finding: Finding| {
        let names_it = finding.symbols.iter().any(is_sighted);
        let stops_its_module = MODULE_RULES.contains(&finding.rule)
            && suspects.contains(&finding.rule)
            && sighted.iter().any(|one| one.path == finding.path && finding.modules.contains(&one.module));
        if names_it {
            finding.symbols.sort_by_key(|symbol| !is_sighted(symbol));
        }
        if names_it || stops_its_module {
            return Some(Lead::of(finding, Certainty::Certain).named(true));
        }
        // Where the text's names were found, a fault of other names or modules is not its cause.
        let is_beside_the_point = match (clues.symptoms.is_empty(), sighted.is_empty()) {
            (true, _) => !clues.names.is_empty() || finding.severity == Severity::Warning,
            (false, false) => !clues.has(Symptom::Hollow),
            (false, true) => {
                !clues.names.is_empty()
                    && clues.has(Symptom::NoName)
                    && !MODULE_RULES.contains(&finding.rule)
                    && !finding.symbols.is_empty()
            }
        };
        if is_beside_the_point || !suspects.contains(&finding.rule) || !fits_the_symptoms(&finding, clues) {
            return None;
        }
        let is_certain =
            finding.severity == Severity::Error && !clues.symptoms.is_empty() && finding.kind != "no-vendor";
        Some(Lead::of(finding, if is_certain { Certainty::Certain } else { Certainty::Possible }))
    };
    findings.into_iter().filter_map(lead).collect()
}

/// Some rules have forms that give other messages than the rest.
fn fits_the_symptoms(finding: &Finding, clues: &Clues) -> bool {
    let only = |symptom| clues.symptoms.iter().all(|one| *one == symptom) && clues.has(symptom);
    match finding.rule {
        Rule::MissingTarget | Rule::UnevenTargets if only(Symptom::Tensile) => {
            finding.kind == "side-files" || finding.path.contains("blas") || finding.path.contains("sparselt")
        }
        Rule::RuntimeTooOld if only(Symptom::NewPtx) => finding.kind == "ptx",
        Rule::RuntimeTooOld if only(Symptom::RegisteredTwice) => !finding.symbols.is_empty(),
        // Bodies that merely differ still launch.
        Rule::InterposedKernel if !clues.has(Symptom::BadAccess) => finding.severity == Severity::Error,
        _ => true,
    }
}

/// Where a finding and another lead say the same of one file, the finding says it better.
fn merge(causes: &mut Vec<Lead>, others: Vec<Lead>, inventory: &Inventory) {
    let everything = inventory.files.iter().chain(&inventory.without_gpu_code);
    let packages: HashMap<&str, _> =
        everything.filter_map(|file| Some((&*file.origin.path, file.package.as_deref()?))).collect();
    for mut other in others {
        let is_alike = |lead: &&mut Lead| {
            lead.path == other.path
                && lead.rule == other.rule
                && (lead.finding.is_some() || lead.message == other.message)
        };
        match causes.iter_mut().find(is_alike) {
            Some(lead) => {
                (lead.certainty, lead.is_named) =
                    (lead.certainty.min(other.certainty), lead.is_named || other.is_named)
            }
            None => {
                other.package = packages.get(&*other.path).map(|package| PackageName::of(package));
                causes.push(other);
            }
        }
    }
}

fn rank(causes: &mut [Lead], clues: &Clues, suspects: &[Rule]) {
    causes.sort_by_cached_key(|lead| {
        let is_mentioned = |name: &str| clues.mentioned.contains(&name.to_lowercase());
        let file_is_mentioned = lead.path.rsplit(['/', '\\', '!']).next().is_some_and(is_mentioned);
        // A traceback shows the folder of a package, which is often not its name.
        let package_is_mentioned =
            lead.package.as_ref().is_some_and(|package| is_mentioned(&package.name.replace('-', "_")))
                || lead
                    .finding
                    .as_ref()
                    .is_some_and(|finding| top_folder(&finding.installed).is_some_and(is_mentioned));
        let likelihood = suspects.iter().position(|rule| lead.rule == Some(*rule));
        (
            lead.certainty,
            !lead.is_named,
            !file_is_mentioned,
            !package_is_mentioned,
            likelihood.filter(|_| lead.finding.is_some()).unwrap_or(usize::MAX),
        )
    });
}

/// The folder that Python would import the file from.
fn top_folder(installed: &str) -> Option<&str> {
    let within = installed.rsplit_once("-packages/").map_or(installed, |(_, rest)| rest);
    let (folder, _) = within.split_once('/')?;
    Some(folder.trim_end_matches(".libs"))
        .filter(|folder| !["lib", "lib64", "usr", "opt", "bin"].contains(folder))
}
