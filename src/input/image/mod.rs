//! Container images, as `docker save` writes them and as the OCI specification lays them out.
//!
//! An image is a folder, or a tar of one, whose parts are manifests and layers. A manifest lists the
//! layers in order. Each layer is a tar of what one build step changed, so a file counts only if no
//! later layer replaces or deletes it. All layers are listed first, side by side; then the files
//! that remain are read.

mod file_system;
mod layer;
mod layout;

use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::walk::Walk;
use super::{Contents, Origin, budget, map_file};
use crate::gap::{Gap, GapKind};
use crate::text;
use file_system::FileSystem;
use layer::Layer;
pub use layout::Layout;
use layout::{Blob, Image};

/// Docker itself stops at 127.
const MOST_LAYERS: usize = 1000;

/// Opens a part of an image by its name. It gives `None` for one that is absent.
pub type Parts<'p, 'a> = &'p (dyn Fn(&str) -> Result<Option<Contents<'a>>> + Sync);

/// The files by which the folder that holds them may be an image.
const SIGNS: [&str; 4] = ["index.json", "manifest.json", "oci-layout", "repositories"];

/// The folder, with its closing `/`, that may be an image because it holds this file.
pub fn root_shown_by(name: &str) -> Option<&str> {
    let root = SIGNS.iter().find_map(|sign| name.strip_suffix(sign));
    root.filter(|root| root.is_empty() || root.ends_with('/'))
}

pub fn may_be_part(name: &str) -> bool {
    root_shown_by(name).is_some() || may_be_layer(name)
}

pub fn may_be_layer(name: &str) -> bool {
    let mut parts = name.rsplit('/');
    let (file, folder) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    is_named_by_digest(file) || folder == "sha256" || (file.starts_with("layer") && file.contains(".tar"))
}

fn is_named_by_digest(name: &str) -> bool {
    let digits = name.strip_prefix("sha256:").unwrap_or(name).as_bytes().get(..64);
    digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
}

pub fn part_in_folder(folder: &Path, name: &str) -> Result<Option<Contents<'static>>> {
    // A manifest must not lead out of its folder.
    let name = text::path::without_detours(&name.replace('\\', "/"));
    match map_file(&folder.join(name)) {
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::NotFound) =>
        {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

pub fn read(walk: &Walk, origin: &Origin, layout: &Layout, parts: Parts, depth: usize) -> Result<()> {
    let depth = walk.deeper(depth)?;
    for problem in &layout.problems {
        walk.report(origin, Err(problem.clone().into()));
    }
    for (position, artifact) in layout.artifacts.iter().enumerate() {
        walk.member(origin, &artifact.name, position, |member| {
            walk.enter(member, &open(artifact, parts)?, depth, None)
        })?;
    }
    if let [image] = &layout.images[..] {
        return read_image(walk, origin, image, parts, depth);
    }
    for (position, (image, label)) in layout.images.iter().zip(layout.labels()).enumerate() {
        walk.member(origin, &label, position, |member| read_image(walk, member, image, parts, depth))?;
    }
    Ok(())
}

fn open<'a>(blob: &Blob, parts: Parts<'_, 'a>) -> Result<Contents<'a>> {
    let contents = parts(&blob.name)?.context("it is missing")?;
    let size = contents.len() as u64;
    ensure!(blob.size.is_none_or(|declared| declared == size), "it has not the size that the manifest gives");
    Ok(contents)
}

fn read_image(walk: &Walk, origin: &Origin, image: &Image, parts: Parts, depth: usize) -> Result<()> {
    let count = image.layers.len();
    let too_many = || format!("the image has more than {} layers", text::grouped(MOST_LAYERS));
    ensure!(count <= MOST_LAYERS, Gap::new(GapKind::Limit, too_many()));
    let open = |blob| open(blob, parts).map_err(|error| Gap::of(&budget::with_limit_told(error)));
    let blobs: Vec<Result<Contents, Gap>> = image.layers.iter().map(open).collect();
    let (mut layers, mut intact_from) = (Vec::new(), 0);
    for (index, layer) in list_layers(walk, &blobs).into_iter().enumerate() {
        match layer {
            Ok(layer) => layers.push(layer),
            Err(error) => {
                // It may replace or delete any file below it.
                layers.clear();
                intact_from = index + 1;
                let below = if index == 0 { "" } else { ", nor those below it" };
                let context = format!("cannot check layer {} of {count}{below}", index + 1);
                walk.report(origin, Err(error.context(context)));
            }
        }
    }
    let file_system = FileSystem::of(&mut layers, intact_from == 0)?;
    file_system.read(walk, origin, &layers, depth)
}

/// The largest layer starts first, and each thread takes the next when it is free.
fn list_layers<'a>(walk: &Walk, blobs: &'a [Result<Contents, Gap>]) -> Vec<Result<Layer<'a>>> {
    let mut by_size: Vec<_> = blobs.iter().enumerate().collect();
    by_size.sort_by_key(|(_, blob)| std::cmp::Reverse(blob.as_ref().map_or(0, |blob| blob.len())));
    let list = |(index, blob): (usize, &'a Result<Contents, Gap>)| match blob {
        Ok(blob) => (index, Layer::list(blob, &walk.budget)),
        Err(gap) => (index, Err(gap.clone().into())),
    };
    let mut layers: Vec<_> = by_size.into_iter().par_bridge().map(list).collect();
    layers.sort_by_key(|(index, _)| *index);
    layers.into_iter().map(|(_, layer)| layer).collect()
}
