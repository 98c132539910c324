//! An abstract machine for host code, whose values are constants or unknown.
//!
//! A [`Decoder`] carries out one instruction on a [`Machine`] and says where control goes. What to
//! do about calls and undecided branches is left to whoever drives it.

mod aarch64;
mod arithmetic;
mod memory;
pub mod peek;
pub mod x86;

use crate::bytes::low_bits;
use crate::host::Image;
pub use aarch64::Aarch64;
use arithmetic::{Condition, Flags, Operation};
pub use memory::{Memory, STACK_TOP, THREAD_LOCAL};

/// A constant, or unknown.
pub type Value = Option<u64>;

/// What an instruction does to the program counter.
pub enum Flow {
    Next(u64),
    Jump(Value),
    Return(Value),
    /// A branch on an unknown value.
    Fork {
        target: u64,
        next: u64,
    },
    /// The return address has been pushed, or put in the link register.
    Call {
        target: Value,
        returns_to: u64,
    },
    /// A trap, or bytes that are no instruction.
    Stuck,
}

impl Flow {
    pub fn branch(taken: Option<bool>, target: u64, next: u64) -> Self {
        match taken {
            Some(true) => Self::Next(target),
            Some(false) => Self::Next(next),
            None => Self::Fork { target, next },
        }
    }
}

/// What differs between CPUs: how to decode.
pub trait Decoder {
    fn convention(&self) -> &'static Convention;
    fn step(&mut self, machine: &mut Machine, address: u64) -> Flow;
    /// Where the code at `address` jumps to, if it does nothing else that a callee could notice.
    fn thunk_target(&mut self, address: u64) -> Option<u64>;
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
    /// The registers that a function must preserve.
    pub preserved: RegisterSet,
}

/// A bit for each register.
#[derive(Clone, Copy)]
pub struct RegisterSet(u64);

impl RegisterSet {
    const fn of(mut registers: &[usize]) -> Self {
        let mut bits = 0;
        while let [first, rest @ ..] = registers {
            bits |= 1 << *first;
            registers = rest;
        }
        Self(bits)
    }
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

    pub fn keep_only(&mut self, registers: RegisterSet) {
        self.known &= registers.0;
    }
}

pub struct Machine<'i, 'a> {
    pub registers: Registers,
    flags: Option<Flags>,
    pub memory: Memory<'i, 'a>,
}

impl<'i, 'a> Machine<'i, 'a> {
    /// With the image's variables as the loader leaves them.
    pub fn at_load_time(image: &'i Image<'a>) -> Self {
        Self { registers: Registers::default(), flags: None, memory: Memory::new(image) }
    }

    /// Starts a function afresh, as if called from `caller`. Only the image's variables last.
    pub fn enter(&mut self, convention: &Convention, caller: u64) {
        self.memory.clear_stack();
        self.registers = Registers::default();
        self.flags = None;
        self.registers.set(convention.stack_pointer, Some(STACK_TOP));
        match convention.link {
            Some(link) => self.registers.set(link, Some(caller)),
            None => self.push(convention.stack_pointer, Some(caller)),
        }
    }

    /// Whether `condition` holds, or with `negated` whether it does not.
    fn test(&self, condition: Condition, negated: bool) -> Option<bool> {
        Some(self.flags?.satisfy(condition) != negated)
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

    /// Passes over a function that was just entered, and forgets what it need not preserve.
    pub fn skip_function(&mut self, convention: &Convention) -> Value {
        let caller = self.leave(convention);
        self.registers.keep_only(convention.preserved);
        self.flags = None;
        caller
    }

    /// Returns from a function that was just entered, and gives the address to go on from.
    pub fn leave(&mut self, convention: &Convention) -> Value {
        match convention.link {
            Some(link) => self.registers.get(link),
            None => self.pop(convention.stack_pointer),
        }
    }
}
