//! The per-GPU files that rocBLAS and its relatives load from a folder near the library.
//!
//! For a GPU the library opens a catalogue (`TensileLibrary_lazy_gfx90a.dat`, or one
//! `TensileLibrary.dat` for all) and the code objects with the GPU in their names. Both lie in its
//! folder, or in a subfolder named after the GPU. It goes by the names alone, and so does this.

mod search;

use std::collections::BTreeSet;

use crate::gpu::{self, FEATURES, Target};
use crate::scan::side_files::CATALOGUE;
use crate::text::path::file_name;
pub(super) use search::families;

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
        let targets: Vec<Target> = code.filter_map(|name| target_in(file_name(name))).collect();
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
