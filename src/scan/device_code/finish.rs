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
    Binary, CodeObject, Excess, Extent, Form, HostSymbols, Launch, Launches, Loading, Module, OptedIn,
    Registration,
};
use crate::name::{self, Verdict};
use crate::settings::Settings;
use crate::text;

pub fn finish<'a>(
    binary: &mut Binary<'a>,
    stored: &[Stored],
    file: &'a [u8],
    inflater: &Inflater,
    settings: &Settings,
) {
    let has = |module: &Module, extent| module.device.objects.iter().any(|object| object.extent == extent);
    let mut objects = binary.modules.iter().flat_map(|module| &module.device.objects);
    if objects.all(|object| object.extent == Extent::Whole) {
        return;
    }
    let (focus, demands) = (Focus::of(settings), Demands::of(&binary.launches));
    // The kernel that a null launch stands for may be on any target, under no registered name.
    let has_null_launch = !binary.launches.null.is_empty();
    let hollow_matters = !settings.omits_hollow_warnings || !focus.finds_real_kernels(binary);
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
        if has(module, Extent::Share)
            && (has_null_launch || needs_other_names(module) || is_amiss(module, &focus, &demands, true))
        {
            read_on(module, Extent::Share, Extent::Whole);
        }
        let asks_for_shared_memory =
            module.registrations.iter().any(|registration| demands.limits_shared_memory(registration.handle));
        if asks_for_shared_memory && has(module, Extent::Tables) {
            read_on(module, Extent::Tables, Extent::Whole);
        }
        if has(module, Extent::Skipped)
            && (has_null_launch || is_amiss(module, &focus, &demands, hollow_matters))
        {
            read_on(
                module,
                Extent::Skipped,
                if asks_for_shared_memory { Extent::Whole } else { Extent::Tables },
            );
        }
    });
}

/// A hollow kernel is weighed against the other kernels, and a host symbol may name one of them.
fn needs_other_names(module: &Module) -> bool {
    let names_another = |registration: &Registration| {
        let HostSymbols::Others(symbols) = &registration.host_symbols else { return false };
        let registered = text::lossy(registration.name);
        symbols.iter().all(|symbol| name::compare(&text::lossy(symbol), &registered) == Verdict::Different)
    };
    let mut kernels = module.device.objects.iter().flat_map(|object| &object.kernels);
    kernels.any(|kernel| kernel.body.is_hollow()) || module.registrations.iter().any(names_another)
}

/// The most that the launches of each kernel are known to ask for.
struct Demands<'l, 'a> {
    by_handle: HashMap<u64, Launch<'a>>,
    opted_in: &'l OptedIn,
}

impl<'l, 'a> Demands<'l, 'a> {
    fn of(launches: &'l Launches<'a>) -> Self {
        let mut by_handle: HashMap<u64, Launch> = HashMap::default();
        for launch in &launches.registered {
            let most = by_handle.entry(launch.handle).or_insert(*launch);
            most.threads = most.threads.max(launch.threads);
            most.shared_memory = most.shared_memory.max(launch.shared_memory);
        }
        Self { by_handle, opted_in: &launches.opted_in }
    }

    /// Whether the kernel's own shared memory decides if a launch fits.
    fn limits_shared_memory(&self, handle: u64) -> bool {
        self.by_handle.get(&handle).is_some_and(|most| most.shared_memory > Some(0))
            && !self.opted_in.may_include(handle)
    }
}

/// What the code objects that were read say of one name.
#[derive(Clone, Copy, Default)]
struct Seen<'d> {
    /// On how many of them, counted from the first up to one that lacks it.
    unbroken: usize,
    /// A kernel's layout or a variable's size, on the first of them.
    shape: Option<u64>,
    demand: Option<&'d Launch<'d>>,
    is_odd: bool,
}

/// Whether a finding about the module could depend on the code objects or names that were left out.
fn is_amiss(module: &Module, focus: &Focus, demands: &Demands, hollow_matters: bool) -> bool {
    let device = &module.device;
    if !device.defects.is_empty() || !device.gaps.is_empty() {
        return true;
    }
    let mut names = vec![Seen::default(); device.names.count()];
    let mut registered = Vec::new();
    for registration in &module.registrations {
        match device.names.find(registration.name) {
            Some(name) => {
                names[name as usize].demand = demands.by_handle.get(&registration.handle);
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
            let is_excessive =
                |launch| Excess::of(launch, kernel, &object.target, demands.opted_in).is_some();
            let is_hollow = hollow_matters && kernel.body.is_hollow();
            seen.is_odd |= is_loaded && (is_hollow || seen.demand.is_some_and(is_excessive));
        }
        object.variables.iter().for_each(|variable| names[variable.name as usize].add(index, variable.size));
    }
    registered.into_iter().any(|name| names[name].is_odd || names[name].unbroken < read.len())
}

impl Seen<'_> {
    fn add(&mut self, object: usize, shape: Option<u64>) {
        if object == 0 {
            self.shape = shape;
        }
        self.unbroken += usize::from(self.unbroken == object);
        self.is_odd |= self.shape != shape;
    }
}
