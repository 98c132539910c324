//! `fatlint support`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use foldhash::HashMap;
use indexmap::IndexSet;

use super::arguments::{PlatformFlags, Reading};
use super::environment;
use super::output::Terminal;
use super::progress;
use crate::report::json;
use crate::report::style::{BOLD, ERROR, PLAIN, Page};
use crate::report::text::Verbosity;
use crate::support::{self, PackageSupport};
use crate::text;

const EXAMPLES: &str = "\
Examples:
  fatlint support                                  this environment on this machine
  fatlint support --gpu \"V100,H100,RTX 5090\" --cuda 12.8 .venv
  docker save IMAGE | fatlint support --gpu H100 -

Exit status: 1 if a package is too-old, broken or none, or no package serves a GPU.";

const ROWS_SHOWN: usize = 40;
const ADVICE_SHOWN: usize = 12;

/// Show whether each package runs on each GPU
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Support {
    /// Anything that `check` reads [default: the active virtualenv or conda environment]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to write the table
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    platform: PlatformFlags,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Markdown,
    Json,
}

impl Support {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let paths = environment::paths_or_active(&self.paths)?;
        let mut options = self.reading.options()?;
        self.platform.apply(&mut options, false)?;
        let is_this_machine = options.gpus.is_empty() && environment::take_this_machine(&mut options)?;
        let support = progress::during(terminal, &options, || crate::support(&paths, &options));
        if self.format == Format::Json {
            terminal.write(|out| json::write(out, &support))?;
        } else {
            let mut page = if self.format == Format::Markdown { Page::default() } else { terminal.page() };
            write(&mut page, &support, self.format, is_this_machine, terminal.verbosity);
            terminal.print(&page)?;
        }
        terminal.report_unchecked(&support.unchecked);
        Ok(support.exit_code())
    }
}

fn write(
    page: &mut Page,
    support: &support::Support,
    format: Format,
    is_this_machine: bool,
    verbosity: Verbosity,
) {
    let sentence = |page: &mut Page, style, words: &str| match format {
        Format::Markdown => page.line(&format!("- {}", markdown(words))),
        _ => page.styled(&[(style, words)]),
    };
    let fails = |package: &&PackageSupport| package.gpus.iter().any(|one| one.verdict.fails());
    let mut shown: Vec<&PackageSupport> = support.packages.iter().collect();
    if shown.len() > verbosity.most(ROWS_SHOWN) {
        shown.sort_by_key(|package| !fails(package));
        shown.truncate(ROWS_SHOWN);
    }
    if !shown.is_empty() {
        table(page, &shown, &support.gpus, format);
    }
    page.gap();
    if shown.len() < support.packages.len() {
        sentence(
            page,
            PLAIN,
            &format!(
                "And {} (-v shows all).",
                text::counted(support.packages.len() - shown.len(), "more package")
            ),
        );
    }
    // An override is the same for each package that needs it.
    let advice: IndexSet<&String> = support.packages.iter().flat_map(|package| &package.advice).collect();
    advice.iter().take(verbosity.most(ADVICE_SHOWN)).for_each(|advice| sentence(page, PLAIN, advice));
    if advice.len() > verbosity.most(ADVICE_SHOWN) {
        sentence(
            page,
            PLAIN,
            &format!("And {} more like these (-v shows all).", advice.len() - ADVICE_SHOWN),
        );
    }
    if support.packages.is_empty() && support.sycl.is_empty() {
        sentence(page, BOLD, "Found no package with GPU code.");
        sentence(page, PLAIN, "Kernels that are compiled at run time cannot be seen.");
    } else if !support.unserved.is_empty() {
        sentence(page, ERROR, &format!("No package has code for {}.", text::all_listed(&support.unserved)));
    }
    if !support.sycl.is_empty() {
        sentence(
            page,
            PLAIN,
            &format!("SYCL code, in {}, is not judged.", text::counted(support.sycl.len(), "file")),
        );
    }
    if !support.unchecked.is_empty() {
        sentence(
            page,
            ERROR,
            &format!("{} could not be fully checked.", text::counted(support.unchecked.len(), "file")),
        );
    }
    let versions = [
        support.cuda.map(|driver| format!("a CUDA {driver} driver")),
        support.rocm.map(|release| format!("ROCm {release}")),
    ];
    let versions = text::all_listed(&Vec::from_iter(versions.into_iter().flatten()));
    if support.survey && !support.packages.is_empty() {
        sentence(page, PLAIN, "This machine has no GPU, so each generation has a column. --gpu names one.");
    } else if is_this_machine {
        let with = if versions.is_empty() { String::new() } else { format!(", with {versions}") };
        sentence(
            page,
            PLAIN,
            &format!("Judged for this machine's {}{with}.", text::all_listed(&support.gpus)),
        );
    } else if format == Format::Markdown && !versions.is_empty() {
        sentence(page, PLAIN, &format!("Judged for {versions}."));
    }
    page.text.truncate(page.text.trim_end().len());
    page.text.push('\n');
}

fn table(page: &mut Page, packages: &[&PackageSupport], gpus: &[String], format: Format) {
    let mut rows = vec![
        ["package".into(), "version".into()].into_iter().chain(gpus.iter().cloned()).collect::<Vec<String>>(),
    ];
    let mut name_counts: HashMap<&str, usize> = HashMap::default();
    for package in packages {
        *name_counts.entry(&package.name).or_default() += 1;
    }
    for package in packages {
        let has_namesake = name_counts[package.name.as_str()] > 1;
        let name = if has_namesake && package.version.is_none() { &package.path } else { &package.name };
        let verdicts = package.gpus.iter().map(|one| one.verdict.name().to_owned());
        rows.push(
            [name.clone(), package.version.clone().unwrap_or_default()].into_iter().chain(verdicts).collect(),
        );
    }
    if format != Format::Markdown {
        return page.left_aligned_table(&rows);
    }
    for (index, row) in rows.iter().enumerate() {
        page.line(&format!("| {} |", Vec::from_iter(row.iter().map(|cell| markdown(cell))).join(" | ")));
        if index == 0 {
            page.line(&format!("{}|", "|---".repeat(row.len())));
        }
    }
}

/// A package's name must not become a link, an image or a table cell of its own.
fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if "\\|[]<>*&@".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
