//! The streaming decompressors.
//!
//! A file may hold several streams in a row, which read as one, and `tar` pads its output with zeros
//! after the last.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};

use liblzma::bufread::XzDecoder;
use liblzma::stream::{Filters, LzmaOptions, MtStreamBuilder, Stream};
use zstd::stream::raw::{self, DParameter, Operation};

/// The most that a decoder may set aside for its window.
const LARGEST_WINDOW_LOG: u32 = 31;
const LARGEST_WINDOW: u64 = 1 << LARGEST_WINDOW_LOG;
const SMALLEST_WINDOW: u64 = 4 << 10;
const SOURCE_BUFFER: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Bzip2,
    Xz,
    Lzma,
    Lzip,
    Zstd,
    Lz4,
}

pub fn open<'r>(compression: Compression, reader: impl Read + 'r) -> io::Result<Box<dyn Read + 'r>> {
    let source: Source = BufReader::with_capacity(SOURCE_BUFFER, Box::new(reader));
    let decoder = Some(Decoder::new(compression, source)?);
    Ok(Box::new(Streams { compression, decoder }))
}

/// For LZMA whose archive keeps what a .lzma file has in its header: a byte of settings, the size of
/// the window, and the size of the whole.
pub fn open_bare_lzma<'r>(
    properties: [u8; 5],
    size: u64,
    reader: impl Read + 'r,
) -> io::Result<Box<dyn Read + 'r>> {
    let [settings, window @ ..] = properties;
    let window = window_for(size, u32::from_le_bytes(window).into())?;
    let header = [&[settings][..], &window.to_le_bytes(), &size.to_le_bytes()].concat();
    open(Compression::Lzma, Cursor::new(header).chain(reader))
}

/// For LZMA2 without xz around it. Its one property counts the window's size in half doublings.
pub fn open_bare_lzma2<'r>(
    property: u8,
    size: u64,
    reader: impl Read + 'r,
) -> io::Result<Box<dyn Read + 'r>> {
    const LARGEST_PROPERTY: u8 = 40;
    let property = u64::from(property.min(LARGEST_PROPERTY));
    let window = window_for(size, ((2 + property % 2) * SMALLEST_WINDOW / 2) << (property / 2))?;
    let stream = Stream::new_raw_decoder(Filters::new().lzma2(LzmaOptions::new_preset(0)?.dict_size(window)));
    let stream = stream.map_err(|error| with_lack_of_memory_told(error.into()))?;
    Ok(Box::new(XzDecoder::new_stream(BufReader::with_capacity(SOURCE_BUFFER, reader), stream)))
}

/// A stream needs no larger window than its own size, whatever it asks for.
fn window_for(size: u64, asked: u64) -> io::Result<u32> {
    match asked.min(size).max(SMALLEST_WINDOW) {
        window @ ..=LARGEST_WINDOW => Ok(window as u32),
        _ => Err(io::Error::new(ErrorKind::OutOfMemory, "it needs a window of more than 2 GiB")),
    }
}

type Source<'r> = BufReader<Box<dyn Read + 'r>>;

struct Streams<'r> {
    compression: Compression,
    /// `None` after the last stream.
    decoder: Option<Decoder<'r>>,
}

impl Read for Streams<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = self.decoder.as_mut().filter(|_| !buffer.is_empty()) {
            if let length @ 1.. = decoder.read(buffer).map_err(with_lack_of_memory_told)? {
                return Ok(length);
            }
            if let Some(mut source) = self.decoder.take().map(Decoder::finish).transpose()?
                && has_more_than_zeros(&mut source)?
            {
                self.decoder = Some(Decoder::new(self.compression, source)?);
            }
        }
        Ok(0)
    }
}

/// Reads up to the next byte that is not zero, and says whether there is one.
pub fn has_more_than_zeros(source: &mut dyn BufRead) -> io::Result<bool> {
    const ZEROS: [u8; 4096] = [0; 4096];
    loop {
        let bytes = source.fill_buf()?;
        let bytes = &bytes[..bytes.len().min(ZEROS.len())];
        let length = bytes.len();
        if *bytes != ZEROS[..length] {
            let zeros = bytes.iter().take_while(|byte| **byte == 0).count();
            source.consume(zeros);
            return Ok(true);
        }
        if length == 0 {
            return Ok(false);
        }
        source.consume(length);
    }
}

/// Decodes one stream, and takes no byte past its end from the source.
enum Decoder<'r> {
    Gzip(Box<flate2::bufread::GzDecoder<Source<'r>>>),
    Bzip2(bzip2::bufread::BzDecoder<Source<'r>>),
    Lzma(XzDecoder<Source<'r>>),
    Lz4(lz4::Decoder<Source<'r>>),
    Zstd(ZstdFrames<'r>),
}

impl<'r> Decoder<'r> {
    fn new(compression: Compression, source: Source<'r>) -> io::Result<Self> {
        let lzma = |source, stream: Result<Stream, _>| {
            io::Result::Ok(Self::Lzma(XzDecoder::new_stream(source, stream?)))
        };
        match compression {
            Compression::Gzip => Ok(Self::Gzip(Box::new(flate2::bufread::GzDecoder::new(source)))),
            Compression::Bzip2 => Ok(Self::Bzip2(bzip2::bufread::BzDecoder::new(source))),
            Compression::Xz => lzma(source, threaded_xz()),
            Compression::Lzma => lzma(source, Stream::new_lzma_decoder(LARGEST_WINDOW)),
            Compression::Lzip => lzma(source, Stream::new_lzip_decoder(LARGEST_WINDOW, 0)),
            Compression::Lz4 => Ok(Self::Lz4(lz4::Decoder::new(source)?)),
            Compression::Zstd => Ok(Self::Zstd(ZstdFrames::new(source)?)),
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Gzip(decoder) => decoder.read(buffer),
            Self::Bzip2(decoder) => decoder.read(buffer),
            Self::Lzma(decoder) => decoder.read(buffer),
            Self::Lz4(decoder) => decoder.read(buffer),
            Self::Zstd(decoder) => decoder.read(buffer),
        }
    }

    fn finish(self) -> io::Result<Source<'r>> {
        Ok(match self {
            Self::Gzip(decoder) => decoder.into_inner(),
            Self::Bzip2(decoder) => decoder.into_inner(),
            Self::Lzma(decoder) => decoder.into_inner(),
            Self::Zstd(decoder) => decoder.source,
            Self::Lz4(decoder) => match decoder.finish() {
                (source, Ok(())) => source,
                (_, Err(_)) => return Err(cut_short()),
            },
        })
    }
}

fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the compressed data is cut short")
}

/// Decodes a stream's blocks on several threads, as far as 256 MiB of buffers allow.
fn threaded_xz() -> Result<Stream, liblzma::stream::Error> {
    let mut settings = MtStreamBuilder::new();
    settings.threads(rayon::current_num_threads().min(8) as u32);
    settings.memlimit_threading(256 << 20).memlimit_stop(LARGEST_WINDOW).decoder()
}

/// The C libraries ask for their windows as they read, and their wrappers do not give a refusal
/// its kind.
fn with_lack_of_memory_told(error: io::Error) -> io::Error {
    use liblzma::stream::Error::{Mem, MemLimit};
    let from_lzma = matches!(error.get_ref().and_then(|inner| inner.downcast_ref()), Some(Mem | MemLimit));
    if from_lzma || error.to_string().contains("memory") {
        return io::Error::new(ErrorKind::OutOfMemory, error.to_string());
    }
    error
}

/// Goes from frame to frame with one window, since an image's layer can have a frame for each file.
struct ZstdFrames<'r> {
    source: Source<'r>,
    decoder: raw::Decoder<'static>,
    is_between_frames: bool,
}

impl<'r> ZstdFrames<'r> {
    fn new(source: Source<'r>) -> io::Result<Self> {
        let mut decoder = raw::Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(LARGEST_WINDOW_LOG))?;
        Ok(Self { source, decoder, is_between_frames: false })
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.is_between_frames || has_more_than_zeros(&mut self.source)? {
            let input = self.source.fill_buf()?;
            let is_at_end = input.is_empty();
            let status = self.decoder.run_on_buffers(input, buffer)?;
            self.source.consume(status.bytes_read);
            self.is_between_frames = status.remaining == 0;
            if status.bytes_written > 0 {
                return Ok(status.bytes_written);
            }
            if is_at_end && !self.is_between_frames {
                return Err(cut_short());
            }
        }
        Ok(0)
    }
}

/// Whether the start of a file decodes to anything but zeros, as a table of small numbers does not.
pub fn starts_as_lzma(head: &[u8]) -> bool {
    let mut output = Vec::with_capacity(1024);
    let outcome = Stream::new_lzma_decoder(LARGEST_WINDOW)
        .and_then(|mut stream| stream.process_vec(head, &mut output, liblzma::stream::Action::Run));
    match outcome {
        Ok(_) => output.iter().any(|byte| *byte != 0),
        // Reading it will say so.
        Err(error) => error == liblzma::stream::Error::Mem,
    }
}
