//! Writes squashfs images.

use super::{Members, compress};

/// A squashfs image with plain tables and zstd blocks. It has no fragments and no table of owners.
pub fn squashfs(members: Members) -> Vec<u8> {
    let mut image = Squashfs { data: vec![0; 96], ..Squashfs::default() };
    let (root_page, root_offset) = image.add_folder(members);
    let [inodes, listings] = [&image.inodes, &image.listings].map(|table| {
        let page = |bytes: &[u8]| [&(bytes.len() as u16 | 0x8000).to_le_bytes(), bytes].concat();
        table.chunks(Squashfs::PAGE).flat_map(page).collect::<Vec<u8>>()
    });
    let (inode_table, folder_table) = (image.data.len(), image.data.len() + inodes.len());
    let mut whole = [image.data, inodes, listings].concat();
    let root = (root_page as usize) << 16 | usize::from(root_offset);
    let superblock = [
        &b"hsqs"[..],
        &[0, 0, Squashfs::BLOCK as u32, 0].map(u32::to_le_bytes).concat(),
        &[6, Squashfs::BLOCK.ilog2() as u16, 0, 0, 4, 0].map(u16::to_le_bytes).concat(),
        &[root, whole.len(), 0, 0, inode_table, folder_table]
            .map(|word| (word as u64).to_le_bytes())
            .concat(),
    ]
    .concat();
    whole[..superblock.len()].copy_from_slice(&superblock);
    whole
}

#[derive(Default)]
struct Squashfs {
    data: Vec<u8>,
    inodes: Vec<u8>,
    listings: Vec<u8>,
}

impl Squashfs {
    const PAGE: usize = 8 << 10;
    const BLOCK: usize = 16 << 10;

    /// The page and offset at which a table's next record will lie.
    fn end_of(table: &[u8]) -> (u32, u16) {
        ((table.len() / Self::PAGE * (Self::PAGE + 2)) as u32, (table.len() % Self::PAGE) as u16)
    }

    fn add_inode(&mut self, kind: u32, fields: &[u32]) -> (u32, u16) {
        let place = Self::end_of(&self.inodes);
        self.inodes.extend([kind, 0, 0, 0].iter().chain(fields).flat_map(|word| word.to_le_bytes()));
        place
    }

    fn add_file(&mut self, bytes: &[u8]) -> (u32, u16) {
        let mut fields = vec![self.data.len() as u32, u32::MAX, 0, bytes.len() as u32];
        for block in bytes.chunks(Self::BLOCK).map(|block| compress("zst", block)) {
            fields.push(block.len() as u32);
            self.data.extend(block);
        }
        self.add_inode(2, &fields)
    }

    fn add_folder(&mut self, members: Members) -> (u32, u16) {
        let mut children = std::collections::BTreeMap::<&str, Vec<_>>::new();
        for (path, bytes) in members {
            let (name, rest) = path.split_once('/').unwrap_or((path, ""));
            children.entry(name).or_default().push((rest, *bytes));
        }
        let mut listing = Vec::new();
        for (name, within) in children {
            let (kind, (page, offset)) = match within[..] {
                [("", bytes)] => (2, self.add_file(bytes)),
                _ => (1, self.add_folder(&within)),
            };
            listing.extend([0, page, 0].map(u32::to_le_bytes).concat());
            listing.extend([offset, 0, kind, name.len() as u16 - 1].map(u16::to_le_bytes).concat());
            listing.extend(name.as_bytes());
        }
        let (page, offset) = Self::end_of(&self.listings);
        self.listings.extend(&listing);
        self.add_inode(1, &[page, 0, u32::from(offset) << 16 | (listing.len() as u32 + 3), 0])
    }
}
