//! The streaming decompressors.

use std::io::{self, BufRead, BufReader, Read};

use liblzma::bufread::XzDecoder;

use super::Format;

/// The most that a decoder may set aside for its window.
const LARGEST_WINDOW_LOG: u32 = 31;

pub fn open<'r>(format: Format, reader: impl Read + 'r) -> io::Result<Box<dyn Read + 'r>> {
    let reader = BufReader::with_capacity(64 << 10, reader);
    Ok(match format {
        Format::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
        Format::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
        Format::Xz => Box::new(XzStreams(Some(xz(reader)?))),
        _ => {
            let mut decoder = zstd::Decoder::with_buffer(reader)?;
            decoder.window_log_max(LARGEST_WINDOW_LOG)?;
            Box::new(decoder)
        }
    })
}

/// Decodes a stream's blocks on several threads, as far as 256 MiB of buffers allow.
fn xz<R: BufRead>(reader: R) -> io::Result<XzDecoder<R>> {
    let mut settings = liblzma::stream::MtStreamBuilder::new();
    settings.threads(rayon::current_num_threads().min(8) as u32);
    settings.memlimit_threading(256 << 20).memlimit_stop(1 << LARGEST_WINDOW_LOG);
    Ok(XzDecoder::new_stream(reader, settings.decoder()?))
}

/// That decoder takes one stream, and a file may hold more, with zeros between them.
struct XzStreams<R: BufRead>(Option<XzDecoder<R>>);

impl<R: BufRead> Read for XzStreams<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = self.0.as_mut().filter(|_| !buffer.is_empty()) {
            if let length @ 1.. = decoder.read(buffer)? {
                return Ok(length);
            }
            let rest = decoder.get_mut();
            while rest.fill_buf()?.first() == Some(&0) {
                rest.consume(1);
            }
            let has_more = !rest.fill_buf()?.is_empty();
            self.0 = self.0.take().filter(|_| has_more).map(|done| xz(done.into_inner())).transpose()?;
        }
        Ok(0)
    }
}
