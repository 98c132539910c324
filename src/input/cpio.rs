//! cpio archives of the "new ASCII" format, which RPMs hold.
//!
//! Each member has a magic of 6 digits, 13 fields of 8 hex digits, then its name and its bytes,
//! each padded to a multiple of 4.

use std::io::{self, Read};

use anyhow::{Context, Result, ensure};

use super::walk::Walk;
use super::{Origin, stream};
use crate::{bytes, text};

const DAMAGED: &str = "the cpio archive is cut short or corrupt";

const MAGIC_SIZE: usize = 6;
const FIELD_SIZE: usize = 8;
const HEADER_SIZE: usize = MAGIC_SIZE + 13 * FIELD_SIZE;
const LONGEST_NAME: u64 = 64 << 10;

/// The numbers of fields.
const MODE: usize = 1;
const SIZE: usize = 6;
const NAME_SIZE: usize = 11;

const FILE_TYPE: u64 = 0o170_000;
const REGULAR_FILE: u64 = 0o100_000;
const SYMBOLIC_LINK: u64 = 0o120_000;

struct Header {
    name: String,
    mode: u64,
    size: u64,
}

pub fn read(walk: &Walk, origin: &Origin, reader: &mut dyn Read, depth: usize) -> Result<()> {
    for position in 1.. {
        let Header { name, mode, size } = Header::read(reader)?;
        if name == "TRAILER!!!" {
            break;
        }
        let mut data = reader.take(size);
        if mode & FILE_TYPE == SYMBOLIC_LINK {
            walk.link(origin, &name, position)?;
        } else if mode & FILE_TYPE == REGULAR_FILE {
            walk.member(origin, &name, position, |member| {
                stream::member(walk, member, &mut data, size, depth)
            })?;
        }
        stream::drain(&mut data).context(DAMAGED)?;
        io::copy(&mut reader.take(size.next_multiple_of(4) - size), &mut io::sink()).context(DAMAGED)?;
    }
    stream::drain(reader).map(drop).context(DAMAGED)
}

impl Header {
    fn read(reader: &mut dyn Read) -> Result<Self> {
        let mut header = [0; HEADER_SIZE];
        reader.read_exact(&mut header).context(DAMAGED)?;
        ensure!(header.starts_with(b"07070"), DAMAGED);
        let field = |number: usize| {
            let digits = str::from_utf8(&header[MAGIC_SIZE + FIELD_SIZE * number..][..FIELD_SIZE]).ok();
            digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()).context(DAMAGED)
        };
        let name_size = field(NAME_SIZE)?;
        ensure!(name_size <= LONGEST_NAME, DAMAGED);
        let mut name = vec![0; (HEADER_SIZE + name_size as usize).next_multiple_of(4) - HEADER_SIZE];
        reader.read_exact(&mut name).context(DAMAGED)?;
        let name = text::lossy(bytes::c_string(&name, 0).context(DAMAGED)?).into();
        Ok(Self { name, mode: field(MODE)?, size: field(SIZE)? })
    }
}
