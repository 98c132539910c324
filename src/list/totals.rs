//! What each target costs in the whole input, and what it is there for.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{ListedCode, code_by_target};
use crate::coverage::{self, Part, PartKind};
use crate::gpu::{self, Gpu, Target};
use crate::inventory::Inventory;

/// One target over the whole input. Dropping it would save `code.stored_bytes`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TargetTotal {
    /// Its code in all files.
    #[serde(flatten)]
    pub code: ListedCode,
    /// The GPUs on which some module would have nothing without it.
    pub only_code_for: Vec<Target>,
    /// The GPUs on which some module would have to be compiled at load without it.
    pub only_machine_code_for: Vec<Target>,
}

pub fn of(inventory: &Inventory) -> Vec<TargetTotal> {
    let groups = coverage::groups(inventory);
    let mut lists: BTreeSet<Vec<Target>> =
        groups.iter().flat_map(|group| &group.parts).flat_map(target_lists).collect();
    lists.extend(inventory.families.iter().map(|family| family.targets()));
    let mut rows = code_by_target(&Vec::from_iter(&inventory.files));
    let order = Target::by_age(rows.iter().map(|row| row.target.clone()).collect());
    rows.sort_by_cached_key(|row| order.iter().position(|target| *target == row.target));
    let gpus = gpu::candidates_for(&order);
    rows.into_iter().map(|code| total(code, &lists, &gpus)).collect()
}

/// The lists of targets from which a GPU has to pick one.
fn target_lists(part: &Part) -> Vec<Vec<Target>> {
    match part.kind {
        PartKind::Registered => part.builds.iter().map(|build| part.targets_of([build])).collect(),
        PartKind::Embedded | PartKind::Folder => vec![part.targets()],
    }
}

fn total(code: ListedCode, lists: &BTreeSet<Vec<Target>>, gpus: &[Gpu]) -> TargetTotal {
    let (mut lost, mut compiled) = (Vec::new(), Vec::new());
    for list in lists.iter().filter(|list| list.contains(&code.target)) {
        let others: Vec<&Target> = list.iter().filter(|target| **target != code.target).collect();
        for gpu in gpus {
            for mode in gpu
                .modes()
                .iter()
                .filter(|mode| gpu::choose(mode, list).is_some_and(|index| list[index] == code.target))
            {
                match gpu::choose(mode, others.iter().copied()) {
                    None => lost.push(gpu.target().clone()),
                    Some(index) if code.target.is_machine_code() && !others[index].is_machine_code() => {
                        compiled.push(gpu.target().clone())
                    }
                    Some(_) => {}
                }
            }
        }
    }
    compiled.retain(|gpu| !lost.contains(gpu));
    TargetTotal { code, only_code_for: Target::by_age(lost), only_machine_code_for: Target::by_age(compiled) }
}
