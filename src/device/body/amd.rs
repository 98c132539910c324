//! The bodies of kernels in AMDGPU code objects. A place is an address.
//!
//! Code is most of a library and is otherwise never touched, so only two kinds of kernel are looked
//! at: the very short, and those that can print. On these GPUs `printf` is no single call but
//! thousands of inlined instructions that store to a buffer. What gives away a kernel that only
//! prints is that it never reads its arguments.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::amd_encoding::{Decoded, Generation, Operation, Taken, decode};
use super::{Action, Instruction, InstructionSet, Place, Walker, bits};
use crate::bytes;
use crate::device::elf::DeviceElf;
use crate::model::{Argument, Body, Kernel};

/// The most bytes in a stub that does not print. The longest store a word, and then trap the long
/// way that gfx11 needs.
const LONGEST_SILENT_STUB: u32 = 192;
/// The most bytes that a compiler puts in front of any body.
const LONGEST_PROLOGUE: u32 = 64;
const SCALAR_REGISTERS: usize = 128;
/// A function returns to the address in this register and the next.
const RETURN_ADDRESS: u32 = 30;

/// Offsets in a kernel's descriptor.
const CODE_PROPERTIES: u64 = 56;
const PRELOADED_ARGUMENTS: u64 = 58;
/// The registers that the first bits of the properties each put ahead of the arguments' address.
const REGISTERS_AHEAD: [u32; 3] = [4, 2, 2];

/// Where a kernel's symbols point.
#[derive(Clone, Copy, Default)]
pub struct Addresses {
    pub code: u64,
    pub descriptor: u64,
}

pub struct Bodies<'f, 'a> {
    file: &'f DeviceElf<'a>,
    walker: Walker<Code<'f, 'a>>,
}

#[derive(PartialEq, Eq)]
enum ArgumentUse {
    Read,
    Unread,
    CannotTell,
}

impl<'f, 'a> Bodies<'f, 'a> {
    /// `None` for a processor whose instructions are not known.
    pub fn new(file: &'f DeviceElf<'a>, processor: &str) -> Option<Self> {
        let (_, text) = file.section(".text")?;
        let code = Code {
            file,
            generation: Generation::of(processor)?,
            start: text.sh_addr(LE),
            bytes: text.data(LE, file.data).ok()?,
            addresses: [None; SCALAR_REGISTERS],
            are_all_lanes_on: true,
            assertion: None,
        };
        Some(Self { file, walker: Walker::new(code, file.data.len()) })
    }

    pub fn of(&mut self, kernel: &Kernel, arguments: &[Argument], addresses: Addresses) -> Body {
        if kernel.code_size <= LONGEST_PROLOGUE && self.runs_off_its_end(kernel, addresses.code) {
            return Body::Unreachable;
        }
        if !kernel.uses_hostcall {
            return if kernel.code_size > LONGEST_SILENT_STUB {
                Body::Works
            } else {
                self.walk(addresses.code)
            };
        }
        let code = self.walker.instructions.at(addresses.code);
        let Some(code) = code.and_then(|code| code.get(..kernel.code_size as usize)) else {
            return Body::Unknown;
        };
        // Kernels that overlap must not be gone through over and over.
        let Some(left) = self.walker.steps_left.checked_sub(code.len() / size_of::<u32>()) else {
            return Body::Unknown;
        };
        self.walker.steps_left = left;
        let generation = self.walker.instructions.generation;
        let holds = |wanted: u32| code.as_chunks().0.iter().rev().any(|word| *word == wanted.to_le_bytes());
        let has_an_end = holds(generation.end_of_program());
        // Only an assertion could give it another name, so its thousands of instructions need no walk.
        if !has_an_end && holds(generation.abort()) && self.walker.instructions.assertion().is_none() {
            return Body::Traps;
        }
        if has_an_end && self.argument_use(code, arguments, addresses.descriptor) == Some(ArgumentUse::Read) {
            return Body::Works;
        }
        match self.walk(addresses.code) {
            Body::Works => match self.argument_use(code, arguments, addresses.descriptor) {
                Some(ArgumentUse::Read) => Body::Works,
                Some(ArgumentUse::Unread) => Body::Prints,
                Some(ArgumentUse::CannotTell) | None => Body::Unknown,
            },
            body => body,
        }
    }

    /// `__builtin_unreachable()` leaves no instruction, or only those that set the wave's mode.
    fn runs_off_its_end(&self, kernel: &Kernel, start: Place) -> bool {
        let code = &self.walker.instructions;
        let mut offset = 0;
        while offset < u64::from(kernel.code_size) {
            match code.at(start.wrapping_add(offset)).and_then(|rest| decode(code.generation, rest)) {
                Some(Decoded { operation: Operation::Other | Operation::Masking, length, .. }) => {
                    offset += length
                }
                _ => return false,
            }
        }
        true
    }

    fn walk(&mut self, start: Place) -> Body {
        self.walker.instructions.are_all_lanes_on = true;
        self.walker.instructions.addresses.fill(None);
        self.walker.body(start)
    }

    /// The first of the two registers that hold the arguments' address when a kernel starts.
    /// `None` if some arguments arrive in registers themselves.
    fn argument_register(&self, descriptor: u64) -> Option<u32> {
        let (_, section) = self.file.section(".rodata")?;
        let descriptor = bytes::tail(
            section.data(LE, self.file.data).ok()?,
            descriptor.checked_sub(section.sh_addr(LE))?,
        )?;
        let properties = bytes::u16_at(descriptor, CODE_PROPERTIES)?;
        let ahead = (0..).zip(REGISTERS_AHEAD).filter(|(bit, _)| bits(properties, *bit, 1) == 1);
        (bytes::u16_at(descriptor, PRELOADED_ARGUMENTS)? == 0).then(|| ahead.map(|(_, count)| count).sum())
    }

    /// Goes through the code in order, for as long as the arguments' address is in its register.
    fn argument_use(&self, mut code: &[u8], arguments: &[Argument], descriptor: u64) -> Option<ArgumentUse> {
        let last = arguments.last()?;
        let hidden_start = u64::from(last.offset?) + u64::from(last.size);
        let register = Some(self.argument_register(descriptor)?);
        while !code.is_empty() {
            let decoded = decode(self.walker.instructions.generation, code)?;
            if decoded.sources.contains(&register) {
                match decoded.operation {
                    Operation::ScalarLoad { offset } if offset < hidden_start => {
                        return Some(ArgumentUse::Read);
                    }
                    Operation::ScalarLoad { offset } | Operation::AddConstant(offset)
                        if offset >= hidden_start => {}
                    _ => return Some(ArgumentUse::CannotTell),
                }
            }
            if decoded.destination == register {
                break;
            }
            code = bytes::tail(code, decoded.length)?;
        }
        Some(ArgumentUse::Unread)
    }
}

struct Code<'f, 'a> {
    file: &'f DeviceElf<'a>,
    generation: Generation,
    start: u64,
    bytes: &'a [u8],
    /// The registers that hold an address in the code, on its way to a call or a far branch.
    addresses: [Option<u64>; SCALAR_REGISTERS],
    are_all_lanes_on: bool,
    /// The address of HIP's `__assert_fail`, if it is there. It is looked for when first needed.
    assertion: Option<Option<u64>>,
}

impl<'a> Code<'_, 'a> {
    fn at(&self, place: Place) -> Option<&'a [u8]> {
        bytes::tail(self.bytes, place.checked_sub(self.start)?)
    }

    fn assertion(&mut self) -> Option<Place> {
        let file = self.file;
        *self.assertion.get_or_insert_with(|| {
            let mut symbols = file.symbols.iter();
            let found = symbols.find(|symbol| file.name(symbol).is_ok_and(|name| name == b"__assert_fail"));
            found.map(|symbol| symbol.st_value(LE))
        })
    }

    fn call(&mut self, callee: Place) -> Action {
        if self.assertion() == Some(callee) { Action::FailAssertion } else { Action::Call(callee) }
    }

    /// Gives the address that the instruction's first operand held.
    #[inline(always)]
    fn track_addresses(&mut self, decoded: Decoded, next: Place) -> Option<u64> {
        let held = decoded.sources[0].and_then(|source| *self.addresses.get(source as usize)?);
        let result = match decoded.operation {
            // Before the link, the distance that is added to it is still blank.
            Operation::GetPc if self.file.header.e_type(LE) == elf::ET_DYN => Some(next),
            Operation::AddConstant(distance) => held.map(|address| address.wrapping_add(distance)),
            _ => None,
        };
        if let Some(register) =
            decoded.destination.and_then(|register| self.addresses.get_mut(register as usize))
        {
            *register = result;
        }
        held
    }
}

impl InstructionSet for Code<'_, '_> {
    const MOST_STEPS: usize = 50_000;

    #[inline(always)]
    fn decode(&mut self, place: Place) -> Option<Instruction> {
        let decoded = decode(self.generation, self.at(place)?)?;
        let next = place.checked_add(decoded.length)?;
        let address = self.track_addresses(decoded, next);
        let mut is_conditional = false;
        let action = match decoded.operation {
            Operation::EndProgram => Action::Exit,
            Operation::Trap => Action::Trap,
            Operation::Branch { distance, taken } => {
                is_conditional = match taken {
                    Taken::Always => false,
                    Taken::IfAnyLaneIsOn => !self.are_all_lanes_on,
                    Taken::Sometimes => true,
                };
                Action::Jump(next.wrapping_add(distance))
            }
            Operation::SetPc if decoded.sources[0] == Some(RETURN_ADDRESS) => Action::Return,
            Operation::SetPc => Action::Jump(address?),
            Operation::SwapPc => self.call(address?),
            Operation::Access => Action::Work,
            Operation::Masking => {
                self.are_all_lanes_on = false;
                Action::Nothing
            }
            Operation::GetPc
            | Operation::AddConstant(_)
            | Operation::ScalarLoad { .. }
            | Operation::Other => Action::Nothing,
        };
        Some(Instruction { action, is_conditional, next })
    }
}
