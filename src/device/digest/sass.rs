//! What stays the same of a kernel's NVIDIA machine code however it was scheduled.
//!
//! From sm_70 on an instruction has 128 bits. The low 9 are the operation and the next 3 the form
//! of its operands; bits 32 to 63 hold an immediate or a place in a constant bank; the top 23 are
//! for the scheduler. NVIDIA documents none of this.
//!
//! One source can get other integer instructions in another module: a shift for a product, uniform
//! registers for plain ones. So the more two copies differ in those, the less else is compared:
//!
//! 1. With the same operations in the same order, any difference but an address counts.
//! 2. With nearly the same operations, another constant, an added operation, or another number of
//!    effects counts. Effects are loads, stores, barriers and floating-point operations.
//! 3. Otherwise only effects of another kind, or far more of them, count.

use std::collections::{BTreeMap, BTreeSet};

use super::hashed;

const SCHEDULING_BITS: u32 = 23;
const OPERAND: u128 = 0xffff_ffff << 32;

type Operation = u16;

const MOV: Operation = 0x002;
const CALL_ABSOLUTE: Operation = 0x143;
const NOP: Operation = 0x118;
const BAR: Operation = 0x11d;
const MUFU: Operation = 0x108;
const LDC: Operation = 0x182;
const ULDC: Operation = 0x0b9;
const LDCU: Operation = 0x1ac;
/// LDL and STL, which spill registers.
const LOCAL_MEMORY: [Operation; 2] = [0x183, 0x187];
const MEMORY: std::ops::RangeInclusive<Operation> = 0x180..=0x1af;
/// FMUL, FADD, FFMA, DMUL, DADD, DFMA, HADD2, HMUL2, IMMA, HMMA and DMMA. HFMA2 also serves as a move.
const ARITHMETIC: [Operation; 11] = [0x20, 0x21, 0x23, 0x28, 0x29, 0x2b, 0x30, 0x32, 0x37, 0x3c, 0x3f];
/// IMAD and HFMA2 load constants too.
const MOVES: [Operation; 3] = [MOV, 0x024, 0x031];
/// Operations below this compute; those from it on are for control and memory.
const FIRST_SPECIAL: Operation = 0x100;
/// Set where a computation uses the uniform registers.
const UNIFORM: Operation = 0x080;

#[derive(Clone, Copy)]
struct Instruction(u128);

impl Instruction {
    fn operation(self) -> Operation {
        self.0 as Operation & 0x1ff
    }

    fn form(self) -> u8 {
        (self.0 >> 9) as u8 & 7
    }

    /// The same for plain and uniform registers; `None` if it is no computation.
    fn computation(self) -> Option<Operation> {
        let operation = self.operation();
        (operation < FIRST_SPECIAL && operation != ULDC).then_some(operation & !UNIFORM)
    }

    fn immediate(self) -> Option<u32> {
        self.computation().filter(|_| matches!(self.form(), 2 | 4)).map(|_| (self.0 >> 32) as u32)
    }

    /// Bank 0 has the arguments. The others hold the module's constants and addresses.
    fn refers_into_the_module(self) -> bool {
        let reads_a_bank = [LDC, ULDC, LDCU].contains(&self.operation())
            || (self.computation().is_some() && matches!(self.form(), 3 | 5));
        let bank = (self.0 >> 54) as u8 & 0x1f;
        (reads_a_bank && bank != 0) || self.operation() == CALL_ABSOLUTE
    }

    fn without_addresses(self) -> u128 {
        let unscheduled = self.0 & (u128::MAX >> SCHEDULING_BITS);
        if self.refers_into_the_module() { unscheduled & !OPERAND } else { unscheduled }
    }

    fn is_effect(self) -> bool {
        let operation = self.operation();
        let is_memory = MEMORY.contains(&operation)
            && ![LDC, LDCU].contains(&operation)
            && !LOCAL_MEMORY.contains(&operation);
        is_memory || ARITHMETIC.contains(&operation) || [BAR, MUFU].contains(&operation)
    }
}

/// Code reaches a function or variable of the module by moving its place in a constant bank into a
/// register, and loading from there. This clears those places.
fn clear_bank_offsets(instructions: &mut [Instruction]) {
    let mut latest_moves = [None; 256];
    for index in 0..instructions.len() {
        let instruction = instructions[index];
        let [_, _, destination, source, ..] = instruction.0.to_le_bytes();
        if instruction.operation() == LDC
            && instruction.refers_into_the_module()
            && let Some(mover) = latest_moves[usize::from(source)]
        {
            let Instruction(bits) = &mut instructions[mover];
            *bits &= !OPERAND;
        } else if instruction.immediate().is_some() && MOVES.contains(&instruction.operation()) {
            latest_moves[usize::from(destination)] = Some(index);
        }
    }
}

/// How often each operation occurs.
#[derive(Default, PartialEq, Eq)]
struct Tally(BTreeMap<Operation, u32>);

impl Tally {
    fn add(&mut self, operation: Operation) {
        *self.0.entry(operation).or_default() += 1;
    }

    fn total(&self) -> u32 {
        self.0.values().sum()
    }

    /// How many operations it has that `other` lacks.
    fn beyond(&self, other: &Self) -> u32 {
        self.0
            .iter()
            .map(|(operation, count)| count.saturating_sub(*other.0.get(operation).unwrap_or(&0)))
            .sum()
    }
}

pub struct Profile {
    /// Hashes: of the operations in order, and of the whole instructions.
    schedule: u64,
    exact: u64,
    length: usize,
    effects: Tally,
    computations: Tally,
    constants: BTreeSet<u32>,
}

impl Profile {
    pub fn of(code: &[u8]) -> Self {
        let all = code.as_chunks().0.iter().map(|bytes| Instruction(u128::from_le_bytes(*bytes)));
        let mut instructions: Vec<Instruction> = all.filter(|one| one.operation() != NOP).collect();
        clear_bank_offsets(&mut instructions);
        let (mut effects, mut computations) = (Tally::default(), Tally::default());
        for instruction in &instructions {
            if instruction.is_effect() {
                effects.add(instruction.operation());
            } else if let Some(operation) = instruction.computation().filter(|one| !MOVES.contains(one)) {
                computations.add(operation);
            }
        }
        let immediates = instructions.iter().filter_map(|one| one.immediate());
        Self {
            schedule: hashed(Vec::from_iter(instructions.iter().map(|one| (one.operation(), one.form())))),
            exact: hashed(Vec::from_iter(instructions.iter().map(|one| one.without_addresses()))),
            length: instructions.len(),
            effects,
            computations,
            constants: immediates.filter(|value| is_from_the_source(*value, code.len())).collect(),
        }
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        /// A kernel this short leaves the compiler little to choose.
        const SHORT: usize = 32;
        const FEW_OPERATIONS: u32 = 2;
        if self.schedule == other.schedule {
            return self.exact != other.exact;
        }
        let added = self.computations.beyond(&other.computations);
        let removed = other.computations.beyond(&self.computations);
        if added + removed <= FEW_OPERATIONS || self.length.max(other.length) <= SHORT {
            // Another choice of instructions trades some for others; an edit can just add.
            let is_one_sided = (added == 0) != (removed == 0);
            return is_one_sided || self.effects != other.effects || self.constants != other.constants;
        }
        let (ours, theirs) = (self.effects.total(), other.effects.total());
        let differ_by_a_quarter = ours.abs_diff(theirs) > ours.max(theirs) / 4;
        differ_by_a_quarter || self.effects.0.keys().ne(other.effects.0.keys())
    }
}

/// Whether it is none of the strides, shifts, masks and return addresses that a compiler makes up.
fn is_from_the_source(value: u32, code_size: usize) -> bool {
    let magnitude = value.cast_signed().unsigned_abs();
    let is_stride_or_mask = magnitude.is_power_of_two() || (magnitude + 1).is_power_of_two();
    let is_code_address =
        value.is_multiple_of(size_of::<Instruction>() as u32) && value as usize <= code_size;
    !is_stride_or_mask && !is_code_address
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOAD: u128 = 0x981;
    const STORE: u128 = 0x986;
    const COPY_TO_SHARED: u128 = 0xfae;
    const ADD: u128 = 0x810;
    const SHIFT: u128 = 0x819;
    const MOVE: u128 = 0x802;

    fn with(operation: u128, operand: u128) -> u128 {
        operation | operand << 32
    }

    /// Each is followed by enough loads not to be short.
    fn differ(one: &[u128], other: &[u128]) -> bool {
        let profile = |code: &[u128]| {
            Profile::of(&Vec::from_iter(code.iter().chain(&[LOAD; 40]).flat_map(|one| one.to_le_bytes())))
        };
        profile(one).differs_from(&profile(other))
    }

    #[test]
    fn places_in_the_modules_banks_do_not_count() {
        let call = |bank: u128, place| [with(MOVE, place) | 6 << 16, 0xb82 | 6 << 24 | bank << 54];
        assert!(!differ(&call(4, 0x208), &call(4, 0x18)));
        assert!(differ(&call(0, 0x208), &call(0, 0x18)));
    }

    #[test]
    fn an_edit_counts_and_another_order_does_not() {
        assert!(!differ(&[with(ADD, 5), SHIFT, STORE], &[SHIFT, with(ADD, 5), STORE]));
        assert!(differ(&[with(ADD, 5), SHIFT, STORE], &[SHIFT, with(ADD, 6), STORE]));
        assert!(differ(&[SHIFT, STORE], &[SHIFT, STORE, STORE]));
    }

    #[test]
    fn under_other_arithmetic_only_the_effects_count() {
        let sums = [with(ADD, 17), ADD, ADD, STORE];
        assert!(!differ(&sums, &[SHIFT, SHIFT, STORE, STORE]));
        assert!(differ(&sums, &[SHIFT, SHIFT, COPY_TO_SHARED, STORE]));
    }
}
