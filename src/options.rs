//! What a caller can ask for, and the limits that keep hostile input in bounds.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::gpu::{Gpu, Release};
use crate::policy::Policy;

/// How to check. The default applies every rule at its usual level and asks for no GPU.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The GPUs that the input must run on. Name findings narrow to what they load.
    pub gpus: Vec<Gpu>,
    /// The oldest ROCm release that must be able to load the input.
    pub rocm: Option<Release>,
    /// Rule levels, allowances and the baseline.
    pub policy: Policy,
    /// More folders in which to look for separate debug files and PDBs.
    pub debug_dirs: Vec<PathBuf>,
    /// kpack archives that replace a split binary's own search paths, as `ROCM_KPACK_PATH` does.
    pub kpack_path: Vec<PathBuf>,
    /// kpack archives to search before its own paths, as `ROCM_KPACK_PATH_PREFIX` does.
    pub kpack_path_prefix: Vec<PathBuf>,
    /// Limits of size and nesting.
    pub limits: Limits,
    /// Counters that another thread can watch while a check runs.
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

impl Default for Limits {
    fn default() -> Self {
        Self { nesting: 12, inflated: None }
    }
}

impl Limits {
    pub(crate) fn for_package(&self, size: u64) -> u64 {
        self.inflated.unwrap_or(size.saturating_mul(400).saturating_add(2 << 30))
    }

    pub(crate) fn for_block(&self) -> u64 {
        self.inflated.unwrap_or(16 << 30)
    }
}

/// How much to read beyond the registrations and the device code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Names,
    HostSymbols,
    HostTypes,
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

/// An error that is not the input's damage: a limit was reached, or a format is not supported.
/// It makes the input unchecked where any other error in device code makes a finding.
#[derive(Debug)]
pub struct Refusal(pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}
