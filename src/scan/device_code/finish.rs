//! Reads on where the shortcuts have left out something that a finding could depend on. Only the
//! registrations and launches tell that, and they are not known while the device code is first read.

use foldhash::HashMap;
use rayon::prelude::*;

use super::DeviceReader;
use super::focus::Focus;
use crate::fatbin::Stored;
use crate::gpu::Target;
use crate::inflate::Inflater;
use crate::model::{
    Binary, CodeObject, DEFAULT_SHARED_MEMORY, Extent, Form, Kernel, Launches, Loading, Module,
};
use crate::settings::Settings;

/// A block that takes no more registers than this, before any rounding up, fits every desktop and server GPU.
const REGISTERS_THAT_ALWAYS_FIT: u64 = 48 << 10;
const LARGEST_BLOCK: u64 = 1024;

pub fn finish<'a>(
    binary: &mut Binary<'a>,
    stored: &[Stored],
    file: &'a [u8],
    inflater: &Inflater,
    settings: &Settings,
) {
    let has = |module: &Module, extent| module.device.objects.iter().any(|object| object.extent == extent);
    if !binary.modules.iter().any(|module| has(module, Extent::Skipped) || has(module, Extent::Tables)) {
        return;
    }
    let (focus, demands) = (Focus::of(settings), demands(&binary.launches));
    // The kernel that a null launch stands for may be on any target, under no registered name.
    let has_null_launch = !binary.launches.null.is_empty();
    let form = binary.form;
    binary.modules.par_iter_mut().zip(stored).for_each(|(module, stored)| {
        let form = if module.loading == Loading::OnRequest { Form::DeviceOnly } else { form };
        let read_on = |module: &mut Module<'a>, from: Extent, extent: Extent| {
            let objects = &module.device.objects;
            let mut done: Vec<Target> = objects.iter().map(|object| object.target.clone()).collect();
            done.retain(|target| {
                !objects.iter().any(|object| object.extent == from && object.target == *target)
            });
            let reader =
                DeviceReader { file, form, inflater, skips: &|_| done.clone(), extent, divide: true };
            module.device.add_reading(reader.read(stored));
        };
        let asks_for_shared_memory = (module.registrations.iter()).any(|registration| {
            demands.get(&registration.handle).is_some_and(|demand| demand.shared_memory > 0)
        });
        if asks_for_shared_memory && has(module, Extent::Tables) {
            read_on(module, Extent::Tables, Extent::Whole);
        }
        if has(module, Extent::Skipped) && (has_null_launch || is_amiss(module, &focus, &demands)) {
            read_on(
                module,
                Extent::Skipped,
                if asks_for_shared_memory { Extent::Whole } else { Extent::Tables },
            );
        }
    });
}

/// The most that any launch of one kernel is known to ask for.
#[derive(Clone, Copy, Default)]
struct Demand {
    threads: u64,
    /// Zero if the host may have raised the limit.
    shared_memory: u64,
}

impl Demand {
    fn surely_fits(self, kernel: &Kernel) -> bool {
        let most_threads = if kernel.most_threads == 0 { LARGEST_BLOCK } else { kernel.most_threads.into() };
        self.threads <= most_threads
            && self.threads * u64::from(kernel.registers) <= REGISTERS_THAT_ALWAYS_FIT
            && self.shared_memory.saturating_add(kernel.shared_memory.into()) <= DEFAULT_SHARED_MEMORY
    }
}

/// By handle.
fn demands(launches: &Launches) -> HashMap<u64, Demand> {
    let mut demands: HashMap<u64, Demand> = HashMap::default();
    for launch in &launches.registered {
        let demand = demands.entry(launch.handle).or_default();
        demand.threads = demand.threads.max(launch.threads.unwrap_or(0));
        if !launches.opted_in.may_include(launch.handle) {
            demand.shared_memory = demand.shared_memory.max(launch.shared_memory.unwrap_or(0));
        }
    }
    demands
}

/// What the code objects that were read say of one name.
#[derive(Clone, Copy, Default)]
struct Seen {
    /// On how many of them, counted from the first up to one that lacks it.
    unbroken: usize,
    /// A kernel's layout or a variable's size, on the first of them.
    shape: Option<u64>,
    demand: Demand,
    is_odd: bool,
}

/// Whether a finding about the module could depend on the code objects that were skipped.
fn is_amiss(module: &Module, focus: &Focus, demands: &HashMap<u64, Demand>) -> bool {
    let device = &module.device;
    if !device.defects.is_empty() || !device.gaps.is_empty() {
        return true;
    }
    let mut names = vec![Seen::default(); device.names.count()];
    let mut registered = Vec::new();
    for registration in &module.registrations {
        match device.names.find(registration.name) {
            Some(name) => {
                names[name as usize].demand = demands.get(&registration.handle).copied().unwrap_or_default();
                registered.push(name as usize);
            }
            None if registration.unreferenced => {}
            None => return true,
        }
    }
    let read: Vec<&CodeObject> = device.objects.iter().filter(|object| object.has_names()).collect();
    let loaded = focus.loads(device);
    for (index, object) in read.iter().enumerate() {
        let is_loaded = loaded.contains(&&object.target);
        for kernel in &object.kernels {
            let seen = &mut names[kernel.name as usize];
            seen.add(index, kernel.layout.map(u64::from));
            seen.is_odd |= is_loaded && (kernel.body.is_hollow() || !seen.demand.surely_fits(kernel));
        }
        object.variables.iter().for_each(|variable| names[variable.name as usize].add(index, variable.size));
    }
    registered.into_iter().any(|name| names[name].is_odd || names[name].unbroken < read.len())
}

impl Seen {
    fn add(&mut self, object: usize, shape: Option<u64>) {
        if object == 0 {
            self.shape = shape;
        }
        self.unbroken += usize::from(self.unbroken == object);
        self.is_odd |= self.shape != shape;
    }
}
