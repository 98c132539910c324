//! RPM packages: a lead, two headers, and a compressed cpio archive.

use anyhow::{Context, Result};

use super::package::Identity;
use super::walk::Walk;
use super::{Origin, stream};
use crate::{bytes, text};

const LEAD: u64 = 96;
/// A header starts with 16 bytes, of which the last two words count its tags and its values' bytes.
const HEADER_START: u64 = 16;
const TAG_COUNT: u64 = 8;
const VALUES_SIZE: u64 = 12;
const TAG_SIZE: u64 = 16;

pub fn read(walk: &Walk, origin: &Origin, data: &[u8], depth: usize) -> Result<()> {
    // The signature header is padded to 8 bytes, and the main header is not.
    let header = header_end(data, LEAD).map(|end| end.next_multiple_of(8));
    let start = header.and_then(|header| header_end(data, header));
    let identity = header.and_then(|header| identity(data, header));
    walk.ledger
        .add_package_file(origin, identity.unwrap_or_else(|| Identity::of_name_with_build(&origin.path)));
    let payload =
        start.and_then(|start| bytes::tail(data, start)).context("the RPM is cut short in its headers")?;
    stream::read(walk, &origin.as_payload(), &mut &payload[..], depth)
}

fn big_endian(data: &[u8], offset: u64) -> Option<u64> {
    bytes::u32_at(data, offset).map(|word| u64::from(word.swap_bytes()))
}

/// A header's index has 16 bytes for each tag: its number, type, offset in the values and count.
fn identity(data: &[u8], header: u64) -> Option<Identity> {
    const NAME: u64 = 1000;
    const VERSION: u64 = 1001;
    const OFFSET_IN_VALUES: u64 = 8;
    let index = bytes::slice(data, header + HEADER_START, TAG_SIZE * big_endian(data, header + TAG_COUNT)?)?;
    let values = bytes::tail(data, header + HEADER_START + index.len() as u64)?;
    let value = |tag| {
        let entry = index.chunks(TAG_SIZE as usize).find(|entry| big_endian(entry, 0) == Some(tag))?;
        bytes::c_string(values, big_endian(entry, OFFSET_IN_VALUES)?).map(text::lossy)
    };
    Some(Identity::new(&value(NAME)?, value(VERSION).as_deref()))
}

fn header_end(data: &[u8], start: u64) -> Option<u64> {
    let number = |offset| big_endian(data, start + offset);
    let has_magic = bytes::tail(data, start)?.starts_with(b"\x8e\xad\xe8");
    has_magic.then_some(start + HEADER_START + TAG_SIZE * number(TAG_COUNT)? + number(VALUES_SIZE)?)
}
