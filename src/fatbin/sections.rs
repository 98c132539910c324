//! Device code that is found by the name of its section, not through a wrapper.

use anyhow::{Context, Result, ensure};

use super::{Entry, Stored, bundle, cuda, listed};
use crate::gpu::Target;
use crate::host::{Image, Role};
use crate::inflate::Packed;
use crate::model::Runtime;
use crate::{bytes, text};

/// The fat binaries that follow each other in `data`, with zeros between them.
pub fn concatenated(mut data: &[u8]) -> Vec<Stored<'_>> {
    let mut found = Vec::new();
    while let Some(start) = data.iter().position(|byte| *byte != 0) {
        data = &data[start..];
        found.push(Stored::FatBinary(data));
        let length = match bundle::is_compressed(data) {
            true => bundle::compressed_length(data),
            false => listed(data).map(|(_, length)| length),
        };
        // Damage is reported when the fat binary is read; what follows it cannot be found.
        data = length.ok().and_then(|length| bytes::tail(data, length.max(1))).unwrap_or_default();
    }
    found
}

/// The device halves that an `-fgpu-rdc` object carries to the device link.
pub fn unlinked_entries<'a>(image: &Image<'a>, runtime: Runtime) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    for (section, _) in image.sections_for(Role::Bundled).filter(|_| runtime == Runtime::Hip) {
        let id = &section.name[bundle::MAGIC.len()..];
        entries.extend(bundle::entry(id).map(|entry| Entry { block: Packed::plain(section.bytes), ..entry }));
    }
    for (section, _) in image.sections_for(Role::Offloading) {
        let mut rest = section.bytes;
        while let Some(start) = rest.iter().position(|byte| *byte != 0) {
            rest = &rest[start..];
            ensure!(
                rest.starts_with(b"\x10\xff\x10\xad"),
                ".llvm.offloading holds a record without its magic"
            );
            let length = offload_record(rest, runtime, &mut entries)
                .context("a record in .llvm.offloading is cut short")?;
            rest = &rest[length..];
        }
    }
    // `ld -r` puts the device halves of several sources into one object.
    entries.iter_mut().for_each(|entry| entry.is_part = true);
    Ok(entries)
}

/// Reads one of the new driver's records, and gives its length.
fn offload_record<'a>(data: &'a [u8], runtime: Runtime, entries: &mut Vec<Entry<'a>>) -> Option<usize> {
    let record = bytes::slice(data, 0, bytes::u64_at(data, 8)?).filter(|record| record.len() >= 32)?;
    let (count, string_size) =
        if bytes::u32_at(record, 4)? < 2 { (1, 16) } else { (bytes::u64_at(record, 24)?, 24) };
    let table = bytes::slice(record, bytes::u64_at(record, 16)?, count.checked_mul(40)?)?;
    for entry in table.chunks_exact(40).take(super::MOST_ENTRIES) {
        let field = |offset| bytes::u64_at(entry, offset);
        let image = bytes::slice(record, field(24)?, field(32)?)?;
        match (bytes::u16_at(entry, 2)?, runtime) {
            (2, Runtime::Cuda) | (3 | 4, Runtime::Hip) => {}
            _ => continue,
        }
        let strings = bytes::slice(record, field(8)?, field(16)?.checked_mul(string_size)?)?;
        let string = |pair: &[u8], offset| bytes::c_string(record, bytes::u64_at(pair, offset)?);
        let mut pairs = strings.chunks_exact(string_size as usize).take(64);
        let architecture = string(pairs.find(|pair| string(pair, 0) == Some(b"arch"))?, 8)?;
        match cuda::is_container(image) {
            true => entries.extend(cuda::entries(image).ok()?.0),
            false => entries.push(Entry::new(Target::new(&text::lossy(architecture)), Packed::plain(image))),
        }
    }
    Some(record.len())
}
