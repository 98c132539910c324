//! Which package a file belongs to.

use std::sync::Arc;

use super::Origin;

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
}

impl Packages {
    pub fn all(&self) -> &[Arc<Package>] {
        &self.all
    }

    /// The innermost package that holds or lists the file.
    pub fn owner(&self, _file: &Origin) -> Option<Arc<Package>> {
        None
    }
}
