//! Why rocBLAS or one of its relatives could not open a file: it is absent, elsewhere, or damaged.

use foldhash::HashSet;

use super::clues::SideFile;
use super::symptom::Symptom;
use super::{Certainty, Clues, Lead};
use crate::gpu::{Gpu, Platform, Target};
use crate::input::{self, Origin};
use crate::inventory::side_files::{self, Library};
use crate::inventory::{Family, Inventory};
use crate::msgpack::Cursor;
use crate::rules::{self, Rule, Topic};
use crate::text;

/// A file's name and two folders, as in `rocblas/library/NAME`. The rest differs from machine to machine.
const TELLING_PARTS: usize = 3;

pub fn leads(inventory: &Inventory, clues: &Clues, platform: &Platform) -> Vec<Lead> {
    if !clues.has(Symptom::Tensile) {
        return Vec::new();
    }
    if clues.side_files.is_empty() {
        let catalogues = inventory.catalogues.iter().filter(|origin| is_opened_first(origin, platform));
        return catalogues.filter_map(damaged).collect();
    }
    clues.side_files.iter().filter_map(|asked| explain(inventory, asked, platform)).collect()
}

fn explain(inventory: &Inventory, asked: &SideFile, platform: &Platform) -> Option<Lead> {
    let Some(found) = namesake(inventory, asked) else { return absent(inventory, asked, platform) };
    // To point the library at a folder that has nothing for the GPU would not help.
    let is_of_no_use = |family: &Family| {
        text::path::folder_of(&found.path) == family.folder
            && !platform.gpus.is_empty()
            && !serves(family, platform)
    };
    if inventory.families.iter().any(is_of_no_use) {
        return absent(inventory, asked, platform);
    }
    Some(damaged(found).unwrap_or_else(|| elsewhere(found, asked)))
}

fn serves(family: &Family, platform: &Platform) -> bool {
    !platform.gpus.is_empty()
        && platform.gpus.iter().all(|gpu| family.lack_for(&platform.modes(gpu)).is_none())
}

/// The libraries that the text's message can come from, with their folders and files.
pub fn suspect_paths<'i>(inventory: &'i Inventory, clues: &Clues) -> HashSet<&'i str> {
    let is_asked = |family: &&Family| {
        clues.side_files.is_empty()
            || clues.side_files.iter().any(|asked| may_be(asker(asked), family.library))
    };
    let mut paths = HashSet::default();
    for family in inventory.families.iter().filter(is_asked) {
        let files = family.members.iter().chain([&family.owner]);
        paths.extend(files.map(|index| inventory.files[*index].origin.path.as_str()));
        paths.insert(&family.folder);
    }
    paths
}

/// From the last to the first.
fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit(text::path::SEPARATORS).filter(|part| !part.is_empty())
}

/// The library that a folder on the path is named after.
fn library_of(path: &str) -> Option<Library> {
    parts(path)
        .find_map(|part| side_files::libraries().find(|library| part.eq_ignore_ascii_case(library.name)))
}

/// A library that found no folder prints the file's name alone. hipBLASLt signs as `rocblaslt`.
fn asker(asked: &SideFile) -> Option<Library> {
    let signed = || {
        let printer = asked.printer.as_deref()?;
        library_of(printer).or_else(|| library_of(&printer.replacen("roc", "hip", 1)))
    };
    library_of(&asked.path).or_else(signed)
}

fn may_be(known: Option<Library>, library: Library) -> bool {
    known.is_none_or(|known| known.name == library.name)
}

fn is_same_place(one: &str, other: &str) -> bool {
    parts(one).take(TELLING_PARTS).eq(parts(other).take(TELLING_PARTS))
}

/// The libraries give their catalogues the same names, and none can use another's.
fn namesake<'i>(inventory: &'i Inventory, asked: &SideFile) -> Option<&'i Origin> {
    let fits = |origin: &&Origin| {
        parts(&origin.path).next() == parts(&asked.path).next()
            && asker(asked).is_none_or(|library| may_be(library_of(&origin.path), library))
    };
    let namesakes = inventory.catalogues.iter().filter(fits);
    namesakes.min_by_key(|origin| (!is_same_place(&origin.path, &asked.path), &origin.path))
}

fn elsewhere(found: &Origin, asked: &SideFile) -> Lead {
    let is_misplaced = !is_same_place(&found.path, &asked.path);
    let certainty = if is_misplaced { Certainty::Certain } else { Certainty::Possible };
    let folder = text::path::folder_of(&found.path);
    let variable = asker(asked).map_or("the library's TENSILE_LIBPATH variable", |library| library.variable);
    Lead::new(certainty, None, &found.path, format!("the library looked for {}, and that file is here", asked.path))
        .named(is_misplaced)
        .advise(
            Topic::LikelyCause,
            "the library and its files come from different releases, another copy of the library was loaded, or a variable points elsewhere",
        )
        .advise(
            Topic::IfInstalled,
            format!("set {variable} to {folder}, or install the library and its files from one release"),
        )
}

/// The rule says so too, but only of a GPU that is known, and not of a library that callers can do without.
fn absent(inventory: &Inventory, asked: &SideFile, platform: &Platform) -> Option<Lead> {
    let family = inventory
        .families
        .iter()
        .find(|family| may_be(asker(asked), family.library) && !serves(family, platform))?;
    let served = Target::by_age(family.targets());
    let certainty = if platform.gpus.is_empty() { Certainty::Possible } else { Certainty::Certain };
    let lacking = match &platform.gpus[..] {
        [] => parts(&asked.path).next()?.into(),
        gpus => format!("files for {}", text::all_listed(&Vec::from_iter(gpus.iter().map(Gpu::target)))),
    };
    let message = format!("{} lacks {lacking} in {}", family.library.name, family.folder);
    let served_text = if served.is_empty() { "no GPU".into() } else { text::all_listed(&served) };
    let overrides = platform.gpus.iter().filter_map(|gpu| rules::override_advice(gpu, &served));
    let ways: Vec<String> =
        ["install a build that has the files for this GPU".into()].into_iter().chain(overrides).collect();
    Some(
        Lead::new(certainty, Some(Rule::MissingTarget), &inventory.files[family.owner].origin.path, message)
            .advise(Topic::Detail, format!("the folder serves {served_text}"))
            .advise(Topic::IfInstalled, ways.join(", or ")),
    )
}

/// Whether it is a catalogue that lists the others for one of the GPUs, or for any if none is known.
fn is_opened_first(catalogue: &Origin, platform: &Platform) -> bool {
    let name = parts(&catalogue.path).next().unwrap_or_default();
    let Some(target) = side_files::target_in(name) else { return name == "TensileLibrary.dat" };
    let is_asked = |gpu: &Gpu| gpu.target().processor() == target.processor();
    name.contains("_lazy_") && (platform.gpus.is_empty() || platform.gpus.iter().any(is_asked))
}

/// A `.dat` catalogue is one MessagePack map. One inside a package is not looked at.
fn damaged(catalogue: &Origin) -> Option<Lead> {
    let path = catalogue.on_disk.as_deref().filter(|_| catalogue.path.ends_with(".dat"))?;
    Cursor::new(&input::map_file(path).ok()?).map(|_, value| value.skip()).err()?;
    let message = "the catalogue is empty, cut short or corrupt".into();
    let lead = Lead::new(Certainty::Certain, Some(Rule::DamagedDeviceCode), &catalogue.path, message);
    Some(lead.named(true).advise(Topic::IfInstalled, "install the package again"))
}
