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

mod bytes;
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod coverage;
mod debug;
mod device;
mod diff;
mod error;
#[cfg(feature = "cli")]
mod extract;
mod fatbin;
mod gap;
mod glob;
mod gpu;
mod host;
mod inflate;
mod input;
mod inventory;
mod launch;
mod linkage;
mod list;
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
mod support;
mod text;
mod versionless;
mod why;

use std::path::Path;

pub use diff::{Changes, Comparison, Lost};
pub use error::Error;
pub use gap::{Gap, GapKind};
pub use glob::PathGlob;
pub use gpu::{Driver, Gpu, Release, Target, ThisMachine, this_machine};
pub use inventory::Unchecked;
pub use list::uris::{CodeLocation, Locations};
pub use list::{ListedCode, ListedFamily, ListedFile, ListedSymbol, Listing, SymbolOnTarget, TargetTotal};
pub use model::{Flaw, Location, Runtime};
pub use name::{Verdict, compare as compare_names, demangle};
pub use options::Options;
pub use policy::{Baseline, Config, Level, Policy};
pub use report::{FileReport, Report};
pub use rules::{Advice, Cause, Finding, PackageName, Rule, Severity, Symbol, Topic};
pub use settings::{Limits, Progress};
pub use support::{GpuSupport, PackageSupport, Support, SupportVerdict};
pub use why::{Answer, Certainty, Lead, Sighting, SoughtName, Source};

/// Checks a binary, folder or package. What cannot be read is listed in the report as unchecked.
pub fn check_path(path: impl AsRef<Path>, options: &Options) -> Report {
    check_paths(&[path], options)
}

/// Checks several paths as one installation, so that kpack archives in one serve binaries in another.
pub fn check_paths(paths: &[impl AsRef<Path>], options: &Options) -> Report {
    with_input(paths, |input| check::run(input, options))
}

/// Checks a binary or package in memory. The report calls it `name`.
pub fn check_bytes(name: &str, bytes: &[u8], options: &Options) -> Report {
    check::run(scan::Input::Bytes { name, bytes }, options)
}

/// Judges each package against each of `options.gpus`, or with none against each generation.
///
/// ```
/// let mut options = fatlint::Options::default();
/// options.gpus = fatlint::Gpu::parse_list("H100,T4")?;
/// let support = fatlint::support(&["testdata/prebuilt/cuda.so"], &options);
/// let verdicts: Vec<&str> = support.packages[0].gpus.iter().map(|one| one.verdict.name()).collect();
/// assert_eq!(verdicts, ["native", "none"]);
/// # Ok::<(), fatlint::Error>(())
/// ```
pub fn support(paths: &[impl AsRef<Path>], options: &Options) -> Support {
    with_input(paths, |input| support::run(input, options))
}

/// Explains an error line, a log or a kernel's name. GPUs and a driver in `options` replace the log's.
pub fn why(text: &str, paths: &[impl AsRef<Path>], options: &Options) -> Answer {
    with_input(paths, |input| why::run(&why::Clues::parse(text), input, options))
}

/// The same as [`why`], for a log in a file of any length, compressed or not.
///
/// # Errors
/// If the log cannot be read.
pub fn why_from_log(
    log: impl AsRef<Path>,
    paths: &[impl AsRef<Path>],
    options: &Options,
) -> Result<Answer, Error> {
    let clues = why::log::open(log.as_ref()).map_err(|error| Error(format!("{error:#}")))?;
    Ok(with_input(paths, |input| why::run(&clues, input, options)))
}

/// Lists the device code. With a `filter` it also lists the names that contain it; an empty one gives all.
pub fn list(paths: &[impl AsRef<Path>], options: &Options, filter: Option<&str>) -> Listing {
    with_input(paths, |input| list::run(input, options, filter))
}

/// Says where each code object lies in its file.
pub fn locate(paths: &[impl AsRef<Path>], options: &Options) -> Locations {
    with_input(paths, |input| list::uris::run(input, options))
}

/// Compares two releases, for `options.gpus` or with none for all GPUs.
pub fn diff(old: impl AsRef<Path>, new: impl AsRef<Path>, options: &Options) -> Comparison {
    diff::run(scan::Input::Paths(&[old.as_ref()]), scan::Input::Paths(&[new.as_ref()]), options)
}

fn with_input<T>(paths: &[impl AsRef<Path>], query: impl FnOnce(scan::Input) -> T) -> T {
    let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
    query(scan::Input::Paths(&paths))
}
