//! A module's distinct names and argument lists, each kept once and known by a number.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::Argument;
use crate::bytes;

pub type NameId = u32;
pub type LayoutId = u32;

/// The distinct argument lists of a module, so that comparing two is comparing numbers.
#[derive(Default)]
pub struct Layouts(IndexSet<Box<[Argument]>, RandomState>);

impl Layouts {
    pub fn intern(&mut self, arguments: &[Argument]) -> LayoutId {
        let known = self.0.get_index_of(arguments);
        known.unwrap_or_else(|| self.0.insert_full(arguments.into()).0) as LayoutId
    }

    /// Takes in another thread's lists, and gives their new numbers.
    pub fn absorb(&mut self, other: &Self) -> Vec<LayoutId> {
        other.0.iter().map(|layout| self.intern(layout)).collect()
    }

    pub fn get(&self, id: LayoutId) -> &[Argument] {
        &self.0[id as usize]
    }
}

/// The distinct device names of a module. Each is kept once however many targets have it:
/// borrowed if it lies in the input file, copied if it came from an inflated buffer.
#[derive(Default)]
pub struct Names<'a> {
    file: &'a [u8],
    set: IndexSet<Cow<'a, [u8]>, RandomState>,
    latest: usize,
}

impl<'a> Names<'a> {
    pub fn borrowing_from(file: &'a [u8]) -> Self {
        Self { file, ..Self::default() }
    }

    pub fn intern(&mut self, name: &[u8]) -> NameId {
        // Targets list their kernels in much the same order, which spares most of the hashing.
        let is_it = |index: &usize| self.set.get_index(*index).is_some_and(|known| **known == *name);
        let known = [self.latest + 1, self.latest].into_iter().find(is_it);
        self.latest = match (known, bytes::offset_in(self.file, name)) {
            (Some(index), _) => index,
            (None, Some(at)) => self.set.insert_full(self.file[at..at + name.len()].into()).0,
            (None, None) => {
                (self.set.get_index_of(name)).unwrap_or_else(|| self.set.insert_full(name.to_vec().into()).0)
            }
        };
        self.latest as NameId
    }

    /// Takes in another thread's names, and gives their new numbers.
    pub fn absorb(&mut self, other: Self) -> Vec<NameId> {
        other.set.into_iter().map(|name| self.set.insert_full(name).0 as NameId).collect()
    }

    pub fn find(&self, name: &[u8]) -> Option<NameId> {
        self.set.get_index_of(name).map(|index| index as NameId)
    }

    pub fn get(&self, id: NameId) -> &[u8] {
        &self.set[id as usize]
    }

    pub fn count(&self) -> usize {
        self.set.len()
    }
}
