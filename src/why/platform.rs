//! Causes that lie between the files and a driver, or in files that a library could not find.

use std::collections::BTreeSet;

use super::symptom::Symptom;
use super::{Certainty, Clues, Lead, SoughtName};
use crate::coverage::{self, Assessment, Excuse, Fit, Group, Need, Part, Requirement};
use crate::gpu::{self, Driver, Platform, Target, Vendor, Version};
use crate::input::{self, Origin};
use crate::inventory::Inventory;
use crate::model::Form;
use crate::msgpack::Cursor;
use crate::rules::{self, Rule, Topic};
use crate::{name, text};

pub fn leads(inventory: &Inventory, clues: &Clues, names: &[SoughtName], platform: &Platform) -> Vec<Lead> {
    let mut leads = Vec::new();
    // With the driver known, the rule has said all that there is to say.
    if platform.cuda.is_none() {
        let groups = coverage::groups(inventory);
        if clues.has(Symptom::NewPtx) {
            leads.extend(newest_first(
                groups.iter().flat_map(|group| compiled_at_load(group, platform)).collect(),
            ));
        }
        let is_nvidia = platform.gpus.iter().all(|gpu| gpu.vendor() == Vendor::Nvidia)
            && !clues.last_words.contains("hipError");
        if clues.has(Symptom::OldDriver) || (clues.has(Symptom::InvalidImage) && is_nvidia) {
            leads.extend(newest_first(groups.iter().filter_map(newest_toolkit).collect()));
        }
    }
    if clues.has(Symptom::Tensile) {
        leads.extend(clues.paths.iter().filter_map(|path| catalogue(inventory, path)));
    }
    if clues.has(Symptom::Sycl) {
        leads.extend(sycl(inventory));
    }
    leads.extend(only_for_other_gpus(names, platform));
    leads
}

fn newest_first(mut leads: Vec<(Version, Lead)>) -> impl Iterator<Item = Lead> {
    leads.sort_by_key(|(needs, lead)| (lead.certainty, std::cmp::Reverse(*needs)));
    leads.into_iter().map(|(_, lead)| lead)
}

/// The files that reach the GPU only through PTX. With no GPU known, any that has PTX may.
fn compiled_at_load(group: &Group, platform: &Platform) -> Vec<(Version, Lead)> {
    let lead = |part: &Part, ptx: Version, certainty, subject: String| {
        let needs = Driver::first_to_compile(ptx);
        let message = format!("{subject} PTX {ptx}, which needs {} or later", Driver::describe(needs));
        let lead = Lead::new(certainty, Some(Rule::RuntimeTooOld), &part.origin.path, message)
            .advise(Topic::BuiltFor, text::all_listed(&part.targets()))
            .advise(Topic::Fix, "add a cubin for the GPU, or build with a toolkit no newer than the driver")
            .advise(Topic::IfInstalled, rules::upgrade_advice(Vendor::Nvidia, needs));
        (needs, lead)
    };
    let ptx_version = |requirement: Requirement| {
        if let Need::Ptx(version) = requirement.need { Some(version) } else { None }
    };
    let mut leads = Vec::new();
    for assessment in platform.gpus.iter().filter_map(|gpu| Assessment::of(group, gpu, platform)) {
        for one in assessment.parts.iter().filter(|one| one.excuse != Some(Excuse::OnPurpose)) {
            let needs = one
                .standing
                .loads
                .iter()
                .flat_map(|load| coverage::requirements_of_code(load.build.example, load.code));
            let Some(ptx) = needs.filter_map(ptx_version).max() else { continue };
            leads.push(match one.standing.fit {
                Fit::Jit => lead(
                    one.part,
                    ptx,
                    Certainty::Certain,
                    format!("it reaches {} only through", assessment.gpu),
                ),
                _ => lead(
                    one.part,
                    ptx,
                    Certainty::Possible,
                    format!("some of its modules reach {} only through", assessment.gpu),
                ),
            });
        }
    }
    for part in group.parts.iter().filter(|_| platform.gpus.is_empty()) {
        if let Some(ptx) = all_requirements(part).filter_map(ptx_version).max() {
            leads.push(lead(part, ptx, Certainty::Possible, "a GPU that it has no cubin for gets".into()));
        }
    }
    leads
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

/// The catalogue that a library could not open is there, but damaged or somewhere else.
fn catalogue(inventory: &Inventory, asked: &str) -> Option<Lead> {
    let last_parts = |path: &str, count: usize| -> Vec<String> {
        path.rsplit(['/', '\\', '!']).take(count).map(String::from).collect()
    };
    let library = crate::inventory::side_files::libraries()
        .find(|library| asked.to_lowercase().contains(&format!("{}/", library.name.to_lowercase())));
    let is_this_librarys = |origin: &&Origin| {
        library.is_none_or(|library| origin.path.to_lowercase().contains(&library.name.to_lowercase()))
    };
    let namesakes =
        || inventory.catalogues.iter().filter(|origin| last_parts(&origin.path, 1) == last_parts(asked, 1));
    let found = namesakes()
        .filter(is_this_librarys)
        .min_by_key(|origin| (last_parts(&origin.path, 3) != last_parts(asked, 3), &origin.path));
    let found = found
        .or_else(|| namesakes().min_by_key(|origin| &origin.path).filter(|_| inventory.families.len() < 2))?;
    if is_damaged(found) {
        let lead = Lead::new(
            Certainty::Certain,
            Some(Rule::DamagedDeviceCode),
            &found.path,
            "the catalogue is empty, cut short or corrupt".into(),
        );
        return Some(lead.named(true).advise(Topic::IfInstalled, "install the package again"));
    }
    let is_misplaced = last_parts(&found.path, 3) != last_parts(asked, 3);
    let certainty = if is_misplaced { Certainty::Certain } else { Certainty::Possible };
    let message = format!("the library looked for {asked}, and that file is here");
    let folder = &found.path[..found.path.rfind(['/', '\\', '!']).unwrap_or(0)];
    let variable = library.map_or("the library's TENSILE_LIBPATH variable", |library| library.variable);
    Some(
        Lead::new(certainty, None, &found.path, message)
            .named(is_misplaced)
            .advise(Topic::LikelyCause, "the library and its files come from different releases, another copy of the library was loaded, or a variable points elsewhere")
            .advise(Topic::IfInstalled, format!("set {variable} to {folder}, or install the library and its files from one release")),
    )
}

/// A `.dat` catalogue is one MessagePack map.
fn is_damaged(catalogue: &Origin) -> bool {
    let contents = catalogue
        .on_disk
        .as_deref()
        .filter(|_| catalogue.path.ends_with(".dat"))
        .and_then(|path| input::map_file(path).ok());
    contents.is_some_and(|contents| Cursor::new(&contents).map(|_, value| value.skip()).is_err())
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
            let loads_it = |one: &super::Sighting| {
                let all = [&one.present_on[..], &one.missing_on].concat();
                platform
                    .modes(gpu)
                    .iter()
                    .any(|mode| gpu::choose(mode, &all).is_some_and(|index| index < one.present_on.len()))
            };
            if !sought.sightings.iter().any(loads_it) {
                let first = &sought.sightings[0];
                let message = format!(
                    "{} is in no image that {gpu} loads",
                    name::shorten(&name::readable(&first.name), 80)
                );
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
