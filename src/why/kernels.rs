//! Causes that lie in kernels which no rule faults, since they fail only when launched in some way.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::lead::shown_name;
use super::symptom::Symptom;
use super::{Certainty, Clues, Lead, Sighting, echo};
use crate::gpu::{self, Platform, Target, Vendor};
use crate::model::{Body, CodeObject, Kernel, Loading, Module};
use crate::model::{Bound, LARGEST_BLOCK, largest_block};
use crate::name::{self, Likeness};
use crate::rules::{Rule, Topic};
use crate::scan::Scanned;
use crate::{bytes, text};

const KERNELS_SHOWN: usize = 5;
pub const IF_HOLLOW_IS_INSTALLED: &str =
    "install a build that was made for this GPU, or turn off the feature that uses the kernel";

/// A kernel in a code object that one of the GPUs loads.
struct Loaded<'m> {
    module: usize,
    object: &'m CodeObject,
    kernel: &'m Kernel,
    name: &'m [u8],
}

/// How a lead's kernels were chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Choice {
    /// The text holds their names or their words.
    Named,
    AllThatFit,
}

pub fn leads(scanned: &Scanned, clues: &Clues, sightings: &[Sighting], platform: &Platform) -> Vec<Lead> {
    let named = sightings.iter().filter(|sighting| sighting.likeness > Likeness::Relative);
    let search =
        Search { scanned, clues, platform, named: named.map(|sighting| sighting.name.as_bytes()).collect() };
    let mut leads = Vec::new();
    if clues.symptoms.iter().any(|symptom| symptom.is_a_kernels_own()) || clues.is_unknown() {
        leads.extend(search.hollow());
    }
    if clues.has(Symptom::Hostcall) {
        leads.extend(search.hostcalls());
    }
    if clues.has(Symptom::LaunchLimit) {
        leads.extend(search.small_blocks());
    }
    if search.named.is_empty() && (clues.has(Symptom::NoName) || clues.has(Symptom::NoVariable)) {
        leads.extend(search.absent_from_embedded_code());
    }
    leads
}

struct Search<'s, 'a> {
    scanned: &'s Scanned<'s, 'a>,
    clues: &'s Clues,
    platform: &'s Platform,
    named: HashSet<&'s [u8]>,
}

impl<'s> Search<'s, '_> {
    /// All of them if no GPU is known.
    fn objects(&self, module: &'s Module) -> Vec<&'s CodeObject> {
        let modes = self.platform.gpus.iter().flat_map(|gpu| self.platform.modes(gpu));
        let chosen: BTreeSet<usize> = modes.filter_map(|mode| module.device.chosen_by(&mode)).collect();
        let objects = module.device.objects.iter().enumerate();
        objects
            .filter(|(index, _)| self.platform.gpus.is_empty() || chosen.contains(index))
            .map(|(_, object)| object)
            .collect()
    }

    /// The kernels that fit; only the named ones among them, if there are any.
    fn kernels(&self, fits: impl Fn(&CodeObject, &Kernel) -> bool) -> (Vec<Loaded<'s>>, Choice) {
        let mut found = Vec::new();
        for (index, module) in self.scanned.binary.modules.iter().enumerate() {
            for object in self.objects(module) {
                let kernels = object.kernels.iter().filter(|kernel| fits(object, kernel));
                found.extend(kernels.map(|kernel| Loaded {
                    module: index,
                    object,
                    kernel,
                    name: module.device.names.get(kernel.name),
                }));
            }
        }
        let is_named = |one: &Loaded| self.named.contains(one.name);
        if !found.iter().any(is_named) {
            return (found, Choice::AllThatFit);
        }
        found.retain(is_named);
        (found, Choice::Named)
    }

    /// Many kernels can fail in these ways, so only one that the text names is certain.
    fn lead(&self, choice: Choice, rule: Option<Rule>, message: String) -> Lead {
        let path = &self.scanned.origin.path;
        match choice {
            Choice::Named => Lead::new(Certainty::Certain, rule, path, message).named(true),
            Choice::AllThatFit => Lead::new(Certainty::Possible, rule, path, message),
        }
    }

    /// A kernel that only prints or stops, and whose name or own words are in the log.
    fn hollow(&self) -> Option<Lead> {
        let (mut kernels, choice) =
            self.kernels(|_, kernel| kernel.body.is_hollow() && kernel.body != Body::Returns);
        if choice != Choice::Named {
            self.keep_echoed(&mut kernels);
        }
        let targets = targets_of(&kernels);
        let fix = hollow_fix(targets.first()?);
        let message = format!(
            "on {}, the body of {} is only this failure",
            gpu::briefly_listed(&targets),
            counted_names(&kernels)
        );
        let lead = self.lead(Choice::Named, Some(Rule::HollowKernel), message);
        Some(
            with_details(lead, &kernels, |_| String::new())
                .advise(Topic::Fix, fix)
                .advise(Topic::IfInstalled, IF_HOLLOW_IS_INSTALLED),
        )
    }

    fn keep_echoed(&self, kernels: &mut Vec<Loaded>) {
        let place = |one: &Loaded| (one.module, one.object.entry);
        let mut places: BTreeSet<(usize, usize)> = kernels.iter().map(place).collect();
        places.retain(|(module, entry)| echo::is_echoed(self.scanned, *module, *entry, &self.clues.excerpt));
        kernels.retain(|one| places.contains(&place(one)));
        // A code object's kernels share its texts, but a message often has its kernel's name too.
        let is_mentioned = |one: &Loaded| {
            let family = name::family(&text::lossy(one.name));
            self.clues.excerpt.contains(family.rsplit("::").next().unwrap_or_default())
        };
        if kernels.iter().any(is_mentioned) {
            kernels.retain(is_mentioned);
        }
    }

    fn hostcalls(&self) -> Option<Lead> {
        let (kernels, choice) = self.kernels(|_, kernel| kernel.uses_hostcall);
        if kernels.is_empty() {
            return None;
        }
        let message = format!(
            "device-side printf or assert in {} needs PCIe atomics, or HIP refuses the launch",
            counted_names(&kernels)
        );
        let lead = with_details(self.lead(choice, None, message), &kernels, |_| String::new());
        Some(
            lead.advise(Topic::Fix, "build with -DNDEBUG and without device printf, or with -mprintf-kind=buffered")
                .advise(Topic::IfInstalled, "use a PCIe slot, or a virtual machine, that has atomics; or install a build without assertions"),
        )
    }

    fn small_blocks(&self) -> Option<Lead> {
        // Where the text does not say, the launch may have asked for any size.
        let asked = self.clues.threads.map_or(LARGEST_BLOCK, u64::from);
        // NVIDIA's runtime has another message for a block past the launch bounds.
        let is_too_small = |object: &CodeObject, kernel: &Kernel| {
            let limit = largest_block(kernel, &object.target);
            limit.threads < asked
                && (limit.bound == Bound::Registers || object.target.vendor() == Vendor::Amd)
        };
        let (mut kernels, choice) = self.kernels(is_too_small);
        if kernels.is_empty() {
            return None;
        }
        kernels.sort_by_key(|one| std::cmp::Reverse(one.kernel.registers));
        let message = format!("{} cannot take a block of {asked} threads", counted_names(&kernels));
        let limit = |one: &Loaded| {
            let target = &one.object.target;
            format!(": on {target}, {}", largest_block(one.kernel, target).describe())
        };
        Some(
            with_details(self.lead(choice, Some(Rule::LaunchLimit), message), &kernels, limit)
                .advise(Topic::Fix, "launch smaller blocks, or give the kernel __launch_bounds__ for the size that it is launched with"),
        )
    }

    /// The program holds the name that it asked the driver for, and its images do not.
    fn absent_from_embedded_code(&self) -> Option<Lead> {
        let embedded =
            self.scanned.binary.modules.iter().filter(|module| module.loading == Loading::OnRequest);
        let targets = Vec::from_iter(embedded.flat_map(|module| module.device.targets()));
        if targets.is_empty() {
            return None;
        }
        let name =
            self.clues.names.iter().find(|name| bytes::contains(self.scanned.file, name.text.as_bytes()))?;
        let message =
            format!("the program asks for {}, which its embedded code lacks", shown_name(&name.text));
        Some(
            Lead::new(Certainty::Certain, Some(Rule::MissingKernel), &self.scanned.origin.path, message)
                .advise(Topic::BuiltFor, gpu::all_listed(&targets))
                .advise(Topic::LikelyCause, "the kernel stands under an #if that these targets do not pass")
                .advise(Topic::Fix, "build for a later GPU, or do not ask for this kernel on older ones"),
        )
    }
}

fn hollow_fix(target: &Target) -> String {
    match target.capability() {
        Some(capability) if capability.omits_own_features() => {
            format!(
                "build with -gencode arch=compute_{0}a,code=sm_{0}a, which has the instructions that only this GPU has",
                capability.number
            )
        }
        _ if target.compiles_at_load() => {
            "build machine code for this GPU, since PTX for an older one keeps that one's #if".into()
        }
        _ => "build for a target that passes the kernel's #if, or launch another kernel on this GPU".into(),
    }
}

fn targets_of(kernels: &[Loaded]) -> Vec<Target> {
    Target::by_age(Target::sorted(kernels.iter().map(|one| &one.object.target)))
}

fn counted_names(kernels: &[Loaded]) -> String {
    text::counted(kernels.iter().map(|one| one.name).collect::<HashSet<_>>().len(), "kernel")
}

/// Adds a line for each of the first kernels.
fn with_details(mut lead: Lead, kernels: &[Loaded], more: impl Fn(&Loaded) -> String) -> Lead {
    let mut seen = HashSet::default();
    let distinct: Vec<&Loaded> = kernels.iter().filter(|one| seen.insert(one.name)).collect();
    lead.kernels = distinct.iter().map(|one| text::lossy(one.name).into()).collect();
    for one in distinct.iter().take(KERNELS_SHOWN) {
        let name = shown_name(&text::lossy(one.name));
        lead = lead.advise(Topic::Detail, format!("{name}{}", more(one)));
    }
    match distinct.len().saturating_sub(KERNELS_SHOWN) {
        0 => lead,
        rest => lead.advise(Topic::Detail, format!("and {} more", text::grouped(rest))),
    }
}
