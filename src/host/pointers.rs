//! The pointers that the loader stores, by their places. A library can have a million, so most are
//! looked up in its own tables when they are asked for.

use object::LittleEndian as LE;
use object::elf::{self, Rela64, Sym64};

use crate::bytes;

const POINTER_SIZE: u64 = 8;
const MOST_CELLS_PER_POINTER: u64 = 16;

#[derive(Default)]
pub struct Pointers<'a> {
    /// Relative relocations in the order of their places.
    relative: &'a [Rela64<LE>],
    to_symbols: SymbolGrid<'a>,
    /// The others' places and values.
    listed: Vec<(u64, u64)>,
}

/// The pointers to a file's own symbols, with a cell for each aligned place. Linkers order these by
/// symbol, and filling a grid is several times faster than sorting them by place.
#[derive(Default)]
struct SymbolGrid<'a> {
    start: u64,
    /// Each is the number of one of `symbols`, or zero.
    cells: Vec<u32>,
    symbols: &'a [Sym64<LE>],
}

impl SymbolGrid<'_> {
    fn index(&self, place: u64) -> Option<usize> {
        let offset = place.checked_sub(self.start).filter(|offset| offset.is_multiple_of(POINTER_SIZE))?;
        usize::try_from(offset / POINTER_SIZE).ok().filter(|index| *index < self.cells.len())
    }

    fn pointer_in(&self, index: usize) -> Option<u64> {
        let number = Some(self.cells[index]).filter(|number| *number != 0)?;
        Some(untagged(self.symbols.get(number as usize)?.st_value.get(LE)))
    }

    fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        let place = |index: usize| self.start + index as u64 * POINTER_SIZE;
        (0..self.cells.len()).filter_map(move |index| Some((place(index), self.pointer_in(index)?)))
    }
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

    /// Makes room for pointers to `symbols` at these places, if they lie close together.
    pub fn expect(&mut self, places: impl Iterator<Item = u64>, symbols: &'a [Sym64<LE>]) {
        let (lowest, highest, count) = places.fold((u64::MAX, 0, 0), |(lowest, highest, count), place| {
            (place.min(lowest), place.max(highest), count + 1)
        });
        let cells = highest.saturating_sub(lowest) / POINTER_SIZE + 1;
        if cells <= count * MOST_CELLS_PER_POINTER {
            let start = lowest - lowest % POINTER_SIZE;
            self.to_symbols = SymbolGrid { start, cells: vec![0; cells as usize], symbols };
        }
    }

    /// Takes a pointer to a defined symbol, and says whether there was room for it.
    pub fn add_symbol(&mut self, place: u64, number: u32) -> bool {
        let index = self.to_symbols.index(place).filter(|_| number != 0);
        index.inspect(|index| self.to_symbols.cells[*index] = number).is_some()
    }

    /// Takes all the others, each a place and a value.
    pub fn list(&mut self, mut pointers: Vec<(u64, u64)>) {
        pointers.sort_unstable_by_key(|(place, _)| *place);
        self.listed = pointers;
    }

    pub fn at(&self, place: u64) -> Option<u64> {
        let to_symbol = self.to_symbols.index(place).and_then(|index| self.to_symbols.pointer_in(index));
        to_symbol
            .or_else(|| search(&self.listed, place, |pointer| *pointer))
            .or_else(|| search(self.relative, place, of_relative))
    }

    /// Among them are all that lead to imports.
    pub fn listed(&self) -> impl Iterator<Item = (u64, u64)> {
        self.listed.iter().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.relative.iter().map(of_relative).chain(self.to_symbols.iter()).chain(self.listed())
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

    #[test]
    fn the_grid_gives_what_a_list_would() {
        let mut random = fastrand::Rng::with_seed(3);
        let table: Vec<u8> = (0..50 * size_of::<Sym64<LE>>()).map(|_| random.u8(..)).collect();
        let (symbols, _) = object::slice_from_bytes::<Sym64<LE>>(&table, 50).unwrap();
        let mut in_grid = 0;
        for _ in 0..300 {
            let (start, spread) = (random.u64(..1 << 40), 1 << random.u32(4..14));
            let any = |_| (start + random.u64(..spread) / 4 * 4, random.u32(..50));
            let entries: std::collections::BTreeMap<u64, u32> = (0..20).map(any).collect();
            let value = |number: u32| untagged(symbols[number as usize].st_value.get(LE));
            let mut pointers = Pointers::default();
            pointers.expect(entries.keys().copied(), symbols);
            let rest = entries.iter().filter(|(place, number)| !pointers.add_symbol(**place, **number));
            let rest = Vec::from_iter(rest.map(|(place, number)| (*place, value(*number))));
            in_grid += entries.len() - rest.len();
            pointers.list(rest);

            let mut all = Vec::from_iter(pointers.iter());
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(entries.iter().map(|(place, number)| (*place, value(*number)))));
            for place in entries.keys().flat_map(|place| [place.wrapping_sub(8), *place, place + 1]) {
                assert_eq!(pointers.at(place), entries.get(&place).copied().map(value));
            }
        }
        assert!(in_grid > 100);
    }
}
