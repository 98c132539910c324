//! The result of a check, and the formats that it is written in.

mod github;
pub mod json;
mod sarif;
pub mod style;
pub mod text;

use std::io::{self, Write};

use serde::Serialize;

use crate::gap::{self, Gap};
use crate::gpu::Target;
use crate::inventory::{File, ModuleFacts};
use crate::model::{Form, Loading, Runtime};
use crate::rules::{Finding, PackageName, Severity};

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
    /// How many files, folders and package members were left out on request.
    pub excluded: usize,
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
        gap::exit_code(self.is_complete(), self.count(Severity::Error) > 0)
    }

    /// Writes the report as `fatlint check` does, without colour.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write_text(&self, mut out: impl Write) -> io::Result<()> {
        let mut page = style::Page::new(false);
        text::write(&mut page, self, text::Verbosity::Normal);
        out.write_all(page.text.as_bytes())
    }

    /// Writes the report as `fatlint check --format sarif` does.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write_sarif(&self, mut out: impl Write) -> io::Result<()> {
        sarif::write(&mut out, self)
    }

    /// Writes the report as `fatlint check --format github` does.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write_github(&self, mut out: impl Write) -> io::Result<()> {
        github::write(&mut out, self)
    }
}

/// What was read from one file.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct FileReport {
    /// `pkg.whl!lib/a.so` for a file inside a package.
    pub path: String,
    /// The package that it belongs to.
    pub package: Option<PackageName>,
    /// That of its first module; `None` without GPU code.
    pub runtime: Option<Runtime>,
    /// The targets of all its modules.
    pub targets: Vec<Target>,
    /// How many fat binaries it has, apart from `embedded`.
    pub modules: usize,
    /// How many images lie in its data without being registered.
    pub embedded: usize,
    /// How many kernels it registers.
    pub kernels: usize,
    /// How many variables, managed variables, textures and surfaces it registers.
    pub variables: usize,
    /// For how many kernels debug info gave the host's size of every by-value class.
    pub kernels_with_host_layout: usize,
    /// It holds SYCL device code, which is not judged.
    pub sycl: bool,
    /// What could not be read, and why. None of it has passed or failed.
    pub unchecked: Vec<String>,
    /// The same, as data.
    pub gaps: Vec<Gap>,
    /// Things worth knowing that are not faults.
    pub notes: Vec<String>,
    /// The file on disk that `path` is, or lies in.
    #[serde(skip)]
    pub(crate) outer_path: String,
}

impl FileReport {
    pub(crate) fn of(file: &File) -> Self {
        // Beside a host half, images in data are counted apart from what it registers.
        let is_embedded =
            |module: &&ModuleFacts| file.form != Form::DeviceOnly && module.loading == Loading::OnRequest;
        let embedded = file.modules.iter().filter(is_embedded).count();
        Self {
            path: file.origin.path.clone(),
            package: file.package.as_deref().map(PackageName::of),
            runtime: file.modules.first().map(|module| module.runtime),
            targets: file.targets(),
            modules: file.modules.len() - embedded,
            embedded,
            kernels: file.kernels,
            variables: file.variables,
            kernels_with_host_layout: file.kernels_with_host_layout,
            sycl: file.has_sycl,
            unchecked: file.gaps.iter().map(ToString::to_string).collect(),
            gaps: file.gaps.clone(),
            notes: file.notes.clone(),
            outer_path: file.origin.outer_path().into(),
        }
    }

    pub(crate) fn has_gpu_code(&self) -> bool {
        self.modules + self.embedded > 0
    }
}
