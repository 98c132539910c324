//! Tells a file's format from its first bytes.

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
    Gzip,
    Xz,
    Zstd,
    Bzip2,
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
            [0xed, 0xab, 0xee, 0xdb, ..] => Self::Rpm,
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, ..] => Self::Bzip2,
            [b'0', b'7', b'0', b'7', b'0', b'1' | b'2', rest @ ..] if rest.get(..104).is_some_and(is_hex) => {
                Self::Cpio
            }
            _ if is_old_tar(head) => Self::Tar,
            _ => return None,
        })
    }

    /// It holds no other files.
    pub fn is_leaf(self) -> bool {
        matches!(self, Self::Host | Self::Device | Self::Kpack | Self::Bitcode | Self::Pdb)
    }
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
