//! Which package a file belongs to.
//!
//! A package file holds its files, and an installed package lists them in a record. The walk meets
//! records and files in any order, so it notes both kinds of package in a [`Ledger`], which becomes
//! [`Packages`] when the walk is over.

mod enclosing;
mod ledger;
mod metadata;
mod place;

use std::sync::Arc;

use foldhash::HashMap;

use super::Origin;
pub(super) use ledger::Ledger;
pub(super) use metadata::{Document, Identity};
use place::{Fingerprint, Place};

/// A wheel, deb, RPM or conda package, as a file or installed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Package {
    pub name: String,
    pub version: Option<String>,
    /// As shown: the package file, or the record of an installed one.
    pub path: String,
    /// The caller named the package file itself.
    pub named: bool,
}

/// The packages that a walk met.
#[derive(Default)]
pub struct Packages {
    all: Vec<Arc<Package>>,
    /// The package files, by path.
    files: HashMap<String, Arc<Package>>,
    /// What the installed packages list.
    listed: HashMap<Fingerprint, Arc<Package>>,
}

impl Packages {
    /// Sorted by name, then by path. Those without binaries are among them.
    pub fn all(&self) -> &[Arc<Package>] {
        &self.all
    }

    /// The innermost package that holds or lists the file. A package file is its own owner.
    pub fn owner(&self, file: &Origin) -> Option<Arc<Package>> {
        if self.all.is_empty() {
            return None;
        }
        let outer_length = file.outer_path().len();
        let mut outwards = file.paths_outwards();
        let owner = outwards.find_map(|path| {
            self.files.get(path).or_else(|| self.listed.get(&Place::of(path, outer_length).fingerprint()))
        });
        owner.cloned()
    }
}
