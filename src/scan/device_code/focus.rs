//! When the question is about a few GPUs, most of a CUDA fat binary is never inflated.
//!
//! What those GPUs load is read, and two witnesses: the oldest and the newest target, one of which
//! lies on each side of any `#if __CUDA_ARCH__ >= N`. If they all agree with each other and with the
//! registrations, the module is sound. If not, the rest is read too, and the rules see all of it.

use crate::fatbin::Entry;
use crate::gpu::{self, Gpu, Target};
use crate::model::{CodeObject, Form, Module};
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

    /// The targets whose entries need not be read.
    pub fn skips<'e>(&self, entries: &'e [Entry], form: Form) -> Vec<&'e Target> {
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
        targets
    }
}

/// What the code objects that were read say of one name.
#[derive(Clone, Copy, Default)]
struct Seen {
    /// On how many of them, counted from the first up to one that lacks it.
    unbroken: usize,
    /// A kernel's layout or a variable's size, on the first of them.
    shape: Option<u64>,
    is_odd: bool,
}

/// Whether a finding about the module could depend on the code objects that were skipped.
pub fn is_amiss(module: &Module, focus: &Focus) -> bool {
    let device = &module.device;
    if !device.defects.is_empty() || !device.gaps.is_empty() {
        return true;
    }
    if module.registrations.is_empty() {
        return false;
    }
    let read: Vec<&CodeObject> = device.objects.iter().filter(|object| object.has_names()).collect();
    let loaded = focus.0.iter().filter_map(|gpu| device.chosen_by(gpu));
    let loaded: Vec<&Target> = loaded.map(|index| &device.objects[index].target).collect();
    let mut names = vec![Seen::default(); device.names.count()];
    for (index, object) in read.iter().enumerate() {
        let is_loaded = loaded.contains(&&object.target);
        let kernels = object
            .kernels
            .iter()
            .map(|kernel| (kernel.name, kernel.layout.map(u64::from), is_loaded && kernel.body.is_hollow()));
        let variables = object.variables.iter().map(|variable| (variable.name, variable.size, false));
        for (name, shape, is_hollow) in kernels.chain(variables) {
            let seen = &mut names[name as usize];
            if index == 0 {
                seen.shape = shape;
            }
            seen.unbroken += usize::from(seen.unbroken == index);
            seen.is_odd |= is_hollow || seen.shape != shape;
        }
    }
    module.registrations.iter().any(|registration| match device.names.find(registration.name) {
        Some(name) => names[name as usize].is_odd || names[name as usize].unbroken < read.len(),
        None => !registration.unreferenced,
    })
}
