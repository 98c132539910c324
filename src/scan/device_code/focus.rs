//! When the question is about a few GPUs, most of a CUDA fat binary is never inflated.
//!
//! What those GPUs load is read, and two witnesses: the oldest and the newest target, one of which
//! lies on each side of any `#if __CUDA_ARCH__ >= N`. If they all agree with each other and with the
//! registrations, the module is sound. If not, the rest is read too, and the rules see all of it.

use crate::fatbin::Entry;
use crate::gpu::{self, Gpu, Target};
use crate::model::{Binary, DeviceCode, Form};
use crate::settings::Settings;

/// An entry that inflates to more than this is taken to define something, without being read.
const LARGEST_WITHOUT_NAMES: u64 = 4096;

/// The GPUs that were asked about, as each can report itself.
#[derive(Default)]
pub struct Focus(Vec<Target>);

impl Focus {
    pub fn of(settings: &Settings) -> Self {
        let modes = settings.focus.iter().flat_map(Gpu::modes);
        Self(modes.filter(|mode| mode.capability().is_some()).collect())
    }

    /// The targets whose code these GPUs load.
    pub fn loads<'d>(&self, device: &'d DeviceCode) -> Vec<&'d Target> {
        self.0
            .iter()
            .filter_map(|gpu| device.chosen_by(gpu))
            .map(|index| &device.objects[index].target)
            .collect()
    }

    /// Whether each of these GPUs loads some kernel that is not hollow.
    pub fn finds_real_kernels(&self, binary: &Binary) -> bool {
        self.0.iter().all(|gpu| {
            binary.loaded_by(gpu).flat_map(|object| &object.kernels).any(|kernel| !kernel.body.is_hollow())
        })
    }

    /// The targets whose entries need not be read.
    pub fn skips(&self, entries: &[Entry], form: Form) -> Vec<Target> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut targets: Vec<&Target> = entries.iter().map(|entry| &entry.target).collect();
        targets.retain(|target| target.capability().is_some());
        let chosen = |gpu| gpu::choose(gpu, targets.iter().copied()).map(|index| targets[index]);
        let loaded: Vec<&Target> = self.0.iter().filter_map(chosen).collect();
        // Machine code goes before PTX, whose names can be had only from all of its text.
        let oldest =
            targets.iter().copied().min_by_key(|target| target.capability().map(|one| (one.number, one.ptx)));
        let newest = targets
            .iter()
            .copied()
            .max_by_key(|target| target.capability().map(|one| (one.number, !one.ptx)));
        // Code that nothing registers has nothing to disagree with.
        let has_names =
            |entry: &Entry| entry.block.packing.is_some() && entry.block.size() > LARGEST_WITHOUT_NAMES;
        let witnesses = match form {
            Form::DeviceOnly if entries.iter().all(has_names) => [None, None],
            Form::DeviceOnly => [oldest, None],
            Form::Linked | Form::Object => [oldest, newest],
        };
        targets.retain(|target| !loaded.contains(target) && !witnesses.contains(&Some(target)));
        targets.into_iter().cloned().collect()
    }
}
