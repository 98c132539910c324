//! The JSON report, which `docs/report.schema.json` describes.

use std::io::{self, Write};

use rayon::prelude::*;
use serde::{Serialize, Serializer};

use super::{FileReport, Finding, Location, Report, Severity, Symbol};
use crate::gpu::Target;

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'r> {
    schema: u32,
    files: &'r [FileReport],
    findings: &'r [Finding],
    summary: Summary<'r>,
}

#[derive(Serialize)]
struct Summary<'r> {
    errors: usize,
    warnings: usize,
    without_gpu_code: usize,
    allowed: usize,
    baselined: usize,
    unused_allowances: &'r [String],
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
pub fn symbols<S: Serializer>(symbols: &[Symbol], serializer: S) -> Result<S::Ok, S::Error> {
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
        .collect_seq(symbols.chunks(512).flat_map(|batch| batch.par_iter().map(entry).collect::<Vec<_>>()))
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let summary = Summary {
            errors: self.count(Severity::Error),
            warnings: self.count(Severity::Warning),
            without_gpu_code: self.without_gpu_code,
            allowed: self.allowed,
            baselined: self.baselined,
            unused_allowances: &self.unused_allowances,
        };
        Document { schema: SCHEMA_VERSION, files: &self.files, findings: &self.findings, summary }
            .serialize(serializer)
    }
}

impl Report {
    /// Writes the report as `fatlint check --format json` does.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        write(out, self)
    }
}

pub fn write(mut out: impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)
}
