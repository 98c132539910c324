//! Tells a file's format from its first bytes.

use super::decoder::Compression;
use crate::{bytes, fatbin};

/// Enough for a tar header, and for the DOS stub in front of a PE header.
pub const HEAD: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// ELF, PE or COFF for a CPU.
    Host,
    /// A bundle, a CUDA fat binary or a code object.
    Device,
    Kpack,
    /// An object file for link-time optimization.
    Bitcode,
    /// Windows debug info.
    Pdb,
    /// A static library or a deb.
    Ar,
    Zip,
    Rpm,
    Tar,
    Cpio,
    SevenZip,
    Squashfs,
    /// An image of Apptainer or Singularity.
    Sif,
    Compressed(Compression),
    /// An archive that is recognised and cannot be opened, as in "it is a RAR archive".
    Closed(&'static str),
}

impl Format {
    pub fn of(head: &[u8]) -> Option<Self> {
        Some(match head {
            _ if head.get(257..262) == Some(b"ustar") => Self::Tar,
            _ if fatbin::runtime_of(head).is_some() => Self::Device,
            _ if fatbin::kpack::is_archive(head) => Self::Kpack,
            [0x7f, b'E', b'L', b'F', ..] => Self::Host,
            [b'B', b'C', 0xc0, 0xde, ..] => Self::Bitcode,
            _ if head.starts_with(b"Microsoft C/C++ MSF 7.00") => Self::Pdb,
            _ if is_pe(head) || is_coff(head) => Self::Host,
            _ if head.starts_with(b"!<arch>\n") || head.starts_with(b"!<thin>\n") => Self::Ar,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => Self::SevenZip,
            _ if squashfs_version(head) == Some(4) => Self::Squashfs,
            _ if head.get(32..42) == Some(b"SIF_MAGIC\0") => Self::Sif,
            [0xed, 0xab, 0xee, 0xdb, ..] => Self::Rpm,
            [b'0', b'7', b'0', b'7', b'0', b'1' | b'2', rest @ ..] if rest.get(..104).is_some_and(is_hex) => {
                Self::Cpio
            }
            _ if is_old_tar(head) => Self::Tar,
            _ => {
                return compression_of(head)
                    .map(Self::Compressed)
                    .or_else(|| closed_kind(head).map(Self::Closed));
            }
        })
    }

    /// It holds no other files.
    pub fn is_leaf(self) -> bool {
        matches!(self, Self::Host | Self::Device | Self::Kpack | Self::Bitcode | Self::Pdb)
    }
}

/// An archive without members is nothing but zeros.
pub fn is_empty_tar(head: &[u8]) -> bool {
    !head.is_empty() && head.iter().all(|byte| *byte == 0)
}

fn compression_of(head: &[u8]) -> Option<Compression> {
    Some(match head {
        [0x1f, 0x8b, 8, ..] => Compression::Gzip,
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Compression::Xz,
        // pzstd starts with a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, ..] => Compression::Bzip2,
        [0x04, 0x22, 0x4d, 0x18, ..] => Compression::Lz4,
        [b'L', b'Z', b'I', b'P', 0 | 1, ..] => Compression::Lzip,
        _ if is_lzma(head) => Compression::Lzma,
        _ => return None,
    })
}

/// A .lzma file has no magic. It starts with the properties of every preset, the size of its
/// dictionary and its own, which may be unknown, and then a range coder's zero.
fn is_lzma(head: &[u8]) -> bool {
    let is_dictionary = |size: u32| size >= 4096 && matches!(size >> size.trailing_zeros(), 1 | 3);
    let is_size = |size: u64| size == u64::MAX || (1..1 << 38).contains(&size);
    head.first() == Some(&0x5d)
        && bytes::u32_at(head, 1).is_some_and(is_dictionary)
        && bytes::u64_at(head, 5).is_some_and(is_size)
        && head.get(13) == Some(&0)
        && super::decoder::starts_as_lzma(head)
}

/// Each magic is long enough that no text or table of numbers starts with it by chance.
fn closed_kind(head: &[u8]) -> Option<&'static str> {
    const MAGICS: [(usize, &[u8], &str); 11] = [
        (0, b"Rar!\x1a\x07", "a RAR archive"),
        (0, b"MSCF\0\0\0\0", "a cabinet archive"),
        (0, b"MSWIM\0\0\0", "a Windows image"),
        (0, b"DWARFS\x02", "a DwarFS image"),
        (0, b"xar!\0\x1c", "a xar archive"),
        (0, b"\x89LZO\0\r\n\x1a\n", "an lzop file"),
        (0, b"\x02\x21\x4c\x18", "an LZ4 file of the legacy format"),
        (0, b"PK\x07\x08PK\x03\x04", "the first part of a split zip archive"),
        (0, b"\xef\xbe\xad\xdeNullsoftInst", "an NSIS installer"),
        (4, b"\xef\xbe\xad\xdeNullsoftInst", "an NSIS installer"),
        (0, b"zlb\x1a", "an Inno Setup installer"),
    ];
    match head {
        _ if matches!(squashfs_version(head), Some(1..=3)) => Some("a squashfs image of an old format"),
        // The third byte is the flag for block mode, and the longest code.
        [0x1f, 0x9d, 0x8c..=0x90, ..] => Some("a file packed by compress"),
        [b'0', b'7', b'0', b'7', b'0', b'7', rest @ ..]
            if rest.get(..70).is_some_and(is_hex) && rest.contains(&0) =>
        {
            Some("a cpio archive of the old format")
        }
        _ => {
            let is_at = |offset: usize, magic| head.get(offset..).is_some_and(|rest| rest.starts_with(magic));
            MAGICS.iter().find(|(offset, magic, _)| is_at(*offset, *magic)).map(|(.., kind)| *kind)
        }
    }
}

fn squashfs_version(head: &[u8]) -> Option<u16> {
    bytes::u16_at(head, 28).filter(|_| head.starts_with(b"hsqs"))
}

fn is_hex(digits: &[u8]) -> bool {
    digits.iter().all(u8::is_ascii_hexdigit)
}

fn is_pe(head: &[u8]) -> bool {
    let header = bytes::u32_at(head, 0x3c).filter(|offset| head.starts_with(b"MZ") && *offset < 1 << 16);
    header.is_some_and(|offset| bytes::slice(head, offset.into(), 4).is_none_or(|magic| magic == b"PE\0\0"))
}

/// A COFF object has no magic, only a machine number and plausible fields.
fn is_coff(head: &[u8]) -> bool {
    let is_big = head.starts_with(b"\0\0\xff\xff") && head.get(12..16) == Some(b"\xc7\xa1\xba\xd1");
    let known_machine = matches!(bytes::u16_at(head, 0), Some(0x8664 | 0xaa64 | 0x14c));
    is_big
        || (known_machine
            && bytes::u16_at(head, 16) == Some(0)
            && matches!(head.get(20), Some(b'.' | b'/' | b'_')))
}

/// Before POSIX a tar header had only its checksum to show.
fn is_old_tar(head: &[u8]) -> bool {
    let Some((header, digits)) =
        head.get(..512).zip(head.get(148..154)).filter(|(header, _)| header[154] == 0)
    else {
        return false;
    };
    let sum: u32 =
        header[..148].iter().chain(&[b' '; 8]).chain(&header[156..]).map(|byte| u32::from(*byte)).sum();
    str::from_utf8(digits).is_ok_and(|digits| u32::from_str_radix(digits.trim(), 8) == Ok(sum))
}
