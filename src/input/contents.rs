//! The bytes of one file, wherever they are kept.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::ops::{Deref, Range};
use std::sync::Arc;

use anyhow::Result;
use memmap2::Mmap;
use rayon::prelude::*;

use super::spool::Spool;

/// A larger package member goes to a temporary file.
const LARGEST_IN_MEMORY: usize = 8 << 20;
/// Releasing less is not worth the system call.
#[cfg(unix)]
const SMALLEST_RELEASED: usize = 64 << 10;
/// How far a single pass goes between releases.
const RELEASE_STEP: usize = 16 << 20;

#[derive(Clone)]
pub enum Contents<'a> {
    Borrowed(&'a [u8]),
    Owned(Arc<Vec<u8>>),
    /// A mapped file, or a member within it.
    Mapped(Arc<Mmap>, Range<usize>),
}

impl Contents<'_> {
    #[allow(unsafe_code)]
    pub(super) fn map(file: &File) -> Result<Contents<'static>> {
        // SAFETY: the mapping is only read. As with any linker, another process that rewrites
        // the file meanwhile can change the result or end this one with a bus error.
        let map = unsafe { Mmap::map(file)? };
        let whole = 0..map.len();
        Ok(Contents::Mapped(Arc::new(map), whole))
    }

    /// `expected` is only a hint of the size.
    pub(super) fn read(reader: &mut dyn Read, expected: u64) -> Result<Contents<'static>> {
        let mut spool = Spool::new(LARGEST_IN_MEMORY);
        spool.append(reader, expected)?;
        spool.finish()
    }

    /// Keeps the contents past the walk that found them.
    pub fn keep(&self) -> Result<Contents<'static>> {
        match self {
            Self::Borrowed(bytes) => Self::read(&mut &bytes[..], bytes.len() as u64),
            Self::Owned(bytes) => Ok(Contents::Owned(bytes.clone())),
            Self::Mapped(map, range) => Ok(Contents::Mapped(map.clone(), range.clone())),
        }
    }

    /// `range` must lie within the contents.
    pub(super) fn slice(&self, range: Range<usize>) -> Contents<'_> {
        match self {
            Self::Mapped(map, whole) => {
                Contents::Mapped(map.clone(), whole.start + range.start..whole.start + range.end)
            }
            _ => Contents::Borrowed(&self[range]),
        }
    }

    /// For one pass from front to back.
    pub(super) fn reader(&self) -> impl BufRead {
        OnePass { contents: self, position: 0, released: 0 }
    }

    /// Gives back the pages of a member that has been read, so that a large archive does not end up
    /// resident as a whole.
    #[allow(unsafe_code)]
    pub(super) fn release(&self) {
        #[cfg(unix)]
        if let Self::Mapped(map, range) = self
            && range.len() >= SMALLEST_RELEASED
        {
            // SAFETY: the mapping is of a file and is never written, so a page that is touched
            // again comes back with the same bytes.
            let _ = unsafe {
                map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, range.len())
            };
        }
    }
}

impl Contents<'_> {
    /// For a file that has been read. Its pages would otherwise be unmapped by one thread while the others wait.
    pub fn release_on_every_thread(&self) {
        if self.len() > 2 * RELEASE_STEP {
            let starts = (0..self.len()).into_par_iter().step_by(RELEASE_STEP);
            starts.for_each(|start| self.slice(start..self.len().min(start + RELEASE_STEP)).release());
        }
    }
}

impl Deref for Contents<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Owned(bytes) => bytes,
            Self::Mapped(map, range) => &map[range.clone()],
        }
    }
}

/// Releases the pages behind it.
struct OnePass<'c> {
    contents: &'c Contents<'c>,
    position: usize,
    released: usize,
}

impl Read for OnePass<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl BufRead for OnePass<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(&self.contents[self.position..])
    }

    fn consume(&mut self, length: usize) {
        self.position += length;
        if self.position - self.released >= RELEASE_STEP || self.position == self.contents.len() {
            self.contents.slice(self.released..self.position).release();
            self.released = self.position;
        }
    }
}
