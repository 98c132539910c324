//! Pairs the files of two releases, and finds what each GPU has lost or gained.

mod losses;
mod pairing;
mod snapshot;

use std::collections::BTreeSet;

use serde::Serialize;

use crate::gap;
use crate::gpu::Target;
use crate::inventory::{Inventory, Unchecked};
use crate::model::Kind;
use crate::options::Options;
use crate::report::json::SCHEMA_VERSION;
use crate::scan::Input;
use crate::settings::Detail;
use losses::Losses;
use pairing::{Pairing, pair};
use snapshot::{Named, Snapshot};

/// What [`diff`](crate::diff()) found. It serializes as `docs/diff.schema.json` describes.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    schema: u32,
    /// Each file, or folder of device files, that both releases have.
    pub files: Vec<Changes>,
    /// Those that only the old one has.
    pub files_removed: Vec<String>,
    /// Those that only the new one has.
    pub files_added: Vec<String>,
    /// Targets that only the removed files had.
    pub targets_lost_with_files: Vec<Target>,
    /// What could not be read, in either release.
    pub unchecked: Vec<Unchecked>,
}

/// How one file has changed. Damaged code counts as absent.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// Its path in the old release, as installed. A folder's ends in `/`.
    pub old: String,
    /// Its path in the new release.
    pub new: String,
    /// Its device code in the old release, once inflated.
    pub old_bytes: u64,
    /// The same in the new release.
    pub new_bytes: u64,
    /// What its device code takes in the old file.
    pub old_stored_bytes: u64,
    /// The same in the new file.
    pub new_stored_bytes: u64,
    /// Those that only the new one has.
    pub targets_gained: Vec<Target>,
    /// Gone, and some GPU that loaded them is no longer served as well.
    pub targets_lost: Vec<Target>,
    /// Gone, but their GPUs load another target now, or were not asked about.
    pub targets_replaced: Vec<Target>,
    /// Mangled, without unit hashes or library versions, as are the next three.
    pub kernels_added: Vec<String>,
    /// Those that only the old one has.
    pub kernels_removed: Vec<String>,
    /// Those that only the new one has.
    pub variables_added: Vec<String>,
    /// Those that only the old one has.
    pub variables_removed: Vec<String>,
    /// Names that both have, but that some GPU has lost.
    pub lost_on_targets: Vec<Lost>,
}

/// A name that is still there, but not for all of the targets that had it.
#[derive(Debug, Clone, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Lost {
    /// Mangled, without unit hashes or library versions.
    pub name: String,
    /// The targets that had it.
    pub targets: Vec<Target>,
}

pub fn run(old: Input, new: Input, options: &Options) -> Comparison {
    let read = |input| {
        let (inventory, names) = Inventory::take(input, &options.settings(Detail::Names), snapshot::names_of);
        (snapshot::snapshots(&inventory, names), inventory.unchecked())
    };
    let ((old, old_gaps), (new, new_gaps)) = rayon::join(|| read(old), || read(new));
    let everything = Target::sorted(old.iter().flat_map(|snapshot| &snapshot.targets));
    let losses = Losses::new(&options.gpus, &everything);
    let Pairing { pairs, removed, added } = pair(&old, &new);
    let mut files: Vec<Changes> =
        pairs.into_iter().map(|(old, new)| Changes::of(old, new, &losses)).collect();
    files.sort_by(|one, other| one.new.cmp(&other.new));
    // A library does not stand in for its side files, nor they for it.
    let lost_with = |is_folder: bool| {
        let gone = removed.iter().filter(|one| one.is_folder == is_folder).flat_map(|one| &one.targets);
        let left = new.iter().filter(|one| one.is_folder == is_folder).flat_map(|one| &one.targets);
        losses.between(&Target::sorted(gone), &Target::sorted(left))
    };
    let paths = |snapshots: &[&Snapshot]| snapshots.iter().map(|snapshot| snapshot.path.clone()).collect();
    Comparison {
        schema: SCHEMA_VERSION,
        files,
        files_removed: paths(&removed),
        files_added: paths(&added),
        targets_lost_with_files: Target::sorted(lost_with(false).iter().chain(&lost_with(true))),
        unchecked: [old_gaps, new_gaps].concat(),
    }
}

impl Comparison {
    /// Whether some GPU has lost code.
    pub fn has_losses(&self) -> bool {
        !self.targets_lost_with_files.is_empty()
            || self.files.iter().any(|file| !file.targets_lost.is_empty() || !file.lost_on_targets.is_empty())
    }

    /// 2 if something could not be read, otherwise 1 if some GPU has lost code.
    pub fn exit_code(&self) -> u8 {
        gap::exit_code(self.unchecked.is_empty(), self.has_losses())
    }
}

impl Changes {
    fn of(old: &Snapshot, new: &Snapshot, losses: &Losses) -> Self {
        let targets_lost = losses.between(&old.targets, &new.targets);
        let only_in = |one: &Snapshot, other: &Snapshot, kind: Kind| {
            let names = one
                .names
                .iter()
                .filter(|(name, named)| named.kind == kind && !other.names.contains_key(*name));
            Vec::from_iter(names.map(|(name, _)| name.clone()).collect::<BTreeSet<String>>())
        };
        let lost = |(name, before): (&String, &Named)| {
            let mut targets = losses.between(&before.targets, &new.names.get(name)?.targets);
            targets.retain(|target| !targets_lost.contains(target));
            (!targets.is_empty()).then(|| Lost { name: name.clone(), targets })
        };
        let mut lost_on_targets: Vec<Lost> = old.names.iter().filter_map(lost).collect();
        lost_on_targets.sort();
        let gone = old.targets.iter().filter(|target| !new.targets.contains(target));
        Self {
            old: old.path.clone(),
            new: new.path.clone(),
            old_bytes: old.inflated_bytes,
            new_bytes: new.inflated_bytes,
            old_stored_bytes: old.stored_bytes,
            new_stored_bytes: new.stored_bytes,
            targets_gained: new
                .targets
                .iter()
                .filter(|target| !old.targets.contains(target))
                .cloned()
                .collect(),
            targets_replaced: gone.filter(|target| !targets_lost.contains(target)).cloned().collect(),
            kernels_added: only_in(new, old, Kind::Kernel),
            kernels_removed: only_in(old, new, Kind::Kernel),
            variables_added: only_in(new, old, Kind::Variable),
            variables_removed: only_in(old, new, Kind::Variable),
            targets_lost,
            lost_on_targets,
        }
    }

    /// Whether nothing has changed.
    pub fn is_empty(&self) -> bool {
        let targets = [&self.targets_gained, &self.targets_lost, &self.targets_replaced];
        let names =
            [&self.kernels_added, &self.kernels_removed, &self.variables_added, &self.variables_removed];
        (self.old_bytes, self.old_stored_bytes) == (self.new_bytes, self.new_stored_bytes)
            && self.lost_on_targets.is_empty()
            && targets.iter().all(|targets| targets.is_empty())
            && names.iter().all(|names| names.is_empty())
    }
}
