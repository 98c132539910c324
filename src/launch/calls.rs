//! Finds a file's calls to the runtime, and what each of them asks for.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashSet;
use rayon::prelude::*;

use super::api::{Arguments, Function, Request};
use super::constants::{Arrival, Evaluator};
use super::entry_points::EntryPoints;
use super::references::{self, Reference, Search};
use super::stubs::{Kernels, StubFinder};
use crate::host::{Functions, Image};
use crate::machine::{Decoder, Flow};
use crate::model::Runtime;
use crate::register::HostModule;

/// Functions are followed along all their paths if together they have no more bytes than this.
const MOST_BYTES_IN_FULL: u64 = 128 << 10;
/// A stub's launch follows its pop within this many bytes.
const POP_TO_LAUNCH: u64 = 192;
const LARGEST_FORWARDER: u64 = 256;
/// An import's thunk, a forwarder, and incremental linking's thunk for each.
const MOST_ROUNDS: usize = 4;
const MOST_STATIC_RUNTIMES: usize = 4;
/// How many calls of an internal function are tried, to see whether it is the push.
const TRIES: usize = 4;
const STEPS_TO_TEST_A_RESULT: usize = 16;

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
        if entry_points.is_empty() && static_runtimes.is_empty() {
            return None;
        }
        let functions = Functions::of(image);
        for anchor in static_runtimes.into_iter().take(MOST_STATIC_RUNTIMES) {
            entry_points.add_static_runtime(&mut new_decoder(), image, &functions, anchor);
        }
        let code = image.code_ranges();
        let landmarks = kernels.stubs().chain(modules.iter().filter_map(|module| module.destructor));
        let searched = references::pieces_near(&code, landmarks.collect());
        Some(Self { image, new_decoder, kernels, functions, entry_points, code, searched })
    }

    fn evaluator(&self) -> Evaluator<'_, 'i, 'a, D> {
        Evaluator { image: self.image, entry_points: &self.entry_points, decoder: (self.new_decoder)() }
    }

    /// In the order of their addresses.
    pub fn find(&mut self) -> Vec<Call> {
        let references = self.references();
        self.identify_static_push(&references);
        let sites = self.outside_stubs(&references);
        let mut callers: Vec<Range<u64>> =
            sites.iter().filter_map(|site| self.functions.around(*site)).collect();
        callers.dedup();
        if references.is_empty() {
            // The large code model calls through registers, which no search for bytes finds.
            callers = self.all_functions();
        }
        let new_tools = || (self.evaluator(), StubFinder::new(self.kernels));
        if references::size(&callers) <= MOST_BYTES_IN_FULL {
            let (mut evaluator, mut stubs) = new_tools();
            let arrivals: Vec<Arrival> =
                callers.iter().flat_map(|caller| evaluator.whole_function(caller)).collect();
            return arrivals
                .into_iter()
                .map(|arrival| interpret(&mut evaluator, &mut stubs, arrival))
                .collect();
        }
        let in_batch = |sites: &[u64]| {
            let (mut evaluator, mut stubs) = new_tools();
            let at = |site: &u64| {
                let arrival = evaluator.last_stretch(self.functions.around(*site)?.start, *site)?;
                Some(interpret(&mut evaluator, &mut stubs, arrival))
            };
            sites.iter().filter_map(at).collect::<Vec<Call>>()
        };
        sites.par_chunks(1024).flat_map_iter(in_batch).collect()
    }

    /// Each thunk or forwarder that turns up is one more address to look for.
    fn references(&mut self) -> Vec<Reference> {
        let mut decoder = (self.new_decoder)();
        let has_plt = self.image.sections_named(".plt").next().is_some();
        let mut references = Vec::new();
        for _ in 0..MOST_ROUNDS {
            let has_plt_entries = self.entry_points.add_plt_entries(&mut decoder, self.image);
            let is_direct = has_plt && (has_plt_entries || !self.imports_any(|_| true));
            let search = if is_direct && !references::is_little(&self.code) {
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
            let (mut machine, next) = (evaluator.inside(caller.start), site.wrapping_add(1));
            let is_tested = matches!(
                evaluator.run_straight(&mut machine, next, STEPS_TO_TEST_A_RESULT),
                Flow::Fork { .. }
            );
            let machine = evaluator.inside(caller.start);
            is_tested && stubs.kernel_after_push(&mut evaluator, machine, next).is_some()
        };
        let mut successes = |sites: &[u64]| {
            sites.iter().step_by(sites.len().div_ceil(TRIES)).filter(|site| leads_to_a_stub(site)).count()
        };
        let scores = sites.iter().map(|(target, sites)| (successes(sites), sites.len(), *target));
        if let Some((1.., _, push)) = scores.max() {
            self.entry_points.insert(push, Function::Push);
        }
    }

    /// The sites that can tell something. A stub only launches what it has popped, and a thunk or a
    /// forwarder what it is given.
    fn outside_stubs(&self, references: &[Reference]) -> Vec<u64> {
        let mut sites = Vec::new();
        let mut last_pop = None;
        for Reference { site, target } in references.iter().copied() {
            let Some(function) = self.entry_points.at(target) else { continue };
            let follows_pop = last_pop.is_some_and(|pop| site - pop < POP_TO_LAUNCH);
            last_pop = function.belongs_to_stubs().then_some(site);
            let is_stubs_launch = follows_pop && matches!(function, Function::Launch(_));
            if last_pop.is_none() && !is_stubs_launch && !self.is_in_entry_point(site) {
                sites.push(site);
            }
        }
        sites
    }

    fn is_in_entry_point(&self, site: u64) -> bool {
        let function = self.functions.around(site).and_then(|caller| self.entry_points.at(caller.start));
        function.is_some_and(|function| function.arguments_read().is_some())
    }

    fn all_functions(&self) -> Vec<Range<u64>> {
        let starts = self.searched.iter().flat_map(|piece| self.functions.starting_in(piece));
        starts.filter_map(|start| self.functions.around(*start)).collect()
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
        references
            .iter()
            .all(|one| ends.contains(&one.site.wrapping_add(1)) || self.is_in_entry_point(one.site))
    }
}

fn interpret<D: Decoder>(evaluator: &mut Evaluator<D>, stubs: &mut StubFinder, arrival: Arrival) -> Call {
    let Arrival { site, function, machine } = arrival;
    let mut request = Arguments { machine: &machine, convention: evaluator.convention() }.request(function);
    if let Request::Configure(sizes) = request
        && sizes.can_pass_a_limit()
        && let Some(handle) = stubs.kernel_after_push(evaluator, machine, site.end)
    {
        request = Request::LaunchByStub { handle, sizes };
    }
    Call { site, request }
}
