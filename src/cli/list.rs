//! `fatlint list`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::Serialize;

use super::arguments::{Reading, as_paths};
use super::output::Terminal;
use super::{progress, symbols, uris};
use crate::gpu::{Release, Target};
use crate::inflate::Codec;
use crate::model::{CodeFormat, Form, Runtime};
use crate::report::style::{BOLD, PLAIN, Page};
use crate::report::{FileReport, json};
use crate::scan::{self, Input, Scanned};
use crate::settings::Detail;
use crate::text::{self, counted};

const EXAMPLES: &str = "\
Examples:
  fatlint list /opt/rocm/lib/librocrand.so
  fatlint list --symbols --filter softmax kernels.whl
  fatlint list --uris libkernels.so";

/// Show the targets, sizes and versions of the device code
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct List {
    /// Anything that `check` reads
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Show every name against every target
    #[arg(long)]
    symbols: bool,
    /// Only the names that contain this, mangled or demangled; implies --symbols
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Print a file:// URI for each uncompressed code object, as roc-obj-ls did
    #[arg(long, conflicts_with_all = ["symbols", "filter", "format"])]
    uris: bool,
    /// How to write the list
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Listing {
    #[serde(flatten)]
    file: FileReport,
    #[serde(skip)]
    form: Form,
    stored_bytes: u64,
    compression: BTreeSet<Codec>,
    compressed_header_versions: BTreeSet<u16>,
    kpack: bool,
    /// No earlier release loads all of it.
    oldest_rocm: Option<Release>,
    /// Whether that release is known to.
    oldest_rocm_verified: bool,
    oldest_rocm_reasons: BTreeSet<&'static str>,
    code: Vec<Row>,
    defects: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbols: Option<Vec<symbols::Listed>>,
}

/// All the code for one target.
#[derive(Serialize)]
struct Row {
    target: Target,
    formats: BTreeSet<String>,
    modules: usize,
    kernels: usize,
    variables: usize,
    bytes: u64,
}

#[derive(Serialize)]
struct Document<'l> {
    schema: u32,
    files: Vec<&'l Listing>,
    unreadable: Vec<serde_json::Value>,
}

impl List {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let (options, paths) = (self.reading.options()?, as_paths(&self.paths));
        if self.uris {
            return uris::print(
                terminal,
                scan::scan(Input::Paths(&paths), &options.settings(Detail::Names), uris::lines),
            );
        }
        let filter = self.filter.as_deref().or(self.symbols.then_some(""));
        let detail = if filter.is_some() { Detail::HostSymbols } else { Detail::Names };
        let listing = |scanned: &Scanned| Listing {
            symbols: filter.map(|filter| symbols::list(&scanned.binary, filter)),
            ..Listing::of(scanned)
        };
        let scan = progress::during(terminal, &options, || {
            scan::scan(Input::Paths(&paths), &options.settings(detail), listing)
        });
        let has_match = |listing: &&Listing| {
            self.filter.is_none() || listing.symbols.as_ref().is_some_and(|symbols| !symbols.is_empty())
        };
        let files: Vec<&Listing> =
            scan.results.iter().map(|(_, listing)| listing).filter(has_match).collect();
        if self.format == Format::Json {
            let unreadable = scan
                .failures
                .iter()
                .map(|(origin, cause)| serde_json::json!({"path": origin.path, "cause": cause.to_string()}))
                .collect();
            terminal.write(|out| {
                json::write(out, &Document { schema: json::SCHEMA_VERSION, files, unreadable })
            })?;
        } else {
            let mut page = terminal.page();
            files.iter().for_each(|listing| listing.write(&mut page, terminal.is_verbose()));
            if files.is_empty() && scan.failures.is_empty() {
                page.line(if scan.results.is_empty() {
                    "Found no GPU code."
                } else {
                    "No name matches the filter."
                });
            }
            terminal.print(&page)?;
        }
        let mut gaps = scan.failure_texts();
        for (origin, listing) in &scan.results {
            gaps.extend(listing.file.unchecked.iter().map(|cause| (origin.clone(), cause.clone())));
        }
        Ok(terminal.report_gaps(&gaps))
    }
}

fn format_name(format: Option<CodeFormat>) -> String {
    match format {
        Some(CodeFormat::Amdgpu { version }) => format!("code object v{version}"),
        Some(CodeFormat::Cubin { .. }) => "cubin".into(),
        Some(CodeFormat::Ptx { .. }) => "PTX".into(),
        Some(CodeFormat::Bitcode) => "LLVM bitcode".into(),
        Some(CodeFormat::Spirv) => "SPIR-V".into(),
        Some(CodeFormat::LtoIr) => "LTO IR".into(),
        Some(CodeFormat::TileIr) => "Tile IR".into(),
        None => "unreadable".into(),
    }
}

impl Listing {
    fn of(scanned: &Scanned) -> Self {
        let devices = || scanned.binary.modules.iter().map(|module| &module.device);
        let (mut rows, mut requirements) = (BTreeMap::new(), BTreeSet::new());
        for (device, object) in
            devices().flat_map(|device| device.objects.iter().map(move |object| (device, object)))
        {
            let target = object.target.clone();
            let row = rows.entry(&object.target).or_insert(Row {
                target,
                formats: BTreeSet::new(),
                modules: 0,
                kernels: 0,
                variables: 0,
                bytes: 0,
            });
            row.formats.insert(format_name(object.format));
            row.modules += 1;
            row.kernels += object.kernels.len();
            row.variables += object.variables.iter().filter(|variable| device.is_users(variable)).count();
            row.bytes = row.bytes.saturating_add(object.size);
            requirements.extend(crate::rules::requirements(device, object));
        }
        let oldest_rocm = requirements.last().map(|requirement| requirement.since);
        requirements.retain(|requirement| Some(requirement.since) == oldest_rocm);
        let defects = devices().enumerate().flat_map(|(index, device)| {
            device
                .defects
                .iter()
                .map(move |defect| format!("module {index}: {}", crate::rules::describe_flaw(&defect.flaw)))
        });
        Self {
            file: FileReport::of(scanned.origin, &scanned.binary),
            form: scanned.binary.form,
            stored_bytes: devices().map(|device| device.container.stored_size).sum(),
            compression: devices().filter_map(|device| device.container.codec).collect(),
            compressed_header_versions: devices()
                .filter_map(|device| device.container.compressed_version)
                .collect(),
            kpack: devices().any(|device| device.container.split),
            oldest_rocm,
            oldest_rocm_verified: requirements.iter().all(|requirement| requirement.exact),
            oldest_rocm_reasons: requirements.iter().map(|requirement| requirement.what).collect(),
            code: rows.into_values().collect(),
            defects: defects.collect(),
            symbols: None,
        }
    }

    fn write(&self, page: &mut Page, verbose: bool) {
        let file = &self.file;
        page.gap();
        page.styled(&[(BOLD, &file.path)]);
        let host = match self.form {
            Form::DeviceOnly => "device code only".into(),
            _ => format!(
                "registers {} and {}",
                counted(file.kernels, "kernel"),
                counted(file.variables, "variable")
            ),
        };
        page.line(&format!(
            "  {}, {}, {host}",
            file.runtime.map_or("GPU code", Runtime::title),
            counted(file.modules, "module")
        ));
        let codecs = self.compression.iter().map(|codec| codec.name().to_owned());
        let how: Vec<String> = codecs
            .chain(self.compressed_header_versions.iter().map(|version| format!("header v{version}")))
            .collect();
        let how =
            if how.is_empty() { "not compressed".into() } else { format!("compressed ({})", how.join(", ")) };
        page.line(&format!(
            "  {} of device code{}, {how}",
            text::byte_size(self.stored_bytes),
            if self.kpack { " in kpack archives" } else { "" }
        ));
        if let Some(release) = self.oldest_rocm {
            let reasons = text::all_listed(&Vec::from_iter(&self.oldest_rocm_reasons));
            let bound = if self.oldest_rocm_verified { "or later" } else { "at the least" };
            page.line(&format!("  needs ROCm {release} {bound}, for {reasons}"));
        }
        let mut rows =
            vec![["target", "format", "modules", "kernels", "variables", "size"].map(String::from).to_vec()];
        for row in &self.code {
            let [modules, kernels, variables] = [row.modules, row.kernels, row.variables].map(text::grouped);
            let formats = text::all_listed(&Vec::from_iter(&row.formats));
            rows.push(vec![
                row.target.to_string(),
                formats,
                modules,
                kernels,
                variables,
                text::byte_size(row.bytes),
            ]);
        }
        if !self.code.is_empty() {
            page.table("    ", &rows);
        }
        self.defects
            .iter()
            .take(if verbose { usize::MAX } else { 5 })
            .for_each(|defect| page.styled(&[(BOLD, "  fault: "), (PLAIN, defect)]));
        self.symbols.iter().for_each(|listed| symbols::write(page, listed, verbose));
    }
}
