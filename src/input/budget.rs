//! How much one file may unpack to.

use std::io::{self, ErrorKind, Read};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::gap::{Gap, GapKind};
use crate::settings::Settings;
use crate::text;

/// What opening a member counts for, so that millions of empty ones are a bomb too.
const MEMBER_COST: u64 = 4096;
/// What a byte counts for that stays in memory, where it is dearer than in a stream.
const HELD_BYTE_COST: u64 = 32;

/// The bytes that one file may still unpack to, over all of its layers.
pub struct Budget<'s> {
    settings: &'s Settings,
    /// The file's own size. That of a stream is what has arrived so far.
    size: AtomicU64,
    is_stream: bool,
    spent: AtomicU64,
}

impl<'s> Budget<'s> {
    pub fn new(settings: &'s Settings, size: Option<u64>) -> Self {
        Self { settings, size: size.unwrap_or(0).into(), is_stream: size.is_none(), spent: 0.into() }
    }

    fn check(&self, total: u64) -> io::Result<()> {
        let limit = self.settings.limits.for_package(self.size.load(Relaxed));
        if total <= limit {
            return Ok(());
        }
        let limit = text::byte_size(limit);
        Err(io::Error::new(
            ErrorKind::QuotaExceeded,
            format!("the package unpacks to more than the limit of {limit} (raise it with --max-inflated)"),
        ))
    }

    /// Refuses a member by the size that it declares, where the limit is known already.
    pub fn admit(&self, size: u64) -> io::Result<()> {
        if self.is_stream && self.settings.limits.inflated.is_none() {
            return Ok(());
        }
        self.check(size)
    }

    pub fn spend(&self, bytes: u64) -> io::Result<()> {
        let before = self.spent.fetch_update(Relaxed, Relaxed, |spent| Some(spent.saturating_add(bytes)));
        let (Ok(before) | Err(before)) = before;
        self.check(before.saturating_add(bytes))
    }

    pub fn count_member(&self) -> io::Result<()> {
        self.settings.progress.files.fetch_add(1, Relaxed);
        self.spend(MEMBER_COST)
    }

    pub fn count_unpacked(&self, bytes: u64) -> io::Result<()> {
        self.settings.progress.unpacked.fetch_add(bytes, Relaxed);
        self.spend(bytes)
    }

    /// For bytes that stay in memory.
    pub fn hold(&self, bytes: u64) -> io::Result<()> {
        self.spend(bytes.saturating_mul(HELD_BYTE_COST))
    }

    /// For a name that stays in memory.
    pub fn hold_name(&self, name: &str) -> io::Result<()> {
        self.spend(MEMBER_COST + HELD_BYTE_COST * name.len() as u64)
    }

    /// Fails if it has run out.
    pub fn verdict(&self) -> io::Result<()> {
        self.spend(0)
    }

    /// Spends what a decoder gives.
    pub fn meter<R: Read>(&self, reader: R) -> impl Read {
        Watched::new(reader, |length| self.count_unpacked(length))
    }

    /// Raises the limit as the stream itself arrives.
    pub fn earn<R: Read>(&self, stream: R) -> impl Read {
        Watched::new(stream, |length| {
            self.size.fetch_add(length, Relaxed);
            Ok(())
        })
    }
}

/// Makes a [`Gap`] of an error that a reader gave for lack of budget, memory or disk.
pub fn with_limit_told(error: anyhow::Error) -> anyhow::Error {
    let mut kinds = error.chain().filter_map(|cause| Some(cause.downcast_ref::<io::Error>()?.kind()));
    if kinds.any(|kind| {
        matches!(kind, ErrorKind::QuotaExceeded | ErrorKind::OutOfMemory | ErrorKind::StorageFull)
    }) {
        return Gap::new(GapKind::Limit, format!("{error:#}")).into();
    }
    error
}

/// Tells a function how much each read gave, and fails if that does.
struct Watched<R, F> {
    reader: R,
    watcher: F,
    /// A decoder that is asked again after an error blames its caller, so the first is repeated.
    failure: Option<(ErrorKind, String)>,
}

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Watched<R, F> {
    fn new(reader: R, watcher: F) -> Self {
        Self { reader, watcher, failure: None }
    }
}

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some((kind, failure)) = &self.failure {
            return Err(io::Error::new(*kind, failure.clone()));
        }
        let outcome =
            self.reader.read(buffer).and_then(|length| (self.watcher)(length as u64).map(|()| length));
        outcome.inspect_err(|error| {
            if error.kind() != ErrorKind::Interrupted {
                self.failure = Some((error.kind(), error.to_string()));
            }
        })
    }
}
