//! The result of a check, and the formats that it is written in.

#[cfg(feature = "cli")]
pub mod github;
pub mod json;
#[cfg(feature = "cli")]
pub mod sarif;
#[cfg(feature = "cli")]
pub mod style;
#[cfg(feature = "cli")]
pub mod text;

use serde::Serialize;

use crate::gpu::Target;
use crate::input::Origin;
use crate::model::{Binary, Runtime};
use crate::rules::{Finding, Severity};

/// Everything that a check found. It is sorted, and the same for any number of threads.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Report {
    /// Each file that has GPU code, could not be read, or was named by the caller.
    pub files: Vec<FileReport>,
    /// The faults, by file and rule.
    pub findings: Vec<Finding>,
    /// How many binaries were read and found to have no GPU code.
    pub without_gpu_code: usize,
    /// How many faults the policy allows.
    pub allowed: usize,
    /// How many faults the baseline lists.
    pub baselined: usize,
    /// The allowances that matched nothing.
    pub unused_allowances: Vec<String>,
}

impl Report {
    /// How many findings have this severity.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Whether everything was read.
    pub fn is_complete(&self) -> bool {
        self.files.iter().all(|file| file.unchecked.is_empty())
    }

    /// 2 if something could not be checked, otherwise 1 if there are errors, otherwise 0.
    pub fn exit_code(&self) -> u8 {
        if self.is_complete() { (self.count(Severity::Error) > 0).into() } else { 2 }
    }
}

/// What was read from one file.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct FileReport {
    /// `pkg.whl!lib/a.so` for a file inside a package.
    pub path: String,
    /// That of its first module; `None` without GPU code.
    pub runtime: Option<Runtime>,
    /// The targets of all its modules.
    pub targets: Vec<Target>,
    /// How many fat binaries it has.
    pub modules: usize,
    /// How many kernels it registers.
    pub kernels: usize,
    /// How many variables, managed variables, textures and surfaces it registers.
    pub variables: usize,
    /// For how many kernels debug info gave the host's size of every by-value class.
    pub kernels_with_host_layout: usize,
    /// What could not be read, and why. None of it has passed or failed.
    pub unchecked: Vec<String>,
    /// Things worth knowing that are not faults.
    pub notes: Vec<String>,
}

impl FileReport {
    pub(crate) fn empty(origin: &Origin) -> Self {
        Self { path: origin.path.clone(), ..Self::default() }
    }

    pub(crate) fn of(origin: &Origin, binary: &Binary) -> Self {
        let registrations = || binary.modules.iter().flat_map(|module| &module.registrations);
        let kernels = registrations().filter(|registration| registration.is_kernel()).count();
        let mut unchecked = binary.gaps.iter().map(ToString::to_string).collect::<Vec<_>>();
        for (index, module) in binary.modules.iter().enumerate() {
            unchecked.extend(module.device.gaps.iter().map(|cause| format!("module {index}: {cause}")));
        }
        let objects = binary.modules.iter().flat_map(|module| &module.device.objects);
        Self {
            runtime: binary.modules.first().map(|module| module.runtime),
            targets: Target::sorted(objects.map(|object| &object.target)),
            modules: binary.modules.len(),
            kernels,
            variables: registrations().count() - kernels,
            kernels_with_host_layout: registrations()
                .filter_map(|one| one.host_parameters.as_ref())
                .filter(|host| host.complete)
                .count(),
            unchecked,
            notes: binary.notes.clone(),
            path: origin.path.clone(),
        }
    }
}
