//! Looks for a library's per-GPU files where the library would: on disk, and among the inputs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::{Family, Library, libraries};
use crate::input::Origin;
use crate::inventory::File;
use crate::model::Form;
use crate::scan::side_files::CATALOGUE;
use crate::settings::Settings;
use crate::text::path::{SEPARATORS, file_name, resolved};
use crate::versionless::versionless;

impl Library {
    fn of(file: &File) -> Option<Self> {
        let name = versionless(&file.name().to_lowercase());
        let stem = name.strip_suffix(".so").or(name.strip_suffix(".dll"))?;
        let stem = stem.strip_prefix("lib").unwrap_or(stem);
        libraries().find(|library| library.stem == stem && file.form == Form::Linked)
    }

    /// The folder that an installer makes.
    fn usual_folder(self) -> String {
        format!("{}/library", self.stem)
    }
}

pub fn families(files: &[File], catalogues: &[Origin], settings: &Settings) -> Vec<Family> {
    let owners = files.iter().enumerate().filter_map(|(owner, file)| Some((owner, Library::of(file)?)));
    owners.map(|(owner, library)| search(library, owner, files, catalogues, settings)).collect()
}

/// The first of the library's folders that holds any of Tensile's files.
fn search(
    library: Library,
    owner: usize,
    files: &[File],
    catalogues: &[Origin],
    settings: &Settings,
) -> Family {
    let origin = &files[owner].origin;
    let empty =
        |folder: String| Family { library, owner, folder, names: BTreeSet::new(), members: Vec::new() };
    if let Some(folder) =
        settings.side_file_folders.get(library.variable).filter(|_| origin.on_disk.is_some())
    {
        return Family { names: names_on_disk(folder), ..empty(folder.display().to_string()) };
    }
    let shown = |relative: &str| {
        let beside = origin.path.rfind(SEPARATORS).map_or("", |at| &origin.path[..=at]);
        format!("{beside}{relative}")
    };
    let real = origin.on_disk.as_ref().and_then(|path| fs::canonicalize(path).ok());
    let installed = origin.installed.rsplit_once('/').map_or("", |(folder, _)| folder);
    for pattern in library.folders.split(' ') {
        let mut family = empty(shown(pattern));
        if let Some(beside) = real.as_deref().and_then(Path::parent) {
            for relative in expanded(beside, pattern) {
                family.names.extend(names_on_disk(&beside.join(&relative)));
                family.folder = shown(&relative);
            }
        }
        // All inputs of one call count as installed together.
        let wanted = resolved(installed, pattern);
        let with_code = files.iter().enumerate().map(|(index, file)| (Some(index), &file.origin));
        for (index, other) in with_code.chain(catalogues.iter().map(|catalogue| (None, catalogue))) {
            if let Some(name) = beneath(&wanted, &other.installed).filter(|_| index != Some(owner)) {
                family.folder = other
                    .path
                    .strip_suffix(name)
                    .map_or(family.folder, |folder| folder.trim_end_matches(['/', '\\']).into());
                family.names.insert(name.into());
                family.members.extend(index);
            }
        }
        if family.names.iter().any(|name| file_name(name).starts_with(CATALOGUE) || name.ends_with(".hsaco"))
        {
            return family;
        }
    }
    empty(shown(&library.usual_folder()))
}

/// The rest of `path`, if it lies in `folder` or one subfolder down.
fn beneath<'p>(folder: &str, path: &'p str) -> Option<&'p str> {
    let mut rest = path;
    for wanted in folder.split('/') {
        let (part, after) = rest.split_once('/')?;
        if part != wanted && wanted != "*" {
            return None;
        }
        rest = after;
    }
    (rest.matches('/').count() <= 1).then_some(rest)
}

fn entries(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let listed = fs::read_dir(folder).into_iter().flatten().flatten();
    listed.map(|entry| entry.file_name().to_string_lossy().into_owned())
}

/// The folders that exist for a pattern, which may have one `*`.
fn expanded(beside: &Path, pattern: &str) -> BTreeSet<String> {
    let candidates = match pattern.split_once("/*/") {
        Some((above, below)) => {
            entries(&beside.join(above)).map(|name| format!("{above}/{name}/{below}")).collect()
        }
        None => vec![pattern.to_owned()],
    };
    candidates.into_iter().filter(|relative| beside.join(relative).is_dir()).collect()
}

fn names_on_disk(folder: &Path) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for name in entries(folder) {
        let path = folder.join(&name);
        if path.is_dir() {
            names.extend(entries(&path).map(|inner| format!("{name}/{inner}")));
        } else if path.exists() {
            names.insert(name);
        }
    }
    names
}
