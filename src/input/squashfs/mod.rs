//! Squashfs, the file system of snaps, AppImages, enroot and Apptainer.
//!
//! A superblock gives the places of three tables. An inode says what a file is and where its bytes
//! lie, a folder's listing gives names to inodes, and the third table lists the fragments. A file
//! is a run of blocks, each compressed alone. What is too short for a block may share one with the
//! ends of other files: that block is a fragment.
//!
//! The tree is listed first. Then the files are read side by side, and one that is no binary costs
//! only its first block.

mod codec;
mod file;
mod table;
mod tree;

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::budget::Budget;
use super::walk::Walk;
use super::{Contents, Origin, stream};
use crate::bytes;
use codec::Codec;
use file::{File, LastFragment};

const DAMAGED: &str = "the squashfs image is cut short or corrupt";

/// What the superblock says.
struct Volume<'v> {
    contents: &'v Contents<'v>,
    budget: &'v Budget<'v>,
    codec: Codec,
    block_size: usize,
    root_inode: u64,
    inode_table: u64,
    folder_table: u64,
    fragment_table: u64,
}

impl<'v> Volume<'v> {
    fn open(contents: &'v Contents, budget: &'v Budget) -> Result<Self> {
        const BLOCK_SIZE: u64 = 12;
        const CODEC: u64 = 20;
        const ROOT_INODE: u64 = 32;
        const BYTES_USED: u64 = 40;
        const INODE_TABLE: u64 = 64;
        const FOLDER_TABLE: u64 = 72;
        const FRAGMENT_TABLE: u64 = 80;
        let field = |offset| bytes::u64_at(contents, offset).context(DAMAGED);
        ensure!(field(BYTES_USED)? <= contents.len() as u64, "the squashfs image is cut short");
        let is_allowed = |size: &u32| size.is_power_of_two() && (4 << 10..=1 << 20).contains(size);
        Ok(Self {
            contents,
            budget,
            codec: Codec::numbered(bytes::u16_at(contents, CODEC).context(DAMAGED)?)?,
            block_size: bytes::u32_at(contents, BLOCK_SIZE).filter(is_allowed).context(DAMAGED)? as usize,
            root_inode: field(ROOT_INODE)?,
            inode_table: field(INODE_TABLE)?,
            folder_table: field(FOLDER_TABLE)?,
            fragment_table: field(FRAGMENT_TABLE)?,
        })
    }
}

pub fn read(walk: &Walk, origin: &Origin, contents: &Contents, depth: usize) -> Result<()> {
    let volume = Volume::open(contents, &walk.budget)?;
    let tree::Tree { mut files, links } = tree::list(&volume).context(DAMAGED)?;
    for link in &links {
        walk.link(origin, &link.path, link.position)?;
    }
    // The longest job starts first. The files within one fragment are one job, so it is inflated once.
    let order = |file: &File| (Reverse(file.blocks.len()), file.fragment);
    files.sort_by_key(|(_, file)| order(file));
    let jobs = files.chunk_by(|(_, one), (_, other)| one.blocks.is_empty() && order(one) == order(other));
    jobs.par_bridge().try_for_each(|job| {
        let mut last_fragment = LastFragment::default();
        job.iter().try_for_each(|(name, file)| {
            walk.member(origin, &name.path, name.position, |member| {
                stream::member(walk, member, &mut file.reader(&volume, &mut last_fragment), file.size, depth)
            })
        })
    })
}
