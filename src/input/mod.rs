//! Finds the binaries in files, folders, packages and images. Everything is told by its content.

mod appended;
mod ar;
mod budget;
mod contents;
mod decoder;
mod exclusion;
mod folder;
mod format;
mod image;
mod origin;
mod package;
mod pipe;
mod rpm;
mod spool;
mod stream;
mod tarball;
mod walk;
mod zipped;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::gap::{Gap, GapKind};
use crate::settings::Settings;
use crate::text;
pub use ar::member_defining;
pub use contents::Contents;
pub use format::Format;
pub use origin::Origin;
pub use package::{Package, Packages};
use walk::Walker;

/// Takes what the walk finds. It is called from many threads, in no fixed order.
pub trait Visitor: Sync {
    /// `library` is the static library that the file is a member of.
    fn file(&self, origin: &Origin, format: Format, contents: &Contents, library: Option<&[u8]>);
    /// A file that is no binary and no container, or a link in an archive. Only its name is known.
    fn plain_file(&self, origin: &Origin);
    fn failure(&self, origin: &Origin, error: anyhow::Error);
    /// Takes back all that was reported from within a package.
    fn forget(&self, package: &Origin);
}

/// What is known only once the walk is over.
#[derive(Default)]
pub struct Walked {
    pub packages: Packages,
    /// How many files, folders and members `Settings::exclude` left out.
    pub excluded: usize,
}

/// The path `-` is standard input.
pub fn walk_paths(paths: &[&Path], settings: &Settings, visitor: &dyn Visitor) -> Walked {
    let walker = Walker::new(settings, visitor);
    folder::jobs(paths, &walker).par_iter().for_each(|(origin, job)| {
        settings.progress.files.fetch_add(1, Relaxed);
        walker.report(origin, walker.run(origin, job));
    });
    let named: Vec<String> = paths.iter().map(|path| pipe::shown(path)).collect();
    let on_disk: Vec<&Path> = paths.iter().copied().filter(|path| !pipe::is_standard_input(path)).collect();
    walker.finish(&named, &on_disk)
}

pub fn walk_bytes(name: &str, bytes: &[u8], settings: &Settings, visitor: &dyn Visitor) -> Walked {
    let origin = Origin { path: name.into(), installed: name.into(), named: true, ..Origin::default() };
    let walker = Walker::new(settings, visitor);
    let contents = Contents::Borrowed(bytes);
    walker.descend(&origin, Some(bytes.len() as u64), |walk| walk.enter(&origin, &contents, 0, None));
    walker.finish(&[origin.path], &[])
}

/// Opens a file that another file names, which must not be a pipe that blocks.
pub fn map_file(path: &Path) -> Result<Contents<'static>> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    Contents::map(&File::open(path)?)
}

/// Reads a text from a file, a pipe or `-`, and inflates it if it is compressed.
pub fn read_text_source(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut source = pipe::open(path)?;
    let head = stream::head(&mut source).context("cannot read it")?;
    let whole = head.chain(source);
    let reader: Box<dyn Read> = match Format::of(&head) {
        Some(Format::Compressed(compression)) => decoder::open(compression, whole)?,
        _ => Box::new(whole),
    };
    let mut bytes = Vec::new();
    reader.take(limit.saturating_add(1)).read_to_end(&mut bytes).context("cannot read it")?;
    let too_long = || format!("it is longer than the limit of {}", text::byte_size(limit));
    ensure!(bytes.len() as u64 <= limit, Gap::new(GapKind::Limit, too_long()));
    Ok(bytes)
}

#[cfg(test)]
mod tests;
