//! Where functions start. Stripped files still say so, in the tables for unwinding the stack.
//!
//! A function without an entry counts as the tail of the one before it.

use std::ops::Range;

use object::read::pe::PeFile64;
use object::{BinaryFormat, Object, ObjectSymbol, SymbolKind, pe};

use super::{Cpu, Image};
use crate::bytes::{self, sign_extend};

/// Version 1, and the encodings that every linker picks: a count and pairs of 32-bit offsets.
const EH_FRAME_HDR_START: &[u8] = &[1, 0x1b, 0x03, 0x3b];
const EH_FRAME_HDR_COUNT: u64 = 8;
const EH_FRAME_HDR_TABLE: u64 = 12;

pub struct Functions<'i, 'a> {
    image: &'i Image<'a>,
    /// Sorted.
    starts: Vec<u64>,
}

impl<'i, 'a> Functions<'i, 'a> {
    pub fn of(image: &'i Image<'a>) -> Self {
        let unwound = match image.file.format() {
            BinaryFormat::Pe => from_exception_table(image),
            _ => from_eh_frame_hdr(image),
        };
        let mut starts = unwound.unwrap_or_else(|| from_symbols(image));
        starts.sort_unstable();
        Self { image, starts }
    }

    /// `None` if `address` is not in code.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        let region = self.image.region(address).filter(|region| region.executable)?;
        let end = region.address.saturating_add(region.bytes.len() as u64);
        let (before, after) = self.starts.split_at(self.starts.partition_point(|start| *start <= address));
        let start = before.last().map_or(region.address, |start| region.address.max(*start));
        (address < end).then(|| start..after.first().map_or(end, |next| end.min(*next)))
    }

    pub fn starting_in(&self, range: &Range<u64>) -> &[u64] {
        let from = &self.starts[self.starts.partition_point(|start| *start < range.start)..];
        &from[..from.partition_point(|start| *start < range.end)]
    }
}

/// The first 32 bits of each entry in `table` are a function's distance from `base`.
fn starts_in(table: &[u8], entry_size: usize, base: u64) -> Vec<u64> {
    let distances = table.chunks_exact(entry_size).filter_map(|entry| bytes::u32_at(entry, 0));
    distances.map(|distance| base.wrapping_add(sign_extend(distance.into(), 32))).collect()
}

fn from_eh_frame_hdr(image: &Image) -> Option<Vec<u64>> {
    const ENTRY_SIZE: usize = 8;
    let address = image.eh_frame_hdr?;
    let header = image.stored(address).filter(|header| header.starts_with(EH_FRAME_HDR_START))?;
    let size = u64::from(bytes::u32_at(header, EH_FRAME_HDR_COUNT)?) * ENTRY_SIZE as u64;
    Some(starts_in(bytes::slice(header, EH_FRAME_HDR_TABLE, size)?, ENTRY_SIZE, address))
}

fn from_exception_table(image: &Image) -> Option<Vec<u64>> {
    let file = PeFile64::parse(image.data).ok()?;
    let directory = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION)?;
    let table = directory.data(image.data, &file.section_table()).ok()?;
    let entry_size = match image.cpu? {
        Cpu::X86_64 => 12,
        Cpu::Aarch64 => 8,
    };
    Some(starts_in(table, entry_size, file.relative_address_base()))
}

fn from_symbols(image: &Image) -> Vec<u64> {
    let functions = image.file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    functions.filter_map(|symbol| image.symbol_address(&symbol)).collect()
}
