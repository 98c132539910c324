//! Inflates one block, of which only the greatest possible size is known.

use std::io::{self, ErrorKind};

use anyhow::Result;
use flate2::{Decompress, FlushDecompress};
use liblzma::stream::{self as lzma, Action, Stream};

use crate::input::walk;

/// mksquashfs makes a dictionary no larger than a block, which is at most 1 MiB.
const XZ_MEMORY: u64 = 128 << 20;

#[derive(Clone, Copy)]
pub enum Codec {
    Zlib,
    Lzo,
    Xz,
    Lz4,
    Zstd,
}

impl Codec {
    /// Number 2 is plain LZMA, which Linux cannot mount.
    pub fn numbered(number: u16) -> Result<Self> {
        Ok(match number {
            1 => Self::Zlib,
            3 => Self::Lzo,
            4 => Self::Xz,
            5 => Self::Lz4,
            6 => Self::Zstd,
            _ => return Err(walk::closed("a squashfs image with a rare method of compression")),
        })
    }

    pub fn inflate(self, packed: &[u8], largest: usize) -> io::Result<Vec<u8>> {
        let mut block = vec![0; largest];
        let length = match self {
            Self::Zlib => zlib(packed, &mut block),
            Self::Xz => xz(packed, &mut block),
            Self::Lzo => lzokay::decompress::decompress(packed, &mut block).ok(),
            Self::Lz4 => lz4::block::decompress_to_buffer(packed, Some(largest as i32), &mut block).ok(),
            Self::Zstd => zstd::bulk::decompress_to_buffer(packed, &mut block[..]).ok(),
        };
        block.truncate(length.ok_or_else(corrupt)?);
        Ok(block)
    }
}

pub fn corrupt() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "a block is corrupt")
}

fn zlib(packed: &[u8], block: &mut [u8]) -> Option<usize> {
    let mut stream = Decompress::new(true);
    let status = stream.decompress(packed, block, FlushDecompress::Finish).ok()?;
    (status == flate2::Status::StreamEnd).then_some(stream.total_out() as usize)
}

fn xz(packed: &[u8], block: &mut [u8]) -> Option<usize> {
    let mut stream = Stream::new_stream_decoder(XZ_MEMORY, 0).ok()?;
    let status = stream.process(packed, block, Action::Finish).ok()?;
    (status == lzma::Status::StreamEnd).then_some(stream.total_out() as usize)
}
