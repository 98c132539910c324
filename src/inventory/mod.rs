//! What the input holds, as owned facts that outlive the files' bytes.
//!
//! Rules about names need a file's bytes and run while it is open. All that comes after, which is
//! every question about packages, GPUs and drivers, is asked of the inventory. It keeps no names
//! but a sample for each module, so its size grows with the modules and not with the kernels.

mod file;
pub mod names;
pub mod side_files;
mod sketch;

use std::sync::Arc;

use crate::gap::Gap;
use crate::input::{Origin, Package};
use crate::scan::{self, Input, LinkedFiles, Scanned};
use crate::settings::Settings;
pub use file::{Code, File, ModuleFacts};
pub use side_files::Family;
pub use sketch::{Sketch, SketchIndex};

pub struct Inventory {
    /// Each file that has GPU code, by path.
    pub files: Vec<File>,
    /// Each file that could not be read at all, by path.
    pub unreadable: Vec<File>,
    pub without_gpu_code: Vec<File>,
    /// The package files that the caller named.
    pub named_packages: Vec<Arc<Package>>,
    /// The per-GPU files of each library that needs some.
    pub families: Vec<Family>,
    /// Every one of Tensile's catalogues, wherever it lies.
    pub catalogues: Vec<Origin>,
    /// How many files, folders and members were left out on request.
    pub excluded: usize,
    pub linked: LinkedFiles,
}

impl Inventory {
    /// Reads the input. `while_open` sees each of `files` while its bytes are at hand, and what it
    /// gives comes back in their order.
    pub fn take<T: Send>(
        input: Input,
        settings: &Settings,
        while_open: impl Fn(&Scanned) -> T + Sync,
    ) -> (Self, Vec<T>) {
        let scan = scan::scan(input, settings, |scanned| (File::of(scanned), while_open(scanned)));
        let packages = &scan.walked.packages;
        let owned = |file: File| File { package: packages.owner(&file.origin), ..file };
        let (files, extras): (Vec<File>, Vec<T>) =
            scan.results.into_iter().map(|(_, (file, extra))| (owned(file), extra)).unzip();
        let mut unreadable: Vec<File> = Vec::new();
        for (origin, gap) in scan.failures {
            match unreadable.last_mut() {
                Some(file) if file.origin.path == origin.path => file.gaps.push(gap),
                _ => unreadable.push(owned(File::without_code(origin, vec![gap]))),
            }
        }
        let plain = |origin: Origin| owned(File::without_code(origin, Vec::new()));
        let inventory = Self {
            families: side_files::families(&files, &scan.side_files, settings),
            files,
            catalogues: scan.side_files,
            unreadable,
            without_gpu_code: scan.without_gpu_code.into_iter().map(plain).collect(),
            named_packages: packages.all().iter().filter(|package| package.named).cloned().collect(),
            excluded: scan.walked.excluded,
            linked: scan.linked,
        };
        (inventory, extras)
    }

    /// Everything that was not read. No command may pass while there is any.
    pub fn unchecked(&self) -> Vec<Unchecked> {
        let with_gaps = self.files.iter().chain(&self.unreadable).filter(|file| !file.gaps.is_empty());
        let mut all: Vec<Unchecked> = with_gaps
            .map(|file| Unchecked { path: file.origin.path.clone(), gaps: file.gaps.clone() })
            .collect();
        all.sort_by(|one, other| one.path.cmp(&other.path));
        all
    }
}

/// A file that was not read, or not all of it.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Unchecked {
    /// As reports show it.
    pub path: String,
    /// What was not read, and why.
    pub gaps: Vec<Gap>,
}
