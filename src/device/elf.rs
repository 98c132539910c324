//! What AMDGPU code objects and cubins share: both are little-endian 64-bit ELF files.

use std::mem::offset_of;

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{Crel, FileHeader, ProgramHeader, SectionHeader, SectionTable, SymbolTable};

use crate::bytes;

pub type Header = FileHeader64<LE>;
pub type Section = SectionHeader64<LE>;

/// `None` unless `data` starts with a whole ELF header.
pub fn header(data: &[u8]) -> Option<&Header> {
    let (header, _) = object::pod::from_bytes(data).ok()?;
    data.starts_with(b"\x7fELF").then_some(header)
}

/// It can be told from the first bytes of a header that is cut short.
pub fn machine(data: &[u8]) -> Option<elf::Machine> {
    let number = bytes::u16_at(data, offset_of!(Header, e_machine) as u64)?;
    data.starts_with(b"\x7fELF").then_some(elf::Machine(number))
}

pub fn flags(data: &[u8]) -> Option<u32> {
    bytes::u32_at(data, offset_of!(Header, e_flags) as u64)
}

pub fn os_abi(data: &[u8]) -> Option<u8> {
    data.get(offset_of!(elf::Ident, os_abi)).copied()
}

pub fn abi_version(data: &[u8]) -> Option<u8> {
    data.get(offset_of!(elf::Ident, abi_version)).copied()
}

pub struct DeviceElf<'a> {
    pub data: &'a [u8],
    pub header: &'a Header,
    pub sections: SectionTable<'a, Header>,
    /// `.symtab`; empty if there is none.
    pub symbols: SymbolTable<'a, Header>,
}

impl<'a> DeviceElf<'a> {
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let parse = || {
            let header = Header::parse(data)?;
            let sections = header.sections(header.endian()?, data)?;
            object::Result::Ok(Self {
                data,
                header,
                symbols: sections.symbols(LE, data, elf::SHT_SYMTAB)?,
                sections,
            })
        };
        parse().context("the code object is cut short or corrupt")
    }

    /// Where the furthest of its tables, segments and loaded or symbol sections ends.
    fn end(&self) -> u64 {
        let header = self.header;
        let tables = [
            (header.e_shoff(LE), (size_of::<Section>() * self.sections.len()) as u64),
            (
                header.e_phoff(LE),
                size_of::<elf::ProgramHeader64<LE>>() as u64 * u64::from(header.e_phnum(LE)),
            ),
        ];
        let segments = header
            .program_headers(LE, self.data)
            .unwrap_or_default()
            .iter()
            .map(|segment| segment.file_range(LE));
        // A cubin's shared and local memory sections have sizes but no bytes.
        let stored = self.sections.iter().filter(|section| section.sh_type(LE).0 < elf::SHT_LOOS);
        let extents = stored.filter_map(|section| section.file_range(LE)).chain(segments).chain(tables);
        extents
            .filter(|(_, size)| *size > 0)
            .map(|(offset, size)| offset.saturating_add(size))
            .fold(size_of::<Header>() as u64, u64::max)
    }

    pub fn check_extent(&self) -> Result<()> {
        let (end, length) = (self.end(), self.data.len());
        ensure!(end <= length as u64, "the code object is cut short: it needs {end} bytes and has {length}");
        Ok(())
    }

    pub fn without_trailer(&self) -> &'a [u8] {
        bytes::slice(self.data, 0, self.end()).unwrap_or(self.data)
    }

    pub fn name(&self, symbol: &Sym64<LE>) -> Result<&'a [u8]> {
        self.symbols.symbol_name(LE, symbol).context("a symbol's name lies outside its string table")
    }

    pub fn section(&self, name: &str) -> Option<(object::SectionIndex, &'a Section)> {
        self.sections.section_by_name(LE, name.as_bytes())
    }

    pub fn has_line_table(&self) -> bool {
        // A cubin has thousands of sections, nearly all of them loaded or of NVIDIA's own types.
        let is_plain = |section: &&Section| {
            section.sh_type(LE) == elf::SHT_PROGBITS && !section.sh_flags(LE).contains(elf::SHF_ALLOC)
        };
        self.sections
            .iter()
            .filter(is_plain)
            .any(|section| self.sections.section_name(LE, section) == Ok(b".debug_line"))
    }

    /// The entries of a REL or RELA section; none for any other.
    pub fn relocations(&self, section: &Section) -> Result<impl Iterator<Item = Crel> + use<'a>> {
        let implicit = section.rel(LE, self.data)?.map_or(&[][..], |(entries, _)| entries);
        let explicit = section.rela(LE, self.data)?.map_or(&[][..], |(entries, _)| entries);
        let implicit = implicit.iter().map(|entry| Crel::from_rel(entry, LE));
        Ok(implicit.chain(explicit.iter().map(|entry| Crel::from_rela(entry, LE, false))))
    }
}
