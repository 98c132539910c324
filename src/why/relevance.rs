//! Which of a check's findings can be what the text tells of.

use foldhash::HashSet;

use super::kernels::IF_HOLLOW_IS_INSTALLED;
use super::symptom::{MODULE_RULES, Symptom};
use super::{Certainty, Clues, Lead, Sighting, SoughtName, side_files};
use crate::gpu::{Platform, Vendor};
use crate::inventory::Inventory;
use crate::rules::{Advice, Finding, Rule, Severity, Symbol, Topic};

pub struct Relevance<'r> {
    clues: &'r Clues,
    platform: &'r Platform,
    /// Where the text's names are.
    sightings: Vec<&'r Sighting>,
    /// Those names as the files spell them, and the kernels whose words are in the text.
    named: HashSet<&'r str>,
    /// The libraries that a message about side files can come from, and those files.
    tensile_paths: HashSet<&'r str>,
}

impl<'r> Relevance<'r> {
    pub fn new(
        clues: &'r Clues,
        platform: &'r Platform,
        names: &'r [SoughtName],
        leads: &'r [Lead],
        inventory: &'r Inventory,
    ) -> Self {
        let sightings: Vec<&Sighting> =
            names.iter().filter(|name| name.found).flat_map(|name| &name.sightings).collect();
        let of_leads = leads.iter().filter(|lead| lead.is_named).flat_map(|lead| &lead.kernels);
        let named = sightings.iter().map(|sighting| &sighting.name).chain(of_leads).map(String::as_str);
        Self {
            clues,
            platform,
            named: named.collect(),
            sightings,
            tensile_paths: side_files::suspect_paths(inventory, clues),
        }
    }

    pub fn lead(&self, mut finding: Finding) -> Option<Lead> {
        if !self.fits_the_symptoms(&finding) {
            return None;
        }
        let is_named =
            finding.symbols.iter().any(|symbol| self.is_named(symbol)) || self.stops_a_named_module(&finding);
        let certainty = if !is_named {
            self.certainty_of_unnamed(&finding)?
        } else if self.clues.symptoms.is_empty() && finding.severity == Severity::Warning {
            // A name alone does not say that the kernel failed as the warning foresees.
            Certainty::Possible
        } else {
            Certainty::Certain
        };
        // Only the first few are shown.
        finding.symbols.sort_by_key(|symbol| !self.is_named(symbol));
        if finding.rule == Rule::HollowKernel && !self.clues.symptoms.is_empty() {
            advise_after_a_failure(&mut finding);
        }
        Some(Lead::of(finding, certainty).named(is_named))
    }

    fn is_named(&self, symbol: &Symbol) -> bool {
        let mut spellings = [&symbol.name].into_iter().chain(&symbol.device_name).chain(&symbol.siblings);
        spellings.any(|name| self.named.contains(name.as_str()))
    }

    fn stops_a_named_module(&self, finding: &Finding) -> bool {
        let is_stopped = |one: &&Sighting| one.path == finding.path && finding.modules.contains(&one.module);
        MODULE_RULES.contains(&finding.rule) && self.sightings.iter().any(is_stopped)
    }

    /// `None` if the text's names show that it is about something else.
    fn certainty_of_unnamed(&self, finding: &Finding) -> Option<Certainty> {
        let is_error = finding.severity == Severity::Error;
        if !self.named.is_empty() {
            return None;
        }
        if self.clues.symptoms.is_empty() {
            return (is_error && self.clues.is_unknown()).then_some(Certainty::Possible);
        }
        // A name that was found nowhere can still be in a module that could not be read.
        if !self.clues.names.is_empty() && !MODULE_RULES.contains(&finding.rule) {
            return None;
        }
        // Nearly every large library has modules for only some GPUs, which says nothing until the GPU is known.
        if finding.rule == Rule::UnevenTargets && finding.package.is_some() && self.platform.gpus.is_empty() {
            return None;
        }
        // Where the input has no code of the GPU's vendor, it may well be the wrong input.
        Some(if is_error && finding.kind != "no-vendor" { Certainty::Certain } else { Certainty::Possible })
    }

    fn fits_the_symptoms(&self, finding: &Finding) -> bool {
        let symptoms = &self.clues.symptoms;
        symptoms.is_empty() || symptoms.iter().any(|symptom| self.can_give(finding, *symptom))
    }

    /// Some rules have forms that give other messages than the rest.
    fn can_give(&self, finding: &Finding, symptom: Symptom) -> bool {
        if !symptom.rules().contains(&finding.rule) {
            return false;
        }
        let is_amd = finding.targets.iter().any(|target| target.vendor() == Vendor::Amd);
        match (symptom, finding.rule) {
            (Symptom::Tensile, Rule::DamagedDeviceCode) if self.tensile_paths.is_empty() => true,
            (Symptom::Tensile, _) => self.tensile_paths.contains(finding.path.as_str()),
            (Symptom::NewPtx | Symptom::CompiledAtLoad, _) => finding.kind == "ptx",
            (Symptom::OldDriver, _) => finding.kind != "ptx",
            (Symptom::RegisteredTwice, Rule::RuntimeTooOld) => finding.kind == "registered-twice",
            (Symptom::Hollow, Rule::HollowKernel) => finding.kind != "returns",
            // On AMD's GPUs a failed assertion is a trap.
            (Symptom::Assertion | Symptom::Trap, Rule::HollowKernel) if is_amd => {
                matches!(finding.kind, "traps" | "fails-assertion")
            }
            (Symptom::Assertion, Rule::HollowKernel) => finding.kind == "fails-assertion",
            (Symptom::Trap, Rule::HollowKernel) => finding.kind == "traps",
            (Symptom::BadAccess, Rule::InterposedKernel) => true,
            // Bodies that merely differ still launch.
            (_, Rule::InterposedKernel) => finding.severity == Severity::Error,
            _ => true,
        }
    }
}

/// A check tells a package's user to ignore a hollow kernel until a launch fails. Now one has.
fn advise_after_a_failure(finding: &mut Finding) {
    finding.advice.retain(|advice| advice.topic != Topic::IfInstalled);
    finding.notes = finding.advice.iter().map(ToString::to_string).collect();
    finding.advise(Advice { topic: Topic::IfInstalled, text: IF_HOLLOW_IS_INSTALLED.into() });
}
