//! Finds the binaries in files, folders and packages. Everything is told by its content.

mod archive;
mod contents;
mod decoder;
mod folder;
mod format;
mod package;
mod rpm;
mod stream;

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use crate::settings::Settings;
pub use archive::member_defining;
pub use contents::Contents;
pub use format::Format;
use package::{Document, Ledger};
pub use package::{Package, Packages};
use stream::Budget;

/// Where a file came from.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    /// As shown: `pkg.whl!lib/a.so`.
    pub path: String,
    /// The length of the start of `path` that names a file on disk; `None` if all of it does.
    pub outer_length: Option<usize>,
    /// Where it would lie once installed: relative to its package or to the folder that was named.
    pub installed: String,
    /// `None` inside a package.
    pub on_disk: Option<PathBuf>,
    /// Which of the caller's paths it came from.
    pub input: usize,
    /// Its place in the archive that holds it.
    pub position: usize,
    /// The caller named this very file.
    pub named: bool,
    /// It is a package's payload, which must be readable as a named file must be.
    pub payload: bool,
}

/// Takes what the walk finds. It is called from many threads, in no fixed order.
pub trait Visitor: Sync {
    /// `library` is the static library that the file is a member of.
    fn file(&self, origin: &Origin, format: Format, contents: &Contents, library: Option<&[u8]>);
    /// A file that is no binary and no container. Only its name is known.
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

pub fn walk_paths(paths: &[&Path], settings: &Settings, visitor: &dyn Visitor) -> Walked {
    let ledger = Ledger::default();
    let files = folder::files(paths, visitor);
    files.par_iter().for_each(|origin| {
        settings.progress.files.fetch_add(1, Relaxed);
        if let Err(error) = open(origin, settings, visitor, &ledger) {
            visitor.failure(origin, error);
        }
    });
    let named: Vec<String> = paths.iter().map(|path| path.to_string_lossy().into()).collect();
    Walked { packages: ledger.settle(&named, paths), excluded: 0 }
}

pub fn walk_bytes(name: &str, bytes: &[u8], settings: &Settings, visitor: &dyn Visitor) -> Walked {
    let origin = Origin { path: name.into(), installed: name.into(), named: true, ..Origin::default() };
    let ledger = Ledger::default();
    match interesting(&origin, bytes) {
        Ok(Some(format)) => descend(&origin, format, &Contents::Borrowed(bytes), settings, visitor, &ledger),
        Ok(None) => {}
        Err(error) => visitor.failure(&origin, error),
    }
    Walked { packages: ledger.settle(&[origin.path], &[]), excluded: 0 }
}

/// Opens a file that another file names, which must not be a pipe that blocks.
pub fn map_file(path: &Path) -> Result<Contents<'static>> {
    ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
    Contents::map(&File::open(path)?)
}

fn interesting(origin: &Origin, head: &[u8]) -> Result<Option<Format>> {
    match Format::of(head) {
        None if origin.named && head.is_empty() => bail!("it is empty"),
        None if origin.named => {
            bail!("it is not an ELF, PE or COFF file, device code, an archive or a package")
        }
        // An archive without members is nothing but zeros.
        None if origin.payload && (head.is_empty() || head.iter().any(|byte| *byte != 0)) => {
            bail!("its payload is damaged, or in an unknown format")
        }
        format => Ok(format),
    }
}

fn open(origin: &Origin, settings: &Settings, visitor: &dyn Visitor, ledger: &Ledger) -> Result<()> {
    let Some(path) = &origin.on_disk else { return Ok(()) };
    let mut file = File::open(path).context("cannot open it")?;
    let mut head = [0; format::HEAD];
    // One read gives a regular file's first bytes, and most files need no more than that.
    let length = file.read(&mut head).context("cannot read it")?;
    if let Some(format) = interesting(origin, &head[..length])? {
        file.rewind()?;
        let contents = Contents::map(&file).context("cannot map it into memory")?;
        if format.is_leaf() {
            contents.expect_scattered_reads();
        }
        descend(origin, format, &contents, settings, visitor, ledger);
    } else {
        visitor.plain_file(origin);
        if let Some(document) = Document::at(&origin.path) {
            ledger.add_document(origin, document, &mut head[..length].chain(file))?;
        }
    }
    Ok(())
}

/// The descent into one file.
struct Walk<'w> {
    settings: &'w Settings,
    visitor: &'w dyn Visitor,
    ledger: &'w Ledger,
    budget: Budget<'w>,
}

fn descend(
    origin: &Origin,
    format: Format,
    contents: &Contents,
    settings: &Settings,
    visitor: &dyn Visitor,
    ledger: &Ledger,
) {
    let walk = Walk { settings, visitor, ledger, budget: Budget::new(settings, contents.len() as u64) };
    walk.enter(origin, format, contents, 0, None);
    // Which members were reached before the budget ran out depends on the threads.
    if let Err(error) = walk.budget.verdict() {
        visitor.forget(origin);
        visitor.failure(origin, error.into());
    }
}

impl Walk<'_> {
    fn enter(
        &self,
        origin: &Origin,
        format: Format,
        contents: &Contents,
        depth: usize,
        library: Option<&[u8]>,
    ) {
        if format.is_leaf() {
            return self.visitor.file(origin, format, contents, library);
        }
        let outcome = self.check_depth(depth).and_then(|()| match format {
            Format::Ar => archive::ar(self, origin, contents, depth + 1),
            Format::Zip => archive::zip(self, origin, contents, depth + 1),
            Format::Rpm => rpm::read(self, origin, contents, depth + 1),
            _ => stream::read(self, origin, &mut &contents[..], depth),
        });
        self.report(origin, outcome);
    }

    fn check_depth(&self, depth: usize) -> Result<()> {
        let limit = self.settings.limits.nesting;
        ensure!(
            depth < limit,
            "archives are nested more than {limit} deep (raise the limit with --max-nesting)"
        );
        Ok(())
    }

    fn report(&self, origin: &Origin, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.visitor.failure(origin, error);
        }
    }
}

impl Origin {
    fn member(&self, name: &str, position: usize) -> Self {
        let name = name.trim_start_matches("./").trim_start_matches('/');
        // A wheel's `NAME.data/purelib` and `platlib` are installed beside its other files.
        let relocated =
            [".data/purelib/", ".data/platlib/"].iter().find_map(|marker| name.split_once(marker));
        let installed = relocated.filter(|(front, _)| !front.contains('/')).map_or(name, |(_, rest)| rest);
        Self {
            path: format!("{}!{name}", self.path),
            outer_length: self.outer_length.or(Some(self.path.len())),
            installed: installed.into(),
            input: self.input,
            position,
            ..Self::default()
        }
    }

    /// The file on disk that it is, or lies in.
    pub fn outer_path(&self) -> &str {
        &self.path[..self.outer_length.unwrap_or(self.path.len())]
    }

    /// Its own path, then that of each archive around it.
    fn paths_outwards(&self) -> impl Iterator<Item = &str> {
        let outer_length = self.outer_path().len();
        let marks = self.path[outer_length..].rmatch_indices('!').map(move |(at, _)| outer_length + at);
        [self.path.len()].into_iter().chain(marks).map(|end| &self.path[..end])
    }

    pub fn is_within(&self, package: &Self) -> bool {
        self.input == package.input
            && self
                .path
                .strip_prefix(&package.path)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('!'))
    }

    fn part(&self, payload: bool) -> Self {
        Self { named: false, payload, ..self.layer() }
    }

    /// For a layer that users do not think of as a file: a compression, or a deb's `data.tar`.
    fn layer(&self) -> Self {
        Self { on_disk: None, ..self.clone() }
    }
}
