//! The pointers that the loader stores, by their places.

use object::LittleEndian as LE;
use object::elf::{self, Rela64};

use crate::bytes;

#[derive(Default)]
pub struct Pointers<'a> {
    /// Relative relocations in the order of their places. A library can have a million, so they
    /// are read where they lie.
    relative: &'a [Rela64<LE>],
    /// The others' places and values.
    listed: Vec<(u64, u64)>,
}

impl<'a> Pointers<'a> {
    /// Takes the relative relocations that start an ELF file's table in order, as linkers write them.
    /// Gives the rest of the table.
    pub fn take_relative(&mut self, table: &'a [u8]) -> &'a [u8] {
        let count = table.len() / size_of::<Rela64<LE>>();
        let Ok((entries, _)) = object::slice_from_bytes::<Rela64<LE>>(table, count) else { return table };
        let mut latest = None;
        let continues_the_run = |entry: &&Rela64<LE>| {
            let place = entry.r_offset.get(LE);
            matches!(entry.r_type(LE, false), elf::R_X86_64_RELATIVE | elf::R_AARCH64_RELATIVE)
                && latest.replace(place) < Some(place)
        };
        self.relative = &entries[..entries.iter().take_while(continues_the_run).count()];
        &table[size_of_val(self.relative)..]
    }

    /// Each is a place and a value.
    pub fn list(&mut self, mut pointers: Vec<(u64, u64)>) {
        pointers.sort_unstable_by_key(|(place, _)| *place);
        self.listed = pointers;
    }

    pub fn at(&self, place: u64) -> Option<u64> {
        search(&self.listed, place, |pointer| *pointer).or_else(|| search(self.relative, place, of_relative))
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.relative.iter().map(of_relative).chain(self.listed.iter().copied())
    }
}

fn of_relative(entry: &Rela64<LE>) -> (u64, u64) {
    (entry.r_offset.get(LE), untagged(entry.r_addend.get(LE).cast_unsigned()))
}

fn search<T>(sorted: &[T], place: u64, pointer: impl Fn(&T) -> (u64, u64)) -> Option<u64> {
    let place_of = |entry: &T| pointer(entry).0;
    if !(place_of(sorted.first()?)..=place_of(sorted.last()?)).contains(&place) {
        return None;
    }
    Some(pointer(&sorted[sorted.binary_search_by_key(&place, place_of).ok()?]).1)
}

/// HWAddressSanitizer keeps a tag in the top byte of a variable's address, and the CPU ignores it.
pub fn untagged(pointer: u64) -> u64 {
    pointer & bytes::low_bits(56)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_relative_relocations_that_are_in_order_are_read_in_place() {
        const RELATIVE: u64 = 8;
        const ABSOLUTE: u64 = 1;
        for last in [[0x18, RELATIVE, 7], [0x30, ABSOLUTE, 7]] {
            let entries = [[0x10, RELATIVE, 5], [0x20, RELATIVE, 6], last];
            let table: Vec<u8> = entries.into_iter().flatten().flat_map(u64::to_le_bytes).collect();
            let mut pointers = Pointers::default();
            assert_eq!(pointers.take_relative(&table), &table[48..]);
            assert_eq!([0x10, 0x20, last[0]].map(|place| pointers.at(place)), [Some(5), Some(6), None]);
        }
    }
}
