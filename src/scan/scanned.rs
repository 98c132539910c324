//! A binary whose bytes are still at hand, so that its device code can be read again.

use anyhow::Result;

use super::device_code::finish;
use crate::fatbin::{Entry, Stored};
use crate::inflate::Inflater;
use crate::input::Origin;
use crate::model::Binary;
use crate::settings::Settings;

/// A binary with GPU code, while its bytes are at hand.
pub struct Scanned<'s, 'a> {
    pub origin: &'s Origin,
    pub binary: Binary<'a>,
    pub file: &'a [u8],
    /// For each module, where its device code lies.
    pub(super) stored: Vec<Stored<'a>>,
    pub(super) inflater: &'s Inflater,
}

impl Scanned<'_, '_> {
    /// Reads whatever was put off and has turned out to matter, now that the registrations are known.
    pub(super) fn complete(&mut self, settings: &Settings) {
        finish(&mut self.binary, &self.stored, self.file, self.inflater, settings);
    }

    /// Reads a module's device code again, and calls `found` with the bytes of each `wanted` entry.
    pub fn code(
        &self,
        module: usize,
        wanted: impl Fn(usize, &Entry) -> bool,
        mut found: impl FnMut(usize, &Entry, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.stored[module].open(self.inflater, |_, entries| {
            let mut chosen = entries.iter().enumerate().filter(|(index, entry)| wanted(*index, entry));
            chosen.try_for_each(|(index, entry)| {
                self.inflater.with(entry.block, |bytes| found(index, entry, bytes))?
            })
        })?
    }
}
