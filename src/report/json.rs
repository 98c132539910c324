//! The JSON report, which `docs/report.schema.json` describes.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::{FileReport, Report};
use crate::rules::{Finding, Severity};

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
    excluded: usize,
    allowed: usize,
    baselined: usize,
    unused_allowances: &'r [String],
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let summary = Summary {
            errors: self.count(Severity::Error),
            warnings: self.count(Severity::Warning),
            without_gpu_code: self.without_gpu_code,
            excluded: self.excluded,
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
