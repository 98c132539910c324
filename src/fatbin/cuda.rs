//! CUDA's fat binary container. NVIDIA does not document it; `docs/architecture.md` lists the
//! fields that were checked against nvcc's output.

use anyhow::{Context, Result, ensure};

use super::{Entry, MOST_ENTRIES};
use crate::bytes;
use crate::gap::{Gap, GapKind};
use crate::gpu::Target;
use crate::inflate::{Codec, Packed};

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();

/// Offsets in the container's header.
mod container {
    pub const HEADER_SIZE: u64 = 6;
    pub const ENTRIES_SIZE: u64 = 8;
    pub const SHORTEST_HEADER: u64 = 16;
}

/// Offsets in an entry's header.
mod field {
    pub const KIND: u64 = 0;
    pub const VERSION: u64 = 2;
    pub const HEADER_SIZE: u64 = 4;
    /// A member of a `-concat` entry has its place in the inflated stream here instead.
    pub const MEMBER_OFFSET: u64 = 4;
    pub const PAYLOAD_SIZE: u64 = 8;
    pub const COMPRESSED_SIZE: u64 = 16;
    pub const CAPABILITY: u64 = 28;
    pub const FLAGS: u64 = 40;
    pub const INFLATED_SIZE: u64 = 56;
    /// These two are in a `-concat` entry only.
    pub const MEMBER_COUNT: u64 = 64;
    pub const FIRST_MEMBER: u64 = 72;
}

const SHORTEST_ENTRY_HEADER: u64 = 48;
const SHORTEST_MEMBER_HEADER: u64 = 64;
const ALIGNMENT: u64 = 8;

const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LTO_IR: u16 = 8;
const TILE_IR: u16 = 0x80;
/// Several entries that `nvcc -concat` has compressed as one stream.
const CONCATENATED: u16 = 0x100;

const ZLIB: u64 = 0x1000;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const EXACT_GPU: u64 = 0x10_0000;
const GPU_FAMILY: u64 = 0x20_0000;

pub fn is_container(data: &[u8]) -> bool {
    data.starts_with(&MAGIC)
}

/// The entries and the container's length.
pub fn entries(data: &[u8]) -> Result<(Vec<Entry<'_>>, u64)> {
    ensure!(is_container(data), "the CUDA fat binary does not start with its magic");
    let header = bytes::u16_at(data, container::HEADER_SIZE).map(u64::from);
    let (header, size) = header
        .filter(|header| *header >= container::SHORTEST_HEADER)
        .zip(bytes::u64_at(data, container::ENTRIES_SIZE))
        .context("the CUDA fat binary's header is cut short")?;
    let mut rest = bytes::slice(data, header, size)
        .with_context(|| format!("the CUDA fat binary is cut short: it declares {size} bytes"))?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let number = entries.len() + 1;
        rest = add_entry(rest, &mut entries)
            .with_context(|| format!("entry {number} of the CUDA fat binary is cut short"))?;
        ensure!(
            entries.len() <= MOST_ENTRIES,
            Gap::new(GapKind::Limit, format!("the fat binary has over {MOST_ENTRIES} entries, the limit"))
        );
    }
    Ok((entries, header + size))
}

/// Gives what follows the entry.
fn add_entry<'a>(data: &'a [u8], entries: &mut Vec<Entry<'a>>) -> Option<&'a [u8]> {
    let header_size = u64::from(bytes::u32_at(data, field::HEADER_SIZE)?);
    let header = bytes::slice(data, 0, header_size).filter(|_| header_size >= SHORTEST_ENTRY_HEADER)?;
    let payload = bytes::slice(data, header_size, bytes::u64_at(header, field::PAYLOAD_SIZE)?)?;
    match bytes::u16_at(header, field::KIND)? {
        CONCATENATED => add_members(header, packed(header, payload)?, entries)?,
        // Its flags name a codec, but the stream is scrambled, and only NVIDIA's linker reads it.
        LTO_IR => entries.push(entry(header, Packed::plain(payload))?),
        _ => entries.push(entry(header, packed(header, payload)?)?),
    }
    bytes::tail(data, header_size + payload.len() as u64)
}

fn packed<'a>(header: &[u8], payload: &'a [u8]) -> Option<Packed<'a>> {
    let flags = bytes::u64_at(header, field::FLAGS)?;
    let codecs = [(ZSTD, Codec::Zstd), (LZ4, Codec::Lz4), (ZLIB, Codec::Zlib)];
    let Some((_, codec)) = codecs.into_iter().find(|(flag, _)| flags & flag != 0) else {
        return Some(Packed::plain(payload));
    };
    Some(Packed {
        bytes: bytes::slice(payload, 0, bytes::u32_at(header, field::COMPRESSED_SIZE)?.into())?,
        packing: Some((codec, bytes::u64_at(header, field::INFLATED_SIZE)?)),
    })
}

fn entry<'a>(header: &[u8], block: Packed<'a>) -> Option<Entry<'a>> {
    let (prefix, unsupported) = match bytes::u16_at(header, field::KIND)? {
        CUBIN => ("sm", None),
        PTX => ("compute", None),
        LTO_IR => ("lto", None),
        TILE_IR => ("tile", None),
        _ => ("other", Some("this kind of fat binary entry is not known")),
    };
    let flags = bytes::u64_at(header, field::FLAGS)?;
    let suffix = if flags & EXACT_GPU != 0 {
        "a"
    } else if flags & GPU_FAMILY != 0 {
        "f"
    } else {
        ""
    };
    let target = Target::new(&format!("{prefix}_{}{suffix}", bytes::u32_at(header, field::CAPABILITY)?));
    Some(Entry { unsupported, ..Entry::new(target, block) })
}

/// The header of a `-concat` entry holds an entry header for each member. Those are followed by
/// file names and options and do not state their own length, so the next one is known by its
/// version and by starting in the stream where the one before ends.
fn add_members<'a>(header: &[u8], stream: Packed<'a>, entries: &mut Vec<Entry<'a>>) -> Option<()> {
    let version = bytes::u16_at(header, field::VERSION)?;
    let offset_of = |member: &[u8]| bytes::u32_at(member, field::MEMBER_OFFSET).map(u64::from);
    let mut rest = bytes::tail(header, field::FIRST_MEMBER)?;
    let mut end = 0;
    for _ in 0..bytes::u32_at(header, field::MEMBER_COUNT)? {
        while bytes::u16_at(rest, field::VERSION)? != version || offset_of(rest)?.abs_diff(end) >= ALIGNMENT {
            rest = bytes::tail(rest, ALIGNMENT)?;
        }
        let start = offset_of(rest)?;
        end = start.checked_add(bytes::u64_at(rest, field::PAYLOAD_SIZE)?)?;
        entries.push(Entry { member: Some(start..end), ..entry(rest, stream)? });
        rest = bytes::tail(rest, SHORTEST_MEMBER_HEADER)?;
    }
    Some(())
}
