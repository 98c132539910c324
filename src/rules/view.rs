//! One module as the name rules see it.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Symbol;
use super::observation::{self, Observation, Wording};
use crate::gpu::{Gpu, Platform, Target};
use crate::model::{CodeObject, Module, NameId, ObjectSet, Registration};

pub struct View<'m, 'a> {
    pub index: usize,
    pub module: &'m Module<'a>,
    /// The code objects with known names that the GPUs asked for would load; all if none was asked for.
    pub judged: ObjectSet,
    /// A GPU of its vendor was named.
    pub is_asked_about: bool,
    /// Each registered name once, with its number if any code object mentions it.
    pub registrations: Vec<(&'m Registration<'a>, Option<NameId>)>,
    target_lists: RefCell<HashMap<ObjectSet, Arc<[Target]>>>,
}

impl<'m, 'a> View<'m, 'a> {
    pub fn new(index: usize, module: &'m Module<'a>, platform: &Platform) -> Self {
        let (objects, names) = (&module.device.objects, &module.device.names);
        let gpus = platform.gpus.iter().filter(|gpu| module.is_for(gpu.vendor()));
        let is_asked_about = gpus.clone().next().is_some();
        let modes: Vec<Target> = gpus.flat_map(Gpu::modes).collect();
        let loaded: ObjectSet = if modes.is_empty() {
            (0..objects.len()).collect()
        } else {
            modes.iter().filter_map(|mode| module.device.chosen_by(mode)).collect()
        };
        let judged = loaded.and(&(0..objects.len()).filter(|index| objects[*index].has_names()).collect());
        let (mut known, mut unknown) = (vec![false; names.count()], HashSet::default());
        let mut registrations: Vec<_> =
            module.registrations.iter().map(|one| (one, names.find(one.name))).collect();
        registrations.retain(|(registration, id)| match id {
            Some(id) => !std::mem::replace(&mut known[*id as usize], true),
            None => unknown.insert(registration.name),
        });
        Self { index, module, judged, is_asked_about, registrations, target_lists: RefCell::default() }
    }

    pub fn objects<'s>(&'s self, set: &'s ObjectSet) -> impl Iterator<Item = (usize, &'m CodeObject)> + 's {
        self.module.device.objects.iter().enumerate().filter(|(index, _)| set.contains(*index))
    }

    pub fn targets(&self, set: &ObjectSet) -> Arc<[Target]> {
        let listed = || Target::sorted(self.objects(set).map(|(_, object)| &object.target)).into();
        self.target_lists.borrow_mut().entry(set.clone()).or_insert_with(listed).clone()
    }

    pub fn symbol(&self, registration: &Registration, affected: &ObjectSet) -> Symbol {
        observation::symbol(self.index, registration, self.targets(affected))
    }

    pub fn observe(&self, wording: &'static Wording, symbol: Symbol) -> Observation {
        Observation::of_name(wording, self.module.runtime, symbol)
    }

    /// For each name, the values that code objects give it and which objects give each.
    pub fn tabulate<T: PartialEq, I: Iterator<Item = (NameId, T)>>(
        &self,
        objects: &ObjectSet,
        values: impl Fn(&'m CodeObject) -> I,
    ) -> Vec<Vec<(T, ObjectSet)>> {
        let mut table: Vec<Vec<(T, ObjectSet)>> = Vec::new();
        table.resize_with(self.module.device.names.count(), Vec::new);
        for (index, object) in self.objects(objects) {
            for (name, value) in values(object) {
                let row = &mut table[name as usize];
                match row.iter().position(|(known, _)| *known == value) {
                    Some(known) => row[known].1.insert(index),
                    None if row.iter().any(|(_, set)| set.contains(index)) => {}
                    None => {
                        row.reserve_exact(1);
                        row.push((value, ObjectSet::from_iter([index])));
                    }
                }
            }
        }
        table
    }
}
