//! Reads the entries of a file's fat binaries, on as many threads as there is work for.

mod finish;
mod focus;

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::binary::FileReader;
use super::locate::Located;
use crate::device::{self, Reader};
use crate::fatbin::{Entry, Stored};
use crate::gap::{Gap, GapKind};
use crate::gpu::Target;
use crate::inflate::Inflater;
use crate::model::{CodeObject, DeviceCode, Extent, Form, Pool, Registration};
pub use finish::finish;
use focus::Focus;

impl<'a> FileReader<'_, 'a> {
    pub fn read_all(&self, form: Form, stored: &[&Stored]) -> Vec<DeviceCode<'a>> {
        // The largest bundle goes first: it sizes the buffers, and no thread ends on a long job.
        let mut order: Vec<usize> = (0..stored.len()).collect();
        order.sort_by_cached_key(|index| std::cmp::Reverse(stored[*index].weight()));
        let focus = Focus::of(self.settings);
        let reader = DeviceReader {
            file: self.file,
            form,
            inflater: self.inflater,
            skips: &|entries| focus.skips(entries, form),
            extent: Extent::Tables,
            divide: stored.len() < rayon::current_num_threads(),
        };
        let read = |index: usize| (index, reader.read(stored[index]));
        let mut devices: Vec<(usize, DeviceCode)> = match order[..] {
            [] | [_] => order.into_iter().map(read).collect(),
            _ => order.into_iter().par_bridge().map(read).collect(),
        };
        devices.sort_by_key(|(index, _)| *index);
        devices.into_iter().map(|(_, device)| device).collect()
    }

    /// This file's part of a fat binary that lies in another member of its static library.
    pub fn read_share(&self, located: &Located, registrations: &[Registration]) -> Option<DeviceCode<'a>> {
        let (Some(library), Stored::FatBinary(data)) = (located.lender, &located.stored) else { return None };
        // A thread that waited for others would take on further members, and each would read it too.
        let reader = DeviceReader {
            file: &[],
            form: Form::Object,
            inflater: self.inflater,
            skips: &|_| Vec::new(),
            extent: Extent::Whole,
            divide: false,
        };
        Some(library.pool(data, || Pool::of(reader.read(&located.stored))).share(self.file, registrations))
    }
}

/// How the device code of one file is read.
#[derive(Clone, Copy)]
struct DeviceReader<'i, 'a> {
    /// Names are borrowed from it where they lie in it.
    file: &'a [u8],
    form: Form,
    inflater: &'i Inflater,
    /// Gives the targets whose entries are not to be read.
    skips: &'i (dyn Fn(&[Entry]) -> Vec<Target> + Sync),
    /// The least that is read of each entry that is not skipped.
    extent: Extent,
    /// There are too few modules to keep the threads busy, so a module's entries are shared out.
    divide: bool,
}

impl<'a> DeviceReader<'_, 'a> {
    fn read(self, stored: &Stored) -> DeviceCode<'a> {
        let outcome = stored.open(self.inflater, |container, entries| {
            let skipped = (self.skips)(entries);
            let add = |mut reader: Reader<'a>, (index, entry): (usize, &Entry)| {
                let extent = if skipped.contains(&entry.target) { Extent::Skipped } else { self.extent };
                self.add(&mut reader, index, entry, extent);
                reader
            };
            // A thread that waits for others takes on more work, and must not hold a buffer then.
            let mut code = if self.divide && container.compressed_version.is_none() {
                let read = |range: Range<usize>| {
                    let indexed = range.into_par_iter().map(|index| (index, &entries[index]));
                    let pieces = indexed.fold(|| self.reader(), add).map(|reader| reader.code);
                    pieces.reduce_with(DeviceCode::followed_by)
                };
                // Inflating takes far longer than reading tables, so the most of it starts first.
                let inflated = |index: &usize| entries[*index].block.packing.map(|(_, size)| size);
                let slowest = (0..entries.len()).rev().max_by_key(inflated).unwrap_or(0);
                let (back, front) = rayon::join(|| read(slowest..entries.len()), || read(0..slowest));
                front.into_iter().chain(back).reduce(DeviceCode::followed_by).unwrap_or_default()
            } else {
                entries.iter().enumerate().fold(self.reader(), add).code
            };
            join_parts(&mut code.objects, entries);
            DeviceCode { container, ..code }
        });
        outcome.unwrap_or_else(|error| {
            let mut code = DeviceCode::default();
            code.record(None, &error);
            code
        })
    }

    fn reader(self) -> Reader<'a> {
        Reader::new(self.file, self.form)
    }

    fn add(self, reader: &mut Reader, index: usize, entry: &Entry, extent: Extent) {
        let mut object = CodeObject::unread(entry.target.clone(), index, entry.block);
        let outcome = match (device::nameless_format(&entry.target), entry.unsupported) {
            (Some(format), _) => Ok(format),
            (None, Some(reason)) => Err(Gap::new(GapKind::Format, reason).into()),
            (None, None) if extent == Extent::Skipped => {
                object.extent = extent;
                Ok(device::unread_format(&entry.target))
            }
            (None, None) => reader.read_block(self.inflater, entry.block, extent, &mut object),
        };
        match outcome {
            Ok(format) => object.format = Some(format),
            Err(error) => reader.code.record(Some(&entry.target), &error),
        }
        reader.code.objects.push(object);
    }
}

/// Makes one code object of the pieces for each target, as the link still to come will.
fn join_parts(objects: &mut Vec<CodeObject>, entries: &[Entry]) {
    let mut positions: HashMap<&Target, usize> = HashMap::default();
    for (object, entry) in std::mem::take(objects).into_iter().zip(entries) {
        let position = if entry.is_part {
            *positions.entry(&entry.target).or_insert(objects.len())
        } else {
            objects.len()
        };
        match objects.get_mut(position) {
            Some(whole) => {
                whole.format = whole.format.and(object.format);
                whole.extent = whole.extent.min(object.extent);
                whole.size = whole.size.saturating_add(object.size);
                whole.stored_size = whole.stored_size.saturating_add(object.stored_size);
                whole.kernels.extend(object.kernels);
                whole.variables.extend(object.variables);
            }
            None => objects.push(object),
        }
    }
}
