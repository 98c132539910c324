//! Reads the tables of inodes, listings and fragments.
//!
//! A table is cut into pages of 8 KiB, wherever that falls in a record. Each is stored behind a word
//! that gives its length and says whether it is compressed.

use std::collections::hash_map::Entry;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;

use super::Volume;
use crate::bytes;

pub const PAGE_SIZE: usize = 8 << 10;
const NOT_COMPRESSED: u16 = 1 << 15;

/// Reads on from a place in a table, and inflates each page once.
pub struct Table<'v> {
    volume: &'v Volume<'v>,
    /// By where they are stored.
    pages: HashMap<u64, Page>,
    page: u64,
    offset: usize,
}

struct Page {
    bytes: Vec<u8>,
    next: u64,
}

impl<'v> Table<'v> {
    pub fn new(volume: &'v Volume) -> Self {
        Self { volume, pages: HashMap::default(), page: 0, offset: 0 }
    }

    /// `page` is where the page is stored in the image, and `offset` counts its inflated bytes.
    pub fn seek(&mut self, page: u64, offset: u16) {
        (self.page, self.offset) = (page, offset.into());
    }

    pub fn fill(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            let page = match self.pages.entry(self.page) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(Page::read(self.volume, self.page)?),
            };
            let rest = page.bytes.get(self.offset..).context("a record starts past the end of its page")?;
            let length = rest.len().min(buffer.len());
            buffer[..length].copy_from_slice(&rest[..length]);
            buffer = &mut buffer[length..];
            self.offset += length;
            if self.offset == page.bytes.len() {
                (self.page, self.offset) = (page.next, 0);
            }
        }
        Ok(())
    }

    pub fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.take().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.take().map(u64::from_le_bytes)
    }
}

impl Page {
    fn read(volume: &Volume, start: u64) -> Result<Self> {
        let outside = || format!("a table's page at {start:#x} lies outside it");
        let word = bytes::u16_at(volume.contents, start).with_context(outside)?;
        let length = u64::from(word & !NOT_COMPRESSED);
        let stored = bytes::slice(volume.contents, start + 2, length).with_context(outside)?;
        volume.budget.hold(PAGE_SIZE as u64)?;
        let is_compressed = word & NOT_COMPRESSED == 0;
        let bytes = if is_compressed { volume.codec.inflate(stored, PAGE_SIZE)? } else { stored.into() };
        ensure!((1..=PAGE_SIZE).contains(&bytes.len()), "a table's page at {start:#x} has no valid size");
        Ok(Self { bytes, next: start + 2 + length })
    }
}
