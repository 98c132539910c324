//! Which of the targets that a release has dropped some GPU will miss.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::gpu::{self, Gpu, Target};

pub struct Losses {
    modes: Vec<Target>,
    all_gpus: bool,
    /// Thousands of names share a few lists of targets.
    known: RefCell<HashMap<[Vec<Target>; 2], Vec<Target>>>,
}

impl Losses {
    /// If no GPU was `named`, it is about each one that could load one of `old_targets`.
    pub fn new(named: &[Gpu], old_targets: &[Target]) -> Self {
        let gpus = if named.is_empty() { gpu::candidates_for(old_targets) } else { named.to_vec() };
        Self {
            modes: gpus.iter().flat_map(Gpu::modes).collect(),
            all_gpus: named.is_empty(),
            known: RefCell::default(),
        }
    }

    /// The targets in `before` whose GPUs find nothing in `after`, or only code to compile at load
    /// where they had machine code.
    pub fn between(&self, before: &[Target], after: &[Target]) -> Vec<Target> {
        if before == after {
            return Vec::new();
        }
        let judge = || {
            let mut lost = Vec::new();
            for mode in &self.modes {
                let Some(was) = gpu::choose(mode, before).map(|index| &before[index]) else { continue };
                let is_served = |index: usize| after[index].is_machine_code() || !was.is_machine_code();
                if !gpu::choose(mode, after).is_some_and(is_served) {
                    lost.push(was);
                }
            }
            // PTX is there for GPUs that do not exist yet, too.
            let is_portable = |target: &&Target| target.compiles_at_load() && !target.is_specific();
            for old in before.iter().filter(is_portable).filter(|_| self.all_gpus) {
                if !after.iter().filter(is_portable).any(|new| new.vendor() == old.vendor()) {
                    lost.push(old);
                }
            }
            Target::sorted(lost)
        };
        self.known.borrow_mut().entry([before.to_vec(), after.to_vec()]).or_insert_with(judge).clone()
    }
}
