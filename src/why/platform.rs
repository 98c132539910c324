//! Causes that lie between the files and what loads them: a driver, or a program that asks for a name.

use std::collections::BTreeSet;

use super::lead::shown_name;
use super::symptom::Symptom;
use super::{Certainty, Clues, Lead, Sighting, SoughtName};
use crate::coverage::{self, Assessment, Excuse, Fit, Group, Need, Part, Requirement};
use crate::gpu::{self, Driver, Platform, Target, Vendor, Version};
use crate::inventory::Inventory;
use crate::model::Form;
use crate::rules::{self, Rule, Topic};
use crate::text;

pub fn leads(inventory: &Inventory, clues: &Clues, names: &[SoughtName], platform: &Platform) -> Vec<Lead> {
    let mut leads = Vec::new();
    if clues.has(Symptom::NewPtx) || clues.has(Symptom::CompiledAtLoad) {
        let groups = coverage::groups(inventory);
        let mut compiled: Vec<_> =
            groups.iter().flat_map(|group| compiled_at_load(group, platform)).collect();
        if let Some(driver) = platform.cuda {
            keep_what_may_be_refused(&mut compiled, driver);
        }
        leads.extend(newest_first(compiled));
    }
    // With the driver known, the rule has said all that there is to say.
    if platform.cuda.is_none()
        && (clues.has(Symptom::OldDriver) || clues.has(Symptom::InvalidImage))
        && (platform.gpus.is_empty() || platform.has_gpu_of(Vendor::Nvidia))
    {
        leads.extend(newest_first(coverage::groups(inventory).iter().filter_map(newest_toolkit).collect()));
    }
    if clues.has(Symptom::Sycl) {
        leads.extend(sycl(inventory));
    }
    leads.extend(only_for_other_gpus(names, platform));
    leads
}

/// PTX that the driver can compile is a suspect only for want of a better one, and only if it is so
/// recent that a stale copy of the driver's library could refuse it.
fn keep_what_may_be_refused(leads: &mut Vec<(Version, Lead)>, Driver(driver): Driver) {
    if leads.iter().any(|(needs, _)| *needs > driver) {
        leads.retain(|(needs, _)| *needs > driver);
    } else {
        leads.retain(|(needs, _)| needs.major == driver.major);
    }
}

fn newest_first(mut leads: Vec<(Version, Lead)>) -> impl Iterator<Item = Lead> {
    leads.sort_by_key(|(needs, lead)| (lead.certainty, std::cmp::Reverse(*needs)));
    leads.into_iter().map(|(_, lead)| lead)
}

/// The files that reach the GPU only through PTX. With no GPU known, any that has PTX may.
fn compiled_at_load(group: &Group, platform: &Platform) -> Vec<(Version, Lead)> {
    if platform.gpus.is_empty() {
        let subject = "a GPU that it has no cubin for gets";
        let lead = |part: &Part| {
            Some(ptx_lead(part, newest_ptx(all_requirements(part))?, Certainty::Possible, subject, platform))
        };
        return group.parts.iter().filter_map(lead).collect();
    }
    let mut leads = Vec::new();
    for assessment in platform.gpus.iter().filter_map(|gpu| Assessment::of(group, gpu, platform)) {
        for one in assessment.parts.iter().filter(|one| one.excuse != Some(Excuse::OnPurpose)) {
            let loads = one.standing.loads.iter();
            let needs = loads.flat_map(|load| coverage::requirements_of_code(load.build.example, load.code));
            let (certainty, subject) = match one.standing.fit {
                Fit::Jit => (Certainty::Certain, "it reaches"),
                _ => (Certainty::Possible, "some of its modules reach"),
            };
            let subject = format!("{subject} {} only through", assessment.gpu);
            leads.extend(newest_ptx(needs).map(|ptx| ptx_lead(one.part, ptx, certainty, &subject, platform)));
        }
    }
    leads
}

fn newest_ptx(requirements: impl Iterator<Item = Requirement>) -> Option<Version> {
    let version = |one: Requirement| if let Need::Ptx(version) = one.need { Some(version) } else { None };
    requirements.filter_map(version).max()
}

/// With the CUDA version that first compiles the PTX.
fn ptx_lead(
    part: &Part,
    ptx: Version,
    certainty: Certainty,
    subject: &str,
    platform: &Platform,
) -> (Version, Lead) {
    let needs = Driver::first_to_compile(ptx);
    let message = format!("{subject} PTX {ptx}, which needs {} or later", Driver::describe(needs));
    let lead = Lead::new(certainty, Some(Rule::RuntimeTooOld), &part.origin.path, message)
        .advise(Topic::BuiltFor, gpu::all_listed(&part.targets()));
    let lead = match platform.gpus[..] {
        [] => lead.advise(Topic::Detail, "name the GPU with --gpu, to see which files it gets PTX from"),
        _ => lead,
    };
    let lead = match platform.cuda {
        Some(driver) if driver.0 >= needs => Lead { certainty: Certainty::Possible, rule: None, ..lead }
            .advise(
                Topic::LikelyCause,
                format!("a CUDA {driver} driver is new enough, so it refuses this PTX itself, or an older driver library was loaded"),
            )
            .advise(Topic::Fix, "add a cubin for the GPU")
            .advise(Topic::IfInstalled, "install a build that has machine code for the GPU"),
        _ => lead
            .advise(Topic::Fix, "add a cubin for the GPU, or build with a toolkit no newer than the driver")
            .advise(
                Topic::IfInstalled,
                format!(
                    "{}, or install a build that has machine code for the GPU",
                    rules::upgrade_advice(Vendor::Nvidia, needs)
                ),
            ),
    };
    (needs, lead)
}

fn all_requirements(part: &Part) -> impl Iterator<Item = Requirement> {
    let modules = part.builds.iter().map(|build| build.example);
    modules.flat_map(|module| {
        module.code.iter().flat_map(move |code| coverage::requirements_of_code(module, code))
    })
}

/// What a package's main code needs from the driver, whatever the GPU.
fn newest_toolkit(group: &Group) -> Option<(Version, Lead)> {
    let newest = |part: &Part| {
        let all = all_requirements(part).chain(coverage::requirements_of_file(part.file, Vendor::Nvidia));
        all.filter(|requirement| !matches!(requirement.need, Need::Ptx(_))).max()
    };
    let needs = group.main_parts(Vendor::Nvidia).into_iter().filter_map(|part| Some((newest(part)?, part)));
    let (requirement, part) = needs.max_by_key(|(requirement, _)| requirement.since)?;
    let since = requirement.since?;
    let message = format!(
        "it needs {} or later, for {}",
        Driver::describe(since),
        rules::describe_need(&requirement.need)
    );
    let advice = format!(
        "if nvidia-smi shows an older CUDA version, {}, or install a build for that version",
        rules::upgrade_advice(Vendor::Nvidia, since)
    );
    Some((
        since,
        Lead::new(Certainty::Possible, Some(Rule::RuntimeTooOld), &part.origin.path, message)
            .advise(Topic::IfInstalled, advice),
    ))
}

fn sycl(inventory: &Inventory) -> impl Iterator<Item = Lead> {
    inventory.files.iter().filter(|file| file.has_sycl).map(|file| {
        let (message, fix) = match file.form {
            Form::Object => (
                "this object's SYCL kernels reach a program only if the SYCL compiler links it",
                "link with the SYCL compiler and -fsycl, not with the host's linker",
            ),
            Form::Linked | Form::DeviceOnly => (
                "it holds SYCL code, which is not judged",
                "link with -fsycl, and with the -fsycl-targets that every object was compiled with",
            ),
        };
        Lead::new(Certainty::Possible, None, &file.origin.path, message.into()).advise(Topic::Fix, fix)
    })
}

/// A name that a program looks up itself is in images, but in none that the GPU loads.
fn only_for_other_gpus(names: &[SoughtName], platform: &Platform) -> Vec<Lead> {
    let mut leads = Vec::new();
    for sought in
        names.iter().filter(|sought| sought.found && sought.sightings.iter().all(|one| one.is_on_request))
    {
        let having = Target::by_age(sought.sightings.iter().flat_map(|one| one.present_on.clone()).collect());
        let vendors: BTreeSet<Vendor> = having.iter().map(Target::vendor).collect();
        for gpu in platform.gpus.iter().filter(|gpu| vendors.contains(&gpu.vendor())) {
            let loads_it = |one: &Sighting| {
                let all = [&one.present_on[..], &one.missing_on].concat();
                platform
                    .modes(gpu)
                    .iter()
                    .any(|mode| gpu::choose(mode, &all).is_some_and(|index| index < one.present_on.len()))
            };
            if !sought.sightings.iter().any(loads_it) {
                let first = &sought.sightings[0];
                let message = format!("{} is in no image that {gpu} loads", shown_name(&first.name));
                let lead = Lead::new(Certainty::Certain, Some(Rule::MissingKernel), &first.path, message)
                    .named(true);
                leads.push(
                    lead.advise(Topic::BuiltFor, text::all_listed(&having))
                        .advise(Topic::Fix, "build this kernel for the GPU, or do not ask for it there"),
                );
            }
        }
    }
    leads
}
