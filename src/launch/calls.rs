//! Finds a file's calls to the runtime, and what each of them asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashSet;
use rayon::prelude::*;

use super::api::{Arguments, Function, Request};
use super::constants::{Arrival, Evaluator};
use super::entry_points::EntryPoints;
use super::references::{self, Reference, Search};
use super::stubs::{Kernels, StubFinder};
use crate::host::{Functions, Image};
use crate::machine::Decoder;
use crate::model::Runtime;
use crate::register::HostModule;

/// Functions are followed along all their paths if together they have no more bytes than this.
const MOST_BYTES_IN_FULL: u64 = 128 << 10;
/// A stub's launch follows its pop within this many bytes.
const POP_TO_LAUNCH: u64 = 192;
/// Where no call is found, the functions within this many bytes of a landmark are followed.
const BESIDE: u64 = 16 << 10;
const MOST_LANDMARKS: usize = 1024;
const SITES_IN_A_BATCH: usize = 1024;
const LARGEST_FORWARDER: u64 = 256;
/// An import's thunk, a forwarder, and incremental linking's thunk for each.
const MOST_ROUNDS: usize = 4;
const MOST_STATIC_RUNTIMES: usize = 4;
/// How many calls of an internal function are tried, to see whether it is the push.
const TRIES: usize = 4;

pub struct Call {
    /// Where the calling instruction lies.
    pub site: Range<u64>,
    /// A push whose kernel was found has become a launch.
    pub request: Request,
}

pub struct CallFinder<'f, 'i, 'a, M> {
    image: &'i Image<'a>,
    new_decoder: M,
    kernels: &'f Kernels,
    functions: Functions<'i, 'a>,
    entry_points: EntryPoints,
    code: Vec<Range<u64>>,
    /// Functions from the sources that have GPU code, sorted.
    landmarks: Vec<u64>,
    /// The parts of `code` in which launches are looked for.
    searched: Vec<Range<u64>>,
}

impl<'f, 'i, 'a, D: Decoder, M: Fn() -> D + Sync> CallFinder<'f, 'i, 'a, M> {
    /// `None` if the file has no way to call the runtime.
    pub fn new(
        image: &'i Image<'a>,
        modules: &[HostModule],
        kernels: &'f Kernels,
        new_decoder: M,
    ) -> Option<Self> {
        let mut entry_points = EntryPoints::imported(image);
        let of_cuda = modules.iter().filter(|module| module.wrapper.runtime == Runtime::Cuda);
        let mut static_runtimes: Vec<u64> = of_cuda.filter_map(|module| module.linked_runtime).collect();
        static_runtimes.sort_unstable();
        static_runtimes.dedup();
        if !entry_points.has(|function| function == Function::Push) {
            entry_points.add_exported(&mut new_decoder(), image);
        }
        if entry_points.is_empty() && static_runtimes.is_empty() {
            return None;
        }
        let functions = Functions::of(image);
        for anchor in static_runtimes.into_iter().take(MOST_STATIC_RUNTIMES) {
            entry_points.add_static_runtime(&mut new_decoder(), image, &functions, anchor);
        }
        let code = image.code_ranges();
        let mut landmarks: Vec<u64> =
            kernels.stubs().chain(modules.iter().filter_map(|module| module.destructor)).collect();
        landmarks.sort_unstable();
        let searched = references::pieces_near(&code, &landmarks);
        Some(Self { image, new_decoder, kernels, functions, entry_points, code, landmarks, searched })
    }

    fn evaluator(&self) -> Evaluator<'_, 'i, 'a, D> {
        Evaluator::new(self.image, &self.entry_points, (self.new_decoder)())
    }

    /// In the order of their addresses.
    pub fn find(&mut self) -> Vec<Call> {
        let references = self.references();
        self.identify_static_push(&references);
        let sites = self.outside_stubs(&references);
        let mut callers: Vec<Range<u64>> =
            sites.iter().filter_map(|site| self.functions.around(*site)).collect();
        callers.dedup();
        if sites.is_empty() {
            // The large code model calls through registers, which no search for bytes finds.
            callers = self.functions_beside_landmarks();
        }
        if references::size(&callers) <= MOST_BYTES_IN_FULL {
            let (mut evaluator, mut stubs) = (self.evaluator(), StubFinder::new(self.kernels));
            let mut arrivals: Vec<Arrival> =
                callers.iter().flat_map(|caller| evaluator.whole_function(caller)).collect();
            drop_launches_by_stubs(&mut arrivals, &references, &sites);
            return arrivals
                .into_iter()
                .map(|arrival| interpret(&mut evaluator, &mut stubs, arrival, Following::Every))
                .collect();
        }
        at_sites(&sites, &self.functions, self.kernels, || self.evaluator(), Following::Sized)
    }

    pub fn into_entry_points(self) -> EntryPoints {
        self.entry_points
    }

    /// Each thunk or forwarder that turns up is one more address to look for.
    fn references(&mut self) -> Vec<Reference> {
        let mut decoder = (self.new_decoder)();
        let has_plt = self.image.procedure_linkage_tables().next().is_some();
        let mut references = Vec::new();
        for _ in 0..MOST_ROUNDS {
            let has_plt_entries = self.entry_points.add_plt_entries(&mut decoder, self.image);
            let is_all_direct = has_plt && (has_plt_entries || !self.imports_any(|_| true));
            let search = if references::size(&self.searched) <= MOST_BYTES_IN_FULL {
                Search::Anything
            } else if is_all_direct && !references::is_little(&self.code) {
                Search::Calls
            } else {
                Search::CallsAndSlots
            };
            references = self.entry_points.references(self.image, &self.searched, search, |_| true);
            let has_new_thunks = !has_plt
                && self.image.is_linked()
                && self.entry_points.add_thunks_among(&mut decoder, &references);
            if !self.add_forwarders(&references) && !has_new_thunks {
                break;
            }
        }
        references
    }

    fn imports_any(&self, wanted: impl Fn(Function) -> bool) -> bool {
        EntryPoints::imported(self.image).has(wanted)
    }

    /// Says whether any was new. In much code they are not worth another search.
    fn add_forwarders(&mut self, references: &[Reference]) -> bool {
        if !references::is_little(&self.searched) {
            return false;
        }
        let mut evaluator = self.evaluator();
        let callers =
            self.outside_stubs(references).into_iter().filter_map(|site| self.functions.around(site));
        let forwarders: Vec<(u64, Function)> = callers
            .filter(|caller| caller.end - caller.start <= LARGEST_FORWARDER)
            .filter_map(|caller| Some((caller.start, evaluator.forwarded_by(caller.start)?)))
            .collect();
        for (start, function) in &forwarders {
            self.entry_points.insert(*start, *function);
        }
        !forwarders.is_empty()
    }

    /// Among a static runtime's internal functions, the push is the one whose result decides whether
    /// a stub is called.
    fn identify_static_push(&mut self, references: &[Reference]) {
        let mut sites: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
        for reference in
            references.iter().filter(|one| self.entry_points.at(one.target) == Some(Function::Internal))
        {
            sites.entry(reference.target).or_default().push(reference.site);
        }
        let (mut evaluator, mut stubs) = (self.evaluator(), StubFinder::new(self.kernels));
        let mut leads_to_a_stub = |site: &u64| {
            let Some(caller) = self.functions.around(*site) else { return false };
            let (machine, next) = (evaluator.inside(caller.start), site.wrapping_add(1));
            evaluator.branches_soon(next) && stubs.kernel_after_push(&mut evaluator, machine, next).is_some()
        };
        let mut successes = |sites: &[u64]| {
            sites.iter().step_by(sites.len().div_ceil(TRIES)).filter(|site| leads_to_a_stub(site)).count()
        };
        let scores = sites.iter().map(|(target, sites)| (successes(sites), sites.len(), *target));
        if let Some((1.., _, push)) = scores.max() {
            self.entry_points.insert(push, Function::Push);
        }
    }

    /// The sites that can tell something. A stub only launches what it has popped, and a forwarder
    /// what it is given.
    fn outside_stubs(&self, references: &[Reference]) -> Vec<u64> {
        // Until the push is known, an internal function before a launch may be the push.
        let knows_push = self.entry_points.has(|function| function == Function::Push);
        let mut sites = Vec::new();
        let mut last_pop = None;
        for Reference { site, target } in references.iter().copied() {
            let Some(function) = self.entry_points.at(target) else { continue };
            if function.belongs_to_stubs() {
                last_pop = knows_push.then_some(site);
                continue;
            }
            let pop = last_pop.take();
            let Some(caller) = self.functions.around(site) else { continue };
            let follows_pop = pop.is_some_and(|pop| caller.contains(&pop) && site - pop < POP_TO_LAUNCH);
            let is_stubs_launch = follows_pop && matches!(function, Function::Launch(_));
            if !is_stubs_launch && !self.is_entry_point(caller.start) {
                sites.push(site);
            }
        }
        sites
    }

    fn is_entry_point(&self, function: u64) -> bool {
        self.entry_points.at(function).is_some_and(|function| function.arguments_read().is_some())
    }

    /// Empty if there are too many to follow.
    fn functions_beside_landmarks(&self) -> Vec<Range<u64>> {
        let mut starts = BTreeSet::new();
        for landmark in self.landmarks.iter().take(MOST_LANDMARKS) {
            let beside = landmark.saturating_sub(BESIDE)..landmark.saturating_add(BESIDE);
            starts.extend(self.functions.starting_in(beside));
        }
        let functions: Vec<Range<u64>> =
            starts.into_iter().filter_map(|start| self.functions.around(start)).collect();
        if references::size(&functions) <= MOST_BYTES_IN_FULL { functions } else { Vec::new() }
    }

    pub fn can_opt_in(&self) -> bool {
        // Without names, a static runtime's function for it may have been missed.
        let is_nameless = self.entry_points.has(|function| function == Function::Internal);
        is_nameless || self.entry_points.has(Function::can_opt_in)
    }

    /// Whether `calls` has everything that opts in to more shared memory, in all of the file's code.
    pub fn accounts_for_all_opting_in(&self, calls: &[Call]) -> bool {
        let pieces: Vec<Range<u64>> = references::pieces(&self.code).collect();
        let references =
            self.entry_points.references(self.image, &pieces, Search::Anything, Function::can_opt_in);
        if references.is_empty() {
            return self.entry_points.has(Function::can_opt_in) && !self.imports_any(Function::can_opt_in);
        }
        let ends: HashSet<u64> = calls.iter().map(|call| call.site.end).collect();
        let is_forwarded =
            |site| self.functions.around(site).is_some_and(|caller| self.is_entry_point(caller.start));
        references.iter().all(|one| ends.contains(&one.site.wrapping_add(1)) || is_forwarded(one.site))
    }
}

/// A function may have stubs inlined into it, whose calls were passed over when `sites` was made.
fn drop_launches_by_stubs(arrivals: &mut Vec<Arrival>, references: &[Reference], sites: &[u64]) {
    arrivals.retain(|arrival| {
        let site = arrival.site.end.wrapping_sub(1);
        let was_found = references.binary_search_by_key(&site, |reference| reference.site).is_ok();
        !was_found || sites.binary_search(&site).is_ok()
    });
}

/// Which configurations are followed to their kernels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Following {
    Every,
    /// Those with a constant size that can pass a limit.
    Sized,
}

/// The calls that end at `sites`, each by the instructions just before it.
pub fn at_sites<'e, 'i: 'e, 'a: 'i, D: Decoder>(
    sites: &[u64],
    functions: &Functions,
    kernels: &Kernels,
    new_evaluator: impl Fn() -> Evaluator<'e, 'i, 'a, D> + Sync,
    following: Following,
) -> Vec<Call> {
    let in_batch = |sites: &[u64]| {
        let (mut evaluator, mut stubs) = (new_evaluator(), StubFinder::new(kernels));
        let at = |site: &u64| {
            let arrival = evaluator.last_stretch(functions.around(*site)?.start, *site)?;
            Some(interpret(&mut evaluator, &mut stubs, arrival, following))
        };
        sites.iter().filter_map(at).collect::<Vec<Call>>()
    };
    sites.par_chunks(SITES_IN_A_BATCH).flat_map_iter(in_batch).collect()
}

fn interpret<D: Decoder>(
    evaluator: &mut Evaluator<D>,
    stubs: &mut StubFinder,
    Arrival { site, function, machine }: Arrival,
    following: Following,
) -> Call {
    let request = Arguments { machine: &machine, convention: evaluator.convention() }.request(function);
    let request = match request {
        Request::Configure(sizes) if following == Following::Sized && !sizes.can_pass_a_limit() => {
            Request::Postponed
        }
        Request::Configure(sizes) => match stubs.kernel_after_push(evaluator, machine, site.end) {
            Some(handle) => Request::LaunchByStub { handle, sizes },
            None => request,
        },
        _ => request,
    };
    Call { site, request }
}
