//! `launch-limit`.

use std::collections::BTreeMap;

use foldhash::HashMap;
use rayon::prelude::*;

use super::observation::{Group, Observation, Wording};
use super::view::{Set, View};
use super::{Rule, Severity, Symbol, Topic};
use crate::gpu::{Platform, Target, Vendor};
use crate::model::{
    Binary, CodeObject, DEFAULT_SHARED_MEMORY, Kernel, Launch, OptedIn, Registration, Runtime,
};
use crate::text;

/// No GPU of either vendor takes a larger block.
const LARGEST_BLOCK: u64 = 1024;
const WARP_SIZE: u64 = 32;
/// An NVIDIA multiprocessor divides its registers among four partitions, each with its own warps,
/// and hands them to threads in eights. The toolkit's `cuda_occupancy.h` reckons likewise.
const PARTITIONS: u64 = 4;
const REGISTER_STEP: u64 = 8;
const REGISTERS_PER_BLOCK: u64 = 64 << 10;
const AMD_SHARED_MEMORY: u64 = 64 << 10;

static BOUNDS: Wording = Wording {
    rule: Rule::LaunchLimit,
    kind: "block-size",
    headline: |group| headline(group, "more threads in a block than"),
    at_run_time: |group| match group.runtime {
        Runtime::Hip => "the launch fails, and the runtime may print \"larger than launch bounds\"".into(),
        Runtime::Cuda | Runtime::OpenMp => {
            "the launch fails with \"invalid argument\" or \"invalid configuration argument\"".into()
        }
    },
};

static REGISTERS: Wording = Wording {
    rule: Rule::LaunchLimit,
    kind: "registers",
    headline: |group| headline(group, "more registers in a block than"),
    at_run_time: |_| "the launch fails with \"too many resources requested for launch\"".into(),
};

static SHARED_MEMORY: Wording = Wording {
    rule: Rule::LaunchLimit,
    kind: "shared-memory",
    headline: |group| headline(group, "more shared memory than"),
    at_run_time: |_| "the launch fails with \"invalid argument\"".into(),
};

fn headline(group: &Group, excess: &str) -> String {
    format!(
        "the host launches {} with {excess} {}",
        group.counted("kernel"),
        group.targets_that("allows", "allow")
    )
}

/// What keeps a launch from being larger.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Hardware,
    /// `__launch_bounds__`, or for AMD GPUs the compiler's default for it.
    LaunchBounds,
    Registers,
}

/// The most threads that a block of one kernel may have on one target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockLimit {
    pub threads: u64,
    pub bound: Bound,
    /// For each thread; zero where the code does not say, as PTX does not.
    pub registers: u16,
}

impl BlockLimit {
    /// Such as "its 196 registers per thread allow 256".
    pub fn describe(self) -> String {
        let Self { threads, bound, registers } = self;
        match bound {
            Bound::Hardware => format!("a GPU allows {threads}"),
            Bound::LaunchBounds if registers == 0 => format!("its launch bounds allow {threads}"),
            Bound::LaunchBounds => {
                format!("its launch bounds allow {threads} ({registers} registers per thread)")
            }
            Bound::Registers => format!("its {registers} registers per thread allow {threads}"),
        }
    }
}

pub fn largest_block(kernel: &Kernel, target: &Target) -> BlockLimit {
    let declared = (kernel.most_threads > 0).then_some((kernel.most_threads.into(), Bound::LaunchBounds));
    let by_registers = match target.vendor() {
        Vendor::Nvidia => {
            threads_that_fit(kernel.registers, target).map(|threads| (threads, Bound::Registers))
        }
        // The compiler keeps to the registers that the launch bounds leave, and every kernel has bounds.
        Vendor::Amd => None,
    };
    let (threads, bound) =
        declared.into_iter().chain(by_registers).fold((LARGEST_BLOCK, Bound::Hardware), Ord::min);
    BlockLimit { threads, bound, registers: kernel.registers }
}

fn threads_that_fit(registers: u16, target: &Target) -> Option<u64> {
    /// The Tegra GPUs on which a block gets only half of the registers.
    const HALVED: [u32; 3] = [32, 53, 62];
    let is_halved = HALVED.contains(&target.capability()?.number);
    let per_partition = REGISTERS_PER_BLOCK / PARTITIONS / if is_halved { 2 } else { 1 };
    let per_warp = u64::from(registers).next_multiple_of(REGISTER_STEP) * WARP_SIZE;
    Some(per_partition.checked_div(per_warp)? * PARTITIONS * WARP_SIZE)
}

/// `None` where it depends on what the host sets, or on the GPU that the code is compiled for later.
fn most_shared_memory(target: &Target, may_be_opted_in: bool) -> Option<u64> {
    match (target.vendor(), target.processor()) {
        (Vendor::Nvidia, _) => (!may_be_opted_in).then_some(DEFAULT_SHARED_MEMORY),
        (Vendor::Amd, "gfx950") => Some(160 << 10),
        (Vendor::Amd, "gfx9-4-generic") => None,
        (Vendor::Amd, processor) => {
            let is_known =
                ["gfx8", "gfx9", "gfx10", "gfx11", "gfx120"].iter().any(|start| processor.starts_with(start));
            is_known.then_some(AMD_SHARED_MEMORY)
        }
    }
}

/// How one launch passes a limit on one target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Excess {
    Threads { asked: u64, limit: BlockLimit },
    SharedMemory { asked: u64, declared: u64, limit: u64 },
}

impl Excess {
    fn of(launch: &Launch, kernel: &Kernel, target: &Target, opted_in: &OptedIn) -> Option<Self> {
        let limit = largest_block(kernel, target);
        if let Some(asked) = launch.threads.filter(|asked| *asked > limit.threads) {
            return Some(Self::Threads { asked, limit });
        }
        let (asked, declared) =
            (launch.shared_memory.filter(|asked| *asked > 0)?, kernel.shared_memory.into());
        let limit = most_shared_memory(target, opted_in.may_include(launch.handle))?;
        (asked + declared > limit).then_some(Self::SharedMemory { asked, declared, limit })
    }

    fn is_of_registers(self) -> bool {
        matches!(self, Self::Threads { limit: BlockLimit { bound: Bound::Registers, .. }, .. })
    }

    fn describe(self) -> String {
        match self {
            Self::Threads { asked, limit } => {
                format!("has {asked} threads in a block, but {}", limit.describe())
            }
            Self::SharedMemory { asked, declared: 0, limit } => {
                format!("asks for {asked} bytes of shared memory, but the limit is {limit}")
            }
            Self::SharedMemory { asked, declared, limit } => {
                format!(
                    "asks for {asked} bytes of shared memory on top of the kernel's {declared}, but the limit is {limit}"
                )
            }
        }
    }

    fn wording_and_fix(self, vendor: Vendor) -> (&'static Wording, String) {
        let Self::Threads { asked, limit } = self else {
            let fix = match vendor {
                Vendor::Nvidia => {
                    "ask for less, or first raise cudaFuncAttributeMaxDynamicSharedMemorySize with cudaFuncSetAttribute"
                }
                Vendor::Amd => "ask for less; an AMD GPU has no more to opt in to",
            };
            return (&SHARED_MEMORY, fix.into());
        };
        let smaller = format!("launch at most {} threads in a block", limit.threads);
        let wording = if self.is_of_registers() { &REGISTERS } else { &BOUNDS };
        if asked > LARGEST_BLOCK {
            return (wording, smaller);
        }
        (wording, format!("{smaller}, or give the kernel __launch_bounds__({asked})"))
    }
}

/// A kernel that is launched with constants, and its code for each target that has it.
struct Launched<'m, 'a> {
    registration: &'m Registration<'a>,
    launches: Vec<&'m Launch<'a>>,
    /// With the position of each code object.
    code: Vec<(usize, &'m Kernel)>,
}

pub fn check(binary: &Binary, platform: &Platform, found: &mut Vec<Observation>) {
    if binary.launches.constant.is_empty() {
        return;
    }
    let in_module = |(index, mut launched): (usize, Vec<Launched>)| {
        let module = &binary.modules[index];
        let mut found = Vec::new();
        let mut view = None;
        add_code(binary, index, &mut launched);
        for kernel in &launched {
            for launch in &kernel.launches {
                let excess = |(position, code): &(usize, &Kernel)| {
                    let target = &module.device.objects[*position].target;
                    Some((*position, Excess::of(launch, code, target, &binary.launches.opted_in)?))
                };
                let excesses: Vec<(usize, Excess)> = kernel.code.iter().filter_map(excess).collect();
                if !excesses.is_empty() {
                    let view = view.get_or_insert_with(|| View::new(index, module, platform));
                    found.extend(observe(view, platform, kernel, launch, excesses));
                }
            }
        }
        found
    };
    found.par_extend(launched_by_module(binary).into_par_iter().enumerate().flat_map_iter(in_module));
}

/// A handle belongs to the first module that registers it.
fn launched_by_module<'m, 'a>(binary: &'m Binary<'a>) -> Vec<Vec<Launched<'m, 'a>>> {
    let mut by_handle: HashMap<u64, Vec<&Launch>> = HashMap::default();
    for launch in &binary.launches.constant {
        by_handle.entry(launch.handle).or_default().push(launch);
    }
    let mut launched = |registration: &'m Registration<'a>| {
        Some(Launched { registration, launches: by_handle.remove(&registration.handle)?, code: Vec::new() })
    };
    binary
        .modules
        .iter()
        .map(|module| module.registrations.iter().filter_map(&mut launched).collect())
        .collect()
}

fn add_code<'m>(binary: &'m Binary, module: usize, launched: &mut [Launched<'m, '_>]) {
    if launched.is_empty() {
        return;
    }
    let device = &binary.modules[module].device;
    let mut by_name = vec![None; device.names.count()];
    for (index, kernel) in launched.iter().enumerate() {
        if let Some(name) = device.names.find(kernel.registration.name) {
            by_name[name as usize] = Some(index);
        }
    }
    for (position, object) in device.objects.iter().enumerate() {
        for kernel in &object.kernels {
            if let Some(index) = by_name[kernel.name as usize] {
                launched[index].code.push((position, kernel));
            }
        }
    }
}

fn observe(
    view: &View,
    platform: &Platform,
    kernel: &Launched,
    launch: &Launch,
    mut excesses: Vec<(usize, Excess)>,
) -> Option<Observation> {
    let objects = &view.module.device.objects;
    let is_everywhere = fails_everywhere(objects, kernel, &excesses);
    excesses.retain(|(position, _)| view.judged.contains(*position));
    let (position, _) = *excesses.first()?;
    let vendor = objects[position].target.vendor();
    let is_asked_about = platform.gpus.iter().any(|gpu| gpu.vendor() == vendor);
    let mut alike: BTreeMap<Excess, Set> = BTreeMap::new();
    excesses.iter().for_each(|(position, excess)| alike.entry(*excess).or_default().insert(*position));
    let (least, where_least) = alike.first_key_value()?;
    let detail = format!(
        "the launch at {} {} on {}",
        launch.place,
        least.describe(),
        text::listed(&view.targets(where_least), 4)
    );
    let affected = excesses.iter().map(|(position, _)| *position).collect();
    let symbol = Symbol { detail: Some(detail), ..view.symbol(kernel.registration, &affected) };
    let (wording, fix) = least.wording_and_fix(vendor);
    let severity = if is_everywhere || is_asked_about { Severity::Error } else { Severity::Warning };
    Some(view.observe(wording, symbol).with_severity(severity).advise(Topic::Fix, fix))
}

/// PTX has no register count, so it is no evidence against what all of the machine code shows.
fn fails_everywhere(objects: &[CodeObject], kernel: &Launched, excesses: &[(usize, Excess)]) -> bool {
    let is_of_registers = excesses.iter().any(|(_, excess)| excess.is_of_registers());
    kernel.code.iter().all(|(position, _)| {
        excesses.iter().any(|(failing, _)| failing == position)
            || (is_of_registers && objects[*position].target.compiles_at_load())
    })
}
