//! Keeps bytes from a stream for later: in memory while they are few, then in a temporary file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Contents;

/// Small enough to stay in the cache between inflating and writing.
const CHUNK: usize = 256 << 10;

pub struct Spool {
    largest_in_memory: usize,
    buffer: Vec<u8>,
    /// It has no name, so the system removes it however the process ends.
    file: Option<File>,
    length: usize,
}

impl Spool {
    pub fn new(largest_in_memory: usize) -> Self {
        Self { largest_in_memory, buffer: Vec::new(), file: None, length: 0 }
    }

    /// Gives where the bytes will lie in the finished contents. `expected` is only a hint.
    pub fn append(&mut self, reader: &mut dyn Read, expected: u64) -> Result<Range<usize>> {
        let start = self.length;
        if expected > self.largest_in_memory as u64 {
            self.flush()?;
        }
        let hint = expected.min(self.room() as u64) as usize;
        self.buffer.try_reserve(hint).map_err(io::Error::from)?;
        loop {
            let room = self.room();
            let length = reader.take(room as u64).read_to_end(&mut self.buffer)?;
            self.length += length;
            if length < room {
                return Ok(start..self.length);
            }
            self.flush()?;
        }
    }

    pub fn finish(mut self) -> Result<Contents<'static>> {
        if self.file.is_none() || self.length == 0 {
            return Ok(Contents::Owned(Arc::new(self.buffer)));
        }
        Contents::map(self.flush()?).context("cannot map it into memory")
    }

    fn room(&self) -> usize {
        let capacity = if self.file.is_some() { CHUNK } else { self.largest_in_memory };
        capacity.saturating_sub(self.buffer.len())
    }

    fn flush(&mut self) -> Result<&File> {
        let failed = || format!("cannot unpack it into {}", std::env::temp_dir().display());
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile().with_context(failed)?,
        };
        let file = self.file.insert(file);
        file.write_all(&self.buffer).with_context(failed)?;
        self.buffer.clear();
        Ok(file)
    }
}
