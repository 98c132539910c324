//! A block that is inflated only as far as its reader asks.

use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, ResetDirective};

use super::Codec;
use super::lz4_steps::Lz4Steps;

/// The least that one step adds, so that asking for a few bytes at a time costs little.
const LEAST_STEP: usize = 2048;

pub struct Inflating<'i> {
    decoder: Decoder<'i>,
    /// As long as the block declares.
    output: &'i mut [u8],
    written: usize,
}

enum Decoder<'i> {
    Lz4(Lz4Steps<'i>),
    Zstd(&'i mut DCtx<'static>, InBuffer<'i>),
}

impl<'i> Inflating<'i> {
    /// `None` if the stream cannot be seen to be whole without inflating all of it. The blocks of
    /// a zstd stream must have been found to be all there.
    pub(super) fn new(
        codec: Codec,
        stream: &'i [u8],
        output: &'i mut [u8],
        zstd: &'i mut DCtx<'static>,
    ) -> Option<Self> {
        let decoder = match codec {
            Codec::Lz4 => Decoder::Lz4(Lz4Steps::new(stream)?),
            Codec::Zstd => {
                zstd::zstd_safe::get_frame_content_size(stream)
                    .ok()?
                    .filter(|size| *size == output.len() as u64)?;
                zstd.reset(ResetDirective::SessionOnly).ok()?;
                Decoder::Zstd(zstd, InBuffer::around(stream))
            }
            Codec::Zlib => return None,
        };
        Some(Self { decoder, output, written: 0 })
    }

    /// What the whole block declares.
    pub fn size(&self) -> usize {
        self.output.len()
    }

    pub fn so_far(&self) -> &[u8] {
        &self.output[..self.written]
    }

    /// At least the first `length` bytes. `None` if there are fewer, or the stream is corrupt.
    #[inline]
    pub fn reach(&mut self, length: usize) -> Option<&[u8]> {
        if length > self.written {
            self.advance(length)?;
        }
        Some(self.so_far())
    }

    fn advance(&mut self, length: usize) -> Option<()> {
        if length > self.size() {
            return None;
        }
        let wanted = length.max(self.written + LEAST_STEP).min(self.size());
        self.written = match &mut self.decoder {
            Decoder::Lz4(steps) => steps.advance(self.output, self.written, wanted)?,
            Decoder::Zstd(context, input) => {
                let mut output = OutBuffer::around_pos(&mut self.output[..wanted], self.written);
                context.decompress_stream(&mut output, input).ok()?;
                output.pos()
            }
        };
        (self.written >= length).then_some(())
    }
}
