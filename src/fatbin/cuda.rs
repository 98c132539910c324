//! CUDA's fat binary container. NVIDIA does not document it; `docs/architecture.md` lists the
//! fields that were checked against nvcc's output.

use anyhow::{Context, Result, ensure};

use super::{Entry, MOST_ENTRIES};
use crate::bytes;
use crate::gap::{Gap, GapKind};
use crate::gpu::Target;
use crate::inflate::{Codec, Packed};

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();

const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LTO_IR: u16 = 8;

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
    let extent =
        bytes::u16_at(data, 6).map(u64::from).zip(bytes::u64_at(data, 8)).filter(|(header, _)| *header >= 16);
    let (header, size) = extent.context("the CUDA fat binary's header is cut short")?;
    let mut rest = bytes::slice(data, header, size)
        .with_context(|| format!("the CUDA fat binary is cut short: it declares {size} bytes"))?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (entry, after) = entry(rest)
            .with_context(|| format!("entry {} of the CUDA fat binary is cut short", entries.len() + 1))?;
        entries.push(entry);
        rest = after;
        ensure!(
            entries.len() <= MOST_ENTRIES,
            Gap::new(GapKind::Limit, format!("the fat binary has over {MOST_ENTRIES} entries, the limit"))
        );
    }
    Ok((entries, header + size))
}

fn entry(data: &[u8]) -> Option<(Entry<'_>, &[u8])> {
    let (kind, header) = (bytes::u16_at(data, 0)?, u64::from(bytes::u32_at(data, 4)?));
    let payload = bytes::slice(data, header, bytes::u64_at(data, 8)?).filter(|_| header >= 48)?;
    let flags = bytes::u64_at(data, 40)?;
    let codecs = [(ZSTD, Codec::Zstd), (LZ4, Codec::Lz4), (ZLIB, Codec::Zlib)];
    let block = match codecs.into_iter().find(|(flag, _)| flags & flag != 0) {
        Some((_, codec)) => Packed {
            bytes: bytes::slice(payload, 0, bytes::u32_at(data, 16)?.into())?,
            packing: Some((codec, bytes::u64_at(data, 56)?)),
        },
        None => Packed::plain(payload),
    };
    let (prefix, unsupported) = match kind {
        CUBIN => ("sm", None),
        PTX => ("compute", None),
        LTO_IR => ("lto", Some("LTO IR cannot be read")),
        _ => ("other", Some("this kind of fat binary entry is not known")),
    };
    let suffix = if flags & EXACT_GPU != 0 {
        "a"
    } else if flags & GPU_FAMILY != 0 {
        "f"
    } else {
        ""
    };
    let target = Target::new(&format!("{prefix}_{}{suffix}", bytes::u32_at(data, 28)?));
    Some((
        Entry { unsupported, ..Entry::new(target, block) },
        bytes::tail(data, header + payload.len() as u64)?,
    ))
}

/// A device link yields cubins alone. For any other GPU the driver compiles the PTX of each
/// relocatable container and links that, so a PTX target exists where every part can serve it.
pub fn linked_entries<'a>(linked: &'a [u8], parts: &[&'a [u8]]) -> Result<(Vec<Entry<'a>>, u64)> {
    let (mut all, mut size) = entries(linked)?;
    let mut offered = Vec::new();
    for part in parts {
        let (mut listed, length) = entries(part)?;
        size += length;
        listed.retain(|entry| entry.target.compiles_at_load());
        offered.push(listed);
    }
    let number = |target: &Target| target.capability().map(|capability| capability.number);
    for target in Target::sorted(offered.iter().flatten().map(|entry| &entry.target)) {
        let serves = |entry: &&Entry| {
            let portable = entry.target.capability().is_some_and(|capability| capability.suffix.is_none());
            entry.target == target || (portable && number(&entry.target) <= number(&target))
        };
        let best = offered.iter().map(|listed| {
            listed.iter().filter(serves).max_by_key(|entry| (number(&entry.target), entry.target == target))
        });
        if let Some(pieces) =
            best.collect::<Option<Vec<&Entry>>>().filter(|_| all.iter().all(|entry| entry.target != target))
        {
            all.extend(pieces.into_iter().map(|piece| Entry {
                target: target.clone(),
                is_part: true,
                ..piece.clone()
            }));
        }
    }
    Ok((all, size))
}
