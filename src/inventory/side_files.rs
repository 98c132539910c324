//! The per-GPU files that rocBLAS and its relatives load from a folder near the library.
//!
//! For a GPU the library opens a catalogue (`TensileLibrary_lazy_gfx90a.dat`, or one
//! `TensileLibrary.dat` for all) and the code objects with the GPU in their names. Both lie in its
//! folder, or in a subfolder named after the GPU. It goes by the names alone, and so does this.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::File;
use crate::gpu::{self, FEATURES, Target};
use crate::input::Origin;
use crate::model::Form;
use crate::scan::side_files::CATALOGUE;
use crate::settings::Settings;
use crate::text::path::SEPARATORS;
use crate::versionless::{resolved, versionless};

/// A row of `libraries.txt`.
#[derive(Clone, Copy)]
pub struct Library {
    pub name: &'static str,
    stem: &'static str,
    /// Its callers fall back on another library for a GPU that it was not built for.
    pub is_optional: bool,
    /// The environment variable that replaces the search.
    pub variable: &'static str,
    folders: &'static str,
}

pub fn libraries() -> impl Iterator<Item = Library> {
    gpu::rows(include_str!("libraries.txt")).map(|[name, stem, optional, variable, folders]| Library {
        name,
        stem,
        is_optional: optional == "yes",
        variable,
        folders,
    })
}

pub struct Family {
    pub library: Library,
    /// The library's position among the inventory's files.
    pub owner: usize,
    /// Where its files are, or belong, as reports show it.
    pub folder: String,
    /// The names of the files in it and in its subfolders, from there on.
    pub names: BTreeSet<String>,
    /// The positions of the inventory's files that are among them.
    pub members: Vec<usize>,
}

/// What a family lacks for a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    Everything,
    Catalogue,
    Code,
}

impl Family {
    /// The targets in the names of its code objects.
    fn code_targets(&self) -> Vec<Target> {
        let code = self.names.iter().filter(|name| name.ends_with("co"));
        let targets: Vec<Target> = code.filter_map(|name| target_in(base_name(name))).collect();
        Target::sorted(&targets)
    }

    pub fn has_catalogue_for(&self, target: &Target) -> bool {
        let subfolder = self.names.iter().find_map(|name| {
            let (folder, _) = name.split_once('/')?;
            target_in(folder).filter(|own| own.processor() == target.processor()).map(|_| folder)
        });
        let prefix = subfolder.map_or_else(String::new, |folder| format!("{folder}/"));
        let processor = target.processor();
        [format!("_lazy_{processor}"), format!("_{processor}"), String::new()].iter().any(|middle| {
            let is_there = |end: &&str| self.names.contains(&format!("{prefix}{CATALOGUE}{middle}{end}"));
            [".dat", ".yaml", ".dat.zlib"].iter().any(is_there)
        })
    }

    /// The targets that have both a catalogue and code.
    pub fn targets(&self) -> Vec<Target> {
        let mut targets = self.code_targets();
        targets.retain(|target| self.has_catalogue_for(target));
        targets
    }

    /// `None` if it serves the GPU in one of these modes.
    pub fn lack_for(&self, modes: &[Target]) -> Option<Lack> {
        let loads = |targets: &[Target]| modes.iter().any(|mode| gpu::choose(mode, targets).is_some());
        if loads(&self.targets()) {
            return None;
        }
        let has_catalogue = modes.iter().any(|mode| self.has_catalogue_for(mode));
        match (loads(&self.code_targets()), has_catalogue) {
            (true, true) => None,
            (true, false) => Some(Lack::Catalogue),
            (false, true) => Some(Lack::Code),
            (false, false) => Some(Lack::Everything),
        }
    }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `gfx90a:xnack-` in `Kernels.so-000-gfx90a-xnack-.hsaco`.
pub fn target_in(name: &str) -> Option<Target> {
    let id = name[name.rfind("gfx")?..].split(['.', '_']).next()?;
    let processor = match id.find("-generic") {
        Some(at) => &id[..at + "-generic".len()],
        None => id.split(['-', ':']).next()?,
    };
    let mut target = Target::new(processor);
    for feature in FEATURES {
        if let Some((_, setting)) = id.split_once(feature) {
            target = target.with_feature(feature, setting.starts_with('+'));
        }
    }
    Some(target)
}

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

pub(super) fn families(files: &[File], catalogues: &[Origin], settings: &Settings) -> Vec<Family> {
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
                    .map_or(family.folder, |folder| folder.trim_end_matches('/').into());
                family.names.insert(name.into());
                family.members.extend(index);
            }
        }
        if family.names.iter().any(|name| base_name(name).starts_with(CATALOGUE) || name.ends_with(".hsaco"))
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
