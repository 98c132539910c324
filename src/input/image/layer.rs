//! Lists what one layer changes, and keeps the files that may have to be read.

use std::io::{BufRead, Read};

use anyhow::{Result, bail};

use crate::input::budget::Budget;
use crate::input::tarball::{self, EndMark, Entry, Kind, Store, StoreBuilder, Stored};
use crate::input::{Contents, Format, decoder, format, stream};

/// An empty file `.wh.NAME` deletes `NAME` from the layers below.
const WHITEOUT: &str = ".wh.";
/// This one deletes all that the layers below have in its folder.
const OPAQUE: &str = ".wh..wh..opq";

pub struct Layer<'a> {
    /// Each with the name that it concerns, in the layer's order.
    pub changes: Vec<(String, Change)>,
    pub store: Store<'a>,
}

pub enum Change {
    Delete,
    DeleteWithin,
    Folder,
    /// `None` if its name is all that matters.
    File(Option<Stored>),
    /// The targets are names from the root.
    HardLink(String),
    SymbolicLink(String),
    Special,
}

impl<'a> Layer<'a> {
    /// Its content tells its compression, since `docker save` gives no media types.
    pub fn list(blob: &'a Contents, budget: &Budget) -> Result<Self> {
        let Some(Format::Compressed(compression)) = Format::of(blob) else {
            return Self::list_tar(&mut blob.reader(), StoreBuilder::new(Some(blob.clone())), budget);
        };
        let mut source = tarball::buffered(budget.meter(decoder::open(compression, blob.reader())?));
        Self::list_tar(&mut source, StoreBuilder::new(None), budget)
    }

    fn list_tar(source: &mut dyn BufRead, mut store: StoreBuilder<'a>, budget: &Budget) -> Result<Self> {
        let head = stream::head(source)?;
        if Format::of(&head) != Some(Format::Tar) && !format::is_empty_tar(&head) {
            bail!("it is damaged, or in an unknown format");
        }
        let mut changes = Vec::new();
        // Some builders write no end mark, and runtimes ask for none.
        tarball::for_each(&mut head.chain(source), budget, EndMark::Optional, |entry| {
            budget.hold_name(&entry.name)?;
            changes.push(change(entry, &mut store, budget)?);
            Ok(())
        })?;
        Ok(Self { changes, store: store.finish()? })
    }
}

fn change(entry: Entry, store: &mut StoreBuilder, budget: &Budget) -> Result<(String, Change)> {
    let name = entry.name.clone();
    let (folder, file) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
    if file == OPAQUE {
        return Ok((folder.trim_end_matches('/').into(), Change::DeleteWithin));
    }
    if let Some(deleted) = file.strip_prefix(WHITEOUT).filter(|deleted| !deleted.is_empty()) {
        return Ok(([folder, deleted].concat(), Change::Delete));
    }
    let change = match &entry.kind {
        Kind::Folder => Change::Folder,
        Kind::Special => Change::Special,
        Kind::HardLink(target) => {
            budget.hold_name(target)?;
            Change::HardLink(target.clone())
        }
        Kind::SymbolicLink(target) => {
            budget.hold_name(target)?;
            Change::SymbolicLink(tarball::link_target(&name, target))
        }
        Kind::File => {
            let head = stream::head(entry.reader)?;
            if !stream::is_worth_reading(&name, &head) {
                Change::File(None)
            } else if let Some(stored) = store.in_place(&entry) {
                Change::File(Some(stored))
            } else {
                Change::File(Some(store.copy(&head, entry, budget)?))
            }
        }
    };
    Ok((name, change))
}
