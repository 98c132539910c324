//! Reads what the dynamic linker reads, and works out which files share a process.

mod elf;
mod exports;
mod pe;
mod process;

use crate::model::Linkage;
pub use exports::{Export, Exports};
pub use process::{LinkedFile, Process, processes};

/// More entries than this in one table of libraries or versions are a sign of damage.
const MOST_ENTRIES: usize = 4096;
/// No system opens a longer path.
const LONGEST_NAME: usize = 4096;

/// Empty for a file that is not dynamically linked.
pub fn read(file: &[u8]) -> Linkage {
    match elf::DynamicFile::parse(file) {
        Some(dynamic) => dynamic.linkage(),
        None => pe::linkage(file).unwrap_or_default(),
    }
}

fn library_name(name: &[u8]) -> Option<String> {
    (name.len() <= LONGEST_NAME).then(|| String::from_utf8_lossy(name).into_owned())
}
