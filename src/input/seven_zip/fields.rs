//! The kinds of field that a header is made of.

use anyhow::{Context, Result, ensure};

use crate::input::budget::Budget;

/// Each section of a header starts with its tag, and this one closes it.
pub const END: u64 = 0;
/// About what is kept in memory of a file or a block.
const ITEM_SIZE: u64 = 128;

/// What is left of a header.
pub struct Fields<'h> {
    rest: &'h [u8],
    budget: &'h Budget<'h>,
}

impl<'h> Fields<'h> {
    pub fn new(bytes: &'h [u8], budget: &'h Budget) -> Self {
        Self { rest: bytes, budget }
    }

    pub fn bytes(&mut self, length: u64) -> Result<&'h [u8]> {
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        self.rest.split_off(..length).context("its header ends too soon")
    }

    /// Bytes behind their length.
    pub fn sized(&mut self) -> Result<&'h [u8]> {
        let length = self.number()?;
        self.bytes(length)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.bytes(1)?[0])
    }

    /// The first byte's leading ones count the bytes that follow, lowest first. Its other bits
    /// are the highest of the number.
    pub fn number(&mut self) -> Result<u64> {
        let first = self.byte()?;
        let length = first.leading_ones();
        let highest = u64::from(first) & (0x7f >> length);
        let lower = self.bytes(length.into())?.iter().rev();
        Ok(lower.fold(highest, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// How many items follow. They are paid for now, since an item may take no byte at all.
    pub fn count(&mut self) -> Result<usize> {
        let count = self.number()?;
        self.budget.hold(count.saturating_mul(ITEM_SIZE))?;
        Ok(count.try_into()?)
    }

    /// Whether the tag comes next, in which case it is passed.
    pub fn has(&mut self, tag: u64) -> bool {
        let is_next = self.rest.first().is_some_and(|next| u64::from(*next) == tag);
        if is_next {
            self.rest = &self.rest[1..];
        }
        is_next
    }

    pub fn expect(&mut self, tag: u64) -> Result<()> {
        let found = self.number()?;
        ensure!(found == tag, "its header has the tag {found} in place of {tag}");
        Ok(())
    }

    /// A flag for each of `count` items says whether its checksum is there, unless all are.
    pub fn checksums(&mut self, count: usize) -> Result<Vec<Option<u32>>> {
        let flags = if self.byte()? == 0 { Some(self.bytes(count.div_ceil(8) as u64)?) } else { None };
        let mut checksums = Vec::new();
        for index in 0..count {
            let bytes = flags.is_none_or(|flags| is_set(flags, index)).then(|| self.bytes(4)).transpose()?;
            checksums.push(bytes.and_then(|bytes| crate::bytes::u32_at(bytes, 0)));
        }
        Ok(checksums)
    }
}

/// Flags are counted from the highest bit of the first byte.
pub fn is_set(flags: &[u8], index: usize) -> bool {
    flags.get(index / 8).is_some_and(|byte| byte & (0x80 >> (index % 8)) != 0)
}
