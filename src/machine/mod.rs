//! The state that the tracer follows, and the arithmetic that both CPUs share.

mod aarch64;
mod memory;
pub mod x86;

use crate::bytes::{low_bits, sign_extend};
pub use aarch64::Aarch64;
pub use memory::{Memory, STACK_TOP};

/// A constant, or unknown.
pub type Value = Option<u64>;

/// What an instruction does to the program counter.
pub enum Flow {
    Next(u64),
    /// An unconditional jump or a return.
    Jump(Value),
    /// The return address has been pushed, or put in the link register.
    Call {
        target: Value,
        returns_to: u64,
    },
    /// A branch on an unknown value, a trap, or bytes that are no instruction.
    Stuck,
}

impl Flow {
    pub fn branch(taken: Option<bool>, target: u64, next: u64) -> Self {
        taken.map_or(Self::Stuck, |taken| Self::Next(if taken { target } else { next }))
    }
}

/// What differs between CPUs: how to decode.
pub trait Decoder {
    fn convention(&self) -> &'static Convention;
    fn step(&mut self, machine: &mut Machine, address: u64) -> Flow;
}

/// A calling convention, in the register numbers of its CPU.
pub struct Convention {
    pub arguments: &'static [usize],
    /// Bytes between the stack pointer at a function's entry and its first stack argument.
    pub stack_arguments: u64,
    pub result: usize,
    pub stack_pointer: usize,
    /// `None` where the return address is on the stack.
    pub link: Option<usize>,
    /// A bit for each register that a function must preserve.
    pub preserved: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Registers {
    values: [u64; 32],
    known: u64,
}

impl Registers {
    pub fn get(&self, number: usize) -> Value {
        (self.known >> (number % 32) & 1 != 0).then(|| self.values[number % 32])
    }

    pub fn set(&mut self, number: usize, value: Value) {
        let bit = 1 << (number % 32);
        self.values[number % 32] = value.unwrap_or(0);
        self.known = if value.is_some() { self.known | bit } else { self.known & !bit };
    }

    pub fn keep_only(&mut self, registers: u64) {
        self.known &= registers;
    }
}

#[derive(Clone, Copy)]
pub struct Flags {
    negative: bool,
    zero: bool,
    /// Set when a subtraction borrows or an addition carries, as on x86.
    pub carry: bool,
    overflow: bool,
}

#[derive(Clone, Copy)]
pub enum Condition {
    Equal,
    Below,
    BelowOrEqual,
    Less,
    LessOrEqual,
    Negative,
    Overflow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Add,
    Subtract,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
}

impl Operation {
    /// The result in `bits` bits, and the flags that it sets.
    pub fn apply(self, left: Value, right: Value, bits: u32) -> Option<(u64, Flags)> {
        let mask = low_bits(bits);
        let (left, right) = (left? & mask, right? & mask);
        let count = right as u32 % bits.max(32);
        let result = mask
            & match self {
                Self::Add => left.wrapping_add(right),
                Self::Subtract => left.wrapping_sub(right),
                Self::And => left & right,
                Self::Or => left | right,
                Self::Xor => left ^ right,
                Self::ShiftLeft => left.unbounded_shl(count),
                Self::ShiftRight => left.unbounded_shr(count),
                Self::ShiftRightSigned => {
                    sign_extend(left, bits).cast_signed().unbounded_shr(count).cast_unsigned()
                }
            };
        let sign = |value: u64| value & !(mask >> 1) & mask != 0;
        let (carry, overflow) = match self {
            Self::Add => (result < left, sign((left ^ result) & (right ^ result))),
            Self::Subtract => (left < right, sign((left ^ right) & (left ^ result))),
            _ => (false, false),
        };
        Some((result, Flags { negative: sign(result), zero: result == 0, carry, overflow }))
    }
}

pub struct Machine<'i, 'a> {
    pub registers: Registers,
    pub flags: Option<Flags>,
    pub memory: Memory<'i, 'a>,
}

impl Machine<'_, '_> {
    /// Whether `condition` holds, or with `negated` whether it does not.
    pub fn test(&self, condition: Condition, negated: bool) -> Option<bool> {
        let Flags { negative, zero, carry, overflow } = self.flags?;
        let holds = match condition {
            Condition::Equal => zero,
            Condition::Below => carry,
            Condition::BelowOrEqual => carry || zero,
            Condition::Less => negative != overflow,
            Condition::LessOrEqual => zero || negative != overflow,
            Condition::Negative => negative,
            Condition::Overflow => overflow,
        };
        Some(holds != negated)
    }

    /// An argument, as a function that was just entered sees it.
    pub fn argument(&self, convention: &Convention, index: usize, size: usize) -> Value {
        match convention.arguments.get(index) {
            Some(register) => Some(self.registers.get(*register)? & low_bits(8 * size as u32)),
            None => {
                let offset = convention.stack_arguments + 8 * (index - convention.arguments.len()) as u64;
                self.memory
                    .load(Some(self.registers.get(convention.stack_pointer)?.wrapping_add(offset)), size)
            }
        }
    }

    pub fn push(&mut self, stack_pointer: usize, value: Value) {
        let top = self.registers.get(stack_pointer).map(|top| top.wrapping_sub(8));
        self.registers.set(stack_pointer, top);
        self.memory.store(top, 8, value);
    }

    pub fn pop(&mut self, stack_pointer: usize) -> Value {
        let top = self.registers.get(stack_pointer);
        self.registers.set(stack_pointer, top.map(|top| top.wrapping_add(8)));
        self.memory.load(top, 8)
    }

    /// Forgets what a called function need not preserve.
    pub fn clobber(&mut self, convention: &Convention) {
        self.registers.keep_only(convention.preserved);
        self.flags = None;
    }

    /// Returns from a function that was just entered, and gives the address to go on from.
    pub fn leave(&mut self, convention: &Convention) -> Value {
        match convention.link {
            Some(link) => self.registers.get(link),
            None => self.pop(convention.stack_pointer),
        }
    }
}
