//! A binary whose bytes are still at hand, so that its device code can be read again.

use anyhow::Result;

use super::device_code::finish;
use crate::fatbin::{Entry, Stored};
use crate::host::Image;
use crate::inflate::Inflater;
use crate::input::Origin;
use crate::launch::Postponed;
use crate::model::{Binary, Launches};
use crate::settings::Settings;

/// A binary with GPU code, while its bytes are at hand.
pub struct Scanned<'s, 'a> {
    pub origin: &'s Origin,
    pub binary: Binary<'a>,
    pub file: &'a [u8],
    /// For each module, where its device code lies.
    pub(super) stored: Vec<Stored<'a>>,
    pub(super) inflater: &'s Inflater,
    pub(super) postponed: Option<Postponed>,
}

impl<'a> Scanned<'_, 'a> {
    /// Reads whatever was put off and has turned out to matter, now that the registrations are known.
    pub(super) fn complete(&mut self, settings: &Settings) {
        finish(&mut self.binary, &self.stored, self.file, self.inflater, settings);
    }

    /// The binary's launches with those that were put off. `None` if there are no more.
    pub fn every_launch(&self) -> Option<Launches<'a>> {
        let postponed = self.postponed.as_ref()?;
        // These same bytes have been opened and loaded before.
        let mut image = Image::open(self.file).ok()?;
        image.load().ok()?;
        let mut launches = self.binary.launches.clone();
        postponed.add_to(&mut launches, &image);
        Some(launches)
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
