//! Where in the source a kernel starts, from a code object's DWARF line table.

use foldhash::{HashMap, HashSet};
use gimli::{DebugLineOffset, Dwarf, EndianSlice, LittleEndian, SectionId};
use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::elf::DeviceElf;
use crate::model::Location;
use crate::{bytes, text};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// What precedes the operand of `DW_LNE_set_address`: the mark of an extended opcode, and a length.
const SET_ADDRESS: [u8; 3] = [0, 9, gimli::DW_LNE_set_address.0];
const ADDRESS_SIZE: u8 = 8;

/// The locations that can be found. They only adorn findings, so a broken table gives none.
pub fn kernel_lines(data: &[u8], wanted: &HashSet<&[u8]>) -> HashMap<Vec<u8>, Location> {
    let mut found = HashMap::default();
    if let Ok(file) = DeviceElf::parse(data) {
        let functions = file.symbols.iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC);
        let named = functions.filter_map(|symbol| Some((address(&file, symbol), file.name(symbol).ok()?)));
        let starts = named.filter(|(_, name)| wanted.contains(name)).collect();
        search(&file, starts, &mut found);
    }
    found
}

/// A cubin's functions each start at zero in a section of their own.
fn address(file: &DeviceElf, symbol: &Sym64<LE>) -> u64 {
    let per_section = file.header.e_machine(LE) == elf::EM_CUDA || file.header.e_type(LE) == elf::ET_REL;
    symbol.st_value(LE) ^ if per_section { u64::from(symbol.st_shndx(LE).0) << 32 } else { 0 }
}

fn relocated_table(file: &DeviceElf) -> Option<Vec<u8>> {
    let (index, section) = file.section(".debug_line")?;
    let mut table = section.data(LE, file.data).ok()?.to_vec();
    for section in file.sections.iter().filter(|section| section.info_link(LE) == index) {
        for entry in file.relocations(section).ok()? {
            let symbol = file.symbols.symbol(entry.symbol()?).ok()?;
            let at = usize::try_from(entry.r_offset).ok()?;
            if table.get(..at)?.ends_with(&SET_ADDRESS) {
                let value = address(file, symbol)
                    .wrapping_add_signed(entry.r_addend)
                    .wrapping_add(bytes::u64_at(&table, entry.r_offset)?);
                table[at..at + 8].copy_from_slice(&value.to_le_bytes());
            }
        }
    }
    Some(table)
}

fn search(
    file: &DeviceElf,
    mut starts: HashMap<u64, &[u8]>,
    found: &mut HashMap<Vec<u8>, Location>,
) -> Option<()> {
    let table = relocated_table(file)?;
    let load = |id: SectionId| {
        let stored = || file.section(id.name()).and_then(|(_, section)| section.data(LE, file.data).ok());
        let bytes = if id == SectionId::DebugLine { &table[..] } else { stored().unwrap_or_default() };
        Ok::<Slice, ()>(EndianSlice::new(bytes, LittleEndian))
    };
    let dwarf = Dwarf::load(load).ok()?;
    let mut offset = 0;
    while offset < table.len() && !starts.is_empty() {
        let program = dwarf.debug_line.program(DebugLineOffset(offset), ADDRESS_SIZE, None, None).ok()?;
        offset +=
            program.header().unit_length() + usize::from(program.header().format().initial_length_size());
        let mut rows = program.rows();
        while let Some((header, row)) = rows.next_row().ok()? {
            if let Some(line) = row.line().filter(|_| !row.end_sequence())
                && let Some(name) = starts.remove(&row.address())
            {
                let string = |value| {
                    dwarf
                        .attr_line_string(value)
                        .ok()
                        .map(|found: Slice| text::lossy(found.slice()).into_owned())
                };
                let entry = row.file(header)?;
                let path = string(entry.path_name())?;
                // Folder 0 is where the compiler ran, and paths are most useful relative to that.
                let folder =
                    entry.directory(header).filter(|_| entry.directory_index() != 0).and_then(string);
                let is_absolute = path.starts_with('/') || path.get(1..2) == Some(":");
                let file =
                    folder.filter(|_| !is_absolute).map_or(path.clone(), |folder| format!("{folder}/{path}"));
                found.insert(name.to_vec(), Location { file, line: line.get() });
            }
        }
    }
    Some(())
}
