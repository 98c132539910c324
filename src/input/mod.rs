//! Finds the binaries in files, folders, packages and images. Everything is told by its content.

mod appended;
mod ar;
mod budget;
mod checksum;
mod contents;
mod cpio;
mod decoder;
mod exclusion;
mod folder;
mod format;
mod image;
mod origin;
mod package;
mod pipe;
mod rpm;
mod seven_zip;
mod sif;
mod spool;
mod squashfs;
mod stream;
mod tarball;
mod walk;
mod walker;
mod zipped;

use std::fs::{self, File};
use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::settings::Settings;
pub use appended::has_appended_archive;
pub use ar::StaticLibrary;
pub use contents::Contents;
pub use format::Format;
pub use origin::Origin;
pub use package::{Package, Packages};
pub use pipe::shown;
use walker::Walker;

/// Takes what the walk finds. It is called from many threads, in no fixed order.
pub trait Visitor: Sync {
    /// `library` is the static library that the file is a member of.
    fn file(&self, origin: &Origin, format: Format, contents: &Contents, library: Option<&StaticLibrary>);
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

/// Opens a file, a pipe or `-`, through a decoder if it is compressed. `None` if it holds a binary
/// or a package and no text.
pub fn open_text(path: &Path) -> Result<Option<Box<dyn Read>>> {
    fn sniffed(mut source: Box<dyn Read>) -> Result<(Option<Format>, Box<dyn Read>)> {
        let head = stream::head(&mut source).context("cannot read it")?;
        Ok((Format::of(&head), Box::new(Cursor::new(head).chain(source))))
    }
    let (format, source) = match sniffed(pipe::open(path)?)? {
        (Some(Format::Compressed(compression)), source) => sniffed(decoder::open(compression, source)?)?,
        plain => plain,
    };
    Ok(format.is_none().then_some(source))
}

#[cfg(test)]
mod tests;
