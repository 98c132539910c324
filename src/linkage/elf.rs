//! An ELF file's dynamic table, found through its program headers as `ld.so` finds it.

use foldhash::HashMap;
use goblin::container::Ctx;
use goblin::elf::dynamic::{DF_SYMBOLIC, DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, DT_SYMBOLIC, Dynamic};
use goblin::elf::{Elf, ProgramHeader};
use object::elf::{self, FileHeader64, Rel64, Rela64, Sym64, Verdaux, Verdef, Vernaux, Verneed};
use object::read::elf::{GnuHashTable, HashTable, Sym};
use object::{Endianness, Pod};

use super::{MOST_ENTRIES, library_name};
use crate::bytes;
use crate::model::Linkage;

pub struct DynamicFile<'a> {
    file: &'a [u8],
    endian: Endianness,
    /// Its `info` has file offsets where the table has addresses.
    dynamic: Dynamic,
}

pub struct DynamicSymbol {
    pub index: u32,
    /// For [`DynamicFile::string`].
    pub name: u64,
    /// `None` for an import.
    pub address: Option<u64>,
    /// Other files can bind to it.
    pub is_visible: bool,
    /// The file itself binds to no other definition.
    pub is_protected: bool,
}

/// The top bit of a version's number only hides it from the static linker.
const VERSION_NUMBER: u16 = 0x7fff;
/// The numbers below stand for no version.
const FIRST_VERSION: u16 = 2;

impl<'a> DynamicFile<'a> {
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let header = Elf::parse_header(file).ok()?;
        let context = Ctx::new(header.container().ok()?, header.endianness().ok()?);
        let offset = usize::try_from(header.e_phoff).ok()?;
        let segments = ProgramHeader::parse(file, offset, header.e_phnum.into(), context).ok()?;
        let dynamic = Dynamic::parse(file, &segments, context).ok()??;
        let endian = if context.is_little_endian() { Endianness::Little } else { Endianness::Big };
        Some(Self { file, endian, dynamic })
    }

    pub fn linkage(&self) -> Linkage {
        let run_path = self.strings(DT_RUNPATH).next().or_else(|| self.strings(DT_RPATH).next());
        Linkage {
            soname: self.strings(DT_SONAME).next(),
            needed: self.strings(DT_NEEDED).collect(),
            needed_versions: self.needed_versions().filter_map(|(_, name)| library_name(name)).collect(),
            run_paths: run_path.iter().flat_map(|list| list.split(':')).map(String::from).collect(),
        }
    }

    pub fn string(&self, offset: u64) -> Option<&'a [u8]> {
        bytes::c_string(self.file, offset.checked_add(self.dynamic.info.strtab as u64)?)
    }

    fn strings(&self, tag: u64) -> impl Iterator<Item = String> {
        let entries = self.dynamic.dyns.iter().filter(move |entry| entry.d_tag == tag);
        entries.take(MOST_ENTRIES).filter_map(|entry| library_name(self.string(entry.d_val)?))
    }

    fn record<T: Pod>(&self, offset: u64) -> Option<&'a T> {
        Some(object::from_bytes(bytes::tail(self.file, offset)?).ok()?.0)
    }

    /// Records of which each says how far it is to the next.
    fn chain<T: Pod>(&self, first: u64, step: impl Fn(&T) -> u32) -> impl Iterator<Item = (u64, &'a T)> {
        let at = |offset: u64| Some((offset, self.record::<T>(offset)?));
        let next = move |(offset, record): &(u64, &T)| match step(record) {
            0 => None,
            distance => at(offset + u64::from(distance)),
        };
        std::iter::successors(at(first), next)
    }

    /// As many of them as lie in the file.
    fn table<T: Pod>(&self, offset: usize, count: usize) -> &'a [T] {
        let rest = self.file.get(offset..).unwrap_or_default();
        object::slice_from_bytes(rest, count.min(rest.len() / size_of::<T>())).map_or(&[], |(table, _)| table)
    }

    /// Each one's number and name.
    fn needed_versions(&self) -> impl Iterator<Item = (u16, &'a [u8])> {
        let (info, endian) = (&self.dynamic.info, self.endian);
        let libraries = self.chain(info.verneed, move |library: &Verneed<_>| library.vn_next.get(endian));
        let versions =
            libraries.take(MOST_ENTRIES.min(info.verneednum as usize)).flat_map(move |(at, library)| {
                let first = at + u64::from(library.vn_aux.get(endian));
                let versions = self.chain(first, move |version: &Vernaux<_>| version.vna_next.get(endian));
                versions.take(library.vn_cnt.get(endian).into())
            });
        versions.take(MOST_ENTRIES).filter_map(move |(_, version)| {
            Some((version.vna_other.get(endian).0, self.string(version.vna_name.get(endian).into())?))
        })
    }

    /// The versions that it needs or defines, by number.
    pub fn version_names(&self) -> HashMap<u16, &'a [u8]> {
        let (info, endian) = (&self.dynamic.info, self.endian);
        let versions = self.chain(info.verdef, |version: &Verdef<_>| version.vd_next.get(endian));
        let defined = versions.take(MOST_ENTRIES.min(info.verdefnum as usize)).filter_map(|(at, version)| {
            let names: &Verdaux<_> = self.record(at + u64::from(version.vd_aux.get(endian)))?;
            Some((version.vd_ndx.get(endian).0, self.string(names.vda_name.get(endian).into())?))
        });
        defined.chain(self.needed_versions()).filter(|(number, _)| *number >= FIRST_VERSION).collect()
    }

    pub fn version_of(&self, symbol: u32) -> u16 {
        let table = Some(self.dynamic.info.versym).filter(|offset| *offset != 0);
        let number =
            table.and_then(|table| bytes::u16_at(bytes::tail(self.file, table)?, 2 * u64::from(symbol)));
        number.unwrap_or(0) & VERSION_NUMBER
    }

    /// Only the hash table says how many symbols there are.
    fn symbol_count(&self) -> Option<u32> {
        type Header = FileHeader64<Endianness>;
        let (info, endian) = (&self.dynamic.info, self.endian);
        match info.gnu_hash {
            Some(at) => GnuHashTable::<Header>::parse(endian, bytes::tail(self.file, at)?)
                .ok()?
                .symbol_table_length(endian),
            None => Some(
                HashTable::<Header>::parse(endian, bytes::tail(self.file, info.hash?)?)
                    .ok()?
                    .symbol_table_length(),
            ),
        }
    }

    /// For 64-bit files, as are all whose registrations can be read.
    pub fn symbols(&self) -> impl Iterator<Item = DynamicSymbol> {
        let endian = self.endian;
        let table =
            self.table::<Sym64<_>>(self.dynamic.info.symtab, self.symbol_count().unwrap_or(0) as usize);
        table.iter().zip(0..).map(move |(symbol, index)| DynamicSymbol {
            index,
            name: symbol.st_name(endian).into(),
            address: (!symbol.is_undefined(endian)).then(|| symbol.st_value(endian)),
            is_visible: !symbol.is_local()
                && matches!(symbol.st_visibility(), elf::STV_DEFAULT | elf::STV_PROTECTED),
            is_protected: symbol.st_visibility() == elf::STV_PROTECTED,
        })
    }

    /// The symbol of each relocation outside the table of calls.
    pub fn symbols_with_address_taken(&self) -> impl Iterator<Item = u32> {
        let (info, endian) = (&self.dynamic.info, self.endian);
        let explicit = self.table::<Rela64<_>>(info.rela, info.relasz / size_of::<Rela64<Endianness>>());
        let implicit = self.table::<Rel64<_>>(info.rel, info.relsz / size_of::<Rel64<Endianness>>());
        // The relative ones come first, and have no symbol.
        let explicit = explicit.iter().skip(info.relacount).map(move |entry| entry.r_sym(endian, false));
        explicit.chain(implicit.iter().map(move |entry| entry.r_sym(endian)))
    }

    /// Whether it looks for each symbol in itself first.
    pub fn is_symbolic(&self) -> bool {
        self.dynamic.info.flags & DF_SYMBOLIC != 0
            || self.dynamic.dyns.iter().any(|entry| entry.d_tag == DT_SYMBOLIC)
    }
}

#[cfg(test)]
mod tests {
    use goblin::elf::dynamic::DynamicInfo;

    use super::*;

    #[test]
    fn a_table_of_versions_outside_the_file_gives_no_version() {
        let with_table_at = |versym| DynamicFile {
            file: &[7, 0, 0, 0, 3, 0x80],
            endian: Endianness::Little,
            dynamic: Dynamic { dyns: Vec::new(), info: DynamicInfo { versym, ..DynamicInfo::default() } },
        };
        assert_eq!(with_table_at(2).version_of(1), 3);
        assert_eq!(with_table_at(u64::MAX - 1).version_of(1), 0);
    }
}
