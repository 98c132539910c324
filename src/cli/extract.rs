//! `fatlint extract`.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;

use super::arguments::Reading;
use super::output::{self, Terminal};
use super::progress;
use super::uris::Uri;
use crate::extract::Extractor;
use crate::gpu::{self, Gpu};
use crate::report::text::Verbosity;
use crate::scan::Input;

const EXAMPLES: &str = "\
Examples:
  fatlint extract libkernels.so -o out
  fatlint extract kernels.whl --target gfx90a --module 3 -o out
  fatlint extract 'file:///opt/lib/libkernels.so#offset=8192&size=4760' -o out";

/// Write the code objects to files
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Extract {
    /// Anything that `check` reads, or a URI from `list --uris`
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The folder to write to; it is made if need be
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Only this target; a bare processor takes all of its modes
    #[arg(long, visible_alias = "gpu", value_name = "TARGET")]
    target: Vec<String>,
    /// Only this module, counted from 0
    #[arg(long, value_name = "N", value_delimiter = ',')]
    module: Vec<usize>,
    /// Overwrite files that exist
    #[arg(short, long)]
    force: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Extract {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let options = self.reading.options()?;
        let extractor = Extractor {
            targets: &self.targets(),
            modules: &self.module,
            is_only_input: self.paths.len() == 1,
            write: &|name, code| self.write(name, code),
        };
        let (mut paths, mut written) = (Vec::<&Path>::new(), Vec::new());
        for path in &self.paths {
            match Uri::parse(&path.to_string_lossy()).transpose()? {
                Some(uri) => {
                    let copy = extractor.range(&uri.path, uri.offset, uri.size);
                    written.push(copy.with_context(|| path.display().to_string())?);
                }
                None => paths.push(path),
            }
        }
        let extracted =
            progress::during(terminal, &options, || extractor.run(Input::Paths(&paths), &options));
        written.extend(extracted.written);
        if written.is_empty() && extracted.unchecked.is_empty() {
            match &extracted.offered[..] {
                [] => bail!("there is no GPU code to extract"),
                offered => bail!(
                    "no code object fits --target and --module; the targets are {}",
                    gpu::all_listed(offered)
                ),
            }
        }
        let mut page = terminal.page();
        if terminal.verbosity != Verbosity::Quiet {
            for path in &written {
                page.line(&path.to_string_lossy());
            }
        }
        terminal.print(&page)?;
        Ok(terminal.report_unchecked(&extracted.unchecked))
    }

    /// As typed, since a file may hold targets that the table of GPUs does not know.
    fn targets(&self) -> Vec<String> {
        let typed = self
            .target
            .iter()
            .flat_map(|list| list.split([',', ';']))
            .map(str::trim)
            .filter(|id| !id.is_empty());
        let id = |typed: &str| match typed.parse::<Gpu>() {
            Ok(gpu) if gpu.is_product() || typed.starts_with(|c: char| c.is_ascii_digit()) => {
                gpu.target().to_string()
            }
            _ => typed.to_lowercase(),
        };
        typed.map(id).collect()
    }

    fn write(&self, name: &str, code: &[u8]) -> Result<PathBuf> {
        let path = self.output.join(name);
        fs::create_dir_all(&self.output)
            .with_context(|| format!("cannot make the folder {}", self.output.display()))?;
        match output::write_whole(&path, self.force, |out| out.write_all(code)) {
            Ok(()) => Ok(path),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(anyhow!("{} exists; --force overwrites it", path.display()))
            }
            Err(error) => Err(anyhow!("cannot write {}: {error}", path.display())),
        }
    }
}
