//! Linked ELF files, read through their program headers and dynamic table as `ld.so` reads
//! them, so that it does not matter whether they have section headers.

use anyhow::{Context, Result, bail};
use goblin::container::{Container, Ctx, Endian};
use goblin::elf::dynamic::{DT_RELA, Dynamic};
use goblin::elf::program_header::{PF_W, PF_X, PT_GNU_EH_FRAME, PT_GNU_RELRO, PT_LOAD};
use goblin::elf::reloc;
use goblin::elf::{Elf, ProgramHeader, Reloc};
use object::LittleEndian as LE;
use object::elf::{Rel64, Rela64, Sym64};
use object::read::elf::Sym;

use super::pointers::untagged;
use super::{Image, Region, TLS_DESCRIPTOR_FUNCTION, packed};
use crate::bytes;

const DT_ANDROID_REL: u64 = 0x6000_000f;
const DT_ANDROID_RELA: u64 = 0x6000_0011;

pub fn load(image: &mut Image) -> Result<()> {
    let context = Ctx::new(Container::Big, Endian::Little);
    let header = Elf::parse_header(image.data)?;
    let offset = usize::try_from(header.e_phoff)?;
    let segments = ProgramHeader::parse(image.data, offset, header.e_phnum.into(), context)
        .context("cannot read its program headers")?;
    map_segments(image, &segments)?;
    let dynamic = Dynamic::parse(image.data, &segments, context).context("cannot read its dynamic table")?;
    if let Some(dynamic) = &dynamic {
        relocate(image, dynamic).context("cannot read its dynamic relocations")?;
    }
    image.offset_tables = [".got", ".got.plt"]
        .iter()
        .filter_map(|name| image.sections.iter().find(|section| section.name == name.as_bytes()).copied())
        .collect();
    image.eh_frame_hdr =
        segments.iter().find(|segment| segment.p_type == PT_GNU_EH_FRAME).map(|segment| segment.p_vaddr);
    image.initializers = initializers(image, dynamic.as_ref());
    Ok(())
}

fn map_segments(image: &mut Image, segments: &[ProgramHeader]) -> Result<()> {
    let relro = segments.iter().find(|segment| segment.p_type == PT_GNU_RELRO);
    for segment in segments.iter().filter(|segment| segment.p_type == PT_LOAD && segment.p_memsz > 0) {
        let offset = if segment.p_filesz == 0 { 0 } else { segment.p_offset };
        let Some(bytes) = bytes::slice(image.data, offset, segment.p_filesz) else {
            bail!("is cut short: the segment at offset {offset:#x} lies past its end");
        };
        // The front of a writable segment may turn read-only once it is relocated.
        let sealed = relro.filter(|relro| relro.p_vaddr == segment.p_vaddr);
        let sealed = sealed.map_or(0, |relro| relro.p_memsz.min(segment.p_memsz));
        for (start, end, writable) in
            [(0, sealed, false), (sealed, segment.p_memsz, segment.p_flags & PF_W != 0)]
        {
            image.regions.extend((start < end).then(|| Region {
                address: segment.p_vaddr.wrapping_add(start),
                size: end - start,
                bytes: bytes::tail(bytes, start).unwrap_or_default(),
                writable,
                executable: segment.p_flags & PF_X != 0,
                relocated: None,
            }));
        }
    }
    image.sort_regions();
    Ok(())
}

/// The image is laid out at its own link address, where REL and RELR relative relocations
/// already hold their final values and need no work.
fn relocate(image: &mut Image, dynamic: &Dynamic) -> Result<()> {
    let info = &dynamic.info;
    let data = image.data;
    let table = |offset: usize, size: usize| match size {
        0 => Ok(&[][..]),
        _ => bytes::slice(data, offset as u64, size as u64).context("a table lies outside the file"),
    };
    let tables = [
        (image.pointers.take_relative(table(info.rela, info.relasz)?), true),
        (table(info.rel, info.relsz)?, false),
        (table(info.jmprel, info.pltrelsz)?, info.pltrel == DT_RELA),
    ];
    let symbols = bytes::tail(data, info.symtab as u64).unwrap_or_default();
    let symbols = object::slice_from_bytes(symbols, symbols.len() / size_of::<Sym64<LE>>());
    let symbols = symbols.map_or(&[][..], |(symbols, _)| symbols);
    let every_entry = || tables.into_iter().flat_map(|(table, is_rela)| entries(table, is_rela));
    image.pointers.expect(every_entry().map(|entry| entry.r_offset), symbols);

    let mut loader = Loader { symbols, names: info.strtab as u64, latest_import: None, listed: Vec::new() };
    every_entry().try_for_each(|entry| loader.apply(image, &entry))?;
    for (wanted, is_rela) in [(DT_ANDROID_RELA, true), (DT_ANDROID_REL, false)] {
        let Some(address) = tag(dynamic, wanted) else { continue };
        let table = image.stored(address).context("the packed table lies outside the file")?;
        for entry in packed::unpack(table, is_rela, image.data.len() / size_of::<u64>())? {
            loader.apply(image, &entry)?;
        }
    }
    image.pointers.list(loader.listed);
    Ok(())
}

fn entries(table: &[u8], is_rela: bool) -> impl Iterator<Item = Reloc> {
    let size = if is_rela { size_of::<Rela64<LE>>() } else { size_of::<Rel64<LE>>() };
    table.chunks_exact(size).filter_map(|entry| {
        let (start, addend) = object::from_bytes::<Rel64<LE>>(entry).ok()?;
        Some(Reloc {
            r_offset: start.r_offset.get(LE),
            r_addend: bytes::u64_at(addend, 0).map(u64::cast_signed),
            r_sym: start.r_sym(LE) as usize,
            r_type: start.r_type(LE).0,
        })
    })
}

/// Works out the pointers that relocations store.
struct Loader<'a> {
    /// Nothing says where the table ends, so this goes on to the end of the file.
    symbols: &'a [Sym64<LE>],
    /// Where their names start in the file.
    names: u64,
    /// Its number and address. Linkers sort relocations by symbol.
    latest_import: Option<(usize, u64)>,
    listed: Vec<(u64, u64)>,
}

impl Loader<'_> {
    /// Passes over the kinds that store no pointer.
    #[inline(always)]
    fn apply(&mut self, image: &mut Image, entry: &Reloc) -> Result<()> {
        let (place, stated) = (entry.r_offset, entry.r_addend.map(i64::cast_unsigned));
        let stated_or_stored = || stated.or_else(|| bytes::u64_at(image.stored(place)?, 0)).unwrap_or(0);
        let addend = match entry.r_type {
            reloc::R_X86_64_RELATIVE | reloc::R_AARCH64_RELATIVE => {
                self.list(place, stated_or_stored());
                return Ok(());
            }
            reloc::R_X86_64_TLSDESC | reloc::R_AARCH64_TLSDESC => {
                self.list(place, image.imports.add(TLS_DESCRIPTOR_FUNCTION));
                return Ok(());
            }
            reloc::R_X86_64_64 | reloc::R_AARCH64_ABS64 => stated_or_stored(),
            reloc::R_X86_64_GLOB_DAT | reloc::R_X86_64_JUMP_SLOT => 0,
            reloc::R_AARCH64_GLOB_DAT | reloc::R_AARCH64_JUMP_SLOT => stated.unwrap_or(0),
            _ => return Ok(()),
        };
        let number = entry.r_sym;
        let symbol =
            self.symbols.get(number).with_context(|| format!("symbol {number} lies outside the file"))?;
        if symbol.is_undefined(LE) {
            let address = self.import(image, number)?;
            self.list(place, address.wrapping_add(addend));
        } else if addend != 0 || !image.pointers.add_symbol(place, number as u32) {
            self.list(place, symbol.st_value(LE).wrapping_add(addend));
        }
        Ok(())
    }

    fn list(&mut self, place: u64, pointer: u64) {
        self.listed.push((place, untagged(pointer)));
    }

    fn import(&mut self, image: &mut Image, number: usize) -> Result<u64> {
        if let Some((latest, address)) = self.latest_import
            && latest == number
        {
            return Ok(address);
        }
        let name =
            bytes::c_string(image.data, self.names.saturating_add(self.symbols[number].st_name(LE).into()));
        let address = image.imports.add(name.context("a symbol's name lies outside the file")?);
        self.latest_import = Some((number, address));
        Ok(address)
    }
}

fn tag(dynamic: &Dynamic, wanted: u64) -> Option<u64> {
    dynamic.dyns.iter().find(|entry| entry.d_tag == wanted).map(|entry| entry.d_val)
}

fn initializers(image: &Image, dynamic: Option<&Dynamic>) -> Vec<u64> {
    let section =
        |name| image.sections_named(name).next().map(|found| (found.address, found.bytes.len() as u64));
    let tag = |wanted| tag(dynamic?, wanted);
    let table = |place: Option<(u64, u64)>| {
        let (address, size) = place.unwrap_or_default();
        let stored = image.stored(address).map_or(0, |rest| rest.len() as u64);
        (0..size.min(stored) / 8).filter_map(move |index| image.pointer(address.wrapping_add(8 * index)))
    };
    let array = tag(goblin::elf::dynamic::DT_INIT_ARRAY).zip(tag(goblin::elf::dynamic::DT_INIT_ARRAYSZ));
    table(section(".ctors")).rev().chain(table(array.or_else(|| section(".init_array")))).collect()
}
