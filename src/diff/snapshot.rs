//! What `diff` keeps of a file, or of a folder of device files.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::gpu::Target;
use crate::inventory::{File, Inventory, names};
use crate::model::{Form, Kind, Loading};
use crate::scan::Scanned;
use crate::{name, text};

#[derive(Default)]
pub struct Snapshot {
    /// As installed.
    pub path: String,
    pub is_folder: bool,
    pub is_device_only: bool,
    /// Those whose code would load.
    pub targets: Vec<Target>,
    pub inflated_bytes: u64,
    pub stored_bytes: u64,
    pub names: NamesByIdentity,
}

/// The registered names, and the kernels of device code that nothing registers.
pub type NamesByIdentity = HashMap<String, Named>;

pub struct Named {
    /// All that is no kernel counts as a variable.
    pub kind: Kind,
    pub targets: Vec<Target>,
}

fn merge(all: &mut NamesByIdentity, identity: String, named: Named) {
    let known = all.entry(identity).or_insert(Named { kind: named.kind, targets: Vec::new() });
    known.targets = Target::sorted(known.targets.iter().chain(&named.targets));
}

pub fn names_of(scanned: &Scanned) -> NamesByIdentity {
    let mut all = NamesByIdentity::default();
    for module in &scanned.binary.modules {
        for row in names::rows(module) {
            let (name, is_kernel) = (text::lossy(row.name), row.kind == Kind::Kernel);
            let counts = match row.registration {
                Some(registration) => {
                    !registration.unreferenced && (is_kernel || !is_a_headers_constant(&name))
                }
                None => is_kernel && module.loading == Loading::OnRequest,
            };
            if counts {
                let mut targets = row.targets(module);
                targets.retain(|target| !module.device.defects.iter().any(|defect| defect.stops(target)));
                let kind = if is_kernel { Kind::Kernel } else { Kind::Variable };
                merge(
                    &mut all,
                    name::without_library_versions(&name::identity(&name)),
                    Named { kind, targets },
                );
            }
        }
    }
    all
}

/// libcu++, Thrust and CUB give each source its own copy of dozens of empty objects.
fn is_a_headers_constant(name: &str) -> bool {
    name.contains("_INTERNAL_")
        && ["4cuda", "6thrust", "3cub"].iter().any(|namespace| name.contains(namespace))
}

pub fn snapshots(inventory: &Inventory, names: Vec<NamesByIdentity>) -> Vec<Snapshot> {
    let mut files = Vec::new();
    let mut folders: BTreeMap<&str, Snapshot> = BTreeMap::new();
    for (index, (file, names)) in inventory.files.iter().zip(names).enumerate() {
        let Some((shown, installed)) = file.loose_folder().filter(|_| !file.origin.named) else {
            let (path, is_device_only) = (file.origin.installed.clone(), file.form == Form::DeviceOnly);
            let mut snapshot = Snapshot { path, is_device_only, names, ..Snapshot::default() };
            snapshot.add(file, |_| true);
            files.push(snapshot);
            continue;
        };
        let path = format!("{}/", if installed.is_empty() { "." } else { installed });
        let folder =
            folders.entry(shown).or_insert(Snapshot { path, is_folder: true, ..Snapshot::default() });
        // A code object is of no use to a library that lacks its catalogue.
        let family = inventory.families.iter().find(|family| family.members.binary_search(&index).is_ok());
        folder.add(file, |target| family.is_none_or(|family| family.has_catalogue_for(target)));
        names.into_iter().for_each(|(identity, named)| merge(&mut folder.names, identity, named));
    }
    files.extend(folders.into_values());
    files
}

impl Snapshot {
    fn add(&mut self, file: &File, is_usable: impl Fn(&Target) -> bool) {
        // A module that registers nothing keeps no GPU served.
        let has_others = file.modules.iter().any(|module| module.loading != Loading::Idle);
        let mut targets = Vec::new();
        for module in &file.modules {
            for code in &module.code {
                if !module.container.borrowed {
                    self.inflated_bytes = self.inflated_bytes.saturating_add(code.inflated_bytes);
                    self.stored_bytes += code.stored_bytes;
                }
                let is_damaged = module.defects.iter().any(|defect| defect.stops(&code.target));
                if !is_damaged && is_usable(&code.target) && (module.loading != Loading::Idle || !has_others)
                {
                    targets.push(&code.target);
                }
            }
        }
        self.targets = Target::sorted(self.targets.iter().chain(targets));
    }
}
