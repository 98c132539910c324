//! One module as the name rules see it.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Symbol;
use super::observation::{self, Observation, Wording};
use crate::gpu::Platform;
use crate::gpu::{self, Target};
use crate::model::{CodeObject, Module, NameId, Registration};

/// Some of a module's code objects, by position.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Set {
    first: u64,
    /// Nearly always empty, so that a set takes no allocation. It never ends in zero.
    more: Vec<u64>,
}

impl Set {
    pub fn insert(&mut self, index: usize) {
        let Some(word) = (index / 64).checked_sub(1) else { return self.first |= 1 << index };
        self.more.resize(self.more.len().max(word + 1), 0);
        self.more[word] |= 1 << (index % 64);
    }

    fn word(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.first, |index| self.more.get(index).copied().unwrap_or(0))
    }

    fn combine(&self, other: &Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        let words = 1..=self.more.len().max(other.more.len());
        let mut more: Vec<u64> = words.map(|index| operation(self.word(index), other.word(index))).collect();
        while more.pop_if(|word| *word == 0).is_some() {}
        Self { first: operation(self.first, other.first), more }
    }

    pub fn and(&self, other: &Self) -> Self {
        self.combine(other, |one, other| one & other)
    }

    pub fn or(&self, other: &Self) -> Self {
        self.combine(other, |one, other| one | other)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |one, other| one & !other)
    }

    pub fn is_empty(&self) -> bool {
        self.first == 0 && self.more.is_empty()
    }

    pub fn contains(&self, index: usize) -> bool {
        self.word(index / 64) >> (index % 64) & 1 != 0
    }
}

impl FromIterator<usize> for Set {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        let mut set = Self::default();
        indices.into_iter().for_each(|index| set.insert(index));
        set
    }
}

pub struct View<'m, 'a> {
    pub index: usize,
    pub module: &'m Module<'a>,
    /// The code objects that the GPUs asked for would load; all of them if none was asked for.
    pub loaded: Set,
    /// The loaded ones whose names are known.
    pub judged: Set,
    /// Each registered name once, with its number if any code object mentions it.
    pub registrations: Vec<(&'m Registration<'a>, Option<NameId>)>,
    target_lists: RefCell<HashMap<Set, Arc<[Target]>>>,
}

impl<'m, 'a> View<'m, 'a> {
    pub fn new(index: usize, module: &'m Module<'a>, platform: &Platform) -> Self {
        let (objects, names) = (&module.device.objects, &module.device.names);
        let gpus = platform.gpus.iter().filter(|gpu| module.is_for(gpu.vendor()));
        let modes: Vec<Target> = gpus.flat_map(gpu::Gpu::modes).collect();
        let loaded: Set = match modes.is_empty() {
            true => (0..objects.len()).collect(),
            false => modes.iter().filter_map(|mode| module.device.chosen_by(mode)).collect(),
        };
        let judged = loaded.and(&(0..objects.len()).filter(|index| objects[*index].has_names()).collect());
        let (mut known, mut unknown) = (vec![false; names.count()], HashSet::default());
        let mut registrations: Vec<_> =
            module.registrations.iter().map(|one| (one, names.find(one.name))).collect();
        registrations.retain(|(registration, id)| match id {
            Some(id) => !std::mem::replace(&mut known[*id as usize], true),
            None => unknown.insert(registration.name),
        });
        Self { index, module, loaded, judged, registrations, target_lists: RefCell::default() }
    }

    pub fn objects<'s>(&'s self, set: &'s Set) -> impl Iterator<Item = (usize, &'m CodeObject)> + 's {
        self.module.device.objects.iter().enumerate().filter(|(index, _)| set.contains(*index))
    }

    pub fn targets(&self, set: &Set) -> Arc<[Target]> {
        let listed = || Target::sorted(self.objects(set).map(|(_, object)| &object.target)).into();
        self.target_lists.borrow_mut().entry(set.clone()).or_insert_with(listed).clone()
    }

    pub fn symbol(&self, registration: &Registration, affected: &Set) -> Symbol {
        observation::symbol(self.index, registration, self.targets(affected))
    }

    pub fn observe(&self, wording: &'static Wording, symbol: Symbol) -> Observation {
        Observation::of_name(wording, self.module.runtime, symbol)
    }

    /// For each name, the values that code objects give it and which objects give each.
    pub fn tabulate<T: PartialEq, I: Iterator<Item = (NameId, T)>>(
        &self,
        objects: &Set,
        values: impl Fn(&'m CodeObject) -> I,
    ) -> Vec<Vec<(T, Set)>> {
        let mut table: Vec<Vec<(T, Set)>> = Vec::new();
        table.resize_with(self.module.device.names.count(), Vec::new);
        for (index, object) in self.objects(objects) {
            for (name, value) in values(object) {
                let row = &mut table[name as usize];
                match row.iter().position(|(known, _)| *known == value) {
                    Some(known) => row[known].1.insert(index),
                    None if row.iter().any(|(_, set)| set.contains(index)) => {}
                    None => {
                        row.reserve_exact(1);
                        row.push((value, Set::from_iter([index])));
                    }
                }
            }
        }
        table
    }
}
