//! How two modules' copies of a kernel differ. The tables, which have been read already, tell the
//! GPUs and the arguments. Only the bodies need the code again, and that for one target alone.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::device::digest::{self, Digest};
use crate::gap::{Gap, GapKind};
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
    pub discrepancy: Discrepancy,
}

pub enum Discrepancy {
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

    /// Reads one of its code objects again, and this time whole.
    fn digests<'n>(
        self,
        object: &CodeObject,
        names: &HashSet<&'n [u8]>,
    ) -> Result<HashMap<&'n [u8], Digest>> {
        let mut found = HashMap::default();
        self.file.code(
            self.module,
            |index, _| index == object.entry,
            |_, entry, bytes| {
                found = digest::of_kernels(bytes, &entry.target, names)?;
                Ok(())
            },
        )?;
        Ok(found)
    }

    /// With the path of its file. `None` if the object is known to be damaged, which has a finding.
    fn gap_in(self, object: &CodeObject, gap: Gap) -> Option<(String, Gap)> {
        if self.device().defects.iter().any(|defect| defect.stops(&object.target)) {
            return None;
        }
        let gap =
            gap.about(&format!("the kernels that it shares could not be compared on {}", object.target));
        Some((self.file.origin.path.clone(), Gap { module: Some(self.module), ..gap }))
    }

    fn key(self) -> SideKey {
        (std::ptr::from_ref(self.file).addr(), self.module)
    }
}

/// What one GPU loads of the two modules, by position.
struct Choice {
    gpu: Target,
    winner: Option<usize>,
    loser: usize,
}

/// For each name of a module: its kernel in each code object.
struct KernelTable<'m>(HashMap<NameId, Vec<Option<&'m Kernel>>>);

/// One kernel's row in each side's table.
type Rows<'t> = [&'t [Option<&'t Kernel>]; 2];

/// Two copies that agree in their GPUs and arguments, and the code objects in which to compare them.
struct Undecided<'c, 'm> {
    contest: &'c Contest<'m>,
    kernels: [&'m Registration<'m>; 2],
    /// The positions of those objects.
    positions: [usize; 2],
    /// The tables of both list the kernel.
    is_in_both: bool,
}

#[derive(Default)]
pub struct Compared<'m> {
    pub faults: Vec<Fault<'m>>,
    /// The code that could not be read for it, by the path of its file.
    pub gaps: Vec<(String, Gap)>,
}

/// The two sides of a contest, as positions in each of its pairs.
const WINNER: usize = 0;
const LOSER: usize = 1;
const BOTH: [usize; 2] = [WINNER, LOSER];

pub fn compare<'m>(contests: &[Contest<'m>], platform: &Platform) -> Compared<'m> {
    let tables = tables(contests);
    let (mut faults, mut undecided) = (Vec::new(), Vec::new());
    for contest in contests {
        let loaded = contest.loaded(platform);
        let tables = contest.sides.map(|side| &tables[&side.key()]);
        let mut alike = Vec::new();
        for kernels in &contest.kernels {
            let rows = BOTH.map(|side| tables[side].row(contest.sides[side], kernels[side]));
            match contest.in_tables(&loaded, rows) {
                Some((targets, discrepancy)) => {
                    faults.push(contest.fault(kernels[LOSER], targets, discrepancy))
                }
                None => alike.push((*kernels, rows)),
            }
        }
        let rows = Vec::from_iter(alike.iter().map(|(_, rows)| *rows));
        if let Some(positions) = contest.objects_to_compare(&loaded, &rows) {
            for (kernels, rows) in alike {
                let is_in_both = BOTH.iter().all(|side| kernel_in(&rows, *side, positions[*side]).is_some());
                undecided.push(Undecided { contest, kernels, positions, is_in_both });
            }
        }
    }
    let bodies = in_bodies(&undecided);
    faults.extend(bodies.faults);
    Compared { faults, gaps: bodies.gaps }
}

fn kernel_in<'t>(rows: &Rows<'t>, side: usize, position: usize) -> Option<&'t Kernel> {
    *rows[side].get(position)?
}

fn tables<'m>(contests: &[Contest<'m>]) -> HashMap<SideKey, KernelTable<'m>> {
    let mut wanted: HashMap<SideKey, (Side, Vec<&[u8]>)> = HashMap::default();
    for contest in contests {
        for (index, side) in contest.sides.into_iter().enumerate() {
            let (_, names) = wanted.entry(side.key()).or_insert((side, Vec::new()));
            names.extend(contest.kernels.iter().map(|kernels| kernels[index].name));
        }
    }
    wanted.into_iter().map(|(key, (side, names))| (key, KernelTable::of(side.device(), &names))).collect()
}

impl<'m> KernelTable<'m> {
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
    fn loaded(&self, platform: &Platform) -> Vec<Choice> {
        let [winner, loser] = self.sides.map(Side::device);
        let gpus: Vec<Target> = if platform.gpus.is_empty() {
            loser.targets().iter().map(gpu_of).collect()
        } else {
            platform.gpus.iter().flat_map(Gpu::modes).collect()
        };
        let loaded =
            |gpu: Target| Some(Choice { winner: winner.chosen_by(&gpu), loser: loser.chosen_by(&gpu)?, gpu });
        gpus.into_iter().filter_map(loaded).collect()
    }

    fn in_tables(&self, loaded: &[Choice], rows: Rows) -> Option<(Vec<Target>, Discrepancy)> {
        let devices = self.sides.map(Side::device);
        let sizes = |side: usize, position: usize| {
            let arguments = devices[side].layouts.get(kernel_in(&rows, side, position)?.layout?);
            Some(arguments.iter().map(|argument| argument.size))
        };
        let other_sizes = |one: &Choice| {
            let (winning, losing) = (sizes(WINNER, one.winner?)?, sizes(LOSER, one.loser)?);
            winning.clone().ne(losing.clone()).then(|| [winning.collect(), losing.collect()])
        };
        if let Some(both) = loaded.iter().find_map(other_sizes) {
            let affected = loaded.iter().filter(|one| other_sizes(one).is_some());
            let targets = Target::sorted(affected.map(|one| &devices[LOSER].objects[one.loser].target));
            return Some((targets, Discrepancy::Arguments(both)));
        }
        let is_unserved = |one: &&Choice| {
            one.winner.is_none()
                && !one.gpu.compiles_at_load()
                && kernel_in(&rows, LOSER, one.loser).is_some()
                && !devices[WINNER].is_incomplete()
        };
        let unserved = Target::sorted(loaded.iter().filter(is_unserved).map(|one| &one.gpu));
        (!unserved.is_empty()).then_some((unserved, Discrepancy::NoCode))
    }

    /// Two for one target and from one toolkit: those whose tables hint most at a difference, or
    /// else the newest machine code that is cheap to read.
    fn objects_to_compare(&self, loaded: &[Choice], rows: &[Rows]) -> Option<[usize; 2]> {
        let candidate = |one: &Choice| {
            let positions = [one.winner?, one.loser];
            let objects = BOTH.map(|side| &self.sides[side].device().objects[positions[side]]);
            let [winning, losing] = objects;
            let is_comparable =
                winning.has_names() && winning.target == losing.target && winning.format == losing.format;
            let hints = rows.iter().filter(|rows| hints_at_a_difference(rows, positions)).count();
            let is_cheap =
                BOTH.iter().all(|side| self.sides[*side].cost_of(objects[*side]) <= CHEAP_TO_INFLATE);
            let rank = (
                hints,
                !losing.target.compiles_at_load(),
                losing.target.capability().map(|newest| newest.number),
            );
            (is_comparable && (hints > 0 || is_cheap)).then_some((rank, positions))
        };
        loaded.iter().filter_map(candidate).max_by_key(|(rank, _)| *rank).map(|(_, positions)| positions)
    }

    fn fault(
        &self,
        kernel: &'m Registration<'m>,
        targets: Vec<Target>,
        discrepancy: Discrepancy,
    ) -> Fault<'m> {
        Fault {
            winner: self.sides[WINNER].module,
            loser: self.sides[LOSER].module,
            kernel,
            targets,
            discrepancy,
        }
    }
}

fn hints_at_a_difference(rows: &Rows, positions: [usize; 2]) -> bool {
    let facts = |side: usize| {
        let kernel = kernel_in(rows, side, positions[side])?;
        Some((kernel.code_size, kernel.registers, kernel.scratch, kernel.shared_memory))
    };
    facts(WINNER).zip(facts(LOSER)).is_some_and(|(winning, losing)| winning != losing)
}

/// `sm_90a` is code for the GPU `sm_90`.
fn gpu_of(target: &Target) -> Target {
    match target.capability() {
        Some(capability) if !capability.ptx => capability.gpu(),
        _ => target.clone(),
    }
}

impl<'m> Undecided<'_, 'm> {
    fn object(&self, side: usize) -> &'m CodeObject {
        &self.contest.sides[side].device().objects[self.positions[side]]
    }

    /// Tells one side's code object from all others.
    fn key(&self, side: usize) -> (SideKey, usize) {
        (self.contest.sides[side].key(), self.positions[side])
    }
}

fn in_bodies<'m>(undecided: &[Undecided<'_, 'm>]) -> Compared<'m> {
    let mut wanted: HashMap<_, (Side, &CodeObject, HashSet<&[u8]>)> = HashMap::default();
    for one in undecided {
        for side in BOTH {
            let new = || (one.contest.sides[side], one.object(side), HashSet::default());
            let (.., names) = wanted.entry(one.key(side)).or_insert_with(new);
            names.insert(one.kernels[side].name);
        }
    }
    let digests: HashMap<_, _> =
        wanted.par_iter().map(|(key, (side, object, names))| (*key, side.digests(object, names))).collect();
    let (mut compared, mut unread) = (Compared::default(), HashSet::default());
    for one in undecided {
        let digest = |side: usize| digests[&one.key(side)].as_ref().ok()?.get(one.kernels[side].name);
        if let [Some(winning), Some(losing)] = BOTH.map(digest) {
            if winning.differs_from(losing) {
                let targets = vec![one.object(LOSER).target.clone()];
                compared.faults.push(one.contest.fault(one.kernels[LOSER], targets, Discrepancy::Body));
            }
            continue;
        }
        for (side, other) in [(WINNER, LOSER), (LOSER, WINNER)] {
            let gap = match &digests[&one.key(side)] {
                Err(error) => Gap::of(error),
                // Some formats give no digest. But these two are of one format, and the other gave one.
                Ok(_) if one.is_in_both && digest(other).is_some() => {
                    Gap::new(GapKind::Unreadable, "a kernel's code is not where its tables say")
                }
                Ok(_) => continue,
            };
            if unread.insert(one.key(side)) {
                compared.gaps.extend(one.contest.sides[side].gap_in(one.object(side), gap));
            }
        }
    }
    compared
}
