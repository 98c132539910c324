//! The containers that device code travels in. Each opens into a list of [`Entry`] values.

mod bundle;
mod cuda;
pub mod kpack;
mod sections;

use anyhow::{Result, bail};

use crate::device;
use crate::gpu::Target;
use crate::inflate::{Inflater, Packed};
use crate::model::{Container, Runtime};
pub use sections::{concatenated, unlinked_entries};

/// More than twenty times the targets that any package has been seen to carry.
const MOST_ENTRIES: usize = 1024;

/// The code for one target, not read yet.
#[derive(Debug, Clone)]
pub struct Entry<'a> {
    pub target: Target,
    /// As a bundle spells it; empty in other containers.
    pub id: &'a [u8],
    pub block: Packed<'a>,
    /// It is only one piece of the target's code, which a later link puts together.
    pub is_part: bool,
    /// Set if the container itself says that it is in a form that cannot be read.
    pub unsupported: Option<&'static str>,
}

impl<'a> Entry<'a> {
    fn new(target: Target, block: Packed<'a>) -> Self {
        Self { target, id: &[], block, is_part: false, unsupported: None }
    }
}

/// Where a module's device code lies.
#[derive(Debug, Clone)]
pub enum Stored<'a> {
    /// A bundle, a CUDA container or a bare code object, and whatever follows it in the file.
    FatBinary(&'a [u8]),
    /// The result of a CUDA device link, and the relocatable containers that went into it.
    CudaLink { linked: &'a [u8], parts: Vec<&'a [u8]> },
    /// Already listed, from an object file's sections or from kpack archives.
    Entries(Vec<Entry<'a>>),
}

/// The addresses in memory at which a module's fat binaries start.
pub type Identity = Vec<usize>;

/// Whether a fat binary starts anywhere in `data`.
pub fn holds_a_fat_binary(data: &[u8]) -> bool {
    let is_there = |magic: &[u8]| {
        memchr::memmem::find_iter(data, magic).any(|start| runtime_of(&data[start..]).is_some())
    };
    [bundle::MAGIC.as_bytes(), b"CCOB", &cuda::MAGIC].into_iter().any(is_there)
}

/// Which runtime's device code starts with these bytes, if any.
pub fn runtime_of(data: &[u8]) -> Option<Runtime> {
    if bundle::is_plain(data) || bundle::is_compressed(data) {
        Some(Runtime::Hip)
    } else if cuda::is_container(data) {
        Some(Runtime::Cuda)
    } else {
        device::runtime_of(data)
    }
}

impl Stored<'_> {
    /// Lends the entries to `reader`. They may point into a buffer that is then reused.
    pub fn open<T>(&self, inflater: &Inflater, reader: impl FnOnce(Container, &[Entry]) -> T) -> Result<T> {
        let (entries, size) = match *self {
            Self::FatBinary(data) if bundle::is_compressed(data) => {
                let (container, block) = bundle::compressed(data)?;
                return inflater.with(block, |plain| Ok(reader(container, &bundle::entries(plain)?.0)))?;
            }
            Self::FatBinary(data) => listed(data)?,
            Self::CudaLink { linked, ref parts } => cuda::linked_entries(linked, parts)?,
            Self::Entries(ref entries) => {
                (entries.clone(), entries.iter().map(|entry| entry.block.bytes.len() as u64).sum())
            }
        };
        let codec = entries.iter().find_map(|entry| entry.block.packing).map(|(codec, _)| codec);
        Ok(reader(Container { codec, stored_size: size, ..Container::default() }, &entries))
    }

    /// `None` for entries that were gathered from several places.
    pub fn identity(&self) -> Option<Identity> {
        match self {
            Self::FatBinary(data) => Some(vec![data.as_ptr().addr()]),
            Self::CudaLink { linked, parts } => {
                Some([linked].into_iter().chain(parts).map(|data| data.as_ptr().addr()).collect())
            }
            Self::Entries(_) => None,
        }
    }

    /// An estimate of the work of reading it, so that the longest job can start first.
    pub fn weight(&self) -> u64 {
        match *self {
            Self::FatBinary(data) if bundle::is_compressed(data) => {
                bundle::compressed(data).map_or(0, |(_, block)| block.size())
            }
            _ => 0,
        }
    }
}

/// The entries of a fat binary that is not compressed as a whole, and its length.
fn listed(data: &[u8]) -> Result<(Vec<Entry<'_>>, u64)> {
    if bundle::is_plain(data) {
        bundle::entries(data)
    } else if cuda::is_container(data) {
        cuda::entries(data)
    } else if let Some((target, object)) = device::bare(data) {
        Ok((vec![Entry::new(target, Packed::plain(object))], object.len() as u64))
    } else {
        bail!(
            "the fat binary starts with \"{}\", which is no known magic",
            data[..data.len().min(24)].escape_ascii()
        )
    }
}
