//! The runtimes' functions that take a handle or a launch's sizes, and how to read their arguments.

use crate::host::Cpu;
use crate::machine::{Convention, Machine, Value};
use crate::model::Runtime;

/// `cudaFuncAttributeMaxDynamicSharedMemorySize`.
const MOST_SHARED_MEMORY: u64 = 8;
/// A `dim3` is three 32-bit numbers.
const DIM3_SIZE: u64 = 12;
/// In `cudaLaunchConfig_t` and `hipLaunchConfig_t`, which start with the grid and the block.
const SHARED_MEMORY_FIELD: u64 = 2 * DIM3_SIZE;
/// Anything larger is no size that a programmer wrote, but an address or a marker.
const LARGEST_SIZE: u64 = 1 << 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Function {
    /// Takes the sizes between `<<<` and `>>>`, and keeps them for the stub that is called next.
    Push,
    /// Gives them to the stub.
    Pop,
    /// Since CUDA 13 a stub trades its handle, the second argument, for what it then launches.
    GetKernel,
    /// A function of a static runtime that may be any of the three above.
    Internal,
    /// Takes the handle, the grid, the block, the arguments and the shared memory.
    Launch(Runtime),
    /// Takes a structure with the sizes, and the handle.
    LaunchConfigured(Runtime),
    /// Takes a variable's handle as this argument.
    Symbol(Runtime, usize),
    /// Takes a kernel's handle, an attribute and its value.
    SetAttribute,
    /// Turns a kernel's handle, the second argument, into one whose attributes the driver can set.
    ToDriverHandle,
}

impl Function {
    pub fn named(name: &[u8]) -> Option<Self> {
        let is_internal = name.starts_with(b"__");
        let name = name.strip_prefix(b"__").unwrap_or(name);
        let (runtime, rest) = match name.strip_prefix(b"hip") {
            Some(rest) => (Runtime::Hip, rest),
            None => (Runtime::Cuda, name.strip_prefix(b"cuda")?),
        };
        // The variants for a default stream in each thread have a suffix such as `_ptsz`.
        let stem = rest.split(|byte| *byte == b'_').next()?;
        Some(match stem {
            b"PushCallConfiguration" => Self::Push,
            b"PopCallConfiguration" => Self::Pop,
            b"GetKernel" if is_internal => Self::GetKernel,
            _ if is_internal => return None,
            b"LaunchKernel" | b"LaunchCooperativeKernel" | b"ExtLaunchKernel" => Self::Launch(runtime),
            b"LaunchKernelExC" => Self::LaunchConfigured(runtime),
            b"MemcpyToSymbol" | b"MemcpyToSymbolAsync" => Self::Symbol(runtime, 0),
            b"MemcpyFromSymbol" | b"MemcpyFromSymbolAsync" => Self::Symbol(runtime, 1),
            b"GetSymbolAddress" | b"GetSymbolSize" => Self::Symbol(runtime, 1),
            b"FuncSetAttribute" if runtime == Runtime::Cuda => Self::SetAttribute,
            b"GetKernel" | b"GetFuncBySymbol" if runtime == Runtime::Cuda => Self::ToDriverHandle,
            _ => return None,
        })
    }

    pub fn can_opt_in(self) -> bool {
        matches!(self, Self::SetAttribute | Self::ToDriverHandle)
    }

    /// Whether only the code that compilers make for a kernel's stub calls it.
    pub fn belongs_to_stubs(self) -> bool {
        matches!(self, Self::Pop | Self::GetKernel | Self::Internal)
    }

    /// How many of its first arguments matter here, at most. `None` if programs do not call it.
    pub fn arguments_read(self) -> Option<usize> {
        match self {
            Self::Push | Self::Pop | Self::GetKernel | Self::Internal => None,
            Self::Launch(_) => Some(7),
            Self::Symbol(_, index) => Some(index + 1),
            Self::LaunchConfigured(_) | Self::SetAttribute | Self::ToDriverHandle => Some(2),
        }
    }
}

/// What a launch asks for, as far as that is constant.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub threads: Value,
    pub shared_memory: Value,
}

impl Sizes {
    pub fn can_pass_a_limit(self) -> bool {
        self.threads.is_some() || self.shared_memory.is_some_and(|bytes| bytes > 0)
    }
}

/// What one call asks of the runtime.
pub enum Request {
    Configure(Sizes),
    /// A configuration that can pass no limit, and has not been followed to its kernel.
    Postponed,
    Launch {
        runtime: Runtime,
        handle: u64,
        sizes: Sizes,
    },
    /// A configuration, and the registered kernel that it was found to be for.
    LaunchByStub {
        handle: u64,
        sizes: Sizes,
    },
    LaunchUnknown,
    LaunchNothing,
    Access {
        runtime: Runtime,
        handle: u64,
    },
    /// The kernel may be allowed more shared memory.
    OptIn {
        handle: Value,
    },
    /// Nothing, or nothing certain.
    Other,
}

/// The arguments of a function that was just entered.
pub struct Arguments<'m, 'i, 'a> {
    pub machine: &'m Machine<'i, 'a>,
    pub convention: &'m Convention,
}

impl Arguments<'_, '_, '_> {
    pub fn request(&self, function: Function) -> Request {
        let launch = |runtime, handle: Value, sizes| {
            handle.map_or(Request::LaunchUnknown, |handle| Request::Launch { runtime, handle, sizes })
        };
        let two_dim3s = 2 * self.dim3_width();
        match function {
            Function::Push => Request::Configure(self.sizes(0, two_dim3s)),
            Function::Launch(Runtime::Cuda) if self.is_null_launch() => Request::LaunchNothing,
            Function::Launch(runtime) => launch(runtime, self.pointer(0), self.sizes(1, two_dim3s + 2)),
            Function::LaunchConfigured(runtime) => launch(runtime, self.pointer(1), self.configured_sizes()),
            Function::Symbol(runtime, index) => {
                self.pointer(index).map_or(Request::Other, |handle| Request::Access { runtime, handle })
            }
            Function::SetAttribute if self.integer(1).is_none_or(|name| name == MOST_SHARED_MEMORY) => {
                Request::OptIn { handle: self.pointer(0) }
            }
            Function::ToDriverHandle => Request::OptIn { handle: self.pointer(1) },
            Function::SetAttribute | Function::Pop | Function::GetKernel | Function::Internal => {
                Request::Other
            }
        }
    }

    pub fn pointer(&self, index: usize) -> Value {
        self.machine.argument(self.convention, index, 8)
    }

    fn integer(&self, index: usize) -> Value {
        self.machine.argument(self.convention, index, 4)
    }

    fn field(&self, structure: Value, offset: u64) -> Value {
        self.machine.memory.load(Some(structure?.wrapping_add(offset)), 4)
    }

    /// Windows on x86-64 passes a `dim3` as a pointer to a copy. Elsewhere it takes two registers.
    fn dim3_is_pointer(&self) -> bool {
        let image = self.machine.memory.image;
        image.is_windows() && image.cpu == Some(Cpu::X86_64)
    }

    fn dim3_width(&self) -> usize {
        if self.dim3_is_pointer() { 1 } else { 2 }
    }

    fn dim3(&self, index: usize) -> [Value; 3] {
        if self.dim3_is_pointer() {
            return self.dim3_at(self.pointer(index), 0);
        }
        [self.integer(index), self.pointer(index).map(|x_and_y| x_and_y >> 32), self.integer(index + 1)]
    }

    fn dim3_at(&self, structure: Value, offset: u64) -> [Value; 3] {
        [0, 4, 8].map(|coordinate| self.field(structure, offset + coordinate))
    }

    /// The block follows the grid.
    fn sizes(&self, grid: usize, shared_memory: usize) -> Sizes {
        plausible_sizes(self.dim3(grid + self.dim3_width()), self.integer(shared_memory))
    }

    fn configured_sizes(&self) -> Sizes {
        let structure = self.pointer(0);
        plausible_sizes(self.dim3_at(structure, DIM3_SIZE), self.field(structure, SHARED_MEMORY_FIELD))
    }

    /// nvcc's `cudaLaunchKernel(0, 0, 0, 0, 0, 0)`. A null kernel alone would not do: an optimizer
    /// makes such calls for paths on which a pointer was never set, and which are never taken.
    fn is_null_launch(&self) -> bool {
        let [grid_x, ..] = self.dim3(1);
        let kernel_arguments = self.pointer(1 + 2 * self.dim3_width());
        self.pointer(0) == Some(0) && kernel_arguments == Some(0) && grid_x.is_none_or(|x| x == 0)
    }
}

fn plausible_sizes(block: [Value; 3], shared_memory: Value) -> Sizes {
    let threads = block.into_iter().try_fold(1_u64, |product, side| product.checked_mul(side?));
    let is_plausible = |size: &u64| *size <= LARGEST_SIZE;
    Sizes { threads: threads.filter(is_plausible), shared_memory: shared_memory.filter(is_plausible) }
}
