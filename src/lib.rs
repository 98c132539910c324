//! The link step that GPU programs lack.
//!
//! A HIP or CUDA binary registers its kernels and variables by name on the host, and its fat
//! binary must define those names for each GPU. No linker checks that. fatlint recovers the
//! registrations, reads the code objects, and says what does not match and why. It needs no GPU
//! and runs nothing.
//!
//! ```
//! use fatlint::{Cause, Options, Rule};
//!
//! let report = fatlint::check_path("testdata/prebuilt/wave.so", &Options::default());
//! let finding = &report.findings[0];
//! assert_eq!((finding.rule, finding.cause), (Rule::MissingKernel, Some(Cause::TemplateArgument)));
//! assert_eq!(finding.symbols[0].demangled(), "void fold<64>(int*)");
//! assert_eq!(report.exit_code(), 1);
//! ```
//!
//! Of the two possible mistakes it prefers saying "unchecked" to passing what it has not read,
//! and silence to an error that is not a real fault. Work runs on the current rayon pool.

#![deny(missing_docs, unsafe_code)]
// Some facts are read only for the commands.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod bytes;
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod debug;
mod device;
mod error;
mod fatbin;
mod gap;
mod glob;
mod gpu;
mod host;
mod inflate;
mod input;
mod launch;
mod linkage;
mod machine;
mod model;
mod msgpack;
mod name;
mod options;
mod policy;
mod register;
mod report;
mod rules;
mod scan;
mod settings;
#[doc(hidden)]
pub mod stages;
mod text;
mod versionless;

use std::path::Path;

pub use error::Error;
pub use gap::{Gap, GapKind};
pub use glob::PathGlob;
pub use gpu::{Gpu, Release, Target};
pub use model::{Flaw, Location, Runtime};
pub use name::{Verdict, compare as compare_names, demangle};
pub use options::Options;
pub use policy::{Baseline, Config, Level, Policy};
pub use report::{FileReport, Report};
pub use rules::{Advice, Cause, Finding, Rule, Severity, Symbol, Topic};
pub use settings::{Limits, Progress};

/// Checks a binary, folder or package. What cannot be read is listed in the report as unchecked.
pub fn check_path(path: impl AsRef<Path>, options: &Options) -> Report {
    check_paths(&[path], options)
}

/// Checks several paths as one installation, so that kpack archives in one serve binaries in another.
pub fn check_paths(paths: &[impl AsRef<Path>], options: &Options) -> Report {
    let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
    check::run(scan::Input::Paths(&paths), options)
}

/// Checks a binary or package in memory. The report calls it `name`.
pub fn check_bytes(name: &str, bytes: &[u8], options: &Options) -> Report {
    check::run(scan::Input::Bytes { name, bytes }, options)
}
