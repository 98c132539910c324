//! The host half of a binary, as a loader would lay it out.
//!
//! ELF, PE and COFF all end as one [`Image`] that answers "what is the value at this address?".
//! Relocations are hidden behind that question, and each import gets an address of its own, so
//! that one tracer serves object files and linked images alike.

mod elf;
mod functions;
mod imports;
mod packed;
mod pe;
mod pointers;
mod relocatable;
mod relocation;
mod roles;
mod symbols;

use std::ops::Range;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use foldhash::HashSet;
use object::{Architecture, BinaryFormat, Object, ObjectKind, ObjectSection, SectionKind};

use crate::bytes;
use crate::model::{Place, Runtime};
pub use functions::Functions;
pub use imports::{Imports, TLS_DESCRIPTOR_FUNCTION};
use pointers::Pointers;
pub use roles::Role;

/// Linkers make one or two.
const MOST_CODE_SEGMENTS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cpu {
    X86_64,
    Aarch64,
}

pub struct Image<'a> {
    pub file: object::File<'a>,
    pub data: &'a [u8],
    /// `None` if the CPU is not supported. Only the sections are filled in then.
    pub cpu: Option<Cpu>,
    pub sections: Vec<Section<'a>>,
    pub imports: Imports<'a>,
    /// In the order in which they run.
    pub initializers: Vec<u64>,
    /// Sorted by address.
    regions: Vec<Region<'a>>,
    pointers: Pointers<'a>,
    /// The GOT's sections, which are writable for the loader's sake alone.
    offset_tables: Vec<Section<'a>>,
    eh_frame_hdr: Option<u64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub address: u64,
    /// As the file holds them; empty if it holds none.
    pub bytes: &'a [u8],
    index: object::SectionIndex,
}

impl Section<'_> {
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.bytes.len() as u64
    }
}

struct Region<'a> {
    address: u64,
    /// Memory past the end of `bytes` is zero.
    size: u64,
    bytes: &'a [u8],
    writable: bool,
    executable: bool,
    /// For an object file: the section, and its bytes once they have been relocated.
    relocated: Option<(object::SectionIndex, OnceLock<Vec<u8>>)>,
}

impl<'a> Image<'a> {
    /// Reads the headers and the section table, which is all that most files need.
    pub fn open(data: &'a [u8]) -> Result<Self> {
        let file = object::File::parse(data).context("cannot read its headers")?;
        let cpu = match file.architecture() {
            Architecture::X86_64 => Some(Cpu::X86_64),
            Architecture::Aarch64 if file.is_little_endian() => Some(Cpu::Aarch64),
            _ => None,
        };
        let mut sections = Vec::new();
        for section in file.sections() {
            let name = section.name_bytes().context("cannot read its section names")?;
            let Ok(bytes) = section.data() else {
                bail!("is cut short: section {} lies past its end", crate::text::lossy(name));
            };
            sections.push(Section { name, address: section.address(), bytes, index: section.index() });
        }
        let (imports, initializers, regions, pointers, offset_tables) = Default::default();
        Ok(Self {
            file,
            data,
            cpu,
            sections,
            imports,
            initializers,
            regions,
            pointers,
            offset_tables,
            eh_frame_hdr: None,
        })
    }

    /// Whether a section or an import points to GPU code. If not, the rest need not be loaded.
    pub fn may_hold_gpu_code(&self) -> bool {
        let stored = || self.sections.iter().filter(|section| !section.bytes.is_empty());
        let names_the_runtime = |section: &Section| {
            section.name == if self.is_linked() { &b".dynstr"[..] } else { b".strtab" }
                && bytes::contains(section.bytes, b"RegisterFatBinary\0")
        };
        self.sections.is_empty()
            || roles::SECTIONS.iter().any(|(name, ..)| self.sections_named(name).next().is_some())
            || stored().any(names_the_runtime)
            || (self.file.format() == BinaryFormat::Pe && self.cpu.is_some() && pe::imports_the_runtime(self))
    }

    /// Lays the file out in memory.
    pub fn load(&mut self) -> Result<()> {
        match self.file.format() {
            _ if !self.is_linked() => relocatable::load(self)?,
            _ if self.cpu.is_none() => {}
            BinaryFormat::Pe => pe::load(self)?,
            _ => elf::load(self)?,
        }
        Ok(())
    }

    fn sort_regions(&mut self) {
        self.regions.sort_by_key(|region| region.address);
    }

    pub fn is_linked(&self) -> bool {
        self.file.kind() != ObjectKind::Relocatable
    }

    pub fn is_windows(&self) -> bool {
        self.file.format() != BinaryFormat::Elf
    }

    /// A PE file does not say where its initializers are: `initializers` then holds every
    /// pointer to code.
    pub fn initializers_are_guessed(&self) -> bool {
        self.file.format() == BinaryFormat::Pe
    }

    pub fn sections_named(&self, start: &str) -> impl Iterator<Item = &Section<'a>> {
        let wanted =
            move |section: &&Section| section.name.starts_with(start.as_bytes()) && !section.bytes.is_empty();
        self.sections.iter().filter(wanted)
    }

    /// Each with its runtime, where its name tells that.
    pub fn sections_for(&self, role: Role) -> impl Iterator<Item = (&Section<'a>, Option<Runtime>)> {
        let names = roles::SECTIONS.iter().filter(move |(_, own, _)| *own == role);
        names.flat_map(|(name, _, runtime)| self.sections_named(name).map(|section| (section, *runtime)))
    }

    pub fn has(&self, role: Role) -> bool {
        self.sections_for(role).next().is_some()
    }

    /// Each piece of the file that is loaded, with its address.
    pub fn loaded(&self) -> impl Iterator<Item = (u64, &'a [u8])> {
        self.regions.iter().map(|region| (region.address, region.bytes))
    }

    fn region(&self, address: u64) -> Option<&Region<'a>> {
        let after = self.regions.partition_point(|region| region.address <= address);
        self.regions[..after].last().filter(|region| address - region.address < region.size)
    }

    fn relocated<'s>(&'s self, region: &'s Region) -> &'s [u8] {
        match &region.relocated {
            Some((index, cell)) => {
                cell.get_or_init(|| relocatable::relocate(self, *index, region.bytes.to_vec()))
            }
            None => region.bytes,
        }
    }

    pub fn is_loaded(&self, address: u64) -> bool {
        self.region(address).is_some()
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.region(address).is_some_and(|region| region.executable)
    }

    pub fn is_read_only(&self, address: u64) -> bool {
        self.region(address).is_some_and(|region| !region.writable)
    }

    /// The file's own bytes from `address` to the end of their section or segment.
    pub fn stored(&self, address: u64) -> Option<&'a [u8]> {
        let region = self.region(address)?;
        bytes::tail(region.bytes, address - region.address).filter(|rest| !rest.is_empty())
    }

    pub fn string(&self, address: u64) -> Option<&'a [u8]> {
        bytes::c_string(self.stored(address)?, 0)
    }

    /// The executable region around `address`: where it starts, and its relocated bytes.
    pub fn code(&self, address: u64) -> Option<(u64, &[u8])> {
        let region = self.region(address).filter(|region| region.executable)?;
        Some((region.address, self.relocated(region)))
    }

    /// The value of `size` bytes, 8 at most, once the image is loaded.
    pub fn read(&self, address: u64, size: usize) -> Option<u64> {
        if size == size_of::<u64>()
            && let Some(pointer) = self.pointers.at(address)
        {
            return Some(pointer);
        }
        let region = self.region(address)?;
        let stored = bytes::tail(self.relocated(region), address - region.address).unwrap_or_default();
        let (mut value, length) = ([0; 8], size.min(stored.len()));
        value[..length].copy_from_slice(&stored[..length]);
        Some(u64::from_le_bytes(value))
    }

    pub fn pointer(&self, address: u64) -> Option<u64> {
        self.read(address, 8)
    }

    /// A pointer that only the loader writes, such as a GOT slot's, as against a variable's first value.
    pub fn linked_pointer(&self, address: u64) -> Option<u64> {
        let is_fixed = self.region(address).is_none_or(|region| !region.writable)
            || self.offset_tables.iter().any(|section| section.holds(address));
        if is_fixed {
            return self.pointer(address);
        }
        // Where no section says which slots are the loader's, those that hold an import are.
        let unsure = self.offset_tables.is_empty().then(|| self.pointer(address)).flatten();
        unsure.filter(|target| self.imports.name_at(*target).is_some())
    }

    /// The slots in which the loader stores one of `addresses`, each with that address.
    pub fn slots_holding(&self, addresses: &HashSet<u64>) -> Vec<(u64, u64)> {
        let is_wanted = |(_, target): &(u64, u64)| addresses.contains(target);
        if addresses.iter().all(|address| self.imports.name_at(*address).is_some()) {
            self.pointers.listed().filter(is_wanted).collect()
        } else {
            self.pointers.iter().filter(is_wanted).collect()
        }
    }

    /// The stretches of code, without the procedure linkage tables.
    pub fn code_ranges(&self) -> Vec<Range<u64>> {
        let span = |address: u64, bytes: &[u8]| address..address.saturating_add(bytes.len() as u64);
        if self.sections.is_empty() {
            let regions = self.regions.iter().filter(|region| region.executable).take(MOST_CODE_SEGMENTS);
            return regions.map(|region| span(region.address, region.bytes)).collect();
        }
        let is_code = |section: &&Section| {
            self.file.section_by_index(section.index).is_ok_and(|own| own.kind() == SectionKind::Text)
                && !section.name.starts_with(b".plt")
        };
        self.up_to_the_files_size(self.sections.iter().filter(is_code))
            .map(|section| span(section.address, section.bytes))
            .collect()
    }

    pub fn procedure_linkage_tables(&self) -> impl Iterator<Item = &Section<'a>> {
        self.up_to_the_files_size(self.sections_named(".plt"))
    }

    /// Sections can overlap without end, though no linker's do.
    fn up_to_the_files_size<'s>(
        &self,
        sections: impl Iterator<Item = &'s Section<'a>>,
    ) -> impl Iterator<Item = &'s Section<'a>>
    where
        'a: 's,
    {
        sections.scan(self.data.len(), |left, section| {
            *left = left.checked_sub(section.bytes.len())?;
            Some(section)
        })
    }

    /// An address in code, as a disassembler would give it.
    pub fn place(&self, address: u64) -> Place<'a> {
        let relocated = self.region(address).and_then(|region| region.relocated.as_ref());
        match relocated.and_then(|(index, _)| self.section(*index)) {
            Some(section) => Place { section: Some(section.name), offset: address - section.address },
            None => Place { section: None, offset: address },
        }
    }

    /// Applies an object file's relocations to a copy of one section, such as debug info.
    pub fn relocate(&self, section: object::SectionIndex, bytes: Vec<u8>) -> Vec<u8> {
        relocatable::relocate(self, section, bytes)
    }

    fn section(&self, index: object::SectionIndex) -> Option<&Section<'a>> {
        // Both formats number sections from 1, without gaps.
        self.sections.get(index.0.checked_sub(1)?)
    }

    fn section_address(&self, index: object::SectionIndex) -> Option<u64> {
        self.section(index).map(|section| section.address)
    }
}
