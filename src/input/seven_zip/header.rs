//! Finds the header, unpacks it, and gives each block the names of its files.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};

use super::block::{self, SolidBlock};
use super::coder;
use super::fields::{END, Fields, is_set};
use crate::bytes;
use crate::input::budget::Budget;
use crate::input::checksum::Verified;

const HEADER: u64 = 1;
const ARCHIVE_PROPERTIES: u64 = 2;
const MAIN_BLOCKS: u64 = 4;
const FILES: u64 = 5;
const WITHOUT_BYTES: u64 = 14;
const EMPTY_FILES: u64 = 15;
const NAMES: u64 = 17;
const PACKED_HEADER: u64 = 23;

#[derive(Default)]
pub struct Header<'a> {
    /// Each with a name for each of its shares.
    pub blocks: Vec<(SolidBlock<'a>, Vec<Name>)>,
    pub empty_files: Vec<Name>,
}

pub struct Name {
    pub path: String,
    pub position: usize,
}

/// Folders are left out.
#[derive(Default)]
struct Files {
    with_bytes: Vec<Name>,
    empty: Vec<Name>,
}

impl<'a> Header<'a> {
    pub fn read(archive: &'a [u8], budget: &Budget) -> Result<Self> {
        let (body, stored) = body_and_header(archive)?;
        if stored.is_empty() {
            ensure!(body.is_empty(), "it has no header");
            return Ok(Self::default());
        }
        let mut fields = Fields::new(stored, budget);
        if !fields.has(PACKED_HEADER) {
            return Self::parse(fields, body);
        }
        let unpacked = unpack(&block::list(&mut fields, body)?, budget)?;
        Self::parse(Fields::new(&unpacked, budget), body)
    }

    fn parse(mut fields: Fields, body: &'a [u8]) -> Result<Self> {
        fields.expect(HEADER)?;
        if fields.has(ARCHIVE_PROPERTIES) {
            while fields.number()? != END {
                fields.sized()?;
            }
        }
        let blocks = if fields.has(MAIN_BLOCKS) { block::list(&mut fields, body)? } else { Vec::new() };
        let files = if fields.has(FILES) { Files::read(&mut fields)? } else { Files::default() };
        fields.expect(END)?;
        let share_count: usize = blocks.iter().map(|block| block.shares.len()).sum();
        ensure!(share_count == files.with_bytes.len(), "its blocks hold other files than it names");
        let mut names = files.with_bytes.into_iter();
        let named = |block: SolidBlock<'a>| {
            let names = names.by_ref().take(block.shares.len()).collect();
            (block, names)
        };
        Ok(Self { blocks: blocks.into_iter().map(named).collect(), empty_files: files.empty })
    }
}

/// The signature header says where the header lies in what follows, and has a checksum for each.
fn body_and_header(archive: &[u8]) -> Result<(&[u8], &[u8])> {
    const OWN_CHECKSUM: u64 = 8;
    const START: u64 = 12;
    const SIZE: u64 = 20;
    const CHECKSUM: u64 = 28;
    const SIGNATURE_HEADER: usize = 32;
    let (front, body) = archive.split_at_checked(SIGNATURE_HEADER).context("it has no header")?;
    let verify = |bytes, offset| {
        ensure!(
            bytes::u32_at(front, offset) == Some(crc32fast::hash(bytes)),
            "its header's checksum is wrong"
        );
        Ok(())
    };
    verify(&front[START as usize..], OWN_CHECKSUM)?;
    let place = bytes::u64_at(front, START).zip(bytes::u64_at(front, SIZE));
    let header = place.and_then(|(start, size)| bytes::slice(body, start, size));
    let header = header.context("its header lies past its end, as in the first volume of several")?;
    verify(header, CHECKSUM)?;
    Ok((body, header))
}

fn unpack(blocks: &[SolidBlock], budget: &Budget) -> Result<Vec<u8>> {
    let [block] = blocks else { bail!("its header is not one block") };
    let [share] = block.shares[..] else { bail!("its header is not one block") };
    budget.hold(share.size)?;
    let mut header = Vec::new();
    Verified::new(coder::open(block, budget)?, share.checksum).read_to_end(&mut header)?;
    Ok(header)
}

impl Files {
    /// Each property is one list for all files.
    fn read(fields: &mut Fields) -> Result<Self> {
        let count = fields.count()?;
        let (mut without_bytes, mut empty_files, mut names) = (&[][..], &[][..], &[][..]);
        loop {
            match fields.number()? {
                END => break,
                WITHOUT_BYTES => without_bytes = fields.sized()?,
                EMPTY_FILES => empty_files = fields.sized()?,
                NAMES => names = fields.sized()?.strip_prefix(&[0]).context("its names are stored apart")?,
                _ => drop(fields.sized()?),
            }
        }
        let (names, _) = encoding_rs::UTF_16LE.decode_without_bom_handling(names);
        let mut names = names.split('\0');
        let (mut files, mut passed_without_bytes) = (Self::default(), 0);
        for position in 0..count {
            // What was packed from a pipe has no name.
            let path = names.next().filter(|name| !name.is_empty()).unwrap_or("unnamed").replace('\\', "/");
            if !is_set(without_bytes, position) {
                files.with_bytes.push(Name { path, position });
                continue;
            }
            if is_set(empty_files, passed_without_bytes) {
                files.empty.push(Name { path, position });
            }
            passed_without_bytes += 1;
        }
        Ok(files)
    }
}
