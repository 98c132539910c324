//! From an error message to its cause.
//!
//! `log` reads the text into `clues`. A check then runs for the GPU and driver that they name, and
//! `relevance` makes a lead of each finding that can cause one of the symptoms. `kernels`, `platform`,
//! `side_files` and `link` add the causes that are no fault of the files alone. `rank` puts the leads
//! in order, and the first is the answer.

mod answer;
mod clues;
mod echo;
mod kernels;
mod lead;
mod link;
pub mod log;
mod messages;
mod names;
mod platform;
mod rank;
mod relevance;
mod side_files;
mod sightings;
mod symptom;

use foldhash::HashMap;

use crate::check::{self, Examined};
use crate::gpu::{Platform, Release, Vendor, Version};
use crate::inventory::{File, Inventory};
use crate::options::Options;
use crate::policy::Policy;
use crate::report::FileReport;
use crate::report::json::SCHEMA_VERSION;
use crate::rules::{self, PackageName, Rule, Severity};
use crate::scan::Input;
use crate::settings::Detail;
pub use answer::{Answer, Source};
pub use clues::Clues;
pub use lead::{Certainty, Lead};
use relevance::Relevance;
pub use sightings::{Sighting, SoughtName};
use symptom::Symptom;

/// The last release that aborts when a variable is registered twice.
const REFUSES_A_SECOND_REGISTRATION: Release = Release(Version::new(6, 2));

pub fn run(clues: &Clues, input: Input, asked: &Options) -> Answer {
    let options = Options {
        gpus: if asked.gpus.is_empty() { clues.gpus().to_vec() } else { asked.gpus.clone() },
        cuda: asked.cuda.or(clues.driver()),
        // A fault that a project has accepted can still be the cause.
        policy: Policy::default(),
        ..asked.clone()
    };
    let (platform, mut settings) = (options.platform(), options.settings(Detail::Everything));
    // The answer says which targets have a name, so none may be skipped.
    if !clues.names.is_empty() {
        settings.focus.clear();
    }
    let Examined { inventory, report, extras } =
        check::examine(input, &options, &settings, |scanned, observations| {
            if clues.has(Symptom::RegisteredTwice) && platform.rocm.is_none() {
                let assumed = Platform { rocm: Some(REFUSES_A_SECOND_REGISTRATION), ..Platform::default() };
                rules::check_variables_registered_twice(&scanned.binary, &assumed, observations);
            }
            let sightings = sightings::find(scanned, &clues.names);
            (kernels::leads(scanned, clues, &sightings, &platform), sightings)
        });
    let (kernel_leads, sightings): (Vec<Vec<Lead>>, Vec<Vec<Sighting>>) = extras.into_iter().unzip();
    let names = sightings::closest(&clues.names, sightings.into_iter().flatten().collect());
    let is_found = names.iter().any(|name| name.found);

    let mut others: Vec<Lead> = kernel_leads.into_iter().flatten().collect();
    // Once the text's own kernel has been found, those of other files are beside the point.
    others.retain(|lead| lead.is_named || !is_found);
    others.extend(platform::leads(&inventory, clues, &names, &platform));
    others.extend(side_files::leads(&inventory, clues, &platform));
    let (link_leads, unsearched) = link::leads(input, &settings, clues);
    others.extend(link_leads);

    let suspects = suspects(clues);
    // An unknown text gives no reason to pick one warning, nor any to acquit it.
    let is_warned_of = |rule: &Rule| {
        report.findings.iter().any(|one| one.rule == *rule && one.severity == Severity::Warning)
    };
    let not_ruled_out: Vec<Rule> =
        suspects.iter().copied().filter(|rule| clues.is_unknown() && is_warned_of(rule)).collect();
    let relevance = Relevance::new(clues, &platform, &names, &others, &inventory);
    let mut causes: Vec<Lead> = report.findings.into_iter().filter_map(|one| relevance.lead(one)).collect();
    let files = by_path(&inventory);
    merge(&mut causes, others, &files);
    rank::sort(&mut causes, clues, &suspects, &files);

    let is_ruled_out = |rule: &Rule| {
        was_applied(*rule, &platform)
            && !not_ruled_out.contains(rule)
            && causes.iter().all(|lead| lead.rule != Some(*rule))
    };
    let may_lack_code = clues.symptoms.iter().any(|symptom| symptom.suggests_a_missing_target())
        || (clues.symptoms.is_empty() && (is_found || clues.names.is_empty()));
    Answer {
        schema: SCHEMA_VERSION,
        symptoms: clues.symptoms.iter().map(|symptom| symptom.name()).collect(),
        gpus: platform.gpus.iter().map(|gpu| gpu.target().clone()).collect(),
        gpus_from: source(!asked.gpus.is_empty(), !clues.gpus().is_empty()),
        cuda: platform.cuda,
        cuda_from: source(asked.cuda.is_some(), clues.driver().is_some()),
        ruled_out: suspects.into_iter().filter(is_ruled_out).collect(),
        not_ruled_out,
        other_causes: clues.symptoms.first().map(|symptom| symptom.other_causes()),
        needs_gpu: platform.gpus.is_empty() && may_lack_code,
        causes,
        names,
        files: report.files.into_iter().filter(FileReport::has_gpu_code).collect(),
        unchecked: [inventory.unchecked(), unsearched].concat(),
    }
}

fn source(is_in_options: bool, is_in_text: bool) -> Option<Source> {
    if is_in_options { Some(Source::Options) } else { is_in_text.then_some(Source::Text) }
}

/// The rules that can explain the text, the likeliest first.
fn suspects(clues: &Clues) -> Vec<Rule> {
    if clues.symptoms.is_empty() {
        return Rule::ALL.to_vec();
    }
    let mut seen = foldhash::HashSet::default();
    clues.symptoms.iter().flat_map(|symptom| symptom.rules()).filter(|rule| seen.insert(*rule)).collect()
}

fn was_applied(rule: Rule, platform: &Platform) -> bool {
    match rule {
        Rule::MissingTarget => !platform.gpus.is_empty(),
        Rule::RuntimeTooOld => Vendor::ALL.iter().any(|vendor| platform.runtime_version(*vendor).is_some()),
        _ => true,
    }
}

/// A folder of device files has one of them to stand for it.
fn by_path(inventory: &Inventory) -> HashMap<&str, &File> {
    let mut files = HashMap::default();
    for file in inventory.files.iter().chain(&inventory.without_gpu_code) {
        files.insert(file.origin.path.as_str(), file);
        files.extend(file.loose_folder().map(|(folder, _)| (folder, file)));
    }
    files
}

/// Where a finding and another lead say the same of one file, the finding says it better.
fn merge(causes: &mut Vec<Lead>, others: Vec<Lead>, files: &HashMap<&str, &File>) {
    for mut other in others {
        match causes.iter_mut().find(|lead| lead.covers(&other)) {
            Some(lead) => {
                lead.certainty = lead.certainty.min(other.certainty);
                lead.is_named |= other.is_named;
            }
            None => {
                let package = files.get(other.path.as_str()).and_then(|file| file.package.as_deref());
                other.package = package.map(PackageName::of);
                causes.push(other);
            }
        }
    }
}
