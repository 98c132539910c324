//! Recovers what the host registers with the runtime.
//!
//! The names exist only as arguments of calls in module constructors, and shipped files are
//! stripped. So `tracer` follows the initializers on a small abstract `machine`, whose values are
//! constants or unknown. `calls` knows the runtimes' functions, and `callees` recognises them.
//!
//! The invariant: every wrapper ends as a module or as a line in `unchecked`, and so does every
//! registration call that is met.

mod budget;
mod callees;
mod calls;
mod references;
mod table;
mod tracer;
mod wrapper;

use foldhash::{HashMap, HashSet};

use crate::host::Image;
use crate::model::Registration;
use tracer::{Patience, Trace};
pub use wrapper::{Pointee, Wrapper, Wrappers};

/// The host's side of one module.
pub struct HostModule<'a> {
    pub wrapper: Wrapper,
    pub registrations: Vec<Registration<'a>>,
    /// The addresses of the relocatable CUDA fat binaries that were linked into it.
    pub prelinked: Vec<u64>,
    /// A call that was handed the module could not be followed.
    pub doubtful: bool,
    /// All of its registration code was followed, or it has none.
    pub traced: bool,
    /// It calls into a CUDA device-link stub that the file does not hold.
    pub awaits_device_link: bool,
    /// Where the function that registered it lies, if the runtime is linked into the file.
    pub linked_runtime: Option<u64>,
    /// The function that unregisters it at exit, which lies among its source's other host code.
    pub destructor: Option<u64>,
}

#[derive(Default)]
pub struct Recovered<'a> {
    pub modules: Vec<HostModule<'a>>,
    pub unchecked: Vec<String>,
}

/// The modules that tracing will most likely find, without their names. Their device code can be
/// read meanwhile.
pub fn expected<'a>(image: &Image, Wrappers { sound, .. }: &Wrappers) -> Vec<HostModule<'a>> {
    let (prelinked, own): (Vec<&Wrapper>, Vec<&Wrapper>) =
        sound.iter().partition(|wrapper| image.is_linked() && wrapper.is_relocatable(image));
    let mut parts: Vec<u64> = prelinked.iter().filter_map(|wrapper| wrapper.pointee.address()).collect();
    parts.sort_unstable();
    let module = |wrapper: &Wrapper| {
        let prelinked = if wrapper.is_device_link() { std::mem::take(&mut parts) } else { Vec::new() };
        HostModule { prelinked, ..HostModule::new(*wrapper) }
    };
    merged(image, own.into_iter().map(module).collect())
}

pub fn recover<'a>(image: &Image<'a>, Wrappers { sound: wrappers, broken }: &Wrappers) -> Recovered<'a> {
    let mut recovered = Recovered::default();
    if image.cpu.is_none() {
        return recovered;
    }
    // Most initializers have nothing to do with GPUs and are dropped after a few steps. Only if
    // that leaves a wrapper out is each one followed as far as it goes.
    for patience in [Patience::Brief, Patience::Long] {
        let trace =
            if wrappers.is_empty() { Trace::default() } else { tracer::trace(image, wrappers, patience) };
        recovered = account(image, wrappers, trace);
        if recovered.unchecked.is_empty() {
            break;
        }
    }
    table::add_entries(image, &mut recovered);
    for module in &mut recovered.modules {
        module.registrations.retain(|registration| !calls::is_profile_data(registration.name));
    }
    references::mark_unreferenced(image, &mut recovered.modules);
    if recovered.modules.is_empty() && broken.is_empty() && calls::imports_a_runtime(image) {
        recovered.unchecked.push("it registers a fat binary, but no wrapper for one was found".into());
    }
    recovered
}

/// Gives each wrapper its place: a module of its own, part of another, or a gap in the check.
fn account<'a>(image: &Image<'a>, wrappers: &[Wrapper], trace: Trace<'a>) -> Recovered<'a> {
    let Trace { mut modules, mut unchecked, mut sharing_constructors } = trace;
    let registered: HashSet<u64> = modules.iter().map(|module| module.wrapper.address).collect();
    let pointees: HashSet<Pointee> = modules.iter().map(|module| module.wrapper.pointee).collect();
    let prelinked: HashSet<u64> =
        modules.iter().flat_map(|module| module.prelinked.iter().copied()).collect();
    for wrapper in wrappers.iter().filter(|wrapper| !registered.contains(&wrapper.address)) {
        if wrapper.pointee.address().is_some_and(|address| prelinked.contains(&address)) {
            continue;
        }
        // After an -fgpu-rdc link only the first constructor registers the shared fat binary.
        if sharing_constructors > 0 && pointees.contains(&wrapper.pointee) {
            sharing_constructors -= 1;
            continue;
        }
        // nvcc's device-link stub is registered by the objects that it linked, if there are any.
        let traced = wrapper.is_device_link();
        if !traced {
            unchecked.push(format!(
                "no initializer was found that registers the fat binary wrapper at {:#x}",
                wrapper.address
            ));
        }
        modules.push(HostModule { traced, ..HostModule::new(*wrapper) });
    }
    Recovered { modules: merged(image, modules), unchecked }
}

/// One module for each fat binary, in the order of registration.
fn merged<'a>(image: &Image, modules: Vec<HostModule<'a>>) -> Vec<HostModule<'a>> {
    let mut positions: HashMap<_, usize> = HashMap::default();
    let mut merged: Vec<HostModule> = Vec::new();
    for module in modules {
        let pointee = match module.wrapper.pointee {
            // `ld -r` leaves several names for the one fat binary that is still to come.
            Pointee::Import(_) if !image.is_linked() => Pointee::Import(0),
            pointee => pointee,
        };
        let position = *positions.entry((pointee, module.wrapper.archive_index)).or_insert(merged.len());
        match merged.get_mut(position) {
            Some(first) => first.registrations.extend(module.registrations),
            None => merged.push(module),
        }
    }
    merged
}

impl HostModule<'_> {
    fn new(wrapper: Wrapper) -> Self {
        Self {
            wrapper,
            registrations: Vec::new(),
            prelinked: Vec::new(),
            doubtful: false,
            traced: true,
            awaits_device_link: false,
            linked_runtime: None,
            destructor: None,
        }
    }
}
