//! Keeps entries of a tar archive until it is known which of them count.

use std::io::Read;
use std::ops::Range;

use anyhow::{Result, ensure};

use super::Entry;
use crate::bytes;
use crate::input::Contents;
use crate::input::budget::Budget;
use crate::input::spool::Spool;
use crate::input::stream::CUT_IN_MEMBER;

/// Each layer of an image has a store, so this is small.
const LARGEST_IN_MEMORY: usize = 256 << 10;

/// Where an entry's bytes are.
#[derive(Clone)]
pub enum Stored {
    InArchive(Range<usize>),
    Copied(Range<usize>),
}

pub struct StoreBuilder<'a> {
    /// Empty if the archive is a stream.
    archive: Contents<'a>,
    spool: Spool,
}

pub struct Store<'a> {
    archive: Contents<'a>,
    copies: Contents<'static>,
}

impl<'a> StoreBuilder<'a> {
    pub fn new(archive: Option<Contents<'a>>) -> Self {
        Self { archive: archive.unwrap_or(Contents::Borrowed(&[])), spool: Spool::new(LARGEST_IN_MEMORY) }
    }

    /// `None` unless the entry can be kept without a copy.
    pub fn in_place(&self, entry: &Entry) -> Option<Stored> {
        let start = entry.offset?;
        let length = bytes::slice(&self.archive, start, entry.size)?.len();
        Some(Stored::InArchive(start as usize..start as usize + length))
    }

    /// `head` is what has been read of the entry already.
    pub fn copy(&mut self, head: &[u8], entry: Entry, budget: &Budget) -> Result<Stored> {
        budget.admit(entry.size)?;
        let range = self.spool.append(&mut head.chain(entry.reader), entry.size)?;
        ensure!(range.len() as u64 == entry.size, CUT_IN_MEMBER);
        Ok(Stored::Copied(range))
    }

    /// For an entry of which the first bytes tell all.
    pub fn copy_head(&mut self, mut head: &[u8]) -> Result<Stored> {
        self.spool.append(&mut head, 0).map(Stored::Copied)
    }

    pub fn finish(self) -> Result<Store<'a>> {
        Ok(Store { archive: self.archive, copies: self.spool.finish()? })
    }
}

impl Store<'_> {
    pub fn get(&self, stored: &Stored) -> Contents<'_> {
        match stored {
            Stored::InArchive(range) => self.archive.slice(range.clone()),
            Stored::Copied(range) => self.copies.slice(range.clone()),
        }
    }
}
