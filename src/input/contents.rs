//! The bytes of one file, wherever they are kept.

use std::fs::File;
use std::io::Read;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;
use memmap2::Mmap;

use super::spool::Spool;

/// A larger package member goes to a temporary file.
const LARGEST_IN_MEMORY: usize = 8 << 20;

#[derive(Clone)]
pub enum Contents<'a> {
    Borrowed(&'a [u8]),
    Owned(Arc<Vec<u8>>),
    Mapped(Arc<Mmap>),
}

impl Contents<'_> {
    #[allow(unsafe_code)]
    pub(super) fn map(file: &File) -> Result<Contents<'static>> {
        // SAFETY: the mapping is only read. As with any linker, another process that rewrites
        // the file meanwhile can change the result or end this one with a bus error.
        Ok(Contents::Mapped(Arc::new(unsafe { Mmap::map(file)? })))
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
            Self::Mapped(map) => Ok(Contents::Mapped(map.clone())),
        }
    }

    /// Tables are a small part of a binary, and read-ahead would fetch the code between them.
    pub(super) fn expect_scattered_reads(&self) {
        #[cfg(unix)]
        if let Self::Mapped(map) = self
            && map.len() > 64 << 20
        {
            let _ = map.advise(memmap2::Advice::Random);
        }
    }
}

impl Deref for Contents<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Owned(bytes) => bytes,
            Self::Mapped(map) => map,
        }
    }
}
