//! How many threads, and how much shared memory, a block of one kernel may have on one target.

use super::{DEFAULT_SHARED_MEMORY, Kernel, Launch, OptedIn};
use crate::gpu::{Target, Vendor};

/// No GPU of either vendor takes a larger block.
pub const LARGEST_BLOCK: u64 = 1024;
const WARP_SIZE: u64 = 32;
/// An NVIDIA multiprocessor divides its registers among four partitions, each with its own warps,
/// and hands them to threads in eights. The toolkit's `cuda_occupancy.h` reckons likewise.
const PARTITIONS: u64 = 4;
const REGISTER_STEP: u64 = 8;
const REGISTERS_PER_BLOCK: u64 = 64 << 10;
const AMD_SHARED_MEMORY: u64 = 64 << 10;
const GFX950_SHARED_MEMORY: u64 = 160 << 10;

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

/// How one launch passes a limit on one target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excess {
    Threads { asked: u64, limit: BlockLimit },
    SharedMemory { asked: u64, declared: u64, limit: u64 },
}

impl Excess {
    pub fn of(launch: &Launch, kernel: &Kernel, target: &Target, opted_in: &OptedIn) -> Option<Self> {
        let limit = largest_block(kernel, target);
        if let Some(asked) = launch.threads.filter(|asked| *asked > limit.threads) {
            return Some(Self::Threads { asked, limit });
        }
        let (asked, declared) =
            (launch.shared_memory.filter(|asked| *asked > 0)?, kernel.shared_memory.into());
        let limit = most_shared_memory(target, opted_in.may_include(launch.handle))?;
        (asked + declared > limit).then_some(Self::SharedMemory { asked, declared, limit })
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
        (Vendor::Amd, "gfx950") => Some(GFX950_SHARED_MEMORY),
        (Vendor::Amd, "gfx9-4-generic") => None,
        (Vendor::Amd, processor) => {
            let is_known =
                ["gfx8", "gfx9", "gfx10", "gfx11", "gfx120"].iter().any(|start| processor.starts_with(start));
            is_known.then_some(AMD_SHARED_MEMORY)
        }
    }
}
