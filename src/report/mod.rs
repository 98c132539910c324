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

use std::sync::Arc;

use serde::Serialize;

use crate::gpu::Target;
use crate::input::Origin;
pub use crate::model::Location;
use crate::model::{Binary, Runtime};
use crate::name;
use crate::rules::{Cause, Rule};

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
        let mut unchecked = binary.unchecked.clone();
        for (index, module) in binary.modules.iter().enumerate() {
            unchecked.extend(module.device.unchecked.iter().map(|cause| format!("module {index}: {cause}")));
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

/// Whether a finding fails the check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It does.
    Error,
    /// It does not.
    Warning,
}

impl Severity {
    /// `error` or `warning`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

/// One fault in one file. It covers all the names that share a template, a cause and a set of
/// targets.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule that fired.
    pub rule: Rule,
    /// After the policy has been applied.
    pub severity: Severity,
    /// Why a name is missing; `None` for the other rules.
    pub cause: Option<Cause>,
    /// As in [`FileReport::path`].
    pub path: String,
    /// One line.
    pub message: String,
    /// The modules affected, counted from 0 in the order of their registration.
    pub modules: Vec<usize>,
    /// The targets affected; empty if the fault is not tied to any.
    pub targets: Arc<[Target]>,
    /// What happens at run time, the likely cause, and the fix.
    pub notes: Vec<String>,
    /// The names affected; empty for a fault of a whole module or file.
    #[serde(serialize_with = "json::symbols")]
    pub symbols: Vec<Symbol>,
    #[serde(skip)]
    pub(crate) installed: String,
    #[serde(skip)]
    pub(crate) template: String,
}

/// One registered name in a finding.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Symbol {
    /// The string that the host registers.
    pub name: String,
    /// The twin that the device has in its place.
    pub device_name: Option<String>,
    /// The host's own symbol at the handle, where that is known and differs from `name`.
    pub host_symbol: Option<String>,
    /// The targets affected.
    pub targets: Arc<[Target]>,
    /// The targets that have the twin, or else the name itself.
    pub device_targets: Arc<[Target]>,
    /// The module that registers it.
    pub module: usize,
    /// What exactly differs.
    pub detail: Option<String>,
    /// Names that resolve but may run a neighbouring lambda's code.
    pub siblings: Vec<String>,
    /// Where the kernel or its twin is defined, if the device code has line tables.
    pub location: Option<Location>,
}

impl Symbol {
    /// The demangled name, or the name itself if it cannot be demangled. Computed on each call.
    pub fn demangled(&self) -> String {
        name::demangle(&self.name).unwrap_or_else(|| self.name.clone())
    }

    pub(crate) fn name_on_device(&self) -> &str {
        self.device_name.as_deref().unwrap_or(&self.name)
    }
}
