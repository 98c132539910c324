//! Inflates one compressed block whose size is declared beside it.
//!
//! The declared size is believed only as far as the compressed bytes can bear it out. The output
//! goes to an anonymous mapping, which takes memory only for the pages that get written.

mod lz4_steps;
mod steps;

use std::io::Read;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, ensure};
use memmap2::MmapMut;
use serde::Serialize;
use zstd::zstd_safe::DCtx;

use crate::gap::{Gap, GapKind};
use crate::settings::Limits;
use crate::{bytes, text};
pub use steps::Inflating;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    Zlib,
    Zstd,
    Lz4,
}

impl Codec {
    pub fn name(self) -> &'static str {
        match self {
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
            Self::Lz4 => "lz4",
        }
    }
}

/// Bytes as a file holds them.
#[derive(Debug, Clone, Copy)]
pub struct Packed<'a> {
    pub bytes: &'a [u8],
    /// The codec and the declared size, if they are compressed.
    pub packing: Option<(Codec, u64)>,
}

impl<'a> Packed<'a> {
    pub fn plain(bytes: &'a [u8]) -> Self {
        Self { bytes, packing: None }
    }

    /// For a stream that ends by itself. Zero if it is corrupt, which reading it will tell.
    pub fn bytes_after_the_stream(&self) -> u64 {
        let used = match self.packing {
            Some((Codec::Zlib, size)) => {
                let mut decoder = flate2::bufread::ZlibDecoder::new(self.bytes);
                let copied =
                    std::io::copy(&mut decoder.by_ref().take(size.saturating_add(1)), &mut std::io::sink());
                copied.ok().filter(|copied| *copied == size).map(|_| decoder.total_in())
            }
            _ => zstd_extent(self.bytes).ok().map(|(stream, _)| stream.len() as u64),
        };
        used.map_or(0, |used| self.bytes.len() as u64 - used)
    }

    pub fn size(&self) -> u64 {
        self.packing.map_or(self.bytes.len() as u64, |(_, size)| size)
    }
}

/// Reuses its buffers, because faulting in fresh pages costs more than inflating into them.
pub struct Inflater {
    limit: u64,
    spare: Mutex<Vec<Workspace>>,
}

/// What inflating one block takes.
struct Workspace {
    buffer: MmapMut,
    zstd: DCtx<'static>,
}

const HUGE_PAGE: usize = 2 << 20;
const MOST_TO_SPARE: usize = 32 << 20;

impl Inflater {
    pub fn new(limits: &Limits) -> Self {
        Self { limit: limits.for_block(), spare: Mutex::default() }
    }

    /// Lends the block's inflated bytes to `reader`.
    pub fn with<T>(&self, block: Packed, reader: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let Some((codec, declared)) = block.packing else {
            return Ok(reader(block.bytes));
        };
        let (stream, size) = self.admit(codec, block.bytes, declared)?;
        let outcome = self.in_workspace(size, |output, zstd| {
            decode(codec, stream, output, zstd).map(|()| reader(output))
        })?;
        outcome.with_context(|| format!("the {} data is corrupt", codec.name()))
    }

    /// Lets `reader` inflate as much of a compressed block as it needs. `None` if the block does
    /// not allow that; [`Self::with`] then reads it, or says what is wrong with it.
    pub fn in_steps<T>(&self, block: Packed, reader: impl FnOnce(&mut Inflating) -> Option<T>) -> Option<T> {
        let (codec, declared) = block.packing?;
        let (stream, size) = self.admit(codec, block.bytes, declared).ok()?;
        self.in_workspace(size, |output, zstd| reader(&mut Inflating::new(codec, stream, output, zstd)?))
            .ok()?
    }

    /// The stream and its inflated size, if that is believable and within the limit.
    fn admit<'b>(&self, codec: Codec, data: &'b [u8], declared: u64) -> Result<(&'b [u8], usize)> {
        let (stream, most) = extent(codec, data)?;
        ensure!(
            declared <= most,
            "the {} data declares {}, more than its {} can hold",
            codec.name(),
            text::byte_size(declared),
            text::byte_size(stream.len() as u64),
        );
        let size = usize::try_from(declared).ok().filter(|_| declared <= self.limit);
        let size = size.ok_or_else(|| {
            Gap::new(
                GapKind::Limit,
                format!(
                    "inflates to {}, over the limit of {} (raise it with --max-inflated)",
                    text::byte_size(declared),
                    text::byte_size(self.limit),
                ),
            )
        })?;
        Ok((stream, size))
    }

    fn in_workspace<T>(
        &self,
        size: usize,
        work: impl FnOnce(&mut [u8], &mut DCtx<'static>) -> T,
    ) -> Result<T> {
        let spare = || self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let latest = spare().pop();
        let mut workspace = match latest.filter(|workspace| workspace.buffer.len() >= size) {
            Some(workspace) => workspace,
            None => Workspace::new(size)?,
        };
        let outcome = work(&mut workspace.buffer[..size], &mut workspace.zstd);
        spare().push(workspace);
        Ok(outcome)
    }
}

impl Workspace {
    fn new(size: usize) -> Result<Self, Gap> {
        let refused =
            || Gap::new(GapKind::Limit, format!("no memory to inflate {}", text::byte_size(size as u64)));
        // Room to spare costs nothing until it is written, and saves starting over for the next block.
        let buffer = MmapMut::map_anon(
            size.saturating_add(size.saturating_mul(7).min(MOST_TO_SPARE)).max(1).next_multiple_of(HUGE_PAGE),
        )
        .or_else(|_| MmapMut::map_anon(size.max(1)))
        .map_err(|_| refused())?;
        #[cfg(target_os = "linux")]
        if size >= HUGE_PAGE / 8 {
            // Only a hint: without huge pages the same work is slower.
            let _ = buffer.advise(memmap2::Advice::HugePage);
        }
        Ok(Self { buffer, zstd: DCtx::try_create().ok_or_else(refused)? })
    }
}

/// The compressed stream at the start of `data`, and the most that it could inflate to.
fn extent(codec: Codec, data: &[u8]) -> Result<(&[u8], u64)> {
    let ratio = match codec {
        Codec::Zlib => 1032,
        Codec::Lz4 => 255,
        Codec::Zstd => return zstd_extent(data),
    };
    Ok((data, (data.len() as u64).saturating_mul(ratio)))
}

fn zstd_extent(data: &[u8]) -> Result<(&[u8], u64)> {
    const FRAME_MAGIC: u32 = 0xFD2F_B528;
    // The densest block takes 4 bytes and stands for 128 KiB (RFC 8878, 3.1.1.2).
    const RATIO: u64 = 32 << 10;
    let mut length = 0;
    while length == 0 || bytes::u32_at(data, length as u64) == Some(FRAME_MAGIC) {
        length += zstd::zstd_safe::find_frame_compressed_size(&data[length..])
            .map_err(|_| anyhow!("the zstd data is cut short or corrupt"))?;
    }
    Ok((&data[..length], (length as u64).saturating_mul(RATIO)))
}

fn decode(codec: Codec, stream: &[u8], output: &mut [u8], zstd: &mut DCtx) -> Result<()> {
    let written = match codec {
        Codec::Zstd => {
            zstd.decompress(output, stream).map_err(|code| anyhow!(zstd::zstd_safe::get_error_name(code)))?
        }
        Codec::Lz4 => lz4::block::decompress_to_buffer(stream, Some(output.len().try_into()?), output)?,
        Codec::Zlib => {
            let mut decoder = flate2::bufread::ZlibDecoder::new(stream);
            decoder.read_exact(output)?;
            // Reading on to the end of the stream verifies its checksum.
            output.len() + decoder.read(&mut [0])?
        }
    };
    ensure!(written == output.len(), "it holds {written} bytes but declares {}", output.len());
    Ok(())
}
