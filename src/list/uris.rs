//! Where each code object lies in its file, as `roc-obj-ls` said.

use serde::Serialize;

use crate::gap::{Gap, GapKind};
use crate::inventory::{Inventory, Unchecked};
use crate::options::Options;
use crate::scan::{Input, Scanned};
use crate::settings::Detail;
use crate::{bytes, rules, text};

/// What [`locate`](crate::locate()) found.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Locations {
    /// The code objects that lie uncompressed in a file on disk.
    pub code_objects: Vec<CodeLocation>,
    /// Each file that has others, and how many.
    pub without_uri: Vec<(String, usize)>,
    /// What could not be read, and the fat binaries that are too damaged to list.
    pub unchecked: Vec<Unchecked>,
}

/// Where one code object lies.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CodeLocation {
    /// Counted from 0.
    pub module: usize,
    /// As its bundle spells it, or else its target.
    pub id: String,
    /// `file://PATH#offset=…&size=…`.
    pub uri: String,
}

pub fn run(input: Input, options: &Options) -> Locations {
    let (mut inventory, found) = Inventory::take(input, &options.settings(Detail::Names), in_file);
    let mut without_uri = Vec::new();
    for (file, located) in inventory.files.iter_mut().zip(&found) {
        let own = file.modules.iter().filter(|module| !module.container.borrowed);
        let objects: usize = own.map(|module| module.code.len()).sum();
        if objects > located.len() {
            without_uri.push((file.origin.path.clone(), objects - located.len()));
        }
        for (index, module) in file.modules.iter().enumerate() {
            for defect in module.defects.iter().filter(|defect| defect.target.is_none()) {
                file.gaps.push(Gap {
                    module: Some(index),
                    ..Gap::new(GapKind::Unreadable, rules::describe_flaw(&defect.flaw))
                });
            }
        }
    }
    Locations {
        code_objects: found.into_iter().flatten().collect(),
        without_uri,
        unchecked: inventory.unchecked(),
    }
}

fn in_file(scanned: &Scanned) -> Vec<CodeLocation> {
    let Some(path) = scanned.origin.on_disk.as_ref().and_then(|path| std::path::absolute(path).ok()) else {
        return Vec::new();
    };
    let path = text::percent_encoded(&path.to_string_lossy());
    let mut found = Vec::new();
    for (module, facts) in scanned.binary.modules.iter().enumerate() {
        if facts.device.container.compressed_version.is_some() {
            continue;
        }
        // A module that cannot be opened has a defect or a gap already.
        let _ = scanned.code(
            module,
            |_, entry| entry.block.packing.is_none(),
            |_, entry, code| {
                if let Some(offset) = bytes::offset_in(scanned.file, code) {
                    let id = if entry.id.is_empty() {
                        entry.target.as_str().into()
                    } else {
                        text::lossy(entry.id)
                    };
                    let uri = format!("file://{path}#offset={offset}&size={}", code.len());
                    found.push(CodeLocation { module, id: id.trim_end_matches('\0').into(), uri });
                }
                Ok(())
            },
        );
    }
    found
}
