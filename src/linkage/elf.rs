//! An ELF file's dynamic table, found through its program headers as `ld.so` finds it.

use goblin::container::Ctx;
use goblin::elf::dynamic::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME, Dynamic};
use goblin::elf::{Elf, ProgramHeader};
use object::elf::{Vernaux, Verneed};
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
            needed_versions: self.needed_versions(),
            run_paths: run_path.iter().flat_map(|list| list.split(':')).map(String::from).collect(),
        }
    }

    fn string(&self, offset: u64) -> Option<&'a [u8]> {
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

    fn needed_versions(&self) -> Vec<String> {
        let (info, endian) = (&self.dynamic.info, self.endian);
        let libraries = self.chain(info.verneed, |library: &Verneed<_>| library.vn_next.get(endian));
        let versions =
            libraries.take(MOST_ENTRIES.min(info.verneednum as usize)).flat_map(|(at, library)| {
                let first = at + u64::from(library.vn_aux.get(endian));
                let versions = self.chain(first, |version: &Vernaux<_>| version.vna_next.get(endian));
                versions.take(library.vn_cnt.get(endian).into())
            });
        let names = versions.take(MOST_ENTRIES).map(|(_, version)| version.vna_name.get(endian));
        names.filter_map(|name| library_name(self.string(name.into())?)).collect()
    }
}
