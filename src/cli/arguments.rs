//! The arguments that several commands share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ColorChoice, CommandFactory, Parser, Subcommand};

use super::{check, demangle, diff, explain, extract, generate, list, why};
use crate::gpu::{self, Gpu, Release};
use crate::options::Options;

const EXAMPLES: &str = "\
Examples:
  fatlint build/libkernels.so                 check a library; `check` may be left out
  fatlint --gpu MI300X,gfx1100 dist/*.whl     will these wheels run on those GPUs?
  fatlint why \"Cannot find Symbol with name: _Z4foldILi64EEvPi\" .venv
  fatlint list librocrand1_5.3.3-4_amd64.deb

Exit status: 0 no errors, 1 errors found, 2 something could not be checked or the call was wrong.";

/// The link step that GPU programs lack: checks that a HIP or CUDA binary's device code defines
/// every kernel and variable that its host code registers.
#[derive(Parser)]
#[command(name = "fatlint", version, after_help = EXAMPLES, arg_required_else_help = true, max_term_width = 110)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    Check(check::Check),
    Why(why::Why),
    List(list::List),
    Extract(extract::Extract),
    Diff(diff::Diff),
    Demangle(demangle::Demangle),
    Explain(explain::Explain),
    Generate(generate::Generate),
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Show every name, whole
    #[arg(short, long, global = true, overrides_with = "quiet")]
    pub verbose: bool,
    /// Show only errors and what could not be checked
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// How many threads to use [default: one for each core]
    #[arg(short, long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(..=1024))]
    pub jobs: Option<u16>,
    /// When to use colour; `auto` honours NO_COLOR
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", ignore_case = true)]
    pub color: ColorChoice,
}

impl Arguments {
    /// `check` is the command unless another is named.
    pub fn from_environment() -> Self {
        let mut words: Vec<OsString> = std::env::args_os().collect();
        let mut rest = words.iter().skip(1).map(|word| word.to_string_lossy());
        let first = loop {
            match rest.next().as_deref() {
                Some("-j" | "--jobs" | "--color") => drop(rest.next()),
                Some("-v" | "--verbose" | "-q" | "--quiet") => {}
                Some(word) if ["-j", "--jobs=", "--color="].iter().any(|start| word.starts_with(start)) => {}
                word => break word.map(String::from),
            }
        };
        let is_command = |word: &str| {
            Command::has_subcommand(word) || ["help", "-h", "--help", "-V", "--version"].contains(&word)
        };
        if first.is_some_and(|word| !is_command(&word)) {
            words.insert(1, "check".into());
        }
        Self::parse_from(words)
    }

    pub fn definition() -> clap::Command {
        Self::command()
    }
}

/// How input is read.
#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Also look here for separate debug files and PDBs
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// The most that one package or bundle may inflate to, such as 64G [default: for a package
    /// 2G plus 400 times its size, for a bundle 16G]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_inflated: Option<u64>,
    /// How deep archives may be nested [default: 12]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=128))]
    max_nesting: Option<u8>,
}

impl Reading {
    pub fn options(&self) -> Result<Options> {
        let paths = |name| -> Vec<PathBuf> {
            let list = std::env::var_os(name).unwrap_or_default();
            std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
        };
        if let Some(missing) = self.debug_dir.iter().find(|folder| !folder.is_dir()) {
            anyhow::bail!("--debug-dir {}: it is not a folder", missing.display());
        }
        let mut options = Options {
            debug_dirs: self.debug_dir.clone(),
            kpack_path: paths("ROCM_KPACK_PATH"),
            kpack_path_prefix: paths("ROCM_KPACK_PATH_PREFIX"),
            ..Options::default()
        };
        options.limits.inflated = self.max_inflated;
        options.limits.nesting = self.max_nesting.map_or(options.limits.nesting, usize::from);
        Ok(options)
    }
}

fn parse_size(typed: &str) -> Result<u64, String> {
    let lower = typed.trim().to_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| c.is_alphabetic()).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|known| *known == unit.trim_end_matches('b').trim_end_matches('i'));
    let size = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).zip(power);
    size.map(|(number, power)| (number * (1u64 << (10 * power)) as f64) as u64)
        .ok_or_else(|| "expected a size such as 500M or 64G".into())
}

/// What the input has to run on.
#[derive(Args)]
pub struct Platform {
    /// A GPU that it must run on: gfx90a:xnack+, sm_89, 8.9, MI300X, "RX 7900 XTX" or native.
    /// Repeat it, or give a list with commas or semicolons
    #[arg(long, value_name = "GPU")]
    gpu: Vec<String>,
    /// The oldest ROCm release that must be able to load it, such as 6.2
    #[arg(long, value_name = "VERSION")]
    pub rocm: Option<Release>,
}

impl Platform {
    /// The GPUs on the command line, or else the others, with `native` resolved.
    pub fn gpus_or(&self, others: Vec<Gpu>, others_are_native: bool) -> Result<Vec<Gpu>> {
        let (mut gpus, native) = match Gpu::parse_list_with_native(&self.gpu.join(","))? {
            (named, false) if named.is_empty() => (others, others_are_native),
            named => named,
        };
        if native {
            let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
            let found = gpu::this_machine(variable)?.gpus;
            anyhow::ensure!(!found.is_empty(), "`native` found no GPU on this machine; name the GPU instead");
            gpus.extend(found);
        }
        let mut seen = foldhash::HashSet::default();
        gpus.retain(|gpu| seen.insert(gpu.target().clone()));
        Ok(gpus)
    }
}

pub fn as_paths(paths: &[PathBuf]) -> Vec<&Path> {
    paths.iter().map(PathBuf::as_path).collect()
}
