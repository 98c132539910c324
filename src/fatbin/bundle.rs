//! Clang's offload bundles, plain and compressed.

use anyhow::{Context, Result, bail, ensure};

use super::{Entry, MOST_ENTRIES};
use crate::gap::{Gap, GapKind};
use crate::gpu::Target;
use crate::inflate::{Codec, Packed};
use crate::model::Container;
use crate::{bytes, text};

pub const MAGIC: &str = "__CLANG_OFFLOAD_BUNDLE__";
pub const COMPRESSED_MAGIC: &str = "CCOB";
/// A plain bundle has its magic, a count, and for each entry three numbers and then its ID.
const COUNT: u64 = MAGIC.len() as u64;
const FIRST_ENTRY: u64 = COUNT + 8;
const ENTRY_NUMBERS: u64 = 24;
const LONGEST_ID: u64 = 1024;
const CUT: &str = "the bundle is cut short in its header";

pub fn is_plain(data: &[u8]) -> bool {
    data.starts_with(MAGIC.as_bytes())
}

pub fn is_compressed(data: &[u8]) -> bool {
    // The version's high byte tells it from a text that happens to start with these letters.
    matches!(data, [b'C', b'C', b'O', b'B', _, 0, ..])
}

pub fn compressed(data: &[u8]) -> Result<(Container, Packed<'_>)> {
    let version = bytes::u16_at(data, 4).context(CUT)?;
    let narrow = |at| bytes::u32_at(data, at).map(u64::from).context(CUT);
    let wide = |at| bytes::u64_at(data, at).context(CUT);
    let (total, size, header) = match version {
        // Version 1 gives no length; its stream ends by itself.
        1 => (data.len() as u64, narrow(8)?, 20),
        2 => (narrow(8)?, narrow(12)?, 24),
        3 => (wide(8)?, wide(16)?, 32),
        0 => bail!("the compressed bundle has header version 0"),
        _ => bail!(Gap::new(
            GapKind::Format,
            format!("compressed bundle header version {version} is not supported")
        )),
    };
    let codec = match bytes::u16_at(data, 6).context(CUT)? {
        0 => Codec::Zlib,
        1 => Codec::Zstd,
        other => bail!("the compressed bundle names method {other}; expected 0 (zlib) or 1 (zstd)"),
    };
    let stream = total.checked_sub(header).and_then(|length| bytes::slice(data, header, length));
    let stream = stream.with_context(|| {
        format!("the compressed bundle declares {total} bytes, and {} are there", data.len())
    })?;
    let container = Container {
        codec: Some(codec),
        compressed_version: Some(version),
        stored_size: total,
        ..Container::default()
    };
    Ok((container, Packed { bytes: stream, packing: Some((codec, size)) }))
}

/// Version 1 does not state it, so its stream has to be followed to its end.
pub fn compressed_length(data: &[u8]) -> Result<u64> {
    let (container, block) = compressed(data)?;
    Ok(container.stored_size
        - if container.compressed_version == Some(1) { block.bytes_after_the_stream() } else { 0 })
}

/// The entries for GPUs, and the bundle's length.
pub fn entries(data: &[u8]) -> Result<(Vec<Entry<'_>>, u64)> {
    ensure!(is_plain(data), "the compressed bundle does not hold a bundle");
    let count = bytes::u64_at(data, COUNT).context(CUT)?;
    ensure!(
        count <= data.len() as u64 / ENTRY_NUMBERS,
        "the bundle declares {count} entries, more than it has room for"
    );
    let (mut entries, mut at, mut end) = (Vec::new(), FIRST_ENTRY, FIRST_ENTRY);
    for _ in 0..count {
        let field = |offset| bytes::u64_at(data, at + offset).context(CUT);
        let (offset, size, length) = (field(0)?, field(8)?, field(16)?);
        let id =
            bytes::slice(data, at + ENTRY_NUMBERS, length).filter(|_| length <= LONGEST_ID).context(CUT)?;
        at += ENTRY_NUMBERS + length;
        end = end.max(at);
        let Some(entry) = entry(id) else { continue };
        let target = &entry.target;
        let payload = bytes::slice(data, offset, size).with_context(|| {
            format!("the bundle is cut short: {target} takes {size} bytes from offset {offset}")
        })?;
        end = end.max(offset + size);
        entries.push(Entry { block: Packed::plain(payload), ..entry });
        ensure!(
            entries.len() <= MOST_ENTRIES,
            Gap::new(GapKind::Limit, format!("the bundle has over {MOST_ENTRIES} entries, the limit"))
        );
    }
    Ok((entries, end))
}

/// An entry without its bytes, or `None` for one that is not meant for HIP.
pub fn entry(id: &[u8]) -> Option<Entry<'_>> {
    let (target, unsupported) = match target_of(&text::lossy(id)) {
        Ok(target) => (target?, None),
        Err(reason) => (Target::new(&text::lossy(id)), Some(reason)),
    };
    Some(Entry { id, unsupported, ..Entry::new(target, Packed::plain(&[])) })
}

/// The target in an entry ID such as `hipv4-amdgcn-amd-amdhsa--gfx906:xnack-`, or `None` for an
/// entry that HIP skips. Processor names hold dashes and features end in one, so the ID is split
/// from the left.
fn target_of(id: &str) -> Result<Option<Target>, &'static str> {
    let id = id.trim_end_matches('\0');
    let fields: Vec<&str> = id.splitn(5, '-').collect();
    match fields[..] {
        ["host" | "openmp" | "sycl" | "cuda", ..] => Ok(None),
        ["hip" | "hipv4" | "hcc", cpu, "amd", "amdhsa", rest]
            if cpu == "amdgcn" || cpu == "spirv64" || cpu.starts_with("amdgpu") =>
        {
            let has_no_environment = rest.starts_with("gfx") || rest.starts_with("amdgcnspirv");
            let target =
                if has_no_environment { Some(rest) } else { rest.split_once('-').map(|(_, target)| target) };
            let target = target.filter(|target| !target.is_empty());
            Ok(Some(Target::new(target.ok_or("this entry ID names no GPU")?)))
        }
        // HIP for other vendors' GPUs, through OpenCL or Level Zero.
        ["hip" | "hipv4", "spirv64", ..] => Ok(Some(Target::new("spirv64"))),
        _ => Err("this entry ID is of no known form"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_id_gives_its_target() {
        for (id, expected) in [
            ("hipv4-amdgcn-amd-amdhsa--gfx906:sramecc+:xnack-", Some("gfx906:sramecc+:xnack-")),
            ("hip-amdgcn-amd-amdhsa-gfx1030\0", Some("gfx1030")),
            ("hcc-amdgcn-amd-amdhsa--gfx900", Some("gfx900")),
            ("hip-amdgcn-amd-amdhsa--gfx10-3-generic", Some("gfx10-3-generic")),
            ("hip-amdgpu9.0a-amd-amdhsa--gfx90a", Some("gfx90a")),
            ("hipv4-spirv64-amd-amdhsa-unknown-amdgcnspirv", Some("amdgcnspirv")),
            ("hipv4-amdgcn-amd-amdhsa--gfx9999-future", Some("gfx9999-future")),
            ("openmp-amdgcn-amd-amdhsa--gfx90a", None),
            ("host-x86_64-unknown-linux--", None),
        ] {
            assert_eq!(target_of(id).unwrap().as_ref().map(Target::as_str), expected, "{id}");
        }
        assert!(target_of("hipv4-amdgcn-amd-amdhsa-").is_err());
    }
}
