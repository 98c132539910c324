//! What a caller can ask for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::glob::PathGlob;
use crate::gpu::{Driver, Gpu, Platform, Release};
use crate::policy::Policy;
use crate::settings::{Detail, Limits, Progress, Settings};

/// How to check. The default applies every rule at its usual level and asks for no GPU.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The GPUs that the input must run on. Name findings narrow to what they load.
    pub gpus: Vec<Gpu>,
    /// The oldest ROCm release that must be able to load the input.
    pub rocm: Option<Release>,
    /// The oldest NVIDIA driver that must be able to load the input.
    pub cuda: Option<Driver>,
    /// Rule levels, allowances and the baseline.
    pub policy: Policy,
    /// Files, folders and package members to leave out.
    pub exclude: Vec<PathGlob>,
    /// More folders in which to look for separate debug files and PDBs.
    pub debug_dirs: Vec<PathBuf>,
    /// kpack archives that replace a split binary's own search paths, as `ROCM_KPACK_PATH` does.
    pub kpack_path: Vec<PathBuf>,
    /// kpack archives to search before its own paths, as `ROCM_KPACK_PATH_PREFIX` does.
    pub kpack_path_prefix: Vec<PathBuf>,
    /// Folders that replace a library's search for its per-GPU files, by the name of the environment
    /// variable that does so at run time, such as `ROCBLAS_TENSILE_LIBPATH`.
    pub side_file_folders: BTreeMap<String, PathBuf>,
    /// Limits of size and nesting.
    pub limits: Limits,
    /// Counters that another thread can watch while a check runs.
    pub progress: Arc<Progress>,
}

impl Options {
    pub(crate) fn platform(&self) -> Platform {
        let mut gpus = self.gpus.clone();
        let mut seen = foldhash::HashSet::default();
        gpus.retain(|gpu| seen.insert(gpu.target().clone()));
        Platform { gpus, rocm: self.rocm, cuda: self.cuda }
    }

    pub(crate) fn settings(&self, detail: Detail) -> Settings {
        Settings {
            detail,
            focus: if detail == Detail::Everything { self.gpus.clone() } else { Vec::new() },
            omits_hollow_warnings: false,
            exclude: self.exclude.clone(),
            debug_dirs: self.debug_dirs.clone(),
            kpack_path: self.kpack_path.clone(),
            kpack_path_prefix: self.kpack_path_prefix.clone(),
            side_file_folders: self.side_file_folders.clone(),
            limits: self.limits,
            progress: self.progress.clone(),
        }
    }
}
