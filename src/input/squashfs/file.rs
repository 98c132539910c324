//! Reads one file from its blocks and its share of a fragment.

use std::borrow::Cow;
use std::io::{self, Cursor, Read};

use rayon::prelude::*;

use super::Volume;
use super::codec::corrupt;
use crate::bytes;

/// How much of a file is inflated at once, side by side.
const BATCH_SIZE: usize = 2 << 20;

pub struct File {
    pub size: u64,
    pub blocks: Vec<StoredBlock>,
    /// It holds what follows the blocks.
    pub fragment: Option<StoredBlock>,
    pub offset_in_fragment: usize,
}

/// Where a block is stored. A hole has no length.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredBlock {
    start: u64,
    length: u32,
    is_compressed: bool,
}

impl StoredBlock {
    pub fn new(start: u64, word: u32) -> Self {
        const NOT_COMPRESSED: u32 = 1 << 24;
        Self { start, length: word & !NOT_COMPRESSED, is_compressed: word & NOT_COMPRESSED == 0 }
    }

    pub fn end(self) -> u64 {
        self.start.saturating_add(self.length.into())
    }

    fn read<'v>(self, volume: &Volume<'v>, largest: usize) -> io::Result<Cow<'v, [u8]>> {
        volume.budget.count_unpacked(largest as u64)?;
        let stored = bytes::slice(volume.contents, self.start, self.length.into());
        match stored.filter(|stored| stored.len() <= volume.block_size).ok_or_else(corrupt)? {
            [] => Ok(vec![0; largest].into()),
            stored if self.is_compressed => volume.codec.inflate(stored, largest).map(Cow::Owned),
            stored => Ok(stored.into()),
        }
    }
}

/// The fragment that was inflated last, which the next file is likely to share.
#[derive(Default)]
pub struct LastFragment {
    block: Option<StoredBlock>,
    bytes: Vec<u8>,
}

impl File {
    pub fn reader<'r>(&'r self, volume: &'r Volume, last_fragment: &'r mut LastFragment) -> impl Read {
        FileReader {
            volume,
            file: self,
            last_fragment,
            blocks_read: 0,
            left: self.size,
            batch: Vec::new().into_iter(),
            current: Cursor::default(),
        }
    }
}

struct FileReader<'r> {
    volume: &'r Volume<'r>,
    file: &'r File,
    last_fragment: &'r mut LastFragment,
    blocks_read: usize,
    /// How much of the file is not inflated yet.
    left: u64,
    batch: std::vec::IntoIter<Cow<'r, [u8]>>,
    current: Cursor<Cow<'r, [u8]>>,
}

impl<'r> FileReader<'r> {
    fn next_batch(&mut self) -> io::Result<Vec<Cow<'r, [u8]>>> {
        let (volume, left) = (self.volume, self.left);
        // Of most files only the first bytes are wanted.
        let count = if self.blocks_read == 0 { 1 } else { BATCH_SIZE / volume.block_size };
        let rest = &self.file.blocks[self.blocks_read..];
        let blocks = &rest[..count.min(rest.len())];
        let (Some(first), Some(last)) = (blocks.first(), blocks.last()) else {
            return Ok(vec![self.share_of_fragment()?.into()]);
        };
        let read = |(index, block): (usize, &StoredBlock)| {
            let size = (left - (index * volume.block_size) as u64).min(volume.block_size as u64) as usize;
            let bytes = block.read(volume, size)?;
            if bytes.len() == size { Ok(bytes) } else { Err(corrupt()) }
        };
        let batch = blocks.par_iter().enumerate().map(read).collect::<io::Result<_>>()?;
        // A fault maps the pages around it too, so some of the batch before have come back.
        volume
            .contents
            .slice((first.start as usize).saturating_sub(BATCH_SIZE)..last.end() as usize)
            .release();
        self.blocks_read += blocks.len();
        Ok(batch)
    }

    fn share_of_fragment(&mut self) -> io::Result<Vec<u8>> {
        let block = self.file.fragment.filter(|block| block.length > 0).ok_or_else(corrupt)?;
        if self.last_fragment.block != Some(block) {
            let bytes = block.read(self.volume, self.volume.block_size)?.into_owned();
            *self.last_fragment = LastFragment { block: Some(block), bytes };
        }
        let share = bytes::slice(&self.last_fragment.bytes, self.file.offset_in_fragment as u64, self.left);
        Ok(share.ok_or_else(corrupt)?.into())
    }
}

impl Read for FileReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            if let Some(block) = self.batch.next() {
                self.current = Cursor::new(block);
            } else if self.left == 0 {
                break;
            } else {
                let batch = self.next_batch()?;
                self.left -= batch.iter().map(|block| block.len() as u64).sum::<u64>();
                self.batch = batch.into_iter();
            }
        }
        self.current.read(buffer)
    }
}
