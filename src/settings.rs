//! What the readers are told: how much to read, where to look, and the limits that keep hostile
//! input in bounds.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::glob::PathGlob;
use crate::gpu::Gpu;

/// The part of the options that bears on reading.
#[derive(Clone)]
pub struct Settings {
    pub detail: Detail,
    /// The GPUs that the question is about; empty if it is about every target.
    pub focus: Vec<Gpu>,
    /// Hollow kernels matter only where a GPU has no others.
    pub omits_hollow_warnings: bool,
    pub exclude: Vec<PathGlob>,
    pub debug_dirs: Vec<PathBuf>,
    pub kpack_path: Vec<PathBuf>,
    pub kpack_path_prefix: Vec<PathBuf>,
    pub side_file_folders: BTreeMap<String, PathBuf>,
    pub limits: Limits,
    pub progress: Arc<Progress>,
}

/// Input past these limits is refused and reported as unchecked.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Limits {
    /// How many archives and compression layers may lie inside each other. The default is 12.
    pub nesting: usize,
    /// The most bytes that one package, bundle or debug section may inflate to. By default a
    /// package gets 2 GiB plus 400 times its own size, and the others 16 GiB.
    pub inflated: Option<u64>,
}

const GIB: u64 = 1 << 30;
const NESTING: usize = 12;
/// A package may inflate to so many times its size, and so many bytes more.
const PACKAGE_GROWTH: u64 = 400;
const PACKAGE_ALLOWANCE: u64 = 2 * GIB;
const LARGEST_BLOCK: u64 = 16 * GIB;

impl Default for Limits {
    fn default() -> Self {
        Self { nesting: NESTING, inflated: None }
    }
}

impl Limits {
    pub(crate) fn for_package(&self, size: u64) -> u64 {
        self.inflated.unwrap_or(size.saturating_mul(PACKAGE_GROWTH).saturating_add(PACKAGE_ALLOWANCE))
    }

    pub(crate) fn for_block(&self) -> u64 {
        self.inflated.unwrap_or(LARGEST_BLOCK)
    }
}

/// How much to read beyond the registrations and the device code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Names,
    HostSymbols,
    /// Also what only the rules use: host types, launch sites and kernel bodies.
    Everything,
}

/// How far a check has come.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// Files and package members looked at.
    pub files: AtomicU64,
    /// Bytes unpacked from packages.
    pub unpacked: AtomicU64,
}
