//! How two modules' copies of a kernel differ. The tables, which have been read already, tell the
//! GPUs and the arguments. Only the bodies need the code again, and that for one target alone.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::device::digest::{self, Digest};
use crate::gpu::{Gpu, Platform, Target};
use crate::model::{CodeObject, DeviceCode, Kernel, NameId, Registration};
use crate::scan::Scanned;

/// Libraries share hundreds of kernels among their largest modules, and inflating those again would
/// take as long as the whole check. Past this size, copies that agree in their tables count as alike.
const CHEAP_TO_INFLATE: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Side<'m> {
    pub file: &'m Scanned<'m, 'm>,
    pub module: usize,
}

/// Tells the modules of two files apart.
type SideKey = (usize, usize);

/// Two modules that register some of the same handles. In each pair the winner comes first.
pub struct Contest<'m> {
    pub sides: [Side<'m>; 2],
    pub kernels: Vec<[&'m Registration<'m>; 2]>,
}

pub struct Fault<'m> {
    /// The two modules.
    pub winner: usize,
    pub loser: usize,
    /// The loser's registration.
    pub kernel: &'m Registration<'m>,
    pub targets: Vec<Target>,
    pub difference: Difference,
}

pub enum Difference {
    NoCode,
    /// The sizes of each side's arguments.
    Arguments([Vec<u32>; 2]),
    Body,
}

impl<'m> Side<'m> {
    fn device(self) -> &'m DeviceCode<'m> {
        &self.file.binary.modules[self.module].device
    }

    /// How many bytes must be inflated to reach the object's code.
    fn cost_of(self, object: &CodeObject) -> u64 {
        let device = self.device();
        if device.container.compressed_version.is_some() {
            return device.objects.iter().fold(0, |sum, object| sum.saturating_add(object.size));
        }
        if object.codec.is_some() { object.size } else { 0 }
    }

    fn key(self) -> SideKey {
        (std::ptr::from_ref(self.file).addr(), self.module)
    }
}

/// What one GPU loads of the two modules, by position.
struct Loaded {
    gpu: Target,
    winner: Option<usize>,
    loser: usize,
}

/// For each name of a module: its kernel in each code object.
struct Table<'m>(HashMap<NameId, Vec<Option<&'m Kernel>>>);

/// One kernel's row in each side's table.
type Rows<'t> = [&'t [Option<&'t Kernel>]; 2];

/// Two copies that agree in their GPUs and arguments, and the code objects in which to compare them.
struct Open<'c, 'm> {
    contest: &'c Contest<'m>,
    kernels: [&'m Registration<'m>; 2],
    objects: [&'m CodeObject; 2],
}

pub fn compare<'m>(contests: &[Contest<'m>], platform: &Platform) -> Vec<Fault<'m>> {
    let tables = tables(contests);
    let (mut faults, mut open) = (Vec::new(), Vec::new());
    for contest in contests {
        let loaded = contest.loaded(platform);
        let tables = contest.sides.map(|side| &tables[&side.key()]);
        let mut alike = Vec::new();
        for kernels in &contest.kernels {
            let rows = [0, 1].map(|side| tables[side].row(contest.sides[side], kernels[side]));
            match contest.in_tables(&loaded, rows) {
                Some((targets, difference)) => faults.push(contest.fault(kernels[1], targets, difference)),
                None => alike.push((*kernels, rows)),
            }
        }
        let rows = Vec::from_iter(alike.iter().map(|(_, rows)| *rows));
        if let Some(objects) = contest.objects_to_compare(&loaded, &rows) {
            open.extend(alike.into_iter().map(|(kernels, _)| Open { contest, kernels, objects }));
        }
    }
    faults.extend(in_bodies(&open));
    faults
}

fn tables<'m>(contests: &[Contest<'m>]) -> HashMap<SideKey, Table<'m>> {
    let mut wanted: HashMap<SideKey, (Side, Vec<&[u8]>)> = HashMap::default();
    for contest in contests {
        for (index, side) in contest.sides.into_iter().enumerate() {
            let (_, names) = wanted.entry(side.key()).or_insert((side, Vec::new()));
            names.extend(contest.kernels.iter().map(|kernels| kernels[index].name));
        }
    }
    wanted.into_iter().map(|(key, (side, names))| (key, Table::of(side.device(), &names))).collect()
}

impl<'m> Table<'m> {
    fn of(device: &'m DeviceCode, names: &[&[u8]]) -> Self {
        let ids = names.iter().filter_map(|name| device.names.find(name));
        let mut rows: HashMap<_, _> = ids.map(|id| (id, vec![None; device.objects.len()])).collect();
        for (position, object) in device.objects.iter().enumerate() {
            for kernel in &object.kernels {
                rows.entry(kernel.name).and_modify(|row| row[position] = Some(kernel));
            }
        }
        Self(rows)
    }

    /// Empty if the module lacks the name, which other rules report.
    fn row(&self, side: Side, kernel: &Registration) -> &[Option<&'m Kernel>] {
        side.device().names.find(kernel.name).and_then(|id| self.0.get(&id)).map_or(&[], Vec::as_slice)
    }
}

impl<'m> Contest<'m> {
    /// For the GPUs that were asked about, or else for each target of the loser.
    fn loaded(&self, platform: &Platform) -> Vec<Loaded> {
        let [winner, loser] = self.sides.map(Side::device);
        let gpus: Vec<Target> = if platform.gpus.is_empty() {
            loser.targets().iter().map(gpu_of).collect()
        } else {
            platform.gpus.iter().flat_map(Gpu::modes).collect()
        };
        let loaded =
            |gpu: Target| Some(Loaded { winner: winner.chosen_by(&gpu), loser: loser.chosen_by(&gpu)?, gpu });
        gpus.into_iter().filter_map(loaded).collect()
    }

    fn in_tables(&self, loaded: &[Loaded], rows: Rows) -> Option<(Vec<Target>, Difference)> {
        let devices = self.sides.map(Side::device);
        let kernel = |side: usize, position: usize| *rows[side].get(position)?;
        let sizes = |side: usize, position: usize| {
            let arguments = devices[side].layouts.get(kernel(side, position)?.layout?);
            Some(arguments.iter().map(|argument| argument.size))
        };
        let other_sizes = |one: &Loaded| {
            let (winning, losing) = (sizes(0, one.winner?)?, sizes(1, one.loser)?);
            winning.clone().ne(losing.clone()).then(|| [winning.collect(), losing.collect()])
        };
        if let Some(both) = loaded.iter().find_map(other_sizes) {
            let affected = loaded.iter().filter(|one| other_sizes(one).is_some());
            let targets = Target::sorted(affected.map(|one| &devices[1].objects[one.loser].target));
            return Some((targets, Difference::Arguments(both)));
        }
        let is_unserved = |one: &&Loaded| {
            one.winner.is_none()
                && is_a_gpu(&one.gpu)
                && kernel(1, one.loser).is_some()
                && !devices[0].is_incomplete()
        };
        let unserved = Target::sorted(loaded.iter().filter(is_unserved).map(|one| &one.gpu));
        (!unserved.is_empty()).then_some((unserved, Difference::NoCode))
    }

    /// Two for one target and from one toolkit: those whose tables hint most at a difference, or
    /// else the newest machine code that is cheap to read.
    fn objects_to_compare(&self, loaded: &[Loaded], rows: &[Rows]) -> Option<[&'m CodeObject; 2]> {
        let candidate = |one: &Loaded| {
            let positions = [one.winner?, one.loser];
            let objects = [0, 1].map(|side| &self.sides[side].device().objects[positions[side]]);
            let [winning, losing] = objects;
            let is_comparable =
                winning.has_names() && winning.target == losing.target && winning.format == losing.format;
            let hints = rows.iter().filter(|rows| hints_at_a_difference(rows, positions)).count();
            let is_cheap =
                [0, 1].iter().all(|side| self.sides[*side].cost_of(objects[*side]) <= CHEAP_TO_INFLATE);
            let rank =
                (hints, is_a_gpu(&losing.target), losing.target.capability().map(|newest| newest.number));
            (is_comparable && (hints > 0 || is_cheap)).then_some((rank, objects))
        };
        loaded.iter().filter_map(candidate).max_by_key(|(rank, _)| *rank).map(|(_, objects)| objects)
    }

    fn fault(&self, kernel: &'m Registration<'m>, targets: Vec<Target>, difference: Difference) -> Fault<'m> {
        Fault { winner: self.sides[0].module, loser: self.sides[1].module, kernel, targets, difference }
    }
}

fn hints_at_a_difference(rows: &Rows, positions: [usize; 2]) -> bool {
    let facts = |side: usize| {
        let kernel = (*rows[side].get(positions[side])?)?;
        Some((kernel.code_size, kernel.registers, kernel.scratch, kernel.shared_memory))
    };
    facts(0).zip(facts(1)).is_some_and(|(winning, losing)| winning != losing)
}

/// `sm_90a` is code for the GPU `sm_90`.
fn gpu_of(target: &Target) -> Target {
    match target.capability() {
        Some(capability) if !capability.ptx => capability.gpu(),
        _ => target.clone(),
    }
}

fn is_a_gpu(target: &Target) -> bool {
    !target.is_spirv() && !target.capability().is_some_and(|capability| capability.ptx)
}

fn in_bodies<'m>(open: &[Open<'_, 'm>]) -> Vec<Fault<'m>> {
    let place = |one: &Open, side: usize| (one.contest.sides[side].key(), one.objects[side].entry);
    let mut wanted: HashMap<_, (Side, HashSet<&[u8]>)> = HashMap::default();
    for one in open {
        for side in [0, 1] {
            let (_, names) =
                wanted.entry(place(one, side)).or_insert((one.contest.sides[side], HashSet::default()));
            names.insert(one.kernels[side].name);
        }
    }
    let read = |(place @ (_, entry), (side, names)): (_, (Side, HashSet<&'m [u8]>))| {
        let mut found = HashMap::default();
        // Code that cannot be inflated has a finding of its own.
        let _ = side.file.code(
            side.module,
            |index, _| index == entry,
            |_, entry, bytes| {
                found = digest::of_kernels(bytes, &entry.target, &names);
                Ok(())
            },
        );
        (place, found)
    };
    let digests: HashMap<_, HashMap<&[u8], Digest>> =
        Vec::from_iter(wanted).into_par_iter().map(read).collect::<Vec<_>>().into_iter().collect();
    let differs = |one: &&Open| {
        let [winning, losing] = [0, 1].map(|side| digests[&place(one, side)].get(one.kernels[side].name));
        winning.zip(losing).is_some_and(|(winning, losing)| winning.differs_from(losing))
    };
    let fault = |one: &Open<'_, 'm>| {
        one.contest.fault(one.kernels[1], vec![one.objects[1].target.clone()], Difference::Body)
    };
    open.iter().filter(differs).map(fault).collect()
}
