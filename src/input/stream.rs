//! What can only be read from front to back. A file's first bytes decide whether the rest is kept,
//! and layers of compression are chained without being stored.

use std::io::{self, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};

use super::appended::{self, Appended};
use super::package::Document;
use super::walk::{self, Walk};
use super::{Contents, Format, Origin, cpio, decoder, format, tarball, zipped};

pub const CUT_IN_MEMBER: &str = "the archive is cut short in this member";
pub const UNPACK: &str = "cannot unpack it";

pub fn head(reader: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(format::HEAD);
    reader.take(format::HEAD as u64).read_to_end(&mut head)?;
    Ok(head)
}

/// Whether anything but its name will be asked of a file that starts so.
pub fn is_worth_reading(path: &str, head: &[u8]) -> bool {
    Format::of(head).is_some() || appended::is_script(head) || Document::at(path).is_some()
}

/// A member that its archive says is `size` bytes long.
pub fn member(walk: &Walk, origin: &Origin, reader: &mut dyn Read, size: u64, depth: usize) -> Result<()> {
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
    let head = head(reader).context(UNPACK)?;
    let Some(format) = Format::of(&head) else {
        plain(walk, origin, &head, reader, depth)?;
        // If a library's first bytes were damaged in its package, only the checksum can tell.
        if is_named_as_code(origin) {
            drain(reader).context(UNPACK)?;
        }
        return Ok(());
    };
    walk.budget.admit(size.unwrap_or(0))?;
    let mut whole = head.chain(reader);
    match format {
        Format::Closed(kind) => Err(walk::closed(kind)),
        Format::Tar => tarball::read_stream(walk, origin, &mut whole, walk.deeper(depth)?),
        Format::Cpio => cpio::read(walk, origin, &mut whole, walk.deeper(depth)?),
        Format::Compressed(compression) => {
            let depth = walk.deeper(depth)?;
            read(walk, &origin.layer(), &mut walk.budget.meter(decoder::open(compression, whole)?), depth)
        }
        _ => {
            let contents = Contents::read(&mut whole, size.unwrap_or(0)).context(UNPACK)?;
            ensure!(size.is_none_or(|size| size == contents.len() as u64), CUT_IN_MEMBER);
            walk.enter(origin, &contents, depth, None)
        }
    }
}

fn is_named_as_code(origin: &Origin) -> bool {
    let name = origin.installed.rsplit('/').next().unwrap_or_default();
    name.split('.').skip(1).any(|part| ["so", "dll", "pyd"].contains(&part))
}

/// A file whose first bytes are of no known format.
pub fn plain(walk: &Walk, origin: &Origin, head: &[u8], rest: &mut dyn Read, depth: usize) -> Result<()> {
    let mut whole = head.chain(rest);
    if appended::is_script(head) {
        let script = appended::script_text(&mut whole).context("cannot read it")?;
        match appended::to_script(&script) {
            None => {}
            Some(Appended::Closed(kind)) => return Err(walk::closed(kind)),
            Some(Appended::At(start)) => {
                return read(
                    walk,
                    &origin.as_payload(),
                    &mut script[start..].chain(whole),
                    walk.deeper(depth)?,
                );
            }
            Some(Appended::Zip) => {
                let contents = Contents::read(&mut script.chain(whole), 0).context(UNPACK)?;
                return zipped::read(walk, &origin.layer(), &contents, walk.deeper(depth)?);
            }
        }
    }
    refuse_if_required(origin, head)?;
    if origin.payload {
        return Ok(());
    }
    walk.visitor.plain_file(origin);
    match Document::at(&origin.path) {
        Some(document) => walk.ledger.add_document(origin, document, &mut whole),
        None => Ok(()),
    }
}

/// Most files may be of any format, but not these.
fn refuse_if_required(origin: &Origin, head: &[u8]) -> Result<()> {
    if origin.named && head.is_empty() {
        bail!("it is empty");
    }
    ensure!(!origin.named, "it is not an ELF, PE or COFF file, device code, an archive or a package");
    ensure!(!origin.payload || format::is_empty_tar(head), "its payload is damaged, or in an unknown format");
    Ok(())
}

/// Reads past what is left of a member, or of a stream whose checksum comes last.
pub fn drain(reader: &mut dyn Read) -> io::Result<u64> {
    io::copy(&mut BufReader::with_capacity(64 << 10, reader), &mut io::sink())
}
