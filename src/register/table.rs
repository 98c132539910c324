//! The table of entries that clang's new offload driver emits in place of registration calls.
//!
//! In a linked image the tracer has already run the loop over it. An object file has no such
//! loop, and LLVM 19's leaves out managed variables; both are made up for here.

use foldhash::HashSet;

use super::{HostModule, Recovered, Wrapper};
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

pub fn add_entries<'a>(image: &Image<'a>, Recovered { modules, unchecked, .. }: &mut Recovered<'a>) {
    let mut all = Vec::new();
    for (section, runtime) in image.sections_for(Role::Entries) {
        if let Err(address) = entries(image, section, runtime, &mut all) {
            unchecked.push(format!("the name of the offload entry at {address:#x} is not in the file"));
        }
    }
    for runtime in [Runtime::Hip, Runtime::Cuda] {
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
        let versioned = field(0, 8) == 0 && field(8, 2) == 1;
        if !versioned && (field(0, 8) == 0 || runtime.is_none()) {
            // Padding, which COFF linkers put between the pieces of a section.
            at += 8;
            continue;
        }
        let layout = if versioned { &LLVM_20 } else { &LLVM_19 };
        at += layout.size;
        let runtime = match field(10, 2) {
            _ if !versioned => runtime,
            2 => Some(Runtime::Cuda),
            3 | 4 => Some(Runtime::Hip),
            _ => None,
        };
        let Some(runtime) = runtime else { continue };
        let size = field(layout.byte_count, 8);
        let (kind, size) = match field(layout.flags, 4) & 7 {
            _ if size == 0 => (Kind::Kernel, None),
            1 => (Kind::Managed, Some(size)),
            2 => (Kind::Surface, None),
            3 => (Kind::Texture, None),
            _ => (Kind::Variable, Some(size)),
        };
        let name = image.string(field(layout.name, 8)).ok_or(base)?;
        let handle = field(layout.address, 8);
        let read_only = image.is_read_only(handle);
        found.push((runtime, Registration { read_only, ..Registration::new(kind, name, handle, size) }));
    }
    Ok(())
}
