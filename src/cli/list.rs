//! `fatlint list`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::arguments::{Format, Reading};
use super::output::Terminal;
use super::{progress, symbols};
use crate::gpu::{self, Driver, Target};
use crate::list::uris::Locations;
use crate::list::{ListedCode, ListedFamily, ListedFile, Listing};
use crate::report::style::{BOLD, PLAIN, Page};
use crate::report::text::Verbosity;
use crate::text::{self, counted};

/// Up to this many files and families, with this many rows in all, each gets a table of its own.
const ENTRIES_IN_FULL: usize = 3;
const ROWS_IN_FULL: usize = 24;
const ENTRIES_SHOWN: usize = 20;
const DEFECTS_SHOWN: usize = 5;
const ITEMS_IN_A_CELL: usize = 3;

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

impl List {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let options = self.reading.options()?;
        if self.uris {
            return print_uris(terminal, &crate::locate(&self.paths, &options));
        }
        let filter = self.filter.as_deref().or(self.symbols.then_some(""));
        let listing = progress::during(terminal, &options, || crate::list(&self.paths, &options, filter));
        terminal.print_result(self.format, &listing, |page| {
            write(page, &listing, filter.is_some(), terminal.verbosity)
        })?;
        Ok(terminal.report_unchecked(&listing.unchecked))
    }
}

fn print_uris(terminal: &Terminal, locations: &Locations) -> Result<u8> {
    let (mut page, mut aside) = (terminal.page(), terminal.error_page());
    for one in &locations.code_objects {
        // The columns of roc-obj-ls, which counts from 1.
        page.line(&format!("{:<8}{:<67} {}", one.module + 1, one.id, one.uri));
    }
    for (path, count) in &locations.without_uri {
        let objects = counted(*count, "code object");
        aside.line(&format!(
            "note: {path}: {objects} compressed or packaged, without a URI; `fatlint extract` gets them"
        ));
    }
    terminal.print(&page)?;
    terminal.print_aside(&aside);
    Ok(terminal.report_unchecked(&locations.unchecked))
}

fn write(page: &mut Page, listing: &Listing, with_names: bool, verbosity: Verbosity) {
    if listing.files.is_empty() {
        if listing.unchecked.is_empty() {
            page.line(if listing.totals.is_empty() {
                "Found no GPU code."
            } else {
                "No name matches the filter."
            });
        }
        return;
    }
    let alone: Vec<&ListedFile> = listing.files.iter().filter(|file| file.family.is_none()).collect();
    let entries = alone.len() + listing.families.len();
    let is_one_plain_file = matches!(&listing.files[..], [only] if only.file.package.is_none());
    if with_names || (is_one_plain_file && verbosity != Verbosity::Verbose) {
        return listing.files.iter().for_each(|file| write_file(page, file, verbosity));
    }
    write_totals(page, listing);
    if verbosity == Verbosity::Verbose {
        listing.files.iter().for_each(|file| write_file(page, file, verbosity));
    } else if entries <= ENTRIES_IN_FULL && listing.totals.len() * entries <= ROWS_IN_FULL {
        alone.iter().for_each(|file| write_file(page, file, verbosity));
        listing.families.iter().for_each(|family| write_family(page, family));
    } else {
        write_entries(page, &alone, &listing.families);
    }
}

fn write_totals(page: &mut Page, listing: &Listing) {
    let sum = |field: fn(&ListedCode) -> u64| {
        listing.totals.iter().fold(0, |sum: u64, total| sum.saturating_add(field(&total.code)))
    };
    let [stored, inflated] = [sum(|code| code.stored_bytes), sum(|code| code.bytes)].map(text::byte_size);
    page.styled(&[
        (BOLD, &format!("{stored} of device code in {}", counted(listing.files.len(), "file"))),
        (PLAIN, &format!(", {inflated} once inflated")),
    ]);
    let mut rows = vec![
        ["target", "format", "kernels", "in files", "inflated", "without it"].map(String::from).to_vec(),
    ];
    for total in &listing.totals {
        let code = &total.code;
        let effects =
            [("nothing for", &total.only_code_for), ("compiled at load for", &total.only_machine_code_for)];
        let effects = effects.iter().filter(|(_, gpus)| !gpus.is_empty());
        let effects: Vec<String> =
            effects.map(|(effect, gpus)| format!("{effect} {}", text::briefly_listed(gpus))).collect();
        let effect = if effects.is_empty() { "no GPU is lost".into() } else { effects.join("; ") };
        rows.push(vec![
            code.target.to_string(),
            formats(code),
            text::grouped(code.kernels),
            text::byte_size(code.stored_bytes),
            text::byte_size(code.bytes),
            effect,
        ]);
    }
    page.table("  ", &rows);
}

fn formats(code: &ListedCode) -> String {
    text::listed(&Vec::from_iter(&code.formats), ITEMS_IN_A_CELL)
}

/// A line for each of the largest files and families.
fn write_entries(page: &mut Page, files: &[&ListedFile], families: &[ListedFamily]) {
    let files = files.iter().map(|listed| (listed.file.path.clone(), &listed.code));
    let families = families
        .iter()
        .map(|family| (format!("{} ({})", family.path, counted(family.files, "file")), &family.code));
    let stored = |code: &[ListedCode]| code.iter().map(|one| one.stored_bytes).sum::<u64>();
    let mut entries: Vec<(String, &Vec<ListedCode>)> = files.chain(families).collect();
    entries.sort_by_key(|(_, code)| std::cmp::Reverse(stored(code)));
    let mut rows = vec![["in file", "targets", "path"].map(String::from).to_vec()];
    for (path, code) in entries.iter().take(ENTRIES_SHOWN) {
        let targets = Vec::from_iter(code.iter().map(|one| one.target.clone()));
        rows.push(vec![text::byte_size(stored(code)), gpu::listed(&targets, ITEMS_IN_A_CELL), path.clone()]);
    }
    page.gap();
    page.table("  ", &rows);
    let rest = entries.len().saturating_sub(ENTRIES_SHOWN);
    let more = if rest > 0 { format!("and {} more. ", text::grouped(rest)) } else { String::new() };
    page.line(&format!("  {more}-v shows each file in full."));
}

fn write_family(page: &mut Page, family: &ListedFamily) {
    page.gap();
    page.styled(&[(BOLD, &family.path)]);
    page.line(&format!("  a family of {}", counted(family.files, "device file")));
    write_code(page, &family.code);
}

fn write_file(page: &mut Page, listed: &ListedFile, verbosity: Verbosity) {
    let file = &listed.file;
    page.gap();
    page.styled(&[(BOLD, &file.path)]);
    let mut facts = Vec::from_iter(file.runtime.map(|runtime| runtime.title().to_owned()));
    facts.extend(file.sycl.then(|| "SYCL code, which is not read".into()));
    facts.extend((file.modules > 0).then(|| counted(file.modules, "module")));
    facts.extend((file.embedded > 0).then(|| counted(file.embedded, "embedded image")));
    if listed.device_only {
        facts.push("device code only".into());
    } else if file.modules > 0 {
        facts.push(format!(
            "registers {} and {}",
            counted(file.kernels, "kernel"),
            counted(file.variables, "variable")
        ));
    }
    page.line(&format!("  {}", facts.join(", ")));
    if !listed.code.is_empty() {
        let codecs = listed.compression.iter().map(ToString::to_string);
        let how: Vec<String> = codecs
            .chain(listed.compressed_header_versions.iter().map(|version| format!("header v{version}")))
            .collect();
        let how =
            if how.is_empty() { "not compressed".into() } else { format!("compressed ({})", how.join(", ")) };
        let place = if listed.kpack { " in kpack archives" } else { "" };
        page.line(&format!("  {} of device code{place}, {how}", text::byte_size(listed.stored_bytes)));
    }
    if let Some(release) = listed.oldest_rocm {
        let reasons = text::all_listed(&Vec::from_iter(&listed.oldest_rocm_reasons));
        let bound = if listed.oldest_rocm_verified { "or later" } else { "at the least" };
        page.line(&format!("  needs ROCm {release} {bound}, for {reasons}"));
    }
    if let Some(driver) = listed.oldest_cuda {
        let later = listed.oldest_cuda_for_ptx.filter(|for_ptx| *for_ptx > driver);
        let for_ptx =
            later.map_or_else(String::new, |later| format!("; its PTX needs {}", Driver::describe(later.0)));
        page.line(&format!("  needs {} or later{for_ptx}", Driver::describe(driver.0)));
    }
    write_code(page, &listed.code);
    for defect in listed.defects.iter().take(verbosity.most(DEFECTS_SHOWN)) {
        page.styled(&[(BOLD, "  fault: "), (PLAIN, defect)]);
    }
    if let Some(names) = &listed.symbols {
        symbols::write(page, names, verbosity == Verbosity::Verbose);
    }
}

fn write_code(page: &mut Page, code: &[ListedCode]) {
    let mut rows = vec![
        ["target", "format", "modules", "kernels", "variables", "in file", "inflated"]
            .map(String::from)
            .to_vec(),
    ];
    for target in Target::by_age(code.iter().map(|one| one.target.clone()).collect()) {
        for one in code.iter().filter(|one| one.target == target) {
            let counts = [one.modules, one.kernels, one.variables].map(text::grouped);
            let sizes = [one.stored_bytes, one.bytes].map(text::byte_size);
            rows.push([target.to_string(), formats(one)].into_iter().chain(counts).chain(sizes).collect());
        }
    }
    if !code.is_empty() {
        page.table("    ", &rows);
    }
}
