//! The arguments that several commands share.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ColorChoice, CommandFactory, Parser, Subcommand, ValueEnum};

use super::{check, demangle, diff, environment, explain, extract, generate, list, support, why};
use crate::glob::PathGlob;
use crate::gpu::{Driver, Gpu, Release};
use crate::inventory::side_files;
use crate::options::Options;

const EXAMPLES: &str = "\
Examples:
  fatlint build/libkernels.so                 check a library; `check` may be left out
  fatlint --gpu MI300X,gfx1100 dist/*.whl     will these wheels run on those GPUs?
  fatlint support                             will this environment run on this machine?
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
    Support(support::Support),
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
        let is_command = |word: &str| {
            Command::has_subcommand(word) || ["help", "-h", "--help", "-V", "--version"].contains(&word)
        };
        if first_after_common_options(&words).is_some_and(|word| !is_command(&word)) {
            words.insert(1, "check".into());
        }
        Self::parse_from(words)
    }

    pub fn definition() -> clap::Command {
        Self::command()
    }
}

/// The first of the words after the program's name that is no part of [`Common`].
fn first_after_common_options(words: &[OsString]) -> Option<String> {
    let mut rest = words.iter().skip(1).map(|word| word.to_string_lossy());
    while let Some(word) = rest.next() {
        // Short options can share one dash, as in `-vj4`.
        let short = word.strip_prefix('-').filter(|letters| !letters.is_empty());
        let after_flags = short.map(|letters| letters.trim_start_matches(['v', 'q']));
        let has_value_next = after_flags == Some("j") || word == "--jobs" || word == "--color";
        let is_whole = after_flags.is_some_and(|letters| letters.is_empty() || letters.starts_with('j'))
            || ["--verbose", "--quiet"].contains(&&*word)
            || ["--jobs=", "--color="].iter().any(|start| word.starts_with(start));
        if has_value_next {
            rest.next();
        } else if !is_whole {
            return Some(word.into());
        }
    }
    None
}

/// How input is read.
#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Leave out the files, folders and package members that match, such as '*/tests'
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<PathGlob>,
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
        if let Some(missing) = self.debug_dir.iter().find(|folder| !folder.is_dir()) {
            anyhow::bail!("--debug-dir {}: it is not a folder", missing.display());
        }
        let mut options = Options {
            exclude: self.exclude.clone(),
            debug_dirs: self.debug_dir.clone(),
            kpack_path: environment::paths_in("ROCM_KPACK_PATH"),
            kpack_path_prefix: environment::paths_in("ROCM_KPACK_PATH_PREFIX"),
            ..Options::default()
        };
        for library in side_files::libraries() {
            let folder = std::env::var_os(library.variable).filter(|folder| !folder.is_empty());
            options.side_file_folders.extend(folder.map(|folder| (library.variable.into(), folder.into())));
        }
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
pub struct PlatformFlags {
    /// A GPU that it must run on: gfx90a:xnack+, sm_89, 8.9, MI300X, "RX 7900 XTX" or native.
    /// Repeat it, or give a list with commas or semicolons
    #[arg(long, value_name = "GPU")]
    gpu: Vec<String>,
    /// The oldest ROCm release that must be able to load it, such as 6.2
    #[arg(long, value_name = "VERSION")]
    rocm: Option<Release>,
    /// The oldest NVIDIA driver that must be able to load it: the CUDA version that nvidia-smi
    /// prints, such as 12.4, or the driver's own number
    #[arg(long, value_name = "VERSION")]
    cuda: Option<Driver>,
}

impl PlatformFlags {
    /// Puts what was typed in the place of what `options` holds from a config file.
    pub fn apply(&self, options: &mut Options, config_has_native: bool) -> Result<()> {
        options.rocm = self.rocm.or(options.rocm);
        options.cuda = self.cuda.or(options.cuda);
        apply_gpus(&self.gpu, options, config_has_native)
    }
}

pub fn apply_gpus(typed: &[String], options: &mut Options, config_has_native: bool) -> Result<()> {
    let (named, mut native) = Gpu::parse_list_with_native(&typed.join(","))?;
    if named.is_empty() && !native {
        native = config_has_native;
    } else {
        options.gpus = named;
    }
    if native && !environment::take_this_machine(options)? {
        anyhow::bail!("`native` found no GPU on this machine; name the GPU instead");
    }
    // Two products of one target each keep their column in a table.
    let mut seen = foldhash::HashSet::default();
    options.gpus.retain(|gpu| seen.insert(gpu.to_string()));
    Ok(())
}

/// For the commands that write text or JSON.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}
