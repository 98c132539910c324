//! Rules out, many bytes at a time, the x86-64 code that cannot refer to a few addresses.
//!
//! An instruction names an address by its 32-bit distance. From one short block of code to a cluster
//! of targets all distances are nearly equal, so their two middle bytes have only a few values.
//! Looking for those takes no branch, and compilers turn it into vector instructions. Looking for the
//! opcodes would stop at every call.

use std::ops::{Range, RangeInclusive};

const BLOCK: usize = 256;
/// The middle bytes of an instruction that starts in a block lie within this many bytes from there.
const REACH: usize = BLOCK + 16;
/// Where the middle bytes lie, counted back from the end of a distance.
const MIDDLE_TO_END: u64 = 3;
const WIDEST_CLUSTER: u64 = 16 << 10;
/// Each takes a pass over the block.
const MOST_CLUSTERS: usize = 4;

/// `None` if the targets are too scattered for it to help.
pub struct Sieve(Option<Vec<RangeInclusive<u64>>>);

impl Sieve {
    pub fn for_targets(targets: impl IntoIterator<Item = u64>) -> Self {
        let mut targets = Vec::from_iter(targets);
        targets.sort_unstable();
        let mut clusters: Vec<RangeInclusive<u64>> = Vec::new();
        for target in targets {
            match clusters.last_mut() {
                Some(last) if target - last.start() <= WIDEST_CLUSTER => *last = *last.start()..=target,
                _ => clusters.push(target..=target),
            }
        }
        Self((clusters.len() <= MOST_CLUSTERS).then_some(clusters))
    }

    /// The parts of the first `length` bytes of `code` in which such an instruction may start.
    pub fn suspects(&self, address: u64, code: &[u8], length: usize) -> Vec<Range<usize>> {
        let mut suspects: Vec<Range<usize>> = Vec::new();
        for start in (0..length).step_by(BLOCK) {
            if self.rules_out(address.wrapping_add(start as u64), &code[start..]) {
                continue;
            }
            let end = length.min(start + BLOCK);
            match suspects.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => suspects.push(start..end),
            }
        }
        suspects
    }

    fn rules_out(&self, address: u64, code: &[u8]) -> bool {
        let (Some(clusters), Some(block)) = (&self.0, code.first_chunk()) else { return false };
        let middle_of = |distance: u64| (distance >> 8) as u16;
        let first_end = address.wrapping_add(MIDDLE_TO_END);
        clusters.iter().all(|cluster| {
            let least = middle_of(cluster.start().wrapping_sub(first_end.wrapping_add(REACH as u64)));
            let most = middle_of(cluster.end().wrapping_sub(first_end));
            !has_pair_between(block, least, most)
        })
    }
}

/// Whether two bytes in a row make a number from `least` to `most`, which may wrap around.
fn has_pair_between(block: &[u8; REACH + 1], least: u16, most: u16) -> bool {
    // Every x86-64 CPU has a vector minimum of signed 16-bit numbers, but not of unsigned ones.
    let origin = least.wrapping_add(1 << 15);
    let rank = |number: u16| number.wrapping_sub(origin).cast_signed();
    let (even, odd) = (block[..REACH].as_chunks().0, block[1..].as_chunks().0);
    let ranks = even
        .iter()
        .zip(odd)
        .map(|(even, odd)| rank(u16::from_le_bytes(*even)).min(rank(u16::from_le_bytes(*odd))));
    ranks.fold(i16::MAX, i16::min) <= rank(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_block_with_the_call_is_left() {
        const ADDRESS: u64 = 0x500_0000;
        const TARGET: u64 = 0x12_3450;
        let mut code = vec![0x90; 8 * BLOCK];
        let end = 3 * BLOCK + 100;
        code[end - 4..end].copy_from_slice(&(TARGET.wrapping_sub(ADDRESS + end as u64) as u32).to_le_bytes());
        let suspects = Sieve::for_targets([TARGET]).suspects(ADDRESS, &code, 6 * BLOCK);
        assert_eq!(suspects, vec![Range { start: 3 * BLOCK, end: 4 * BLOCK }]);
    }
}
