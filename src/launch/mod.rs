//! Finds where host code launches kernels and reaches device variables, and with which constants.
//!
//! 1. `entry_points` says at which addresses the runtime's functions, listed in `api`, are reached.
//! 2. `references` searches the code near the kernels' stubs for calls to those addresses.
//! 3. `constants` runs the code before each call on the abstract machine.
//! 4. `stubs` follows the code after a `<<<…>>>` configuration to its kernel.
//!
//! `calls` takes these steps. What is not certain is left out: a launch that is missed is only one
//! that no rule judges, while a wrong constant would fail a sound file.

mod api;
mod calls;
mod constants;
mod entry_points;
mod postponed;
mod references;
mod sieve;
mod stubs;

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::host::{Cpu, Image};
use crate::machine::x86::X86;
use crate::machine::{Aarch64, Decoder, peek};
use crate::model::{DEFAULT_SHARED_MEMORY, Kind, Launch, Launches, OptedIn, UnregisteredHandle};
use crate::register::HostModule;
use crate::{bytes, name};
use api::{Request, Sizes};
use calls::{Call, CallFinder};
pub use postponed::Postponed;
use stubs::Kernels;

/// A launch that asks for less than this passes the limit only with a kernel that nearly fills it,
/// which is too rare to search all of the code for.
const NOTABLE_SHARED_MEMORY: u64 = DEFAULT_SHARED_MEMORY / 4;

pub fn find<'a>(image: &Image<'a>, modules: &[HostModule<'a>]) -> (Launches<'a>, Option<Postponed>) {
    let found = match image.cpu {
        _ if modules.is_empty() => None,
        Some(Cpu::X86_64) => find_with(image, modules, || X86::new(image)),
        Some(Cpu::Aarch64) => find_with(image, modules, || Aarch64::new(image)),
        None => None,
    };
    let (mut launches, postponed) = found.unwrap_or_default();
    if !launches.null.is_empty() {
        launches.template_launchers = template_launchers(image);
    }
    (launches, postponed)
}

fn find_with<'a, D: Decoder>(
    image: &Image<'a>,
    modules: &[HostModule<'a>],
    new_decoder: impl Fn() -> D + Sync,
) -> Option<(Launches<'a>, Option<Postponed>)> {
    let kernels = Kernels::of(image, modules);
    let mut finder = CallFinder::new(image, modules, &kernels, &new_decoder)?;
    let calls = finder.find();
    let mut launches = Launches::default();
    record(&calls, image, &kernels, &mut launches);
    keep_unregistered(image, modules, &mut new_decoder(), &mut launches.unregistered);
    launches.opted_in = opted_in(image, &finder, &calls, &launches.registered);
    Some((launches, Postponed::among(&calls, finder.into_entry_points(), kernels)))
}

fn record<'a>(calls: &[Call], image: &Image<'a>, kernels: &Kernels, launches: &mut Launches<'a>) {
    for call in calls {
        let place = image.place(call.site.start);
        let stranger =
            |runtime, kind, handle| UnregisteredHandle { place, runtime, kind, handle, host_symbol: None };
        match call.request {
            Request::LaunchNothing => launches.null.push(place),
            Request::Launch { runtime, handle, .. } if !kernels.contains(handle) => {
                launches.unregistered.push(stranger(runtime, Kind::Kernel, handle));
            }
            // Stubs make such calls too, with the sizes that they have popped.
            Request::Launch { sizes, .. } if !sizes.can_pass_a_limit() => {}
            Request::Launch { handle, sizes, .. } | Request::LaunchByStub { handle, sizes } => {
                let Sizes { threads, shared_memory } = sizes;
                launches.registered.push(Launch { place, handle, threads, shared_memory });
            }
            Request::Access { runtime, handle } => {
                launches.unregistered.push(stranger(runtime, Kind::Variable, handle));
            }
            Request::Configure(_) | Request::LaunchUnknown => launches.has_unknown_kernels = true,
            Request::Postponed | Request::OptIn { .. } | Request::Other => {}
        }
    }
}

/// Drops the handles that are registered, or that another file may register, and names the rest.
fn keep_unregistered<'a>(
    image: &Image<'a>,
    modules: &[HostModule],
    decoder: &mut impl Decoder,
    uses: &mut Vec<UnregisteredHandle<'a>>,
) {
    let mut handles: BTreeSet<u64> = uses.iter().map(|one| one.handle).collect();
    for registration in modules.iter().flat_map(|module| &module.registrations) {
        // What the runtimes make of an address inside a variable is not documented.
        let end = registration.handle.saturating_add(registration.size.unwrap_or(0).max(1));
        while let Some(inside) = handles.range(registration.handle..end).next().copied() {
            handles.remove(&inside);
        }
    }
    // A program that is not position-independent takes a thunk's address for an imported function's.
    let mut is_own = |handle: u64| {
        handle != 0 && image.is_loaded(handle) && image.is_loaded(peek::behind_thunks(decoder, handle))
    };
    let mut handles: HashSet<u64> = handles.into_iter().filter(|handle| is_own(*handle)).collect();
    if handles.is_empty() {
        return uses.clear();
    }
    handles = &handles - &image.exported(&handles);
    let mut names = HashMap::default();
    image.symbols(|address| handles.contains(&address), |address, name| _ = names.insert(address, name));
    uses.retain(|one| handles.remove(&one.handle));
    uses.iter_mut().for_each(|one| one.host_symbol = names.get(&one.handle).copied());
}

fn opted_in<D: Decoder>(
    image: &Image,
    finder: &CallFinder<impl Fn() -> D + Sync>,
    calls: &[Call],
    launches: &[Launch],
) -> OptedIn {
    let mut handles = HashSet::default();
    for call in calls {
        match call.request {
            Request::OptIn { handle: Some(handle) } => _ = handles.insert(handle),
            Request::OptIn { handle: None } => return OptedIn::Any,
            _ => {}
        }
    }
    let asking_for = |least: u64| {
        launches.iter().filter(move |launch| launch.shared_memory >= Some(least)).map(|launch| launch.handle)
    };
    let asking: HashSet<u64> = asking_for(1).collect();
    if !image.is_linked() && !asking.is_empty() {
        // Another object of the same program may opt in for them.
        handles.extend(image.exported(&asking));
    }
    let is_worth_a_search = asking_for(NOTABLE_SHARED_MEMORY).any(|handle| !handles.contains(&handle));
    if !finder.can_opt_in() || (is_worth_a_search && finder.accounts_for_all_opting_in(calls)) {
        OptedIn::Only(handles)
    } else {
        OptedIn::Any
    }
}

fn template_launchers<'a>(image: &Image<'a>) -> Vec<&'a [u8]> {
    let is_launcher = |name: &[u8]| bytes::contains(name, name::LAUNCHER_PREFIX.as_bytes());
    let mut launchers = Vec::new();
    image.symbols(|_| true, |_, name| launchers.extend(is_launcher(name).then_some(name)));
    launchers
}
