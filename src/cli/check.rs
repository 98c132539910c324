//! `fatlint check`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use super::arguments::{PlatformFlags, Reading};
use super::output::{self, Terminal};
use super::{TROUBLE, progress};
use crate::options::Options;
use crate::policy::{Baseline, Config, Level};
use crate::report::Report;
use crate::report::text::{self as human, Verbosity};
use crate::{input, text};

const EXAMPLES: &str = "\
Examples:
  fatlint check build/
  fatlint check --gpu gfx90a,gfx942 --rocm 6.2 dist/*.whl
  fatlint check --deny warnings --allow partial-kernel --format sarif libkernels.so
  fatlint check --write-baseline known.json libkernels.so";

/// Check binaries, folders and packages (the default command)
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Check {
    /// Binaries, folders, static libraries, wheels, tarballs, debs, RPMs, conda packages or
    /// container images; - reads standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to write the report
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    /// Make a rule's findings errors; `warnings` does so for all
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    deny: Vec<String>,
    /// Leave out a rule's findings
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    allow: Vec<String>,
    /// Leave out the findings that this file lists
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept the present findings by writing them to this file
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
    /// Read this in place of the nearest fatlint.toml or pyproject.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Read no config file
    #[arg(long, conflicts_with = "config")]
    no_config: bool,
    #[command(flatten)]
    platform: PlatformFlags,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Github,
}

impl Check {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let config = self.config()?;
        let found_config =
            config.path.clone().filter(|_| self.config.is_none() && terminal.verbosity != Verbosity::Quiet);
        let options = self.options(config)?;
        let report = progress::during(terminal, &options, || crate::check_paths(&self.paths, &options));
        terminal.write(|out| match self.format {
            Format::Json => report.write_json(out),
            Format::Sarif => report.write_sarif(out),
            Format::Github => report.write_github(out),
            Format::Text => {
                let mut page = terminal.page();
                if let Some(path) = &found_config {
                    page.line(&format!("Using the settings in {}.", path.display()));
                }
                human::write(&mut page, &report, terminal.verbosity);
                out.write_all(page.text.as_bytes())
            }
        })?;
        // The process ends next, and freeing a large report name by name would only delay that.
        let report = std::mem::ManuallyDrop::new(report);
        match &self.write_baseline {
            Some(path) => write_baseline(terminal, path, &report),
            None => Ok(report.exit_code()),
        }
    }

    fn config(&self) -> Result<Config> {
        Ok(match &self.config {
            Some(path) => Config::load(path)?,
            None if self.no_config => Config::default(),
            None => {
                std::env::current_dir().map_or(Ok(None), |folder| Config::find(&folder))?.unwrap_or_default()
            }
        })
    }

    fn options(&self, config: Config) -> Result<Options> {
        let mut options = self.reading.options()?;
        (options.gpus, options.rocm, options.cuda) = (config.gpus, config.rocm, config.cuda);
        self.platform.apply(&mut options, config.native_gpus)?;
        options.exclude.extend(config.exclude);
        options.policy = config.policy;
        for rule in &self.deny {
            if rule.trim().eq_ignore_ascii_case("warnings") {
                options.policy.deny_warnings = true;
            } else {
                options.policy.levels.insert(rule.parse()?, Level::Deny);
            }
        }
        for rule in &self.allow {
            options.policy.levels.insert(rule.parse()?, Level::Allow);
        }
        if let Some(path) =
            self.baseline.as_ref().or(config.baseline.as_ref()).filter(|_| self.write_baseline.is_none())
        {
            let read = || anyhow::Ok(Baseline::parse(&input::map_file(path)?)?);
            options.policy.baseline =
                read().with_context(|| format!("cannot read the baseline {}", path.display()))?;
        }
        Ok(options)
    }
}

fn write_baseline(terminal: &Terminal, path: &Path, report: &Report) -> Result<u8> {
    let baseline = Baseline::of(report);
    let write = || {
        // A mistyped path must not empty a baseline, nor a forgotten file name destroy a binary.
        ensure!(
            report.files.iter().any(|file| file.has_gpu_code()) || report.is_complete(),
            "nothing could be checked"
        );
        let real = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        if real.exists() {
            ensure!(input::Format::of(&input::map_file(&real)?).is_none(), "it is a binary or a package");
        }
        Ok(output::write_whole(&real, true, |out| baseline.write(out))?)
    };
    write().with_context(|| format!("cannot write the baseline {}", path.display()))?;
    if terminal.verbosity != Verbosity::Quiet {
        let mut page = terminal.error_page();
        page.line(&format!("Wrote {} to {}.", text::counted(baseline.len(), "entry"), path.display()));
        terminal.print_aside(&page);
    }
    Ok(if report.is_complete() { 0 } else { TROUBLE })
}
