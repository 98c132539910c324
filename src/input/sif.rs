//! SIF, the image format of Apptainer and Singularity: a header, a table of descriptors, and the
//! objects that they describe. The container's files are a squashfs among those.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::walk::{self, Walk};
use super::{Contents, Format, Origin};
use crate::bytes;

const DAMAGED: &str = "the SIF image is cut short or corrupt";

/// Offsets in the header.
const DESCRIPTOR_COUNT: u64 = 88;
const DESCRIPTOR_TABLE: u64 = 96;

/// Offsets in a descriptor. The last two are a partition's.
const IS_USED: usize = 4;
const NUMBER: u64 = 5;
const START: u64 = 17;
const SIZE: u64 = 25;
const FILE_SYSTEM: u64 = 201;
const ROLE: u64 = 205;
const DESCRIPTOR_SIZE: usize = 585;

const PARTITION: u32 = 0x4004;
const PRIMARY_SYSTEM: u32 = 2;

struct Object {
    number: u32,
    range: Range<usize>,
    partition: Option<Partition>,
}

struct Partition {
    file_system: u32,
    is_primary: bool,
}

pub fn read(walk: &Walk, origin: &Origin, contents: &Contents, depth: usize) -> Result<()> {
    let mut objects = objects(contents).context(DAMAGED)?;
    ensure!(!objects.is_empty(), "the SIF image holds nothing");
    // The rest are recipes, labels and signatures. An image made from OCI layers has no partition.
    objects
        .retain(|object| object.partition.is_some() || Format::of(&contents[object.range.clone()]).is_some());
    for (position, object) in objects.iter().enumerate() {
        let read = |inner: &Origin| {
            // Descriptors may all point at the same bytes.
            walk.budget.spend(object.range.len() as u64)?;
            let contents = contents.slice(object.range.clone());
            if let Some(partition) = &object.partition {
                partition.admit(&contents)?;
            }
            walk.enter(inner, &contents, depth, None)
        };
        if objects.len() == 1 || object.partition.as_ref().is_some_and(|partition| partition.is_primary) {
            walk.report(origin, read(&origin.as_payload()));
        } else {
            walk.member(origin, &format!("object {}", object.number), position, read)?;
        }
    }
    Ok(())
}

fn objects(image: &[u8]) -> Option<Vec<Object>> {
    let length = bytes::u64_at(image, DESCRIPTOR_COUNT)?.checked_mul(DESCRIPTOR_SIZE as u64)?;
    let table = bytes::slice(image, bytes::u64_at(image, DESCRIPTOR_TABLE)?, length)?;
    let used = table.chunks_exact(DESCRIPTOR_SIZE).filter(|descriptor| descriptor[IS_USED] != 0);
    used.map(|descriptor| Object::described_by(descriptor, image)).collect()
}

impl Object {
    fn described_by(descriptor: &[u8], image: &[u8]) -> Option<Self> {
        let start = bytes::u64_at(descriptor, START)?;
        let size = bytes::slice(image, start, bytes::u64_at(descriptor, SIZE)?)?.len();
        let partition = Partition {
            file_system: bytes::u32_at(descriptor, FILE_SYSTEM)?,
            is_primary: bytes::u32_at(descriptor, ROLE)? == PRIMARY_SYSTEM,
        };
        Some(Self {
            number: bytes::u32_at(descriptor, NUMBER)?,
            range: start as usize..start as usize + size,
            partition: (bytes::u32_at(descriptor, 0)? == PARTITION).then_some(partition),
        })
    }
}

impl Partition {
    /// Refuses one whose files cannot be reached.
    fn admit(&self, bytes: &[u8]) -> Result<()> {
        const SQUASHFS: u32 = 1;
        const EXT3: u32 = 2;
        const UNDER_LUKS: u32 = 5;
        /// This one is a squashfs too, but of encrypted files.
        const UNDER_GOCRYPTFS: u32 = 6;
        match self.file_system {
            UNDER_LUKS | UNDER_GOCRYPTFS => Err(walk::closed("an encrypted file system")),
            EXT3 => Err(walk::closed("an ext3 file system")),
            _ if Format::of(bytes).is_some() => Ok(()),
            SQUASHFS => bail!(DAMAGED),
            _ => Err(walk::closed("a file system of an unknown kind")),
        }
    }
}
