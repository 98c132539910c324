//! Tar archives, which may turn out to be container images.
//!
//! An image's manifest can come after its layers. So a member that could be a part of an image is
//! held back until the archive's end, while any other member of a stream is read as it passes. In
//! a mapped archive holding costs nothing, so all members are held, and then read side by side.

mod entries;
mod sparse;
mod store;

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result};
use foldhash::HashMap;
use rayon::prelude::*;

use super::image::{self, Layout};
use super::walk::Walk;
use super::{Contents, Origin, format, stream};
use crate::text;
pub use entries::{EndMark, Entry, Kind, for_each, link_target};
pub use store::{Store, StoreBuilder, Stored};

/// A decoder is much quicker when asked for this much than when asked for a block at a time.
pub fn buffered<R: Read>(stream: R) -> BufReader<R> {
    BufReader::with_capacity(128 << 10, stream)
}

pub fn read_stream(walk: &Walk, origin: &Origin, stream: &mut dyn Read, depth: usize) -> Result<()> {
    read(walk, origin, &mut buffered(stream), StoreBuilder::new(None), depth)
}

pub fn read_mapped(walk: &Walk, origin: &Origin, data: &Contents, depth: usize) -> Result<()> {
    read(walk, origin, &mut data.reader(), StoreBuilder::new(Some(data.clone())), depth)
}

struct Held {
    name: String,
    position: usize,
    stored: Stored,
}

fn read(
    walk: &Walk,
    origin: &Origin,
    source: &mut dyn BufRead,
    mut store: StoreBuilder,
    depth: usize,
) -> Result<()> {
    let mut held = Vec::new();
    // An image that has one layer twice stores the second as a link.
    let mut links = HashMap::default();
    let mut position = 0;
    let listing = for_each(source, &walk.budget, EndMark::Required, |entry| {
        position += 1;
        let name = entry.name.clone();
        let may_be_part = image::may_be_part(&name);
        if may_be_part {
            walk.budget.hold_name(&name)?;
        }
        match &entry.kind {
            Kind::File => {
                if let Some(stored) = store.in_place(&entry) {
                    held.push(Held { name, position, stored });
                } else if may_be_part {
                    let stored = copy_part(walk, &mut store, entry)
                        .with_context(|| format!("cannot unpack {name}"))?;
                    held.push(Held { name, position, stored });
                } else {
                    walk.member(origin, &name, position, |member| {
                        stream::member(walk, member, entry.reader, entry.size, depth)
                    })?;
                }
            }
            Kind::SymbolicLink(target) if may_be_part => {
                walk.budget.hold_name(target)?;
                links.insert(name, link_target(&entry.name, target));
            }
            Kind::HardLink(target) if may_be_part => {
                walk.budget.hold_name(target)?;
                links.insert(name, target.clone());
            }
            Kind::SymbolicLink(_) | Kind::HardLink(_) => walk.link(origin, &name, position)?,
            Kind::Folder | Kind::Special => {}
        }
        Ok(())
    });
    let store = store.finish()?;
    if listing.is_ok() {
        held = read_images(walk, origin, held, &links, &store, depth);
    } else {
        // Without its manifest, nothing tells which of a layer's files count.
        held.retain(|member| !image::may_be_layer(&member.name));
    }
    held.par_iter().try_for_each(|Held { name, position, stored }| {
        walk.member(origin, name, *position, |member| {
            walk.enter_and_release(member, &store.get(stored), depth)
        })
    })?;
    listing
}

fn copy_part(walk: &Walk, store: &mut StoreBuilder, entry: Entry) -> Result<Stored> {
    let head = stream::head(entry.reader)?;
    let is_json = matches!(head.trim_ascii_start().first(), Some(b'{' | b'['));
    if is_json || format::is_empty_tar(&head) || stream::is_worth_reading(&entry.name, &head) {
        store.copy(&head, entry, &walk.budget)
    } else {
        store.copy_head(&head)
    }
}

/// Gives back the members that are no part of an image.
fn read_images(
    walk: &Walk,
    origin: &Origin,
    mut held: Vec<Held>,
    links: &HashMap<String, String>,
    store: &Store,
    depth: usize,
) -> Vec<Held> {
    let mut roots: Vec<&str> = held.iter().filter_map(|member| image::root_shown_by(&member.name)).collect();
    if roots.is_empty() {
        return held;
    }
    roots.sort_unstable();
    roots.dedup();
    let by_name: HashMap<&str, &Stored> = held.iter().map(|member| (&*member.name, &member.stored)).collect();
    let mut layouts: HashMap<String, Layout> = HashMap::default();
    for root in roots {
        let part = |name: &str| {
            let name = text::path::without_detours(&[root, name].concat());
            let stored = by_name.get(links.get(&name).unwrap_or(&name).as_str());
            Ok(stored.map(|stored| store.get(stored)))
        };
        let Some(layout) = Layout::read(&part) else { continue };
        let read = |image: &Origin| image::read(walk, image, &layout, &part, depth);
        let outcome = match root.strip_suffix('/') {
            Some(folder) => walk.member(origin, folder, 0, read),
            None => read(origin),
        };
        walk.report(origin, outcome);
        layouts.insert(root.into(), layout);
    }
    held.retain(|Held { name, .. }| {
        let mut root_lengths = name.match_indices('/').map(|(slash, _)| slash + 1).chain([0]);
        !root_lengths
            .any(|length| layouts.get(&name[..length]).is_some_and(|layout| layout.claims(&name[length..])))
    });
    held
}
