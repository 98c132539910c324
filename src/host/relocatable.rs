//! ELF and COFF object files, given the addresses that a linker would give them.
//!
//! Memory holds the imports, then a table with one slot for every symbol (the GOT, and COFF's
//! `__imp_` pointers), then the sections. A section is relocated when it is first read.

use std::sync::OnceLock;

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionFlags, SectionIndex, elf, pe};

use super::relocation::{self, Operands};
use super::{Image, Imports, Region};

/// Larger sections go last, so that code and its data stay within a 32-bit offset.
const LARGE: u64 = 16 << 20;
const IMPORT_POINTER: &[u8] = b"__imp_";

pub fn load(image: &mut Image) -> Result<()> {
    image.imports = Imports::for_object();
    let mut symbol_count = 0;
    for symbol in image.file.symbols() {
        symbol_count = symbol.index().0 as u64 + 1;
        if symbol.section_index().is_none() {
            let name = symbol.name_bytes()?;
            image.imports.add(name.strip_prefix(IMPORT_POINTER).unwrap_or(name));
        }
    }
    place_sections(image, image.imports.end() + 8 * symbol_count);
    let slots =
        image.file.symbols().filter_map(|symbol| Some((slot(image, &symbol), definition(image, &symbol)?)));
    let slots = slots.collect();
    image.pointers.list(slots);
    image.sort_regions();
    image.initializers = initializers(image);
    Ok(())
}

fn place_sections(image: &mut Image, mut next: u64) {
    let mut sections: Vec<_> = image.file.sections().enumerate().collect();
    sections.sort_by_key(|(_, section)| section.size().max(LARGE));
    for (position, section) in sections {
        let placed = &mut image.sections[position];
        let (loaded, writable, executable) = match section.flags() {
            SectionFlags::Elf { sh_flags, .. } => (
                sh_flags.contains(elf::SHF_ALLOC),
                sh_flags.contains(elf::SHF_WRITE) && !placed.name.starts_with(b".data.rel.ro"),
                sh_flags.contains(elf::SHF_EXECINSTR),
            ),
            SectionFlags::Coff { characteristics } => (
                !placed.name.starts_with(b".debug"),
                characteristics.contains(pe::IMAGE_SCN_MEM_WRITE),
                characteristics.contains(pe::IMAGE_SCN_MEM_EXECUTE),
            ),
            _ => (false, false, false),
        };
        // Debug sections stay at zero: they refer to each other by offset.
        placed.address = 0;
        if loaded && section.size() > 0 {
            placed.address = next.next_multiple_of(16);
            // The gap keeps the end of one section from being the start of the next.
            next = placed.address + section.size().min(1 << 36) + 1;
            let relocated = section.relocations().next().map(|_| (placed.index, OnceLock::new()));
            let (address, size, bytes) = (placed.address, next - 1 - placed.address, placed.bytes);
            image.regions.push(Region { address, size, bytes, writable, executable, relocated });
        }
    }
}

fn slot(image: &Image, symbol: &object::Symbol) -> u64 {
    image.imports.end() + 8 * symbol.index().0 as u64
}

fn definition(image: &Image, symbol: &object::Symbol) -> Option<u64> {
    image.symbol_address(symbol).or_else(|| {
        let name = symbol.name_bytes().ok()?;
        image.imports.address_of(name.strip_prefix(IMPORT_POINTER).unwrap_or(name))
    })
}

/// A relocation that cannot be applied leaves its bytes as they are. If the tracer needs them,
/// it meets an address that leads nowhere and reports that.
pub fn relocate(image: &Image, index: SectionIndex, mut bytes: Vec<u8>) -> Vec<u8> {
    let (Ok(section), Some(base)) = (image.file.section_by_index(index), image.section_address(index)) else {
        return bytes;
    };
    for (offset, entry) in section.relocations() {
        let RelocationTarget::Symbol(target) = entry.target() else { continue };
        let Ok(symbol) = image.file.symbol_by_index(target) else { continue };
        let slot = slot(image, &symbol);
        let is_import_pointer =
            symbol.is_undefined() && symbol.name_bytes().is_ok_and(|name| name.starts_with(IMPORT_POINTER));
        let operands = Operands {
            symbol: if is_import_pointer { slot } else { definition(image, &symbol).unwrap_or(0) },
            slot,
            table: image.imports.end(),
            place: base.wrapping_add(offset),
        };
        if let Some(field) = usize::try_from(offset).ok().and_then(|offset| bytes.get_mut(offset..)) {
            relocation::apply(image.file.architecture(), &entry, &operands, field);
        }
    }
    bytes
}

fn initializers(image: &Image) -> Vec<u64> {
    let mut tables: Vec<_> =
        [".init_array", ".ctors", ".CRT$XC"].iter().flat_map(|name| image.sections_named(name)).collect();
    // A table with a priority in its name runs before the plain one.
    tables.sort_by_key(|table| (matches!(table.name, b".init_array" | b".ctors"), table.name));
    let slots = tables.into_iter().flat_map(|table| (table.address..).step_by(8).take(table.bytes.len() / 8));
    slots.filter_map(|slot| image.pointer(slot)).collect()
}
