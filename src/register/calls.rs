//! The functions of the HIP and CUDA runtimes that constructors call, known by their names or,
//! where a stripped runtime is linked in, by their arguments.

use super::Wrapper;
use crate::host::Image;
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
    /// Something of a newer runtime, which may register names.
    Unknown,
}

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

pub fn by_name(name: &[u8]) -> Option<Call> {
    let (runtime, function) =
        match (name.strip_prefix(b"__hipRegister"), name.strip_prefix(b"__cudaRegister")) {
            (Some(function), _) => (Runtime::Hip, function),
            (_, Some(function)) => (Runtime::Cuda, function),
            _ => {
                return matches!(name, b"mcount" | b"_mcount" | b"__fentry__" | b"__chkstk")
                    .then_some(Call::Transparent);
            }
        };
    let kind = match function {
        b"FatBinary" => return Some(Call::FatBinary),
        b"Function" => Kind::Kernel,
        b"Var" => Kind::Variable,
        b"ManagedVar" => Kind::Managed,
        b"Texture" => Kind::Texture,
        b"Surface" => Kind::Surface,
        // These name nothing that the device code must define.
        b"FatBinaryEnd" | b"HostVar" | b"Shared" | b"SharedVar" | b"UnifiedTable" => return None,
        _ => {
            return Some(if function.starts_with(b"LinkedBinary") {
                Call::LinkedBinary
            } else {
                Call::Unknown
            });
        }
    };
    Some(Call::Register(signature_of(runtime, kind)))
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
    let kind = if fifth == u64::from(u32::MAX) {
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
