//! The containers that device code travels in. Each opens into a list of [`Entry`] values.

mod bundle;
mod concat;
mod cuda;
mod device_link;
mod embedded;
pub mod kpack;
mod offload;
mod ptx;
mod sections;

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use crate::device;
use crate::gpu::Target;
use crate::inflate::{Inflater, Packed};
use crate::model::{Container, Runtime};
pub use embedded::{Embedded, embedded};
pub use offload::Language;
pub use sections::{concatenated, has_openmp_images, has_sycl, offload_entries};

/// More than twenty times the targets that any package has been seen to carry.
const MOST_ENTRIES: usize = 1024;

/// The code for one target, not read yet.
#[derive(Debug, Clone)]
pub struct Entry<'a> {
    pub target: Target,
    /// As a bundle spells it; empty in other containers.
    pub id: &'a [u8],
    pub block: Packed<'a>,
    /// Its place in the inflated block, if it shares that with others. [`Stored::open`] lends no
    /// such entry.
    pub member: Option<Range<u64>>,
    /// It is only one piece of the target's code, which a later link puts together.
    pub is_part: bool,
    /// Set if the container itself says that it is in a form that cannot be read.
    pub unsupported: Option<&'static str>,
}

impl<'a> Entry<'a> {
    fn new(target: Target, block: Packed<'a>) -> Self {
        Self { target, id: &[], block, member: None, is_part: false, unsupported: None }
    }

    /// For a code object that starts here and stands in no container.
    pub fn bare(data: &'a [u8]) -> Option<Self> {
        device::bare(data).map(|(target, object)| Self::new(target, Packed::plain(object)))
    }
}

/// Where a module's device code lies.
#[derive(Debug, Clone)]
pub enum Stored<'a> {
    /// A bundle, a CUDA container, a bare code object or PTX, and whatever follows it in the file.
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
    [bundle::MAGIC.as_bytes(), bundle::COMPRESSED_MAGIC.as_bytes(), &cuda::MAGIC].into_iter().any(is_there)
}

/// Which runtime's device code starts with these bytes, if any.
pub fn runtime_of(data: &[u8]) -> Option<Runtime> {
    if bundle::is_plain(data) || bundle::is_compressed(data) {
        Some(Runtime::Hip)
    } else if cuda::is_container(data) || ptx::target(data).is_some() {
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
            Self::CudaLink { linked, ref parts } => device_link::entries(linked, parts)?,
            Self::Entries(ref entries) => {
                (entries.clone(), entries.iter().map(|entry| entry.block.bytes.len() as u64).sum())
            }
        };
        let codec = entries.iter().find_map(|entry| entry.block.packing).map(|(codec, _)| codec);
        let streams = concat::Streams::inflate(&entries, inflater)?;
        let entries = entries.into_iter().map(|entry| streams.separate(entry)).collect::<Result<Vec<_>>>()?;
        Ok(reader(Container { codec, stored_size: size, ..Container::default() }, &entries))
    }

    /// `None` for entries that were gathered from several places.
    pub fn identity(&self) -> Option<Identity> {
        match self {
            Self::FatBinary(_) | Self::CudaLink { .. } => Some(self.starts()),
            Self::Entries(_) => None,
        }
    }

    /// The addresses in memory at which its fat binaries or entries start.
    pub fn starts(&self) -> Vec<usize> {
        let start = |data: &[u8]| data.as_ptr().addr();
        match self {
            Self::FatBinary(data) => vec![start(data)],
            Self::CudaLink { linked, parts } => {
                [linked].into_iter().chain(parts).map(|data| start(data)).collect()
            }
            Self::Entries(entries) => entries.iter().map(|entry| start(entry.block.bytes)).collect(),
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
    } else if let Some(entry) = Entry::bare(data) {
        let length = entry.block.size();
        Ok((vec![entry], length))
    } else if let Some((target, extent)) = ptx::target(data).zip(ptx::extent(data)) {
        ensure!(extent.is_whole, "the PTX is cut short: it ends in the middle of a statement");
        // The driver reads on to a NUL, past anything that the walk did not know.
        let text = &data[..memchr::memchr(0, data).unwrap_or(data.len())];
        Ok((vec![Entry::new(target, Packed::plain(text))], text.len() as u64))
    } else {
        bail!(
            "the fat binary starts with \"{}\", which is no known magic",
            data[..data.len().min(24)].escape_ascii()
        )
    }
}
