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
pub use aarch64::{Aarch64, PAGE_SIZE};
use arithmetic::{Condition, Flags, Operation};
use memory::Moment;
pub use memory::{Memory, STACK_TOP, THREAD_LOCAL, is_stack};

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

/// What an instruction can do to the program counter, whatever the values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// It does nothing, and may only fill the gap before a label.
    Padding,
    /// The next instruction follows, if only after a call.
    Plain,
    Branch(u64),
    Jump(u64),
    /// A return, a computed jump, a trap, or bytes that are no instruction.
    End,
}

/// What differs between CPUs: how to decode.
pub trait Decoder {
    fn convention(&self) -> &'static Convention;
    fn step(&mut self, machine: &mut Machine, address: u64) -> Flow;
    /// Also gives the address of the next instruction.
    fn shape(&mut self, address: u64) -> (Shape, u64);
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
    pub frame_pointer: usize,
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
    /// A bit for each register, as for the next.
    known: u64,
    /// Only the low 32 bits are known, as when a structure is loaded together with its padding.
    half_known: u64,
}

impl Registers {
    pub fn get(&self, number: usize) -> Value {
        (self.known >> (number % 32) & 1 != 0).then(|| self.values[number % 32])
    }

    pub fn set(&mut self, number: usize, value: Value) {
        let bit = 1 << (number % 32);
        self.values[number % 32] = value.unwrap_or(0);
        self.known = if value.is_some() { self.known | bit } else { self.known & !bit };
        self.half_known &= !bit;
    }

    fn get_low_half(&self, number: usize) -> Value {
        let is_known = (self.known | self.half_known) >> (number % 32) & 1 != 0;
        is_known.then(|| self.values[number % 32] & low_bits(32))
    }

    fn set_low_half(&mut self, number: usize, value: Value) {
        self.set(number, None);
        if let Some(value) = value {
            self.values[number % 32] = value;
            self.half_known |= 1 << (number % 32);
        }
    }

    pub fn keep_only(&mut self, registers: RegisterSet) {
        self.known &= registers.0;
        self.half_known &= registers.0;
    }

    /// Keeps what `other` agrees with, and says whether that changed anything.
    fn join(&mut self, other: &Self) -> bool {
        let before = (self.known, std::mem::take(&mut self.half_known));
        for (number, (own, theirs)) in self.values.iter().zip(&other.values).enumerate() {
            self.known &= !(u64::from(own != theirs) << number);
        }
        self.known &= other.known;
        (self.known, self.half_known) != before
    }
}

/// The low and the high eight bytes of a vector register. Compilers copy structures through them.
type Halves = [Value; 2];

#[derive(Clone, Copy, Default)]
struct Vectors([Registers; 2]);

impl Vectors {
    fn get(&self, number: usize) -> Halves {
        self.0.each_ref().map(|half| half.get(number))
    }

    fn set(&mut self, number: usize, [low, high]: Halves) {
        self.0[0].set(number, low);
        self.0[1].set(number, high);
    }

    fn forget(&mut self) {
        self.0.iter_mut().for_each(|half| half.known = 0);
    }
}

fn after_half(address: Value) -> Value {
    address.map(|address| address.wrapping_add(8))
}

#[derive(Clone)]
pub struct Machine<'i, 'a> {
    pub registers: Registers,
    vectors: Vectors,
    flags: Option<Flags>,
    pub memory: Memory<'i, 'a>,
}

impl<'i, 'a> Machine<'i, 'a> {
    /// With the image's variables as the loader leaves them.
    pub fn at_load_time(image: &'i Image<'a>) -> Self {
        Self::at(image, Moment::Loading)
    }

    /// With the image's variables unknown.
    pub fn at_any_time(image: &'i Image<'a>) -> Self {
        Self::at(image, Moment::Later)
    }

    fn at(image: &'i Image<'a>, moment: Moment) -> Self {
        let (registers, vectors) = Default::default();
        Self { registers, vectors, flags: None, memory: Memory::new(image, moment) }
    }

    /// Keeps what holds on `other` too, as where two paths meet. Says whether that changed anything.
    pub fn join(&mut self, other: &Self) -> bool {
        let mut changed = self.registers.join(&other.registers) | self.memory.join(&other.memory);
        for (own, theirs) in self.vectors.0.iter_mut().zip(&other.vectors.0) {
            changed |= own.join(theirs);
        }
        changed | self.flags.take_if(|flags| Some(*flags) != other.flags).is_some()
    }

    /// The upper bytes are zero if `size` is less than 16.
    fn load_vector(&self, address: Value, size: usize) -> Halves {
        let high = if size > 8 { self.memory.load(after_half(address), 8) } else { Some(0) };
        [self.memory.load(address, size.min(8)), high]
    }

    fn store_vector(&mut self, address: Value, size: usize, [low, high]: Halves) {
        self.memory.store(address, size.min(8), low);
        if size > 8 {
            self.memory.store(after_half(address), 8, high);
        }
    }

    /// Starts a function afresh, as if called from `caller`. Only the image's variables last.
    pub fn enter(&mut self, convention: &Convention, caller: u64) {
        self.memory.clear_stack();
        self.registers = Registers::default();
        self.vectors.forget();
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

    /// An argument, as a function that was just entered sees it. `size` is 4 or 8.
    pub fn argument(&self, convention: &Convention, index: usize, size: usize) -> Value {
        match convention.arguments.get(index) {
            Some(register) if size == 4 => self.registers.get_low_half(*register),
            Some(register) => self.registers.get(*register),
            None => self.memory.load(self.stack_argument(convention, index), size),
        }
    }

    pub fn set_argument(&mut self, convention: &Convention, index: usize, value: Value) {
        match convention.arguments.get(index) {
            Some(register) => self.registers.set(*register, value),
            None => self.memory.store(self.stack_argument(convention, index), 8, value),
        }
    }

    /// The address of an argument that is past those in registers.
    fn stack_argument(&self, convention: &Convention, index: usize) -> Value {
        let offset = convention.stack_arguments + 8 * (index - convention.arguments.len()) as u64;
        Some(self.registers.get(convention.stack_pointer)?.wrapping_add(offset))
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
        self.vectors.forget();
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
