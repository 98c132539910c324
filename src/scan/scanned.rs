//! A binary whose bytes are still at hand, so that its device code can be read again.

use anyhow::Result;
use rayon::prelude::*;

use super::device_code::DeviceReader;
use super::device_code::focus::{self, Focus};
use crate::fatbin::{Entry, Stored};
use crate::inflate::Inflater;
use crate::input::Origin;
use crate::model::{Binary, Extent, Form, Loading, Module};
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

impl<'a> Scanned<'_, 'a> {
    /// Reads whatever was put off and has turned out to matter, now that the registrations are known.
    pub(super) fn complete(&mut self, settings: &Settings) {
        let focus = Focus::of(settings);
        let binary = &mut self.binary;
        // The kernel that a null launch stands for may be on any target, under no registered name.
        let has_null_launch = !binary.launches.null.is_empty();
        let is_unfinished = |module: &Module| {
            let has_skipped = module.device.objects.iter().any(|object| object.extent == Extent::Skipped);
            has_skipped && (has_null_launch || focus::is_amiss(module, &focus))
        };
        let (file, inflater, form) = (self.file, self.inflater, binary.form);
        let read_on = |(module, stored): (&mut Module<'a>, &Stored)| {
            if is_unfinished(module) {
                let form = if module.loading == Loading::OnRequest { Form::DeviceOnly } else { form };
                let focus = &Focus::default();
                let reader =
                    DeviceReader { file, form, inflater, focus, extent: Extent::Tables, divide: true };
                module.device.replace_with(reader.read(stored));
            }
        };
        binary.modules.par_iter_mut().zip(&self.stored).for_each(read_on);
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
