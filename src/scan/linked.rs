//! The linked files of the input, kept so that those which share a handle can be read again.
//!
//! While the input is walked, a file leaves only what it needs and a hash of each handle that it
//! exports. That tells which files register one handle in one process, and few do.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::binary::{FileReader, Outcome};
use super::kept::Kept;
use super::{Scanned, split};
use crate::debug;
use crate::inflate::Inflater;
use crate::input::{Contents, Origin};
use crate::linkage::{self, Export, Exports, LinkedFile, Process};
use crate::settings::{Detail, Settings};

pub(super) struct Linked {
    pub file: LinkedFile,
    pub exporting: Option<(Exports, Kept)>,
}

pub struct LinkedFiles {
    /// Sorted by path.
    files: Vec<Linked>,
    archives: Vec<(Origin, Contents<'static>)>,
}

/// The handles that one file registers before another does.
pub struct Overlap {
    pub first: usize,
    pub later: usize,
    /// A file whose process has both.
    pub program: usize,
    /// Each handle's address in the first file and in the later one.
    pub handles: Vec<(u64, u64)>,
}

impl LinkedFiles {
    pub(super) fn new(mut files: Vec<Linked>, archives: Vec<(Origin, Contents<'static>)>) -> Self {
        files.sort_by(|one, other| one.file.origin.path.cmp(&other.file.origin.path));
        Self { files, archives }
    }

    pub fn origin(&self, file: usize) -> &Origin {
        &self.files[file].file.origin
    }

    /// Sorted by their first file.
    pub fn overlaps(&self) -> Vec<Overlap> {
        let contested = self.contested_exports();
        if contested.is_empty() {
            return Vec::new();
        }
        let files: Vec<&LinkedFile> = self.files.iter().map(|linked| &linked.file).collect();
        let wanted: HashSet<usize> = contested.keys().copied().collect();
        let (mut found, mut seen) = (BTreeMap::new(), HashSet::default());
        for mut process in linkage::processes(&files, &wanted) {
            let program = process.lookup_order[0];
            process.lookup_order.retain(|file| wanted.contains(file));
            process.constructor_order.retain(|file| wanted.contains(file));
            // Many programs load the same libraries in the same order.
            if !seen.insert((process.lookup_order.clone(), process.constructor_order.clone())) {
                continue;
            }
            for [(first, own), (later, other)] in self.clashes(&process, &contested) {
                let new = || Overlap { first, later, program, handles: Vec::new() };
                found.entry((first, later)).or_insert_with(new).handles.push((own, other));
            }
        }
        for overlap in found.values_mut() {
            overlap.handles.sort_unstable();
            overlap.handles.dedup();
        }
        found.into_values().collect()
    }

    fn exports(&self, file: usize) -> Option<&Exports> {
        self.files[file].exporting.as_ref().map(|(exports, _)| exports)
    }

    /// By file: the handles that another file exports too.
    fn contested_exports(&self) -> HashMap<usize, Vec<Export>> {
        let exporters: Vec<_> =
            (0..self.files.len()).filter_map(|file| Some((file, self.exports(file)?))).collect();
        if exporters.len() < 2 {
            return HashMap::default();
        }
        let mut counts: HashMap<u64, u32> = HashMap::default();
        for export in exporters.iter().flat_map(|(_, exports)| &exports.handles) {
            *counts.entry(export.symbol).or_default() += 1;
        }
        let contested = |exports: &Exports| -> Vec<Export> {
            exports.handles.iter().filter(|export| counts[&export.symbol] > 1).copied().collect()
        };
        let each = exporters.into_iter().map(|(file, exports)| (file, contested(exports)));
        each.filter(|(_, exports)| !exports.is_empty()).collect()
    }

    /// Each handle that is registered again: the file and address of its first and its later registration.
    fn clashes(&self, process: &Process, contested: &HashMap<usize, Vec<Export>>) -> Vec<[(usize, u64); 2]> {
        let mut definitions: HashMap<u64, Vec<(usize, &Export)>> = HashMap::default();
        for file in &process.lookup_order {
            for export in &contested[file] {
                definitions.entry(export.symbol).or_default().push((*file, export));
            }
        }
        let shares_runtime = |one, other| {
            self.exports(one)
                .zip(self.exports(other))
                .is_some_and(|(one, other)| one.shares_runtime_with(other))
        };
        // By the file and address that a handle is bound to: its first registration with each runtime.
        let mut registered: HashMap<(usize, u64), Vec<(usize, u64)>> = HashMap::default();
        let mut clashes = Vec::new();
        for &file in &process.constructor_order {
            for export in &contested[&file] {
                let own = (file, export.handle);
                let earliest = definitions[&export.symbol]
                    .iter()
                    .find(|(_, other)| other.version.admits(export.version));
                let bound = earliest
                    .filter(|_| export.is_preemptible)
                    .map_or(own, |(file, other)| (*file, other.handle));
                let firsts = registered.entry(bound).or_default();
                match firsts.iter().find(|(first, _)| shares_runtime(*first, file)) {
                    Some(first) if first.0 != file => clashes.push([*first, own]),
                    Some(_) => {}
                    None => firsts.push(own),
                }
            }
        }
        clashes
    }

    pub fn path_of(&self, file: usize) -> &str {
        &self.files[file].file.origin.path
    }

    /// Reads a file of an [`Overlap`] again, without what only other rules use.
    pub fn read_again(
        &self,
        file: usize,
        settings: &Settings,
        then: impl FnOnce(&Scanned) -> Result<()>,
    ) -> Result<()> {
        let Linked { file: LinkedFile { origin, .. }, exporting: Some((_, kept)) } = &self.files[file] else {
            return Ok(());
        };
        let contents = kept.open()?;
        let settings = &Settings { detail: Detail::Names, ..settings.clone() };
        let (debug_files, inflater) = (&debug::DebugInputs::default(), &Inflater::new(&settings.limits));
        let reader = FileReader { origin, file: &contents, settings, debug_files, inflater };
        let complete = |mut scanned: Scanned| {
            scanned.complete(settings);
            then(&scanned)
        };
        match reader.host(None, None)? {
            Outcome::Read(scanned) => complete(*scanned),
            Outcome::Split(markers) => {
                super::with_archives(&reader, &markers, &split::Shelf::new(self.archives.clone()), complete)
            }
            Outcome::NoGpuCode => Ok(()),
        }
    }
}
