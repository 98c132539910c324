//! Takes code objects out of their containers, and gives each a file name.

mod file_name;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use foldhash::HashSet;
use rayon::prelude::*;

use crate::fatbin::Entry;
use crate::gap::{Gap, GapKind};
use crate::gpu::Target;
use crate::inventory::{Inventory, Unchecked};
use crate::model::CodeFormat;
use crate::options::Options;
use crate::scan::{Input, Scanned};
use crate::settings::Detail;
use crate::{bytes, input, rules};

pub struct Extractor<'e> {
    /// Target IDs or bare processors; empty for all, as for the next.
    pub targets: &'e [String],
    pub modules: &'e [usize],
    pub is_only_input: bool,
    /// Stores a code object under a name, and says where.
    pub write: &'e (dyn Fn(&str, &[u8]) -> Result<PathBuf> + Sync),
}

pub struct Extracted {
    pub written: Vec<PathBuf>,
    /// Every target of the input, sorted.
    pub offered: Vec<Target>,
    pub unchecked: Vec<Unchecked>,
}

/// What came of one module.
#[derive(Default)]
struct Outcome {
    written: Vec<PathBuf>,
    failures: Vec<Gap>,
}

impl Extractor<'_> {
    pub fn run(&self, input: Input, options: &Options) -> Extracted {
        let (mut inventory, outcomes) =
            Inventory::take(input, &options.settings(Detail::Names), |scanned| self.file(scanned));
        let offered: Vec<Target> = inventory.files.iter().flat_map(|file| file.targets()).collect();
        let mut written = Vec::new();
        for (file, outcomes) in inventory.files.iter_mut().zip(outcomes) {
            // Where the host's side could not be followed, the device code is all there.
            file.gaps.retain(|gap| !matches!(gap.kind, GapKind::Registration | GapKind::HostCpu));
            for outcome in outcomes {
                written.extend(outcome.written);
                file.gaps.extend(outcome.failures);
            }
        }
        Extracted { written, offered: Target::sorted(&offered), unchecked: inventory.unchecked() }
    }

    /// Copies bytes of a file as they are; without a size, up to its end.
    pub fn range(&self, path: &Path, offset: u64, size: Option<u64>) -> Result<PathBuf> {
        let file = input::map_file(path).context("cannot open it")?;
        let code = size.map_or_else(|| bytes::tail(&file, offset), |size| bytes::slice(&file, offset, size));
        let code =
            code.with_context(|| format!("the range lies outside the file, which has {} bytes", file.len()))?;
        let name = file_name::safe(&path.file_name().unwrap_or_default().to_string_lossy());
        (self.write)(&format!("{name}-offset{offset}-size{}.co", code.len()), code)
    }

    fn file(&self, scanned: &Scanned) -> Vec<Outcome> {
        let modules = &scanned.binary.modules;
        let own =
            (0..modules.len()).into_par_iter().filter(|index| !modules[*index].device.container.borrowed);
        let wanted = own.filter(|index| self.modules.is_empty() || self.modules.contains(index));
        wanted.map(|index| self.module(scanned, index)).collect()
    }

    fn wants(&self, target: &Target) -> bool {
        self.targets.is_empty()
            || self.targets.iter().any(|id| id == target.as_str() || id == target.processor())
    }

    fn module(&self, scanned: &Scanned, index: usize) -> Outcome {
        let device = &scanned.binary.modules[index].device;
        let stem = file_name::stem(scanned.origin, self.is_only_input);
        let (mut written, mut names) = (Vec::new(), HashSet::default());
        let write = |number: usize, entry: &Entry, code: &[u8]| {
            let object = device.objects.iter().find(|object| object.target == entry.target);
            let format = object.and_then(|object| object.format);
            let mut name = format!("{stem}.{index}.{}", file_name::safe(entry.target.as_str()));
            if !names.insert(name.to_lowercase()) {
                name += &format!(".{number}");
            }
            let code = match format {
                // PTX is stored with a terminator and padding.
                Some(CodeFormat::Ptx { .. }) => bytes::c_string(code, 0).unwrap_or(code),
                _ => code,
            };
            written.push((self.write)(&format!("{name}.{}", file_name::extension(format)), code)?);
            Ok(())
        };
        let causes = match scanned.code(index, |_, entry| self.wants(&entry.target), write) {
            Err(error) => vec![format!("{error:#}")],
            Ok(()) if device.objects.is_empty() => {
                device.defects.iter().map(|defect| rules::describe_flaw(&defect.flaw)).collect()
            }
            Ok(()) => Vec::new(),
        };
        let failure = |cause| Gap { module: Some(index), ..Gap::new(GapKind::Unreadable, cause) };
        Outcome { written, failures: causes.into_iter().map(failure).collect() }
    }
}
