//! x86-64: its calling conventions, and where each instruction sends control.

mod apx;
mod execute;

use iced_x86::{
    DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register,
};

use super::{Convention, Decoder, Flow, Machine, RegisterSet, Shape};
use crate::bytes::{self, sign_extend};
use crate::host::Image;
use apx::Extension;
use execute::Cpu;

// The numbers by which instructions encode the registers.
const RAX: usize = 0;
const RCX: usize = 1;
const RDX: usize = 2;
const RBX: usize = 3;
const RSP: usize = 4;
const RBP: usize = 5;
const RSI: usize = 6;
const RDI: usize = 7;
const R8: usize = 8;
const R9: usize = 9;
const R12: usize = 12;
const R13: usize = 13;
const R14: usize = 14;
const R15: usize = 15;

/// The opcodes that are followed by a 32-bit distance.
pub const CALL: u8 = 0xe8;
pub const JUMP: u8 = 0xe9;

const RETURN_ADDRESS_SIZE: u64 = 8;
/// Windows leaves room on the stack for the four arguments that come in registers.
const HOME_AREA_SIZE: u64 = 32;

const SYSTEM_V: Convention = Convention {
    arguments: &[RDI, RSI, RDX, RCX, R8, R9],
    stack_arguments: RETURN_ADDRESS_SIZE,
    result: RAX,
    stack_pointer: RSP,
    frame_pointer: RBP,
    link: None,
    preserved: RegisterSet::of(&[RBX, RSP, RBP, R12, R13, R14, R15]),
};

const WINDOWS: Convention = Convention {
    arguments: &[RCX, RDX, R8, R9],
    stack_arguments: RETURN_ADDRESS_SIZE + HOME_AREA_SIZE,
    preserved: RegisterSet::of(&[RBX, RSP, RBP, RSI, RDI, R12, R13, R14, R15]),
    ..SYSTEM_V
};

pub struct X86<'i, 'a> {
    image: &'i Image<'a>,
    /// The region that `decoder` reads.
    code: (u64, &'i [u8]),
    decoder: iced_x86::Decoder<'i>,
    instruction: Instruction,
    /// `None` for an instruction from before APX.
    extension: Option<Extension>,
    info: InstructionInfoFactory,
}

impl<'i, 'a> X86<'i, 'a> {
    pub fn new(image: &'i Image<'a>) -> Self {
        let decoder = iced_x86::Decoder::new(64, &[], DecoderOptions::NONE);
        Self {
            image,
            code: (0, &[]),
            decoder,
            instruction: Instruction::default(),
            extension: None,
            info: InstructionInfoFactory::new(),
        }
    }

    #[inline]
    fn decode(&mut self, address: u64) -> Option<()> {
        if address.wrapping_sub(self.code.0) >= self.code.1.len() as u64 {
            self.enter_region(address)?;
        }
        let position = usize::try_from(address - self.code.0).ok()?;
        self.decoder.set_position(position).ok()?;
        self.decoder.set_ip(address);
        self.decoder.decode_out(&mut self.instruction);
        self.extension = None;
        if self.instruction.is_invalid() {
            self.decode_apx(position, address)?;
        }
        Some(())
    }

    #[cold]
    fn decode_apx(&mut self, position: usize, address: u64) -> Option<()> {
        let (instruction, extension) = apx::decode(&self.code.1[position..], address)?;
        (self.instruction, self.extension) = (instruction, Some(extension));
        Some(())
    }

    #[cold]
    fn enter_region(&mut self, address: u64) -> Option<()> {
        self.code = self.image.code(address)?;
        self.decoder = iced_x86::Decoder::new(64, self.code.1, DecoderOptions::NONE);
        Some(())
    }

    /// Stack probes such as `__chkstk` preserve every register, and `sub rsp, rax` follows them.
    fn is_stack_probe(&self) -> bool {
        const SUB_RSP_RAX: [&[u8]; 2] = [&[0x48, 0x2b, 0xe0], &[0x48, 0x29, 0xc4]];
        let rest = self.code.1.get(self.decoder.position()..).unwrap_or_default();
        SUB_RSP_RAX.iter().any(|encoding| rest.starts_with(encoding))
    }
}

/// The decoder builds its tables on first use, which takes a millisecond.
pub fn prepare() {
    let _ = iced_x86::Decoder::new(64, &[], DecoderOptions::NONE);
}

/// Whether the first bytes of a function hold the address of one of `places`, which is sorted.
/// This sifts a PE file's many pointers to code without decoding them.
pub fn mentions(image: &Image, mut function: u64, places: &[u64]) -> bool {
    const SIFTED_BYTES: u64 = 192;
    let relative = |code: &[u8], start: u64, at: u64| {
        Some(start.wrapping_add(at + 4).wrapping_add(sign_extend(bytes::u32_at(code, at)?.into(), 32)))
    };
    // Incremental linking puts a jump in front of each function.
    if let Some(code @ [JUMP, ..]) = image.stored(function) {
        function = relative(code, function, 1).unwrap_or(function);
    }
    let code = image.stored(function).unwrap_or_default();
    let (first, last) = (places.first().copied().unwrap_or(0), places.last().copied().unwrap_or(0));
    let is_place = |address: u64| (first..=last).contains(&address) && places.binary_search(&address).is_ok();
    (0..SIFTED_BYTES).any(|at| {
        relative(code, function, at).is_some_and(is_place) || bytes::u64_at(code, at).is_some_and(is_place)
    })
}

impl Decoder for X86<'_, '_> {
    fn convention(&self) -> &'static Convention {
        if self.image.is_windows() { &WINDOWS } else { &SYSTEM_V }
    }

    fn shape(&mut self, address: u64) -> (Shape, u64) {
        if self.decode(address).is_none() {
            return (Shape::End, address.wrapping_add(1));
        }
        let instruction = &self.instruction;
        let shape = match instruction.flow_control() {
            FlowControl::Next if instruction.mnemonic() == Mnemonic::Nop => Shape::Padding,
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => Shape::Plain,
            FlowControl::ConditionalBranch => Shape::Branch(instruction.near_branch_target()),
            FlowControl::UnconditionalBranch => Shape::Jump(instruction.near_branch_target()),
            _ => Shape::End,
        };
        (shape, instruction.next_ip())
    }

    fn thunk_target(&mut self, mut address: u64) -> Option<u64> {
        // At its longest: `endbr64`, mold's `mov r11d, index`, and the jump.
        for _ in 0..3 {
            self.decode(address)?;
            let instruction = &self.instruction;
            match (instruction.mnemonic(), instruction.op0_kind()) {
                (Mnemonic::Jmp, OpKind::NearBranch64) => return Some(instruction.near_branch64()),
                (Mnemonic::Jmp, _) if instruction.is_ip_rel_memory_operand() => {
                    return self.image.linked_pointer(instruction.ip_rel_memory_address());
                }
                (Mnemonic::Endbr64, _) => {}
                (Mnemonic::Mov, _) if instruction.op0_register() == Register::R11D => {}
                _ => break,
            }
            address = instruction.next_ip();
        }
        None
    }

    fn step(&mut self, machine: &mut Machine, address: u64) -> Flow {
        if self.decode(address).is_none() {
            return Flow::Stuck;
        }
        let instruction = &self.instruction;
        let extension = self.extension.as_ref().unwrap_or(&Extension::NONE);
        let mut cpu = Cpu { machine, instruction, extension };
        let next = instruction.next_ip();
        match instruction.flow_control() {
            FlowControl::Next => {
                cpu.run(&mut self.info);
                Flow::Next(next)
            }
            FlowControl::Call | FlowControl::IndirectCall if self.is_stack_probe() => Flow::Next(next),
            FlowControl::Call | FlowControl::IndirectCall if instruction.mnemonic() == Mnemonic::Call => {
                let target = cpu.read(0);
                machine.push(RSP, Some(next));
                Flow::Call { target, returns_to: next }
            }
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump(cpu.read(0)),
            FlowControl::ConditionalBranch => {
                Flow::branch(cpu.condition(), instruction.near_branch_target(), next)
            }
            FlowControl::Return => Flow::Return(machine.pop(RSP)),
            _ => Flow::Stuck,
        }
    }
}
