//! Pairs the files of two releases and finds what changed in each pair.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::Serialize;

use crate::gpu::{self, Gpu, Processor, Target};
use crate::input::Origin;
use crate::model::{Form, NameId};
use crate::report::{FileReport, json};
use crate::scan::Scanned;
use crate::versionless::versionless;
use crate::{name, text};

/// What is kept of a file.
pub struct Snapshot {
    targets: Vec<Target>,
    bytes: u64,
    /// By identity: the registered names, or those of device code that stands alone.
    names: HashMap<String, Named>,
    pub unchecked: Vec<String>,
}

struct Named {
    is_kernel: bool,
    targets: Vec<Target>,
}

impl Snapshot {
    pub fn of(scanned: &Scanned) -> Self {
        let (mut names, mut bytes) = (HashMap::<String, Named>::default(), 0u64);
        for module in &scanned.binary.modules {
            let device = &module.device;
            let holders = device.holders();
            bytes = device.objects.iter().fold(bytes, |bytes, object| bytes.saturating_add(object.size));
            let standalone = device.objects.iter().filter(|_| scanned.binary.form == Form::DeviceOnly);
            let kernels: BTreeSet<NameId> =
                standalone.flat_map(|object| &object.kernels).map(|kernel| kernel.name).collect();
            let registered = module
                .registrations
                .iter()
                .filter(|one| !one.unreferenced)
                .map(|one| (one.name, one.is_kernel()));
            for (name, is_kernel) in
                registered.chain(kernels.into_iter().map(|id| (device.names.get(id), true)))
            {
                let named = names
                    .entry(name::identity(&text::lossy(name)))
                    .or_insert(Named { is_kernel, targets: Vec::new() });
                let own = device.names.find(name).map_or(&[][..], |id| &holders[id as usize]);
                named.targets = Target::sorted(named.targets.iter().chain(own.iter().copied()));
            }
        }
        let FileReport { targets, unchecked, .. } = FileReport::of(scanned.origin, &scanned.binary);
        Self { targets, bytes, names, unchecked }
    }
}

#[derive(Serialize)]
pub struct Comparison {
    schema: u32,
    pub files: Vec<Changes>,
    pub files_removed: Vec<String>,
    pub files_added: Vec<String>,
    /// Targets that only the removed files had.
    pub targets_lost_with_files: Vec<Target>,
}

#[derive(Serialize, Default)]
pub struct Changes {
    pub old: String,
    pub new: String,
    pub old_bytes: u64,
    pub new_bytes: u64,
    pub targets_gained: Vec<Target>,
    pub targets_lost: Vec<Target>,
    /// Gone, but their GPUs load a generic or feature-less target now.
    pub targets_replaced: Vec<Target>,
    pub kernels_added: Vec<String>,
    pub kernels_removed: Vec<String>,
    pub variables_added: Vec<String>,
    pub variables_removed: Vec<String>,
    pub lost_on_targets: Vec<Lost>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lost {
    pub name: String,
    pub targets: Vec<Target>,
}

type File = (Origin, Snapshot);

impl Comparison {
    pub fn of(old: &[File], new: &[File]) -> Self {
        let (mut removed, mut added): (Vec<&File>, Vec<&File>) = (old.iter().collect(), new.iter().collect());
        let mut files = Vec::new();
        let base_name = |path: &str| versionless(path.rsplit('/').next().unwrap_or(path));
        let alone = old.len() == 1 && new.len() == 1;
        // From the surest sign that two files are one to the weakest.
        let keys: [&dyn Fn(&str) -> String; 4] =
            [&str::to_owned, &versionless, &base_name, &|path| if alone { "" } else { path }.into()];
        for key in keys {
            let mut waiting: HashMap<String, Vec<&File>> = HashMap::default();
            added
                .drain(..)
                .rev()
                .for_each(|file| waiting.entry(key(&file.0.installed)).or_default().push(file));
            removed.retain(|file| {
                let partner = waiting.get_mut(&key(&file.0.installed)).and_then(Vec::pop);
                partner.inspect(|partner| files.push(Changes::of(file, partner))).is_none()
            });
            added.extend(waiting.into_values().flatten());
            added.sort_by_key(|(origin, _)| (&origin.installed, &origin.path, origin.position));
        }
        files.sort_by(|one, other| one.new.cmp(&other.new));
        let remaining = Target::sorted(new.iter().flat_map(|(_, snapshot)| &snapshot.targets));
        let mut lost = Target::sorted(removed.iter().flat_map(|(_, snapshot)| &snapshot.targets));
        lost.retain(|target| !is_served(target, &remaining));
        let paths =
            |files: Vec<&File>| files.into_iter().map(|(origin, _)| origin.installed.clone()).collect();
        Self {
            schema: json::SCHEMA_VERSION,
            files,
            files_removed: paths(removed),
            files_added: paths(added),
            targets_lost_with_files: lost,
        }
    }

    pub fn has_losses(&self) -> bool {
        !self.targets_lost_with_files.is_empty()
            || self.files.iter().any(|file| !file.targets_lost.is_empty() || !file.lost_on_targets.is_empty())
    }
}

/// Whether every GPU that loaded `target` finds machine code for its own design among `targets`.
fn is_served(target: &Target, targets: &[Target]) -> bool {
    if targets.contains(target) || target.capability().is_some() {
        return targets.contains(target);
    }
    let native = targets.iter().filter(|other| !other.is_spirv());
    let objects: Vec<Target> = native.cloned().collect();
    let covered = Processor::all().iter().filter(|processor| processor.generic == Some(target.processor()));
    let mut gpus: Vec<Gpu> = covered.map(|processor| Gpu::reported(processor.name)).collect();
    if gpus.is_empty() {
        gpus.push(Gpu::reported(target.as_str()));
    }
    gpus.iter().flat_map(Gpu::modes).all(|mode| gpu::choose(&mode, &objects).is_some())
}

impl Changes {
    fn of((old_origin, old): &File, (new_origin, new): &File) -> Self {
        let gone = old.targets.iter().filter(|target| !new.targets.contains(target)).cloned();
        let (targets_replaced, targets_lost): (Vec<Target>, Vec<Target>) =
            gone.partition(|target| is_served(target, &new.targets));
        let only_in = |one: &Snapshot, other: &Snapshot, kernels: bool| {
            let names = one
                .names
                .iter()
                .filter(|(name, named)| named.is_kernel == kernels && !other.names.contains_key(*name));
            Vec::from_iter(names.map(|(name, _)| name.clone()).collect::<BTreeSet<String>>())
        };
        let lost = |(name, before): (&String, &Named)| {
            let after = new.names.get(name)?;
            let dropped = before
                .targets
                .iter()
                .filter(|target| !targets_lost.contains(target) && !is_served(target, &after.targets));
            Some(Lost { name: name.clone(), targets: dropped.cloned().collect() })
                .filter(|lost| !lost.targets.is_empty())
        };
        let mut lost_on_targets: Vec<Lost> = old.names.iter().filter_map(lost).collect();
        lost_on_targets.sort();
        Self {
            old: old_origin.installed.clone(),
            new: new_origin.installed.clone(),
            old_bytes: old.bytes,
            new_bytes: new.bytes,
            targets_gained: new
                .targets
                .iter()
                .filter(|target| !old.targets.contains(target))
                .cloned()
                .collect(),
            kernels_added: only_in(new, old, true),
            kernels_removed: only_in(old, new, true),
            variables_added: only_in(new, old, false),
            variables_removed: only_in(old, new, false),
            targets_lost,
            targets_replaced,
            lost_on_targets,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.old_bytes == self.new_bytes
            && self.lost_on_targets.is_empty()
            && [&self.targets_gained, &self.targets_lost, &self.targets_replaced]
                .iter()
                .all(|targets| targets.is_empty())
            && [&self.kernels_added, &self.kernels_removed, &self.variables_added, &self.variables_removed]
                .iter()
                .all(|names| names.is_empty())
    }
}
