//! Steps through the entries of a tar archive, in any of its dialects.

use std::cell::Cell;
use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom};

use anyhow::{Context, Result, bail, ensure};
use tar::EntryType;

use super::sparse::SparseMap;
use crate::input::budget::Budget;
use crate::input::decoder;
use crate::text;
use crate::text::path::without_detours;

pub const BLOCK: usize = 512;
const DAMAGED: &str = "the tar archive is cut short or corrupt";
/// The tar crate reads long names and extended headers into memory whatever their size.
const LARGEST_HEADER: u64 = 4 << 20;

pub struct Entry<'e> {
    /// Without a leading `/` or `./`, or a closing `/`.
    pub name: String,
    pub kind: Kind,
    pub size: u64,
    /// Where its bytes start in the archive; `None` if it has holes.
    pub offset: Option<u64>,
    pub reader: &'e mut dyn Read,
}

pub enum Kind {
    File,
    Folder,
    /// The target is relative to the link's folder.
    SymbolicLink(String),
    /// The target is an earlier entry's name.
    HardLink(String),
    /// A device or a pipe.
    Special,
}

#[derive(PartialEq, Eq)]
pub enum EndMark {
    /// Nothing else shows that the archive was cut between two entries.
    Required,
    Optional,
}

pub fn for_each(
    source: &mut dyn BufRead,
    budget: &Budget,
    end_mark: EndMark,
    mut each: impl FnMut(Entry) -> Result<()>,
) -> Result<()> {
    let mut first = Vec::with_capacity(BLOCK);
    source.take(BLOCK as u64).read_to_end(&mut first).context(DAMAGED)?;
    // GNU tar's volume label has no size field, without which the tar crate refuses a header.
    let label = if first.len() == BLOCK && tar::Header::from_byte_slice(&first).entry_type().as_byte() == b'V'
    {
        BLOCK
    } else {
        0
    };
    let allowance = Cell::new(LARGEST_HEADER);
    let tape = Tape { source: first[label..].chain(source), position: 0, allowance: &allowance };
    let mut archive = tar::Archive::new(tape);
    for entry in archive.entries_with_seek()? {
        let mut entry = entry.context(DAMAGED)?;
        if let Some(kind) = kind_of(&entry)? {
            let sparse = SparseMap::of(&mut entry).context(DAMAGED)?;
            allowance.set(u64::MAX);
            let name = sparse.as_ref().and_then(|map| map.name.clone());
            let name = without_detours(&name.unwrap_or_else(|| text::lossy(&entry.path_bytes()).into()));
            // Whatever `a/..` claims to be, it is the root, and must not take the root's place.
            let kind = if name.is_empty() { Kind::Folder } else { kind };
            let (size, offset) = (entry.size(), entry.raw_file_position() + label as u64);
            // Holes come from nowhere, so they are counted as they are made.
            if let Some(map) = sparse {
                let size = map.size;
                each(Entry { name, kind, size, offset: None, reader: &mut budget.meter(map.fill(entry)) })?;
            } else if entry.header().entry_type().is_gnu_sparse() {
                each(Entry { name, kind, size, offset: None, reader: &mut budget.meter(entry) })?;
            } else {
                each(Entry { name, kind, size, offset: Some(offset), reader: &mut entry })?;
            }
        }
        allowance.set(LARGEST_HEADER);
    }
    // The crate stops at the first of two empty blocks, or silently at an early end.
    let mut rest = archive.into_inner().source;
    let has_end_mark = !rest.fill_buf().context(DAMAGED)?.is_empty();
    ensure!(
        has_end_mark || end_mark == EndMark::Optional,
        "the tar archive is cut short: it has no end mark"
    );
    ensure!(
        !decoder::has_more_than_zeros(&mut rest).context(DAMAGED)?,
        "{DAMAGED}: data follows an empty header"
    );
    Ok(())
}

/// `None` for a header that stands for no file.
fn kind_of(entry: &tar::Entry<impl Read>) -> Result<Option<Kind>> {
    let target = || text::lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
    Ok(Some(match entry.header().entry_type() {
        EntryType::XGlobalHeader => return Ok(None),
        EntryType::Directory => Kind::Folder,
        EntryType::Symlink => Kind::SymbolicLink(target()),
        EntryType::Link => Kind::HardLink(without_detours(&target())),
        EntryType::Char | EntryType::Block | EntryType::Fifo => Kind::Special,
        other if other.as_byte() == b'M' => bail!("the tar archive is one volume of several"),
        _ if matches!(&*entry.path_bytes(), [.., b'/'] | [b'.'] | []) => Kind::Folder,
        // POSIX has a reader take any other type for a file.
        _ => Kind::File,
    }))
}

/// The name that a symbolic link leads to.
pub fn link_target(link: &str, target: &str) -> String {
    if target.starts_with('/') {
        without_detours(target)
    } else {
        without_detours(&format!("{link}/../{target}"))
    }
}

/// Lets the tar crate seek forward in any source. In a mapped file that touches nothing.
struct Tape<'t, R> {
    source: R,
    position: u64,
    /// How much may still be read.
    allowance: &'t Cell<u64>,
}

impl<R: BufRead> Read for Tape<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.position += length as u64;
        let left = self.allowance.get().checked_sub(length as u64);
        let too_long = || io::Error::new(ErrorKind::QuotaExceeded, "a header is longer than 4 MiB");
        self.allowance.set(left.ok_or_else(too_long)?);
        Ok(length)
    }
}

impl<R: BufRead> Seek for Tape<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(distance @ 0..) = to else { return Err(ErrorKind::Unsupported.into()) };
        let mut left = distance.cast_unsigned();
        while left > 0 {
            let step = left.min(self.source.fill_buf()?.len() as u64);
            if step == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.source.consume(step as usize);
            left -= step;
        }
        self.position += distance.cast_unsigned();
        Ok(self.position)
    }
}
