//! Where a file's code reaches the runtime's functions: imports, the thunks in front of them, and
//! the functions of a runtime that is linked in.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::api::Function;
use super::references::{self, Reference, Search};
use crate::host::{Functions, Image};
use crate::machine::{Decoder, peek};

/// How far a static runtime's code reaches from `__cudaRegisterFatBinary`, and its internal functions.
const RUNTIME_REACH: u64 = 640 << 10;
const INTERNAL_REACH: u64 = 4 << 10;
/// The entries of procedure linkage tables are a multiple of this long.
const PLT_ALIGNMENT: usize = 8;
const LONGEST_PLT_ENTRY: u64 = 24;

#[derive(Default)]
pub struct EntryPoints(HashMap<u64, Function>);

impl EntryPoints {
    pub fn imported(image: &Image) -> Self {
        Self(
            image
                .imports
                .all()
                .filter_map(|(address, name)| Some((address, Function::named(name)?)))
                .collect(),
        )
    }

    pub fn at(&self, address: u64) -> Option<Function> {
        self.0.get(&address).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, address: u64, function: Function) {
        self.0.insert(address, function);
    }

    pub fn has(&self, wanted: impl Fn(Function) -> bool) -> bool {
        self.0.values().copied().any(wanted)
    }

    /// NVIDIA's runtime is stripped with the program, but each public function still gives its own
    /// name to profilers. A program's own code may use such a string too, so the function must also
    /// start as the runtime's all do: with the call that `register_fat_binary` starts with.
    pub fn add_static_runtime(
        &mut self,
        decoder: &mut impl Decoder,
        image: &Image,
        functions: &Functions,
        register_fat_binary: u64,
    ) {
        let anchor = peek::behind_thunks(decoder, register_fat_binary);
        let Some((first, _)) = image.code(anchor) else { return };
        let within = |reach: u64| anchor.saturating_sub(reach).max(first)..anchor.saturating_add(reach);
        // On Linux the anchor is the first of them. Microsoft's linker may order them otherwise.
        let internal = within(INTERNAL_REACH);
        let internal = if image.is_windows() { internal } else { anchor..internal.end };
        for start in functions.starting_in(internal) {
            self.0.entry(start).or_insert(Function::Internal);
        }
        let Some(state_getter) = peek::first_callee(decoder, image, anchor) else { return };
        references::addresses_taken(image, &within(RUNTIME_REACH), |site, address| {
            if image.stored(address).is_some_and(|text| text.starts_with(b"cuda"))
                && let Some(function) = image.string(address).and_then(Function::named)
                && let Some(Range { start, .. }) = functions.around(site)
                && peek::first_callee(decoder, image, start) == Some(state_getter)
            {
                self.0.insert(start, function);
            }
        });
    }

    /// A runtime that is linked in and exported keeps its names, and is called through the PLT.
    pub fn add_exported(&mut self, decoder: &mut impl Decoder, image: &Image) {
        let entries = plt_ranges(image).flat_map(|table| table.step_by(PLT_ALIGNMENT));
        let targets = entries.filter_map(|entry| decoder.thunk_target(entry));
        let own: HashSet<u64> = targets.filter(|target| image.is_code(*target)).collect();
        if !own.is_empty() {
            image.symbols(
                |address| own.contains(&address),
                |address, name| self.0.extend(Function::named(name).map(|function| (address, function))),
            );
        }
    }

    /// Says whether there are any.
    pub fn add_plt_entries(&mut self, decoder: &mut impl Decoder, image: &Image) -> bool {
        let tables: Vec<Range<u64>> = plt_ranges(image).collect();
        let mut has_entries = false;
        // Decoding all of a large library's entries would take as long as following its launches.
        for Reference { site, .. } in self.references(image, &tables, Search::CallsAndSlots, |_| true) {
            let latest = site - site % PLT_ALIGNMENT as u64;
            for entry in (latest.saturating_sub(LONGEST_PLT_ENTRY)..=latest).step_by(PLT_ALIGNMENT) {
                if let Some(function) = decoder.thunk_target(entry).and_then(|target| self.at(target)) {
                    self.0.insert(entry, function);
                    has_entries = true;
                }
            }
        }
        has_entries
    }

    /// Without a PLT, thunks lie among the other code, and show up as references themselves. Says
    /// whether any was new. A tail call is no different from a thunk, and does no harm as one.
    pub fn add_thunks_among(&mut self, decoder: &mut impl Decoder, references: &[Reference]) -> bool {
        /// From a reference's last byte to the first of x86-64's two jumps, and of AArch64's `adrp`.
        const BACK_TO_START: [u64; 3] = [4, 5, 7];
        let before = self.0.len();
        for reference in references {
            for start in BACK_TO_START.map(|distance| reference.site.wrapping_sub(distance)) {
                if decoder.thunk_target(start) == Some(reference.target)
                    && let Some(function) = self.at(reference.target)
                {
                    self.0.insert(start, function);
                }
            }
        }
        self.0.len() > before
    }

    /// The references in `pieces` to the `wanted` functions.
    pub fn references(
        &self,
        image: &Image,
        pieces: &[Range<u64>],
        search: Search,
        wanted: impl Fn(Function) -> bool,
    ) -> Vec<Reference> {
        let addresses = self.0.iter().filter(|(_, function)| wanted(**function));
        let mut targets: HashMap<u64, u64> = addresses.map(|(address, _)| (*address, *address)).collect();
        if search != Search::Calls {
            targets.extend(image.slots_holding(&targets.keys().copied().collect()));
        }
        references::find(image, pieces, &targets, search)
    }
}

fn plt_ranges<'i>(image: &'i Image) -> impl Iterator<Item = Range<u64>> + 'i {
    image
        .procedure_linkage_tables()
        .map(|table| table.address..table.address.saturating_add(table.bytes.len() as u64))
}
