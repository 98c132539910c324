//! The table of entries that clang emits in place of registration calls: for OpenMP always, and
//! for HIP and CUDA with its new offload driver.
//!
//! In a linked HIP or CUDA image the tracer has already run the loop over it. An object file has
//! no such loop, and LLVM 19's leaves out managed variables; both are made up for here. OpenMP's
//! loop lies in libomptarget, so its names come from here alone.

use foldhash::HashSet;

use super::{HostModule, Recovered, Wrapper};
use crate::fatbin::Language;
use crate::host::{Image, Role, Section};
use crate::model::{Kind, Registration, Runtime};

/// Field offsets.
struct Layout {
    size: usize,
    flags: u64,
    address: u64,
    name: u64,
    byte_count: u64,
}

const LLVM_19: Layout = Layout { size: 32, address: 0, name: 8, byte_count: 16, flags: 24 };
const LLVM_20: Layout = Layout { size: 56, flags: 12, address: 16, name: 24, byte_count: 32 };
/// An entry of LLVM 20 opens with a zero word, and then these two fields of 16 bits.
const VERSION: u64 = 8;
const LANGUAGE: u64 = 10;

/// In HIP's and CUDA's flags, from `llvm/Frontend/Offloading/Utility.h`.
const KIND_BITS: u64 = 7;
const MANAGED: u64 = 1;
const SURFACE: u64 = 2;
const TEXTURE: u64 = 3;

/// OpenMP's flags, from libomptarget's `omptarget.h`.
const INDIRECT_FUNCTION: u64 = 0x08;
const REQUIREMENT: u64 = 0x10;
const INDIRECT_VTABLE: u64 = 0x20;

pub fn add_entries<'a>(image: &Image<'a>, Recovered { modules, unchecked, .. }: &mut Recovered<'a>) {
    let mut all = Vec::new();
    for (section, runtime) in image.sections_for(Role::Entries) {
        if let Err(address) = entries(image, section, runtime, &mut all) {
            unchecked.push(format!("the name of the offload entry at {address:#x} is not in the file"));
        }
    }
    if image.sections.is_empty() && super::calls::is_imported(image, Runtime::OpenMp) {
        unchecked
            .push("it registers OpenMP images, but has no section headers to find their table by".into());
    }
    for runtime in [Runtime::Hip, Runtime::Cuda, Runtime::OpenMp] {
        let mut listed: Vec<Registration> =
            all.iter().filter(|entry| entry.0 == runtime).map(|entry| entry.1.clone()).collect();
        if listed.is_empty() {
            continue;
        }
        // A module from the classic driver can share templates with the table, but not all of it.
        let names: HashSet<&[u8]> = listed.iter().map(|entry| entry.name).collect();
        let is_drawn_from_it = |module: &HostModule| {
            module.wrapper.runtime == runtime
                && module.registrations.iter().all(|entry| names.contains(entry.name))
        };
        let candidates = (0..modules.len()).rev().filter(|index| is_drawn_from_it(&modules[*index]));
        let owner = candidates.max_by_key(|index| modules[*index].registrations.len()).unwrap_or_else(|| {
            modules.push(HostModule::new(Wrapper::absent(runtime)));
            modules.len() - 1
        });
        let traced: HashSet<&[u8]> = modules[owner].registrations.iter().map(|entry| entry.name).collect();
        listed.retain(|entry| !traced.contains(entry.name));
        modules[owner].registrations.extend(listed);
    }
}

/// `runtime` is given where the section's name tells it, as before LLVM 20. The error is the
/// address of an entry that cannot be read.
fn entries<'a>(
    image: &Image<'a>,
    section: &Section,
    runtime: Option<Runtime>,
    found: &mut Vec<(Runtime, Registration<'a>)>,
) -> Result<(), u64> {
    let mut at = 0;
    while at + LLVM_19.size <= section.bytes.len() {
        let base = section.address.wrapping_add(at as u64);
        let field = |offset: u64, size| image.read(base.wrapping_add(offset), size).unwrap_or(0);
        let versioned = field(0, 8) == 0 && field(VERSION, 2) == 1;
        let layout = if versioned { &LLVM_20 } else { &LLVM_19 };
        let (flags, size) = (field(layout.flags, 4), field(layout.byte_count, 8));
        let language = match versioned {
            true => Language::numbered(field(LANGUAGE, 2) as u16),
            false => runtime.map(Language::Of),
        };
        // The entry for `#pragma omp requires` has no address, and names nothing.
        let is_requirement =
            language == Some(Language::Of(Runtime::OpenMp)) && flags == REQUIREMENT && size == 0;
        if !versioned && !is_requirement && (field(0, 8) == 0 || runtime.is_none()) {
            // Padding, which COFF linkers put between the pieces of a section.
            at += 8;
            continue;
        }
        at += layout.size;
        let Some(Language::Of(runtime)) = language.filter(|_| !is_requirement) else { continue };
        let name = image.string(field(layout.name, 8)).ok_or(base)?;
        let address = field(layout.address, 8);
        let (kind, handle, size) = match runtime {
            _ if size == 0 => (Kind::Kernel, address, None),
            // The device has a pointer under this name, and the host's address and size are those
            // of what it points at. The entry itself stands in as a handle that nothing else has.
            Runtime::OpenMp if flags & (INDIRECT_FUNCTION | INDIRECT_VTABLE) != 0 => {
                (Kind::Variable, base, None)
            }
            Runtime::OpenMp => (Kind::Variable, address, Some(size)),
            Runtime::Hip | Runtime::Cuda => match flags & KIND_BITS {
                MANAGED => (Kind::Managed, address, Some(size)),
                SURFACE => (Kind::Surface, address, None),
                TEXTURE => (Kind::Texture, address, None),
                _ => (Kind::Variable, address, Some(size)),
            },
        };
        let read_only = image.is_read_only(handle);
        found.push((runtime, Registration { read_only, ..Registration::new(kind, name, handle, size) }));
    }
    Ok(())
}
