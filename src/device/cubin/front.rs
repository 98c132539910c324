//! Finds a compressed cubin's tables without inflating the rest of it.
//!
//! Names and attributes fill the first tenth of a cubin, but the section headers that say where
//! they lie are at its very end. ptxas and nvlink write the first sections in one order, though, and
//! the end of each can be told from what it holds:
//!
//! ```text
//! ELF header     64 bytes
//! .shstrtab      ends at two zeros before a known first name, or one that is no section's
//! .strtab        ends at the null symbol
//! .symtab        ends at the first entry that is no symbol
//! .debug_frame   records that state their lengths       (from sm_70 on)
//! notes          likewise                               (in the later ABI)
//! .nv.info       attributes that state their lengths
//! .nv.info.F     the same for each function
//! .nv.callgraph  starts with a fixed entry
//! ```
//!
//! Zeros may pad the string tables. Each step starts where the one before ended, and what one table
//! says of another is checked. If anything differs from this picture, the answer is `None` and the
//! whole cubin is read instead. `owners` tells which function each list of attributes belongs to.

use std::ops::Range;

use memchr::memmem;
use object::LittleEndian as LE;
use object::elf::{self, NoteHeader64, Sym64};
use object::read::elf::{FileHeader, NoteHeader, Sym};

use super::attributes::{self, Attribute, REGISTER_COUNT};
use super::{Tables, header, owners};
use crate::bytes;
use crate::device::elf::{self as device_elf, Header, Section};
use crate::inflate::Inflating;

const FIRST_NAMES: &[u8] = b"\0.shstrtab\0.strtab\0.symtab\0";
/// ptxas starts `.strtab` with one of these.
const FIRST_SYMBOL_NAMES: [&[u8]; 2] = [b".shstrtab\0", b".note.nv.tkinfo\0"];
const SYMBOL_SIZE: usize = size_of::<Sym64<LE>>();
/// How a record of 64-bit DWARF starts. Its length follows.
const FRAME_RECORD: [u8; 4] = [0xff; 4];
const NOTE_OWNER: &[u8] = b"NVIDIA Corp\0";
const CALL_GRAPH: [u8; 8] = [0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff];
/// How much more is inflated when a search has found nothing.
const STEP: usize = 4096;

pub fn tables<'s>(stream: &'s mut Inflating) -> Option<Tables<'s>> {
    let mut cursor = Cursor { stream, at: 0 };
    let sections = cursor.header()?;
    cursor.section_names()?;
    let strings = cursor.symbol_names()?;
    let symbols = cursor.symbols(&strings, sections)?;
    cursor.frames()?;
    let notes = cursor.notes()?;
    let attributes = cursor.attributes()?;

    let data = cursor.stream.so_far();
    let mut tables = Tables {
        data,
        capability: header::capability(data)?,
        symbols: object::pod::slice_from_all_bytes(&data[symbols]).ok()?,
        strings: &data[strings],
        notes: vec![&data[notes]],
        attributes: Vec::new(),
        has_line_table: false,
    };
    let owned = owners::of_attributes(&tables, &data[attributes])?;
    let (_, general) = *owned.first()?;
    // This tells that symbols are counted from the right one.
    attributes::each(general, |attribute| {
        let is_a_function =
            || tables.symbols.get(attribute.symbol()?.0).filter(|symbol| symbol.st_type() == elf::STT_FUNC);
        (attribute.kind != REGISTER_COUNT || is_a_function().is_some()).then_some(())
    })?;
    tables.attributes = owned;
    Some(tables)
}

struct Cursor<'s, 'i> {
    stream: &'s mut Inflating<'i>,
    at: usize,
}

impl Cursor<'_, '_> {
    /// At least `length` bytes from here on.
    #[inline]
    fn ahead(&mut self, length: usize) -> Option<&[u8]> {
        self.stream.reach(self.at.checked_add(length)?)?.get(self.at..)
    }

    /// Moves to the next `needle`.
    fn seek(&mut self, needle: &[u8]) -> Option<()> {
        let finder = memmem::Finder::new(needle);
        loop {
            let wanted = STEP.min(self.stream.size().checked_sub(self.at)?).max(needle.len());
            let ahead = self.ahead(wanted)?;
            match finder.find(ahead) {
                Some(distance) => {
                    self.at += distance;
                    return Some(());
                }
                None => self.at += ahead.len() + 1 - needle.len(),
            }
        }
    }

    /// Gives the number of sections. The tables of headers end a cubin, so they tell a cut one.
    fn header(&mut self) -> Option<u16> {
        let size = self.stream.size() as u64;
        let header = device_elf::header(self.ahead(size_of::<Header>())?)?;
        let fits = |offset: u64, count: u16, each: usize| {
            offset.checked_add(u64::from(count) * each as u64).is_some_and(|end| end <= size)
        };
        let sections = header.e_shnum(LE);
        let is_sound = header.is_supported()
            && header.is_little_endian()
            && header.e_machine(LE) == elf::EM_CUDA
            && sections != 0
            && fits(header.e_shoff(LE), sections, size_of::<Section>())
            && fits(header.e_phoff(LE), header.e_phnum(LE), size_of::<elf::ProgramHeader64<LE>>());
        self.at = size_of::<Header>();
        is_sound.then_some(sections)
    }

    /// Moves past a run of zeros.
    fn skip_zeros(&mut self) -> Option<()> {
        while *self.ahead(1)?.first()? == 0 {
            self.at += 1;
        }
        Some(())
    }

    fn section_names(&mut self) -> Option<()> {
        if !self.ahead(FIRST_NAMES.len())?.starts_with(FIRST_NAMES) {
            return None;
        }
        loop {
            // Where ptxas has shortened a name, zeros follow within the table too.
            self.seek(&[0; 2])?;
            self.skip_zeros()?;
            let next = self.ahead(FIRST_NAMES.len())?;
            if !next.starts_with(b".") || FIRST_SYMBOL_NAMES.iter().any(|name| next.starts_with(name)) {
                // The last zero is the empty name that every string table starts with.
                self.at -= 1;
                return Some(());
            }
        }
    }

    fn symbol_names(&mut self) -> Option<Range<usize>> {
        let start = self.at;
        self.seek(&[0; SYMBOL_SIZE])?;
        // The first of those zeros ends the last name.
        let end = self.at + 1;
        // What ends them lies in the first word of the symbol after the null one: its name or type.
        self.skip_zeros()?;
        self.at = (self.at - self.at % size_of::<u64>()).checked_sub(SYMBOL_SIZE).filter(|at| *at >= end)?;
        Some(start..end)
    }

    fn symbols(&mut self, strings: &Range<usize>, sections: u16) -> Option<Range<usize>> {
        let start = self.at;
        loop {
            let (&symbol, _) = object::pod::from_bytes::<Sym64<LE>>(self.ahead(SYMBOL_SIZE)?).ok()?;
            let name = symbol.st_name(LE) as usize;
            let is_symbol = name < strings.len()
                && symbol.st_shndx(LE).0 < sections
                && symbol.st_value(LE) <= u32::MAX.into();
            if !is_symbol {
                return (self.at > start).then_some(start..self.at);
            }
            // Each name follows the end of another, unless the string table was taken to start elsewhere.
            if name > 0 && self.stream.so_far()[strings.start + name - 1] != 0 {
                return None;
            }
            self.at += SYMBOL_SIZE;
        }
    }

    fn frames(&mut self) -> Option<()> {
        const HEADER_SIZE: usize = FRAME_RECORD.len() + size_of::<u64>();
        while let Some(length) = self.ahead(HEADER_SIZE)?.strip_prefix(&FRAME_RECORD) {
            let length = usize::try_from(bytes::u64_at(length, 0)?).ok()?;
            self.at = (self.at + HEADER_SIZE).checked_add(length)?;
        }
        Some(())
    }

    fn notes(&mut self) -> Option<Range<usize>> {
        const HEADER_SIZE: usize = size_of::<NoteHeader64<LE>>() + NOTE_OWNER.len();
        let start = self.at;
        loop {
            let (header, owner) =
                object::pod::from_bytes::<NoteHeader64<LE>>(self.ahead(HEADER_SIZE)?).ok()?;
            if !owner.starts_with(NOTE_OWNER) {
                return Some(start..self.at);
            }
            let length = (header.n_descsz(LE) as usize).checked_next_multiple_of(align_of::<u32>())?;
            self.at = (self.at + HEADER_SIZE).checked_add(length)?;
        }
    }

    /// All the `.nv.info` sections together.
    fn attributes(&mut self) -> Option<Range<usize>> {
        let start = self.at;
        loop {
            let ahead = self.ahead(CALL_GRAPH.len())?;
            if ahead.starts_with(&CALL_GRAPH) {
                return Some(start..self.at);
            }
            self.at += Attribute::size(ahead)?;
        }
    }
}
