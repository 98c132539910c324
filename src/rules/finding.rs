//! What the rules say, once it has been grouped.

use std::fmt;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Serialize, Serializer};

use super::{Advice, Cause, Rule};
use crate::gpu::Target;
use crate::input::Package;
use crate::model::{Flaw, Location};
use crate::name;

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
    /// Which of the rule's forms it takes, such as `null-launch`.
    pub kind: &'static str,
    /// After the policy has been applied.
    pub severity: Severity,
    /// Why a name is missing; `None` for the other rules.
    pub cause: Option<Cause>,
    /// `pkg.whl!lib/a.so` for a file inside a package.
    pub path: String,
    /// The package that the file belongs to.
    pub package: Option<PackageName>,
    /// One line.
    pub message: String,
    /// The modules affected, counted from 0 in the order of their registration.
    pub modules: Vec<usize>,
    /// The targets affected; empty if the fault is not tied to any.
    pub targets: Arc<[Target]>,
    /// What happens at run time, the likely cause, and the fix.
    pub advice: Vec<Advice>,
    /// The same, each as one line with its topic in front.
    pub notes: Vec<String>,
    /// What is wrong with the device code itself, for the rules that are about that.
    pub defect: Option<Flaw>,
    /// The names affected; empty for a fault of a whole module or file.
    #[serde(serialize_with = "symbols")]
    pub symbols: Vec<Symbol>,
    /// The file on disk that `path` is, or lies in.
    #[serde(skip)]
    pub(crate) outer_path: String,
    #[serde(skip)]
    pub(crate) installed: String,
    #[serde(skip)]
    pub(crate) template: String,
}

/// A wheel, deb, RPM or conda package, as a file or installed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct PackageName {
    /// As its metadata spells it.
    pub name: String,
    /// `None` if it states none.
    pub version: Option<String>,
}

impl PackageName {
    pub(crate) fn of(package: &Package) -> Self {
        Self { name: package.name.clone(), version: package.version.clone() }
    }
}

impl fmt::Display for PackageName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)?;
        self.version.iter().try_for_each(|version| write!(formatter, " {version}"))
    }
}

impl Finding {
    /// The first line of source that is known for any of its names.
    pub(crate) fn location(&self) -> Option<&Location> {
        self.symbols.iter().find_map(|symbol| symbol.location.as_ref())
    }

    pub(crate) fn advise(&mut self, advice: Advice) {
        self.notes.push(advice.to_string());
        self.advice.push(advice);
    }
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

#[derive(Serialize)]
struct SymbolEntry<'s> {
    name: &'s str,
    demangled: String,
    device_name: Option<&'s str>,
    targets: &'s [Target],
    device_targets: &'s [Target],
    module: usize,
    host_symbol: Option<&'s str>,
    detail: Option<&'s str>,
    siblings: &'s [String],
    location: Option<&'s Location>,
}

/// Demangling is most of the work of writing, so it is done in parallel, a batch at a time.
fn symbols<S: Serializer>(symbols: &[Symbol], serializer: S) -> Result<S::Ok, S::Error> {
    const BATCH: usize = 512;
    fn entry(symbol: &Symbol) -> SymbolEntry<'_> {
        SymbolEntry {
            name: &symbol.name,
            demangled: symbol.demangled(),
            device_name: symbol.device_name.as_deref(),
            targets: &symbol.targets,
            device_targets: &symbol.device_targets,
            module: symbol.module,
            host_symbol: symbol.host_symbol.as_deref(),
            detail: symbol.detail.as_deref(),
            siblings: &symbol.siblings,
            location: symbol.location.as_ref(),
        }
    }
    serializer
        .collect_seq(symbols.chunks(BATCH).flat_map(|batch| batch.par_iter().map(entry).collect::<Vec<_>>()))
}
