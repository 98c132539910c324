//! `fatlint extract`.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use rayon::prelude::*;

use super::arguments::Reading;
use super::output::{self, Terminal};
use super::progress;
use super::uris::Uri;
use crate::fatbin::Entry;
use crate::gap::{Gap, GapKind};
use crate::gpu::{Gpu, Target};
use crate::input::{self, Origin};
use crate::inventory::Inventory;
use crate::model::CodeFormat;
use crate::report::text::Verbosity;
use crate::scan::{Input, Scanned};
use crate::settings::Detail;
use crate::{bytes, text};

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

#[derive(Default)]
struct Outcome {
    written: Vec<PathBuf>,
    failures: Vec<Gap>,
}

impl Extract {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let options = self.reading.options()?;
        let (mut paths, mut written) = (Vec::<&Path>::new(), Vec::new());
        for path in &self.paths {
            match Uri::parse(&path.to_string_lossy()) {
                Some(uri) => written.push(self.copy(&uri?).with_context(|| path.display().to_string())?),
                None => paths.push(path),
            }
        }
        let targets = self.targets();
        let (mut inventory, outcomes) = progress::during(terminal, &options, || {
            Inventory::take(Input::Paths(&paths), &options.settings(Detail::Names), |one| {
                self.extract(one, &targets)
            })
        });
        let offered: Vec<Target> = inventory.files.iter().flat_map(|file| file.targets()).collect();
        for (file, outcome) in inventory.files.iter_mut().zip(outcomes) {
            written.extend(outcome.written);
            // Where the host's side could not be followed, the device code is all there.
            file.gaps.retain(|gap| !matches!(gap.kind, GapKind::Registration | GapKind::HostCpu));
            file.gaps.extend(outcome.failures);
        }
        let failures = inventory.unchecked();
        if written.is_empty() && failures.is_empty() {
            match &Target::sorted(&offered)[..] {
                [] => bail!("there is no GPU code to extract"),
                offered => bail!(
                    "no code object fits --target and --module; the targets are {}",
                    text::all_listed(offered)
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
        Ok(terminal.report_unchecked(&failures))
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

    fn extract(&self, scanned: &Scanned, targets: &[String]) -> Outcome {
        let wanted = |_, entry: &Entry| {
            targets.is_empty()
                || targets.iter().any(|id| id == entry.target.as_str() || id == entry.target.processor())
        };
        let each_module = |index: usize| {
            let (device, mut outcome) = (&scanned.binary.modules[index].device, Outcome::default());
            let mut names = foldhash::HashSet::default();
            let done = scanned.code(index, wanted, |number, entry, code| {
                let format = device
                    .objects
                    .iter()
                    .find(|object| object.target == entry.target)
                    .and_then(|object| object.format);
                let mut name =
                    format!("{}.{index}.{}", self.stem(scanned.origin), safe(entry.target.as_str()));
                if !names.insert(name.to_lowercase()) {
                    name += &format!(".{number}");
                }
                // PTX is stored with a terminator and padding.
                let code = if matches!(format, Some(CodeFormat::Ptx { .. })) {
                    bytes::c_string(code, 0).unwrap_or(code)
                } else {
                    code
                };
                outcome.written.push(self.write(&format!("{name}.{}", extension(format)), code)?);
                Ok(())
            });
            let missing = device
                .defects
                .iter()
                .filter(|_| device.objects.is_empty())
                .map(|defect| crate::rules::describe_flaw(&defect.flaw));
            let causes: Vec<String> =
                done.map_or_else(|error| vec![format!("{error:#}")], |()| missing.collect());
            outcome.failures.extend(
                causes
                    .iter()
                    .map(|cause| Gap { module: Some(index), ..Gap::new(GapKind::Unreadable, cause) }),
            );
            outcome
        };
        let modules = (0..scanned.binary.modules.len())
            .into_par_iter()
            .filter(|index| self.module.is_empty() || self.module.contains(index));
        let mut all = Outcome::default();
        for outcome in modules.map(each_module).collect::<Vec<Outcome>>() {
            all.written.extend(outcome.written);
            all.failures.extend(outcome.failures);
        }
        all
    }

    /// Where several files could share a name, a hash of the whole path keeps them apart.
    fn stem(&self, origin: &Origin) -> String {
        let name = safe(origin.installed.rsplit(['/', '\\']).next().unwrap_or_default());
        if origin.named && self.paths.len() == 1 {
            return name;
        }
        format!("{name}-{:08x}", crc32fast::hash(format!("{}#{}", origin.path, origin.position).as_bytes()))
    }

    fn copy(&self, uri: &Uri) -> Result<PathBuf> {
        let file = input::map_file(&uri.path).context("cannot open it")?;
        let code = uri
            .size
            .map_or_else(|| bytes::tail(&file, uri.offset), |size| bytes::slice(&file, uri.offset, size));
        let code =
            code.with_context(|| format!("the range lies outside the file, which has {} bytes", file.len()))?;
        let name = safe(&uri.path.file_name().unwrap_or_default().to_string_lossy());
        self.write(&format!("{name}-offset{}-size{}.co", uri.offset, code.len()), code)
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

fn extension(format: Option<CodeFormat>) -> &'static str {
    match format {
        Some(CodeFormat::Amdgpu { .. }) => "hsaco",
        Some(CodeFormat::Cubin { .. }) => "cubin",
        Some(CodeFormat::Ptx { .. }) => "ptx",
        Some(CodeFormat::Bitcode) => "bc",
        Some(CodeFormat::Spirv) => "spv",
        Some(CodeFormat::LtoIr) => "ltoir",
        Some(CodeFormat::TileIr) => "tileir",
        None => "bin",
    }
}

/// A part of a file name that means the same on every system and to every shell.
fn safe(text: &str) -> String {
    /// Two such parts and their numbers stay within the 255 bytes of a file name.
    const LONGEST: usize = 96;
    let keep = |c: char| if c.is_ascii_alphanumeric() || "+-._".contains(c) { c } else { '_' };
    let name: String = text.chars().take(LONGEST).map(keep).collect();
    let first = name.split('.').next().unwrap_or_default().to_lowercase();
    // Windows keeps these names for devices, whatever extension follows.
    let is_device = ["con", "prn", "aux", "nul"].contains(&&*first)
        || (first.len() == 4
            && ["com", "lpt"].contains(&&first[..3])
            && first.ends_with(|c: char| c.is_ascii_digit()));
    if is_device || first.is_empty() || name.starts_with('-') { format!("_{name}") } else { name }
}

#[cfg(test)]
mod tests {
    use super::safe;

    #[test]
    fn only_the_names_of_devices_are_changed() {
        assert_eq!(["NUL.so", "com1.so", "lpt9"].map(safe), ["_NUL.so", "_com1.so", "_lpt9"]);
        assert_eq!(["comm.so", "comp.o", "null.so"].map(safe), ["comm.so", "comp.o", "null.so"]);
    }
}
