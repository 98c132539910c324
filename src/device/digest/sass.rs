//! What stays the same of a kernel's NVIDIA machine code however it was scheduled.
//!
//! From sm_70 on an instruction has 128 bits. The low 9 are the operation and the next 3 the form
//! of its operands; bits 32 to 63 hold an immediate or a place in a constant bank; the top 23 are
//! for the scheduler. NVIDIA documents none of this.
//!
//! ptxas can give one source other integer instructions in another module: a shift for a product,
//! uniform registers for plain ones. It does not change the loads, stores, barriers and
//! floating-point operations, nor constants other than those of address arithmetic.

use std::collections::{BTreeMap, BTreeSet};

use super::hashed;

pub const FIRST_WIDE_TARGET: u32 = 70;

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

pub struct Profile {
    /// Hashes: of the operations in order, and of the whole instructions.
    schedule: u64,
    exact: u64,
    /// How often each occurs.
    effects: BTreeMap<Operation, u32>,
    computations: BTreeMap<Operation, u32>,
    constants: BTreeSet<u32>,
}

impl Profile {
    pub fn of(code: &[u8]) -> Self {
        let all = code.as_chunks().0.iter().map(|bytes| Instruction(u128::from_le_bytes(*bytes)));
        let instructions: Vec<Instruction> = all.filter(|one| one.operation() != NOP).collect();
        let (mut effects, mut computations, mut constants) =
            (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for instruction in &instructions {
            if instruction.is_effect() {
                *effects.entry(instruction.operation()).or_default() += 1;
            } else if let Some(operation) = instruction.computation().filter(|one| !MOVES.contains(one)) {
                *computations.entry(operation).or_default() += 1;
            }
            constants.extend(instruction.immediate().filter(|value| is_from_the_source(*value, code.len())));
        }
        Self {
            schedule: hashed(Vec::from_iter(instructions.iter().map(|one| (one.operation(), one.form())))),
            exact: hashed(Vec::from_iter(instructions.iter().map(|one| one.without_addresses()))),
            effects,
            computations,
            constants,
        }
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        if self.schedule == other.schedule {
            return self.exact != other.exact;
        }
        // Another choice of instructions trades some for others; an edit can just add.
        let adds_to_the_other = self.computes_more_than(other) != other.computes_more_than(self);
        self.effects != other.effects || self.constants != other.constants || adds_to_the_other
    }

    fn computes_more_than(&self, other: &Self) -> bool {
        self.computations
            .iter()
            .any(|(operation, count)| count > other.computations.get(operation).unwrap_or(&0))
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
