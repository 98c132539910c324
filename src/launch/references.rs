//! Finds references to given addresses without decoding, at the speed of a search for bytes.
//!
//! On x86-64 a match can be a coincidence inside another instruction. Whoever uses one decodes it.

use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;

use super::sieve::Sieve;
use crate::bytes::{self, low_bits, sign_extend};
use crate::host::{Cpu, Image};
use crate::machine::{PAGE_SIZE, x86};

/// Code is searched in pieces of this size, side by side.
const PIECE: u64 = 64 << 10;
/// With more code than this, only the pieces within `NEAR` of a landmark are searched.
const LITTLE_CODE: u64 = 4 << 20;
const NEAR: u64 = 256 << 10;

/// `call [rip + distance]` and `jmp [rip + distance]` are this opcode and one of the next two.
const THROUGH_MEMORY: u8 = 0xff;
const CALL_BY_SLOT: u8 = 0x15;
const JUMP_BY_SLOT: u8 = 0x25;
const LEA: u8 = 0x8d;
const DISTANCE_SIZE: usize = size_of::<u32>();
/// The second bytes of the conditional jumps' opcodes.
const BRANCHES: Range<u8> = 0x80..0x90;

/// Whether the byte after an opcode says `[rip + distance]`. Bits 3 to 5 are the other operand.
fn is_relative(operands: u8) -> bool {
    operands & 0b1100_0111 == 0b0000_0101
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    /// The instruction's last byte, which is known even where its prefixes are not.
    pub site: u64,
    pub target: u64,
}

/// Which instructions to look for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    Calls,
    /// Also calls through a slot of the GOT or the import table.
    CallsAndSlots,
    /// On x86-64 also conditional jumps, and loads of a slot or an address. This is slow.
    Anything,
}

pub fn size(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().fold(0, |sum, range| sum.saturating_add(range.end.saturating_sub(range.start)))
}

pub fn is_little(code: &[Range<u64>]) -> bool {
    size(code) <= LITTLE_CODE
}

pub fn pieces(code: &[Range<u64>]) -> impl Iterator<Item = Range<u64>> {
    code.iter().flat_map(|range| {
        range.clone().step_by(PIECE as usize).map(|start| start..range.end.min(start.saturating_add(PIECE)))
    })
}

/// Linkers keep a source's code together, so its launches lie near its stubs, the sorted `landmarks`.
pub fn pieces_near(code: &[Range<u64>], landmarks: &[u64]) -> Vec<Range<u64>> {
    if is_little(code) {
        return pieces(code).collect();
    }
    let is_near = |piece: &Range<u64>| {
        let first = landmarks.partition_point(|landmark| landmark.saturating_add(NEAR) < piece.start);
        landmarks.get(first).is_some_and(|landmark| *landmark < piece.end.saturating_add(NEAR))
    };
    pieces(code).filter(is_near).collect()
}

/// `targets` maps each address that is looked for to the one that it stands for. The result is sorted.
pub fn find(
    image: &Image,
    pieces: &[Range<u64>],
    targets: &HashMap<u64, u64>,
    search: Search,
) -> Vec<Reference> {
    // The made-up addresses of a linked file's imports are out of any instruction's reach.
    let reachable =
        || targets.keys().copied().filter(|target| !image.is_linked() || image.is_loaded(*target));
    let (Some(lowest), Some(highest)) = (reachable().min(), reachable().max()) else {
        return Vec::new();
    };
    let sieve = Sieve::for_targets(reachable());
    let in_piece = |piece: &Range<u64>| {
        let mut found = Vec::new();
        let check = |site: u64, address: u64| {
            if (lowest..=highest).contains(&address) {
                found.extend(targets.get(&address).map(|target| Reference { site, target: *target }));
            }
        };
        match (image.cpu, Piece::of(image, piece)) {
            (Some(Cpu::X86_64), Some(piece)) => piece.x86_references(search, &sieve, check),
            (Some(Cpu::Aarch64), Some(piece)) => piece.aarch64_references(search, check),
            _ => {}
        }
        found
    };
    let mut found: Vec<Reference> = pieces.par_iter().with_min_len(8).flat_map_iter(in_piece).collect();
    found.sort_unstable();
    found
}

/// Calls `found` with the site and the result of what may be a computation of a constant address.
pub fn addresses_taken(image: &Image, range: &Range<u64>, found: impl FnMut(u64, u64)) {
    match (image.cpu, Piece::of(image, range)) {
        (Some(Cpu::X86_64), Some(piece)) => piece.x86_addresses(found),
        (Some(Cpu::Aarch64), Some(piece)) => piece.aarch64_addresses(found),
        _ => {}
    }
}

struct Piece<'c> {
    address: u64,
    own: &'c [u8],
    /// Also what follows it, since its last instruction may end there.
    onward: &'c [u8],
}

impl<'c> Piece<'c> {
    fn of(image: &'c Image, range: &Range<u64>) -> Option<Self> {
        let (start, code) = image.code(range.start)?;
        let onward = bytes::tail(code, range.start - start)?;
        let own = bytes::slice(onward, 0, range.end.saturating_sub(range.start)).unwrap_or(onward);
        Some(Self { address: range.start, own, onward })
    }

    /// For each of its own bytes the one that lies `distance` further, as far as there is one.
    fn moved_on(&self, distance: usize) -> &'c [u8] {
        let rest = self.onward.get(distance..).unwrap_or_default();
        &rest[..rest.len().min(self.own.len())]
    }

    /// For the 32-bit distance at `offset`, which counts from its own end.
    fn follow_distance(&self, offset: usize, found: &mut impl FnMut(u64, u64)) {
        if let Some(distance) = bytes::u32_at(self.onward, offset as u64) {
            let end = self.address.wrapping_add((offset + DISTANCE_SIZE) as u64);
            found(end.wrapping_sub(1), end.wrapping_add(sign_extend(distance.into(), 32)));
        }
    }

    fn x86_references(&self, search: Search, sieve: &Sieve, mut found: impl FnMut(u64, u64)) {
        for Range { start, end } in sieve.suspects(self.address, self.onward, self.own.len()) {
            let address = self.address.wrapping_add(start as u64);
            let part = Self { address, own: &self.own[start..end], onward: &self.onward[start..] };
            part.every_x86_reference(search, &mut found);
        }
    }

    fn every_x86_reference(&self, search: Search, found: &mut impl FnMut(u64, u64)) {
        if search == Search::Anything {
            let leads = |byte: u8| {
                matches!(byte, x86::CALL | x86::JUMP) || BRANCHES.contains(&byte) || is_relative(byte)
            };
            for (offset, _) in self.own.iter().enumerate().filter(|(_, byte)| leads(**byte)) {
                self.follow_distance(offset + 1, found);
            }
            return;
        }
        for opcode in memchr::memchr2_iter(x86::CALL, x86::JUMP, self.own) {
            self.follow_distance(opcode + 1, found);
        }
        if search == Search::CallsAndSlots {
            for opcode in memchr::memchr2_iter(CALL_BY_SLOT, JUMP_BY_SLOT, self.moved_on(1)) {
                if self.onward[opcode] == THROUGH_MEMORY {
                    self.follow_distance(opcode + 2, found);
                }
            }
        }
    }

    fn x86_addresses(&self, mut found: impl FnMut(u64, u64)) {
        for opcode in memchr::memchr_iter(LEA, self.own) {
            if self.onward.get(opcode + 1).copied().is_some_and(is_relative) {
                self.follow_distance(opcode + 2, &mut found);
            }
        }
    }

    /// Each instruction with its address.
    fn words(&self) -> impl Iterator<Item = (u64, Word)> {
        let addresses = (0..).map(|index: u64| self.address.wrapping_add(4 * index));
        addresses.zip(self.own.as_chunks().0.iter().map(|word| Word(u32::from_le_bytes(*word))))
    }

    fn aarch64_references(&self, search: Search, mut found: impl FnMut(u64, u64)) {
        const B_OR_BL: u64 = 0b00101;
        for (address, word) in self.words().filter(|(_, word)| word.field(26, 5) == B_OR_BL) {
            found(address.wrapping_add(3), address.wrapping_add(sign_extend(word.field(0, 26) * 4, 28)));
        }
        if search != Search::Calls {
            self.aarch64_addresses(found);
        }
    }

    /// An address is an `adrp` for its page, and then `add`s or a load for the rest.
    fn aarch64_addresses(&self, mut found: impl FnMut(u64, u64)) {
        const ADR_OR_ADRP: u64 = 0b10000;
        const ADD_IMMEDIATE: u64 = 0b10_0100_0100;
        const LOAD_POINTER: u64 = 0b11_1110_0101;
        let mut registers = [0_u64; 32];
        for (address, word) in self.words() {
            let destination = word.field(0, 5) as usize;
            if word.field(24, 5) == ADR_OR_ADRP && word.field(31, 1) == 1 {
                let pages = sign_extend(word.field(5, 19) << 2 | word.field(29, 2), 21);
                registers[destination] = (address / PAGE_SIZE).wrapping_add(pages).wrapping_mul(PAGE_SIZE);
            } else if word.field(22, 10) == ADD_IMMEDIATE {
                registers[destination] =
                    registers[word.field(5, 5) as usize].wrapping_add(word.field(10, 12));
                found(address.wrapping_add(3), registers[destination]);
            } else if word.field(22, 10) == LOAD_POINTER {
                let slot = registers[word.field(5, 5) as usize].wrapping_add(8 * word.field(10, 12));
                found(address.wrapping_add(3), slot);
            }
        }
    }
}

/// An AArch64 instruction.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn field(self, lowest_bit: u32, width: u32) -> u64 {
        u64::from(self.0 >> lowest_bit) & low_bits(width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sieve_loses_no_reference() {
        const ADDRESS: u64 = 1 << 32;
        const OPCODES: [&[u8]; 3] = [&[x86::CALL], &[x86::JUMP], &[THROUGH_MEMORY, CALL_BY_SLOT]];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            // Near a multiple of 16 MiB the bytes that the sieve looks at wrap around.
            let mut anywhere = || {
                let reach = 1 << random.u32(1..24);
                ADDRESS.wrapping_add_signed((random.i64(-100..100) << 24) + random.i64(-reach..reach))
            };
            let first = anywhere();
            let targets = [first, first + 16, anywhere(), anywhere()];
            let (mut code, mut expected, length) = (Vec::new(), Vec::new(), random.usize(..4000));
            while code.len() < length {
                let (opcode, target) = (random.choice(OPCODES).unwrap(), random.choice(targets).unwrap());
                code.extend(opcode);
                let end = ADDRESS + (code.len() + DISTANCE_SIZE) as u64;
                code.extend((target.wrapping_sub(end) as u32).to_le_bytes());
                expected.push((end - 1, target));
                code.resize(code.len() + random.usize(..600), 0x90);
            }
            let piece = Piece { address: ADDRESS, own: &code[..length], onward: &code };
            let mut found = Vec::new();
            piece.x86_references(Search::CallsAndSlots, &Sieve::for_targets(targets), |site, target| {
                found.extend(targets.contains(&target).then_some((site, target)))
            });
            found.sort_unstable();
            assert_eq!(found, expected, "{targets:x?}");
        }
    }
}
