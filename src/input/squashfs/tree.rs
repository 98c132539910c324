//! Lists the files and links, by following the folders from the root.

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashSet;

use super::Volume;
use super::file::{File, StoredBlock};
use super::table::{PAGE_SIZE, Table};
use crate::{bytes, text};

/// The types of inode. Each has a long form, for larger numbers and extended attributes.
const FOLDER: u16 = 1;
const FILE: u16 = 2;
const LINK: u16 = 3;
const LONG_FOLDER: u16 = 8;
const LONG_FILE: u16 = 9;
const LONG_LINK: u16 = 10;
const LAST_TYPE: u16 = 14;

const NO_FRAGMENT: u32 = u32::MAX;

#[derive(Default)]
pub struct Tree {
    pub files: Vec<(Name, File)>,
    pub links: Vec<Name>,
}

pub struct Name {
    /// From the root.
    pub path: String,
    pub position: usize,
}

enum Inode {
    Folder(Listing),
    File(File),
    Link,
    /// A device, a pipe or a socket.
    Special,
}

/// Where a folder's entries lie in their table.
struct Listing {
    page: u32,
    offset: u16,
    length: u32,
}

/// Where an inode lies in its table.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Reference {
    page: u64,
    offset: u16,
}

pub fn list(volume: &Volume) -> Result<Tree> {
    let mut reader = TreeReader { volume, table: Table::new(volume) };
    let mut tree = Tree::default();
    let mut folders = HashSet::default();
    let root = Reference { page: volume.root_inode >> u16::BITS, offset: volume.root_inode as u16 };
    let mut pending = vec![(String::new(), root)];
    while let Some((path, reference)) = pending.pop() {
        let position = tree.files.len() + tree.links.len();
        match reader.inode(reference)? {
            Inode::Folder(listing) => {
                ensure!(folders.insert(reference), "the folder {path} is listed twice");
                pending.extend(reader.entries(&path, &listing)?.into_iter().rev());
            }
            _ if path.is_empty() => bail!("its root is not a folder"),
            Inode::File(file) => tree.files.push((Name { path, position }, file)),
            Inode::Link => tree.links.push(Name { path, position }),
            Inode::Special => {}
        }
    }
    Ok(tree)
}

struct TreeReader<'v> {
    volume: &'v Volume<'v>,
    table: Table<'v>,
}

impl TreeReader<'_> {
    fn inode(&mut self, reference: Reference) -> Result<Inode> {
        let table = &mut self.table;
        table.seek(self.volume.inode_table.saturating_add(reference.page), reference.offset);
        let kind = table.u16()?;
        let _mode_owners_time_and_number = table.take::<14>()?;
        Ok(match kind {
            FOLDER => {
                let (page, _links, length) = (table.u32()?, table.u32()?, table.u16()?.into());
                Inode::Folder(Listing { page, length, offset: table.u16()? })
            }
            LONG_FOLDER => {
                let (_links, length, page) = (table.u32()?, table.u32()?, table.u32()?);
                let (_parent, _index_length) = (table.u32()?, table.u16()?);
                Inode::Folder(Listing { page, length, offset: table.u16()? })
            }
            FILE => {
                let (start, fragment, offset, size) =
                    (table.u32()?, table.u32()?, table.u32()?, table.u32()?);
                Inode::File(self.file(start.into(), size.into(), fragment, offset)?)
            }
            LONG_FILE => {
                let (start, size, _holes, _links) = (table.u64()?, table.u64()?, table.u64()?, table.u32()?);
                let (fragment, offset, _attributes) = (table.u32()?, table.u32()?, table.u32()?);
                Inode::File(self.file(start, size, fragment, offset)?)
            }
            LINK | LONG_LINK => Inode::Link,
            _ if (1..=LAST_TYPE).contains(&kind) => Inode::Special,
            _ => bail!("an inode has the unknown type {kind}"),
        })
    }

    /// The rest of a file's inode is a word for each block.
    fn file(&mut self, mut start: u64, size: u64, fragment: u32, offset_in_fragment: u32) -> Result<File> {
        let block_size = self.volume.block_size as u64;
        let has_fragment = fragment != NO_FRAGMENT;
        let count = if has_fragment { size / block_size } else { size.div_ceil(block_size) };
        self.volume.budget.hold(count * size_of::<StoredBlock>() as u64)?;
        let mut blocks = Vec::new();
        for _ in 0..count {
            let block = StoredBlock::new(start, self.table.u32()?);
            start = block.end();
            blocks.push(block);
        }
        let fragment = has_fragment.then(|| self.fragment(fragment)).transpose()?;
        Ok(File { size, blocks, fragment, offset_in_fragment: offset_in_fragment as usize })
    }

    /// The superblock points at a list of where each page of this table is stored.
    fn fragment(&mut self, index: u32) -> Result<StoredBlock> {
        const RECORD_SIZE: u64 = 16;
        let offset = u64::from(index) * RECORD_SIZE;
        let pointer = offset / PAGE_SIZE as u64 * size_of::<u64>() as u64;
        let page = bytes::u64_at(self.volume.contents, self.volume.fragment_table.saturating_add(pointer));
        self.table.seek(page.context("a fragment is missing")?, (offset % PAGE_SIZE as u64) as u16);
        Ok(StoredBlock::new(self.table.u64()?, self.table.u32()?))
    }

    /// Entries come in runs whose inodes start in one page. Counts and lengths are stored less one.
    fn entries(&mut self, folder: &str, listing: &Listing) -> Result<Vec<(String, Reference)>> {
        const RUN_HEADER: u64 = 12;
        const ENTRY_HEADER: u64 = 8;
        /// A listing's length counts `.` and `..`, which are not stored.
        const DOTS: u64 = 3;
        let table = &mut self.table;
        table.seek(self.volume.folder_table.saturating_add(listing.page.into()), listing.offset);
        let (mut entries, mut length) = (Vec::new(), DOTS);
        while length < listing.length.into() {
            let (last, page, _first_number) = (table.u32()?, table.u32()?.into(), table.u32()?);
            length += RUN_HEADER;
            for _ in 0..=last {
                let (offset, _number, _type) = (table.u16()?, table.u16()?, table.u16()?);
                let mut name = vec![0; usize::from(table.u16()?) + 1];
                length += ENTRY_HEADER + name.len() as u64;
                ensure!(length <= listing.length.into(), "the listing of {folder}/ overruns its length");
                table.fill(&mut name)?;
                let path = [folder, "/", &text::lossy(&name)].concat();
                self.volume.budget.hold_name(&path)?;
                entries.push((path, Reference { page, offset }));
            }
        }
        Ok(entries)
    }
}
