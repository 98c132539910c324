//! A few numbers that tell whether two files have much the same kernels, without their names.
//!
//! Each name is hashed, and the smallest hashes are kept. Two sets of names share about as large a
//! part of those as they share of all their names.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

const KEPT: usize = 32;
/// The front of a long name holds what changes between two builds of one source: the hash of its
/// unit, and the version of the library that it comes from.
const BYTES_FROM_THE_END: usize = 64;

#[derive(Debug, Clone, Default)]
pub struct Sketch(Vec<u64>);

impl Sketch {
    pub fn of<'n>(names: impl Iterator<Item = &'n [u8]>) -> Self {
        let mut smallest = Vec::new();
        for name in names {
            let hash = FixedState::default().hash_one(&name[name.len().saturating_sub(BYTES_FROM_THE_END)..]);
            if let Err(position @ ..KEPT) = smallest.binary_search(&hash) {
                smallest.insert(position, hash);
                smallest.truncate(KEPT);
            }
        }
        Self(smallest)
    }

    /// Whether `other` has most of this one's kernels.
    fn is_mostly_within(&self, other: &Self) -> bool {
        // Past the last hash that a full sketch kept, it cannot tell.
        let horizon = other.0.get(KEPT - 1).copied().unwrap_or(u64::MAX);
        let comparable = &self.0[..self.0.partition_point(|hash| *hash <= horizon)];
        let shared = comparable.iter().filter(|hash| other.0.binary_search(hash).is_ok()).count();
        let is_a_quarter_comparable = 4 * comparable.len() >= self.0.len();
        is_a_quarter_comparable && 2 * shared > comparable.len()
    }
}

/// Finds the files that have most of another's kernels, without comparing it with all of them.
pub struct SketchIndex<'s, T>(HashMap<u64, Vec<(&'s Sketch, T)>>);

impl<'s, T: Copy> SketchIndex<'s, T> {
    /// A sibling shares most hashes of a sketch, so it is found under one of the first few.
    const HASHES_TO_TRY: usize = 8;
    /// A header's kernel is in every file, so the files under one hash are not all compared.
    const FILES_TO_TRY: usize = 64;

    /// Each sketch comes with a label.
    pub fn new(files: impl Iterator<Item = (&'s Sketch, T)>) -> Self {
        let mut by_hash: HashMap<u64, Vec<_>> = HashMap::default();
        for (sketch, label) in files {
            for hash in &sketch.0 {
                by_hash.entry(*hash).or_default().push((sketch, label));
            }
        }
        Self(by_hash)
    }

    /// Their labels, some of them more than once.
    pub fn siblings_of(&self, own: &Sketch) -> impl Iterator<Item = T> {
        let near = own.0.iter().take(Self::HASHES_TO_TRY).filter_map(|hash| self.0.get(hash));
        let candidates = near.flat_map(|sharing| sharing.iter().take(Self::FILES_TO_TRY));
        candidates.filter(|(other, _)| own.is_mostly_within(other)).map(|(_, label)| *label)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sketch(numbers: std::ops::Range<usize>) -> Sketch {
        let names: Vec<String> = numbers.map(|number| format!("kernel{number}")).collect();
        Sketch::of(names.iter().map(String::as_bytes))
    }

    #[test]
    fn overlap_shows_at_every_size() {
        for count in [1, 10, 1000, 50_000] {
            assert!(sketch(0..count).is_mostly_within(&sketch(count / 20..count + count / 20)), "{count}");
            assert!(!sketch(0..count).is_mostly_within(&sketch(count - count / 20..2 * count)), "{count}");
        }
        assert!(!sketch(0..0).is_mostly_within(&sketch(0..0)));
    }
}
