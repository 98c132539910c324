//! What can only be read from front to back: compression layers and tar. A member's first bytes
//! decide whether the rest is kept, and layers are chained without being stored.

use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};

use super::{Contents, Document, Format, Origin, Walk, decoder, format, rpm};
use crate::settings::{Progress, Settings};
use crate::text;

/// What opening a member counts for, so that millions of empty ones are a bomb too.
const MEMBER_COST: u64 = 4096;

/// The bytes that one file may still unpack to, over all of its layers.
pub struct Budget<'p> {
    limit: u64,
    spent: AtomicU64,
    progress: &'p Progress,
}

impl<'p> Budget<'p> {
    pub fn new(settings: &'p Settings, size: u64) -> Self {
        Self {
            limit: settings.limits.for_package(size),
            spent: AtomicU64::new(0),
            progress: &settings.progress,
        }
    }

    fn check(&self, total: u64) -> io::Result<()> {
        if total <= self.limit {
            return Ok(());
        }
        let limit = text::byte_size(self.limit);
        Err(io::Error::other(format!(
            "the package unpacks to more than the limit of {limit} (raise it with --max-inflated)"
        )))
    }

    fn spend(&self, bytes: u64) -> io::Result<()> {
        self.check(self.spent.fetch_add(bytes, Relaxed) + bytes)
    }

    pub fn count_member(&self) -> io::Result<()> {
        self.progress.files.fetch_add(1, Relaxed);
        self.spend(MEMBER_COST)
    }

    /// Fails if it has run out.
    pub fn verdict(&self) -> io::Result<()> {
        self.spend(0)
    }

    pub fn meter<R: Read>(&self, reader: R) -> impl Read {
        watched(reader, |length| {
            self.progress.unpacked.fetch_add(length, Relaxed);
            self.spend(length)
        })
    }
}

/// Tells a function how much each read gave, and fails if that does.
struct Watched<R, F> {
    reader: R,
    watcher: F,
    /// A decoder that is asked again after an error blames its caller, so the first is repeated.
    failure: Option<String>,
}

fn watched<R: Read, F: FnMut(u64) -> io::Result<()>>(reader: R, watcher: F) -> Watched<R, F> {
    Watched { reader, watcher, failure: None }
}

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(failure) = &self.failure {
            return Err(io::Error::other(failure.clone()));
        }
        let outcome =
            self.reader.read(buffer).and_then(|length| (self.watcher)(length as u64).map(|()| length));
        outcome.inspect_err(|error| self.failure = Some(error.to_string()))
    }
}

/// A member that its archive says is `size` bytes long.
pub fn member(walk: &Walk, origin: &Origin, reader: &mut dyn Read, size: u64, depth: usize) -> Result<()> {
    walk.budget.count_member()?;
    identify(walk, origin, reader, Some(size), depth)
}

pub fn read(walk: &Walk, origin: &Origin, reader: &mut dyn Read, depth: usize) -> Result<()> {
    identify(walk, origin, reader, None, depth)
}

fn identify(
    walk: &Walk,
    origin: &Origin,
    reader: &mut dyn Read,
    size: Option<u64>,
    depth: usize,
) -> Result<()> {
    let mut head = Vec::with_capacity(format::HEAD);
    reader.take(format::HEAD as u64).read_to_end(&mut head).context("cannot unpack it")?;
    let Some(format) = super::interesting(origin, &head)? else {
        walk.visitor.plain_file(origin);
        if let Some(document) = Document::at(&origin.path) {
            return walk.ledger.add_document(origin, document, &mut head.chain(reader));
        }
        // If a library's first bytes were damaged in its package, only the checksum can tell.
        let is_named_as_code = origin
            .installed
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .split('.')
            .skip(1)
            .any(|part| ["so", "dll", "pyd"].contains(&part));
        return if is_named_as_code { drain(reader).map(drop).context("cannot unpack it") } else { Ok(()) };
    };
    walk.budget.check(size.unwrap_or(0))?;
    let mut whole = head.chain(reader);
    match format {
        Format::Tar => walk.check_depth(depth).and_then(|()| tar(walk, origin, &mut whole, depth + 1)),
        Format::Cpio => walk.check_depth(depth).and_then(|()| rpm::cpio(walk, origin, &mut whole, depth + 1)),
        Format::Gzip | Format::Xz | Format::Zstd | Format::Bzip2 => {
            walk.check_depth(depth)?;
            read(walk, &origin.layer(), &mut walk.budget.meter(decoder::open(format, whole)?), depth + 1)
        }
        _ => {
            let contents = Contents::read(&mut whole).context("cannot unpack it")?;
            ensure!(
                size.is_none_or(|size| size == contents.len() as u64),
                "the archive is cut short in this member"
            );
            walk.enter(origin, format, &contents, depth, None);
            Ok(())
        }
    }
}

/// Reads past what is left of a member, or of a stream whose checksum comes last.
pub fn drain(reader: &mut dyn Read) -> io::Result<u64> {
    io::copy(&mut BufReader::with_capacity(64 << 10, reader), &mut io::sink())
}

/// Takes zeros only: anything else after an empty block is members that would go unread.
#[derive(Default)]
struct Padding {
    length: usize,
}

impl io::Write for Padding {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len();
        let is_zeros = bytes.iter().fold(0, |all, byte| all | byte) == 0;
        is_zeros.then_some(bytes.len()).ok_or_else(|| io::Error::other("data follows an empty header"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn tar(walk: &Walk, origin: &Origin, reader: &mut dyn Read, depth: usize) -> Result<()> {
    const DAMAGED: &str = "the tar archive is cut short or corrupt";
    // The tar crate reads long names and extended headers into memory whatever their size.
    const LARGEST_HEADER: u64 = 4 << 20;
    let allowance = Cell::new(LARGEST_HEADER);
    let mut archive = tar::Archive::new(watched(reader, |length| {
        let left = allowance.get().checked_sub(length);
        left.map(|left| allowance.set(left)).ok_or_else(|| io::Error::other("a header is longer than 4 MiB"))
    }));
    for (position, entry) in archive.entries()?.enumerate() {
        let mut entry = entry.context(DAMAGED)?;
        allowance.set(u64::MAX);
        let (kind, size) = (entry.header().entry_type(), entry.size());
        let inner = origin.member(&text::lossy(&entry.path_bytes()), position);
        // A sparse member's holes come from nowhere, so they are counted as they are made.
        let mut entry: Box<dyn Read> =
            if kind.is_gnu_sparse() { Box::new(walk.budget.meter(&mut entry)) } else { Box::new(&mut entry) };
        if kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse() {
            walk.report(&inner, member(walk, &inner, &mut entry, size, depth));
        }
        drain(&mut entry).context(DAMAGED)?;
        allowance.set(LARGEST_HEADER);
    }
    allowance.set(u64::MAX);
    // The reader stops at the first of two empty blocks, or silently at an early end.
    let mut padding = Padding::default();
    io::copy(&mut BufReader::with_capacity(64 << 10, archive.into_inner()), &mut padding).context(DAMAGED)?;
    ensure!(padding.length > 0, "the tar archive is cut short: it has no end mark");
    Ok(())
}
