//! Addresses for the symbols that a file uses but does not define.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

/// Low enough for an object file's 32-bit relocations to reach; its sections come after.
const OBJECT_BASE: u64 = 0x10_0000;
/// Above anything that a linked image maps.
const IMAGE_BASE: u64 = 0x6f00_0000_0000;
const STRIDE: u64 = 16;

/// Stands for the function that the loader puts in a descriptor of thread-local storage.
pub const TLS_DESCRIPTOR_FUNCTION: &[u8] = b"_dl_tlsdesc_return";

pub struct Imports<'a> {
    base: u64,
    names: IndexSet<&'a [u8], RandomState>,
}

impl Default for Imports<'_> {
    fn default() -> Self {
        Self { base: IMAGE_BASE, names: IndexSet::default() }
    }
}

impl<'a> Imports<'a> {
    pub(super) fn for_object() -> Self {
        Self { base: OBJECT_BASE, ..Self::default() }
    }

    pub(super) fn add(&mut self, name: &'a [u8]) -> u64 {
        self.base + STRIDE * self.names.insert_full(name).0 as u64
    }

    pub(super) fn end(&self) -> u64 {
        self.base + STRIDE * self.names.len() as u64
    }

    pub(super) fn address_of(&self, name: &[u8]) -> Option<u64> {
        Some(self.base + STRIDE * self.names.get_index_of(name)? as u64)
    }

    pub fn name_at(&self, address: u64) -> Option<&'a [u8]> {
        let index = usize::try_from(address.checked_sub(self.base)? / STRIDE).ok()?;
        self.names.get_index(index).copied()
    }

    /// Each name with its address.
    pub fn all(&self) -> impl Iterator<Item = (u64, &'a [u8])> {
        (self.base..).step_by(STRIDE as usize).zip(self.names.iter().copied())
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name.as_bytes())
    }
}
