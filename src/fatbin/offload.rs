//! The records of `.llvm.offloading`, in which clang's new driver carries device code: through
//! object files for every language, and into the linked file for OpenMP. The layout is that of
//! LLVM's `OffloadBinary.h`.

use anyhow::{Context, Result, ensure};

use super::{Entry, MOST_ENTRIES, cuda, ptx};
use crate::gap::{Gap, GapKind};
use crate::gpu::Target;
use crate::inflate::Packed;
use crate::model::Runtime;
use crate::{bytes, device, text};

const MAGIC: &[u8] = b"\x10\xff\x10\xad";

/// Offsets in a record's header.
mod header {
    pub const VERSION: u64 = 4;
    pub const RECORD_SIZE: u64 = 8;
    pub const TABLE: u64 = 16;
    /// From version 2 on; before that a record has one image.
    pub const IMAGE_COUNT: u64 = 24;
    pub const SIZE: usize = 32;
}

/// Offsets in a row of its table of images.
mod row {
    pub const LANGUAGE: u64 = 2;
    pub const STRINGS: u64 = 8;
    pub const STRING_COUNT: u64 = 16;
    pub const IMAGE: u64 = 24;
    pub const IMAGE_SIZE: u64 = 32;
    pub const SIZE: u64 = 40;
}

const MOST_STRINGS: usize = 64;
const CUT: &str = "a record in .llvm.offloading is cut short";

/// What an image or a host entry was compiled from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Of(Runtime),
    Sycl,
}

impl Language {
    /// From LLVM's `OffloadKind`, which became a set of bits in LLVM 21.
    pub fn numbered(kind: u16) -> Option<Self> {
        match kind {
            1 => Some(Self::Of(Runtime::OpenMp)),
            2 => Some(Self::Of(Runtime::Cuda)),
            3 | 4 => Some(Self::Of(Runtime::Hip)),
            8 => Some(Self::Sycl),
            _ => None,
        }
    }
}

/// One piece of device code, with what its record or its section's name says about it.
pub struct Offloaded<'a> {
    pub language: Language,
    pub triple: &'a [u8],
    pub architecture: &'a [u8],
    pub bytes: &'a [u8],
}

impl<'a> Offloaded<'a> {
    /// None for OpenMP on a CPU or on another vendor's GPU.
    pub fn entries(&self) -> Result<Vec<Entry<'a>>> {
        let is_amd_or_nvidia =
            ["amdg", "nvptx"].iter().any(|start| self.triple.starts_with(start.as_bytes()));
        if self.language == Language::Of(Runtime::OpenMp) && !is_amd_or_nvidia {
            return Ok(Vec::new());
        }
        if cuda::is_container(self.bytes) {
            return Ok(cuda::entries(self.bytes)?.0);
        }
        let stated = (!self.architecture.is_empty()).then(|| Target::new(&text::lossy(self.architecture)));
        let target = ptx::target(self.bytes).or(stated).or_else(|| Some(device::bare(self.bytes)?.0));
        Ok(vec![Entry::new(target.context("an offload image names no GPU")?, Packed::plain(self.bytes))])
    }
}

/// The images of all the records in a section, which has zeros between them.
pub fn images(mut section: &[u8]) -> Result<Vec<Offloaded<'_>>> {
    let mut images = Vec::new();
    while let Some(start) = section.iter().position(|byte| *byte != 0) {
        section = &section[start..];
        ensure!(section.starts_with(MAGIC), ".llvm.offloading holds a record without its magic");
        let count = image_count(section).context(CUT)?;
        ensure!(
            count <= MOST_ENTRIES as u64,
            Gap::new(
                GapKind::Limit,
                format!("a record in .llvm.offloading has over {MOST_ENTRIES} images, the limit")
            )
        );
        let length = add_record(section, count, &mut images).context(CUT)?;
        section = &section[length..];
    }
    Ok(images)
}

fn is_first_version(record: &[u8]) -> Option<bool> {
    Some(bytes::u32_at(record, header::VERSION)? <= 1)
}

fn image_count(record: &[u8]) -> Option<u64> {
    if is_first_version(record)? { Some(1) } else { bytes::u64_at(record, header::IMAGE_COUNT) }
}

/// Gives the record's length.
fn add_record<'a>(data: &'a [u8], count: u64, images: &mut Vec<Offloaded<'a>>) -> Option<usize> {
    let record = bytes::slice(data, 0, bytes::u64_at(data, header::RECORD_SIZE)?)
        .filter(|record| record.len() >= header::SIZE)?;
    // A string is the offsets of its key and its value, and from version 2 on the value's length.
    let string_size = if is_first_version(record)? { 16 } else { 24 };
    let table = bytes::slice(record, bytes::u64_at(record, header::TABLE)?, count.checked_mul(row::SIZE)?)?;
    for row in table.chunks_exact(row::SIZE as usize) {
        let field = |offset| bytes::u64_at(row, offset);
        let bytes = bytes::slice(record, field(row::IMAGE)?, field(row::IMAGE_SIZE)?)?;
        let Some(language) = Language::numbered(bytes::u16_at(row, row::LANGUAGE)?) else { continue };
        let strings =
            bytes::slice(record, field(row::STRINGS)?, field(row::STRING_COUNT)?.checked_mul(string_size)?)?;
        let string = |pair: &[u8], offset| bytes::c_string(record, bytes::u64_at(pair, offset)?);
        let value_of = |key: &[u8]| {
            let mut pairs = strings.chunks_exact(string_size as usize).take(MOST_STRINGS);
            pairs
                .find(|pair| string(pair, 0) == Some(key))
                .and_then(|pair| string(pair, 8))
                .unwrap_or_default()
        };
        let (triple, architecture) = (value_of(b"triple"), value_of(b"arch"));
        // Intel's compilers gave SYCL the number that LLVM later gave to HIP.
        let is_intels = language == Language::Of(Runtime::Hip) && triple.starts_with(b"spir64");
        let language = if is_intels { Language::Sycl } else { language };
        images.push(Offloaded { language, triple, architecture, bytes });
    }
    Some(record.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_past_the_limit_are_refused_and_not_left_out() {
        let record = |count: u64| {
            let size = header::SIZE as u64 + count * row::SIZE;
            let numbers = [size, header::SIZE as u64, count].map(u64::to_le_bytes);
            let mut record = [MAGIC, &2_u32.to_le_bytes(), numbers.as_flattened()].concat();
            record.resize(size as usize, 0);
            record
        };
        assert!(images(&record(MOST_ENTRIES as u64)).is_ok());
        let refusal = images(&record(MOST_ENTRIES as u64 + 1)).err().unwrap();
        assert_eq!(Gap::within(&refusal).unwrap().kind, GapKind::Limit);
    }
}
