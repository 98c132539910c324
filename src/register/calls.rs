//! The functions of the HIP and CUDA runtimes that constructors call, known by their names or,
//! where a stripped runtime is linked in, by their arguments.

use super::Wrapper;
use crate::host::{Image, TLS_DESCRIPTOR_FUNCTION};
use crate::machine::{Convention, Machine};
use crate::model::{Kind, Registration, Runtime};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// Takes a wrapper and returns the module.
    FatBinary,
    /// Takes the module, a handle and a name.
    Register(Signature),
    /// nvcc's `__cudaRegisterLinkedBinary<unit>(callback, wrapper, …)`, which the device link
    /// supplies. The callback gets the module.
    LinkedBinary,
    /// A profiler's hook, which leaves the registers alone.
    Transparent,
    /// Returns the address of a thread-local variable.
    ThreadLocalAddress,
    /// Returns its distance from the thread pointer, and leaves the other registers alone.
    ThreadLocalOffset,
    /// Registers nothing that the device code must define.
    Irrelevant,
    /// Something of a newer runtime, which may register names.
    Unknown,
}

/// The fifth argument with which compilers register every kernel: -1 as an `int`.
const NO_THREAD_LIMIT: u64 = u32::MAX as u64;

/// Which arguments hold what, counted from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Signature {
    kind: Kind,
    name: usize,
    size: Option<usize>,
}

const fn signature(kind: Kind, name: usize, size: Option<usize>) -> Signature {
    Signature { kind, name, size }
}

/// CUDA's managed variables are plain ones as far as names and sizes go.
fn signature_of(runtime: Runtime, kind: Kind) -> Signature {
    match (runtime, kind) {
        (_, Kind::Kernel) => signature(kind, 3, None),
        (Runtime::Hip, Kind::Variable) => signature(kind, 2, Some(5)),
        (Runtime::Hip, Kind::Managed) => signature(kind, 3, Some(4)),
        (Runtime::Hip, _) => signature(kind, 2, None),
        (Runtime::Cuda, Kind::Variable | Kind::Managed) => signature(Kind::Variable, 3, Some(5)),
        (Runtime::Cuda | Runtime::OpenMp, _) => signature(kind, 3, None),
    }
}

pub fn is_imported(image: &Image, runtime: Runtime) -> bool {
    image.imports.has(match runtime {
        Runtime::Hip => "__hipRegisterFatBinary",
        Runtime::Cuda => "__cudaRegisterFatBinary",
        Runtime::OpenMp => "__tgt_register_lib",
    })
}

pub fn imports_a_runtime(image: &Image) -> bool {
    is_imported(image, Runtime::Hip) || is_imported(image, Runtime::Cuda)
}

pub fn by_name(name: &[u8]) -> Call {
    if let Some(function) = name.strip_prefix(b"__hipRegister") {
        return registering(Runtime::Hip, function);
    }
    if let Some(function) = name.strip_prefix(b"__cudaRegister") {
        return registering(Runtime::Cuda, function);
    }
    match name {
        b"mcount" | b"_mcount" | b"__fentry__" | b"__chkstk" => Call::Transparent,
        b"__tls_get_addr" | b"__emutls_get_address" => Call::ThreadLocalAddress,
        TLS_DESCRIPTOR_FUNCTION => Call::ThreadLocalOffset,
        _ => Call::Irrelevant,
    }
}

/// `function` is what follows `__hipRegister` or `__cudaRegister`.
fn registering(runtime: Runtime, function: &[u8]) -> Call {
    let register = |kind| Call::Register(signature_of(runtime, kind));
    match function {
        b"FatBinary" => Call::FatBinary,
        b"Function" => register(Kind::Kernel),
        b"Var" => register(Kind::Variable),
        b"ManagedVar" => register(Kind::Managed),
        b"Texture" => register(Kind::Texture),
        b"Surface" => register(Kind::Surface),
        b"FatBinaryEnd" | b"HostVar" | b"Shared" | b"SharedVar" | b"UnifiedTable" => Call::Irrelevant,
        _ if function.starts_with(b"LinkedBinary") => Call::LinkedBinary,
        _ => Call::Unknown,
    }
}

/// For a call whose first argument is a module. Known values alone prove nothing: GCC pops the
/// stack arguments of one call into the argument registers of the next.
pub fn has_handle_and_name(machine: &Machine, convention: &Convention) -> bool {
    let pointer = |index| machine.argument(convention, index, 8).filter(|address| *address != 0);
    pointer(1).is_some() && pointer(3).and_then(|name| machine.memory.image.string(name)).is_some()
}

/// Clang's device profiling registers its counters and tables under handles of its own, some of
/// them once for each source. They are not the program's, and only the profile runtime reads them.
pub fn is_profile_data(name: &[u8]) -> bool {
    const STARTS: [&[u8]; 5] = [b"__llvm_profile_", b"__llvm_prf_", b"__profc_", b"__profd_", b"__profu_"];
    STARTS.iter().any(|start| name.starts_with(start))
}

/// For a call whose first argument is `wrapper`. Unoptimized, nvcc's link stub hands each
/// relocatable wrapper to a helper of its own, together with a string that starts with `def `.
pub fn is_link_helper(machine: &Machine, convention: &Convention, wrapper: &Wrapper) -> bool {
    let unit = machine.argument(convention, 2, 8).and_then(|address| machine.memory.image.string(address));
    unit.is_some_and(|unit| unit.starts_with(b"def ")) || wrapper.is_relocatable(machine.memory.image)
}

/// For a call whose first argument is a module. A helper that only takes the module leaves the
/// other argument registers unknown, since the call before it clobbered them.
pub fn by_arguments(machine: &Machine, convention: &Convention, runtime: Runtime) -> Option<Call> {
    let image = machine.memory.image;
    let pointer = |index| machine.argument(convention, index, 8);
    let integer = |index| machine.argument(convention, index, 4);
    let (_handle, third, name, fifth) = (pointer(1)?, pointer(2)?, pointer(3)?, integer(4)?);
    let kind = if fifth == NO_THREAD_LIMIT {
        Kind::Kernel
    } else if runtime == Runtime::Hip && third != name && image.string(third) != image.string(name) {
        Kind::Managed
    } else if fifth == 0 || integer(5)? > 1 {
        Kind::Variable
    } else {
        // A texture or surface has its dimension there, and a flag in place of a size.
        Kind::Texture
    };
    Some(Call::Register(signature_of(runtime, kind)))
}

/// `None` if an argument is unknown or the name is not in the file.
pub fn registration<'a>(
    machine: &Machine<'_, 'a>,
    convention: &Convention,
    call: Signature,
) -> Option<Registration<'a>> {
    let image = machine.memory.image;
    let handle = machine.argument(convention, 1, 8)?;
    let name = image.string(machine.argument(convention, call.name, 8)?)?;
    let size = match call.size {
        // The size was an `int` in old toolkits, whose upper half on the stack is undefined.
        Some(index) => {
            Some(machine.argument(convention, index, 8).or_else(|| machine.argument(convention, index, 4))?)
        }
        None => None,
    };
    Some(Registration {
        read_only: image.is_read_only(handle),
        ..Registration::new(call.kind, name, handle, size)
    })
}
