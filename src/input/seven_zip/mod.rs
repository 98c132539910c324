//! 7z archives.
//!
//! The bytes of many files are joined into a block, which a small tree of coders packs: a filter
//! for machine code, say, and LZMA2 behind it. A header at the archive's end describes the blocks
//! and names the files, and is mostly packed as a block itself. Blocks are read side by side, and
//! the files of one block in their order.

mod block;
mod coder;
mod fields;
mod header;

use std::io::Read;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::checksum::Verified;
use super::walk::Walk;
use super::{Origin, budget, stream};
use crate::gap::Gap;
use block::SolidBlock;
use header::{Header, Name};

const DAMAGED: &str = "the 7z archive is cut short or corrupt";

pub fn read(walk: &Walk, origin: &Origin, data: &[u8], depth: usize) -> Result<()> {
    let Header { blocks, empty_files } = Header::read(data, &walk.budget).map_err(as_damage)?;
    for Name { path, position } in &empty_files {
        walk.member(origin, path, *position, |member| stream::member(walk, member, &mut &[][..], 0, depth))?;
    }
    // Each block is tried, and the first failure speaks for the archive.
    let read = |(block, names): &(SolidBlock, Vec<Name>)| read_block(walk, origin, block, names, depth);
    let outcomes: Vec<Result<()>> = blocks.par_iter().map(read).collect();
    outcomes.into_iter().collect::<Result<()>>().map_err(as_damage)
}

fn read_block(walk: &Walk, origin: &Origin, block: &SolidBlock, names: &[Name], depth: usize) -> Result<()> {
    let mut joined = coder::open(block, &walk.budget)?;
    for (Name { path, position }, share) in names.iter().zip(&block.shares) {
        let mut bytes = joined.by_ref().take(share.size);
        let mut file = Verified::new(&mut bytes, share.checksum);
        walk.member(origin, path, *position, |member| {
            stream::member(walk, member, &mut file, share.size, depth)
        })?;
        stream::drain(&mut file).with_context(|| format!("cannot unpack {path}"))?;
        ensure!(bytes.limit() == 0, "it ends within {path}");
    }
    Ok(())
}

/// A sound archive that is refused is not called corrupt.
fn as_damage(error: anyhow::Error) -> anyhow::Error {
    let error = budget::with_limit_told(error);
    if error.is::<Gap>() { error } else { error.context(DAMAGED) }
}
