//! Where functions start. Stripped files still say so, in the tables for unwinding the stack.
//!
//! A function without an entry counts as the tail of the one before it.

use std::ops::Range;

use object::read::pe::PeFile64;
use object::{Object, ObjectSymbol, SymbolKind, pe};

use super::{Cpu, Image};
use crate::bytes::{self, sign_extend};

/// Version 1, and the encodings that every linker picks: a count and pairs of 32-bit offsets.
const EH_FRAME_HDR_START: &[u8] = &[1, 0x1b, 0x03, 0x3b];
const EH_FRAME_HDR_COUNT: u64 = 8;
const EH_FRAME_HDR_TABLE: u64 = 12;

pub struct Functions<'i, 'a> {
    image: &'i Image<'a>,
    starts: Starts<'a>,
}

/// Sorted.
enum Starts<'a> {
    /// Read in place, since a library can have a million. Each entry starts with a distance from `base`.
    EhFrameHdr {
        entries: &'a [[u8; 8]],
        base: u64,
    },
    Listed(Vec<u64>),
}

impl Starts<'_> {
    fn get(&self, index: usize) -> Option<u64> {
        match self {
            Self::EhFrameHdr { entries, base } => start_in(entries.get(index)?, *base),
            Self::Listed(starts) => starts.get(index).copied(),
        }
    }

    fn count_before(&self, address: u64) -> usize {
        match self {
            Self::EhFrameHdr { entries, base } => {
                entries.partition_point(|entry| start_in(entry, *base) < Some(address))
            }
            Self::Listed(starts) => starts.partition_point(|start| *start < address),
        }
    }
}

impl<'i, 'a> Functions<'i, 'a> {
    pub fn of(image: &'i Image<'a>) -> Self {
        let starts = from_eh_frame_hdr(image).unwrap_or_else(|| {
            let mut listed = from_exception_table(image).unwrap_or_else(|| from_symbols(image));
            listed.sort_unstable();
            Starts::Listed(listed)
        });
        Self { image, starts }
    }

    /// `None` if `address` is not in code.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        let region = self.image.region(address).filter(|region| region.executable)?;
        let region_end = region.address.saturating_add(region.bytes.len() as u64);
        let next = self.starts.count_before(address.checked_add(1)?);
        let start = next.checked_sub(1).and_then(|own| self.starts.get(own));
        let start = start.map_or(region.address, |start| region.address.max(start));
        let end = self.starts.get(next).map_or(region_end, |end| region_end.min(end));
        // A damaged table may be out of order.
        Some(start..end).filter(|function| function.contains(&address))
    }

    pub fn starting_in(&self, range: Range<u64>) -> impl Iterator<Item = u64> {
        let onward = (self.starts.count_before(range.start)..).map_while(|index| self.starts.get(index));
        onward.take_while(move |start| range.contains(start))
    }
}

/// The first 32 bits of a table's entry are a function's distance from `base`.
fn start_in(entry: &[u8], base: u64) -> Option<u64> {
    Some(base.wrapping_add(sign_extend(bytes::u32_at(entry, 0)?.into(), 32)))
}

fn from_eh_frame_hdr<'a>(image: &Image<'a>) -> Option<Starts<'a>> {
    let base = image.eh_frame_hdr?;
    let header = image.stored(base).filter(|header| header.starts_with(EH_FRAME_HDR_START))?;
    let count = usize::try_from(bytes::u32_at(header, EH_FRAME_HDR_COUNT)?).ok()?;
    let (entries, _) = bytes::tail(header, EH_FRAME_HDR_TABLE)?.as_chunks();
    Some(Starts::EhFrameHdr { entries: entries.get(..count)?, base })
}

fn from_exception_table(image: &Image) -> Option<Vec<u64>> {
    let file = PeFile64::parse(image.data).ok()?;
    let directory = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION)?;
    let table = directory.data(image.data, &file.section_table()).ok()?;
    let entry_size = match image.cpu? {
        Cpu::X86_64 => 12,
        Cpu::Aarch64 => 8,
    };
    table.chunks_exact(entry_size).map(|entry| start_in(entry, file.relative_address_base())).collect()
}

fn from_symbols(image: &Image) -> Vec<u64> {
    let functions = image.file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    functions.filter_map(|symbol| image.symbol_address(&symbol)).collect()
}
