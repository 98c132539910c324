//! x86-64 instructions. The few that constructors are made of are carried out; any other makes
//! what it writes unknown.

use iced_x86::{
    ConditionCode, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};

use super::{Condition, Convention, Decoder, Flow, Machine, Operation, RegisterSet, THREAD_LOCAL, Value};
use crate::bytes::{self, low_bits, sign_extend};
use crate::host::Image;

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

const RETURN_ADDRESS_SIZE: u64 = 8;
/// Windows leaves room on the stack for the four arguments that come in registers.
const HOME_AREA_SIZE: u64 = 32;

const SYSTEM_V: Convention = Convention {
    arguments: &[RDI, RSI, RDX, RCX, R8, R9],
    stack_arguments: RETURN_ADDRESS_SIZE,
    result: RAX,
    stack_pointer: RSP,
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
            info: InstructionInfoFactory::new(),
        }
    }

    fn decode(&mut self, address: u64) -> Option<()> {
        if address.wrapping_sub(self.code.0) >= self.code.1.len() as u64 {
            self.code = self.image.code(address)?;
            self.decoder = iced_x86::Decoder::new(64, self.code.1, DecoderOptions::NONE);
        }
        self.decoder.set_position(usize::try_from(address - self.code.0).ok()?).ok()?;
        self.decoder.set_ip(address);
        self.decoder.decode_out(&mut self.instruction);
        Some(())
    }

    pub fn last_length(&self) -> usize {
        self.instruction.len()
    }

    /// Stack probes such as `__chkstk` preserve every register, and `sub rsp, rax` follows them.
    fn is_stack_probe(&self) -> bool {
        let rest = self.code.1.get(self.decoder.position()..).unwrap_or_default();
        matches!(rest, [0x48, 0x2b, 0xe0, ..] | [0x48, 0x29, 0xc4, ..])
    }
}

/// The decoder builds its tables on first use, which takes a millisecond.
pub fn prepare() {
    let _ = iced_x86::Decoder::new(64, &[], DecoderOptions::NONE);
}

/// Whether the first bytes of a function hold the address of one of `places`, which is sorted.
/// This sifts a PE file's many pointers to code without decoding them.
pub fn mentions(image: &Image, mut function: u64, places: &[u64]) -> bool {
    let relative = |code: &[u8], start: u64, at: u64| {
        Some(start.wrapping_add(at + 4).wrapping_add(sign_extend(bytes::u32_at(code, at)?.into(), 32)))
    };
    // Incremental linking puts a jump in front of each function.
    if let Some(code @ [0xe9, ..]) = image.stored(function) {
        function = relative(code, function, 1).unwrap_or(function);
    }
    let code = image.stored(function).unwrap_or_default();
    let (first, last) = (places.first().copied().unwrap_or(0), places.last().copied().unwrap_or(0));
    let is_place = |address: u64| (first..=last).contains(&address) && places.binary_search(&address).is_ok();
    (0..192).any(|at| {
        relative(code, function, at).is_some_and(is_place) || bytes::u64_at(code, at).is_some_and(is_place)
    })
}

impl Decoder for X86<'_, '_> {
    fn convention(&self) -> &'static Convention {
        if self.image.is_windows() { &WINDOWS } else { &SYSTEM_V }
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
        let mut cpu = Cpu { machine, instruction };
        let next = instruction.next_ip();
        match instruction.flow_control() {
            FlowControl::Next => {
                if cpu.execute().is_none() {
                    cpu.clobber(&mut self.info);
                }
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

struct Cpu<'m, 'i, 'a> {
    machine: &'m mut Machine<'i, 'a>,
    instruction: &'m Instruction,
}

/// The number of a general register and its width in bits. AH to BH are not followed.
fn general(register: Register) -> Option<(usize, u32)> {
    let high_byte = (Register::AH..=Register::BH).contains(&register);
    (register.is_gpr() && !high_byte).then(|| (register.full_register().number(), 8 * register.size() as u32))
}

impl Cpu<'_, '_, '_> {
    fn register(&self, register: Register) -> Value {
        let (number, bits) = general(register)?;
        Some(self.machine.registers.get(number)? & low_bits(bits))
    }

    fn set_register(&mut self, register: Register, value: Value) {
        let merged = match general(register) {
            Some((_, bits @ 32..)) => value.map(|value| value & low_bits(bits)),
            // If the upper bits are unknown, code that writes only the lower ones does not use them.
            Some((number, bits)) => {
                let upper = self.machine.registers.get(number).unwrap_or(0) & !low_bits(bits);
                value.map(|value| upper | value & low_bits(bits))
            }
            None if register.is_gpr() => None,
            None => return,
        };
        self.machine.registers.set(register.full_register().number(), merged);
    }

    fn address(&self) -> Value {
        let instruction = self.instruction;
        if instruction.is_ip_rel_memory_operand() {
            return Some(instruction.ip_rel_memory_address());
        }
        let part = |register| if register == Register::None { Some(0) } else { self.register(register) };
        let index = part(instruction.memory_index())?.wrapping_mul(instruction.memory_index_scale().into());
        let segment = if matches!(instruction.segment_prefix(), Register::FS | Register::GS) {
            THREAD_LOCAL
        } else {
            0
        };
        Some(
            part(instruction.memory_base())?
                .wrapping_add(index)
                .wrapping_add(instruction.memory_displacement64())
                .wrapping_add(segment),
        )
    }

    fn bits(&self, operand: u32) -> u32 {
        match self.instruction.op_kind(operand) {
            OpKind::Register => 8 * self.instruction.op_register(operand).size() as u32,
            _ => 8 * self.instruction.memory_size().size() as u32,
        }
    }

    fn read(&self, operand: u32) -> Value {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.register(self.instruction.op_register(operand)),
            OpKind::Memory => self.machine.memory.load(self.address(), self.instruction.memory_size().size()),
            OpKind::NearBranch64 => Some(self.instruction.near_branch64()),
            _ => self.instruction.try_immediate(operand).ok(),
        }
    }

    fn write(&mut self, value: Value) {
        match self.instruction.op0_kind() {
            OpKind::Register => self.set_register(self.instruction.op0_register(), value),
            _ => self.machine.memory.store(self.address(), self.instruction.memory_size().size(), value),
        }
    }

    fn condition(&self) -> Option<bool> {
        let (condition, negated) = match self.instruction.condition_code() {
            _ if self.instruction.is_loopcc() => return None,
            ConditionCode::e => (Condition::Equal, false),
            ConditionCode::ne => (Condition::Equal, true),
            ConditionCode::b => (Condition::Below, false),
            ConditionCode::ae => (Condition::Below, true),
            ConditionCode::be => (Condition::BelowOrEqual, false),
            ConditionCode::a => (Condition::BelowOrEqual, true),
            ConditionCode::l => (Condition::Less, false),
            ConditionCode::ge => (Condition::Less, true),
            ConditionCode::le => (Condition::LessOrEqual, false),
            ConditionCode::g => (Condition::LessOrEqual, true),
            ConditionCode::s => (Condition::Negative, false),
            ConditionCode::ns => (Condition::Negative, true),
            ConditionCode::o => (Condition::Overflow, false),
            ConditionCode::no => (Condition::Overflow, true),
            _ => return None,
        };
        self.machine.test(condition, negated)
    }

    /// `None` if the instruction is not one of those that are followed.
    fn execute(&mut self) -> Option<()> {
        let mnemonic = self.instruction.mnemonic();
        match mnemonic {
            Mnemonic::Mov | Mnemonic::Movzx => self.write(self.read(1)),
            Mnemonic::Lea => self.write(self.address()),
            Mnemonic::Push => self.machine.push(RSP, self.read(0)),
            Mnemonic::Pop => {
                let value = self.machine.pop(RSP);
                self.write(value);
            }
            // Constructors use vector registers only to zero stack arguments that nothing reads.
            Mnemonic::Movups
            | Mnemonic::Vmovups
            | Mnemonic::Movaps
            | Mnemonic::Vmovaps
            | Mnemonic::Xorps
            | Mnemonic::Vxorps => self.write(None),
            Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Vzeroupper => {}
            Mnemonic::Movsx | Mnemonic::Movsxd => {
                self.write(self.read(1).map(|value| sign_extend(value, self.bits(1))))
            }
            Mnemonic::Cdqe => self.set_register(
                Register::RAX,
                self.register(Register::EAX).map(|value| sign_extend(value, 32)),
            ),
            Mnemonic::Leave => {
                self.machine.registers.set(RSP, self.machine.registers.get(RBP));
                let frame = self.machine.pop(RSP);
                self.machine.registers.set(RBP, frame);
            }
            _ if self.instruction.condition_code() != ConditionCode::None => {
                let value = match (self.instruction.op_count(), self.condition()) {
                    (1, holds) => holds.map(u64::from),
                    (2, holds) => holds.and_then(|holds| self.read(holds.into())),
                    _ => return None,
                };
                self.write(value);
            }
            _ => return self.arithmetic(mnemonic),
        }
        Some(())
    }

    fn arithmetic(&mut self, mnemonic: Mnemonic) -> Option<()> {
        let operation = match mnemonic {
            Mnemonic::Add | Mnemonic::Inc => Operation::Add,
            Mnemonic::Sub | Mnemonic::Cmp | Mnemonic::Dec => Operation::Subtract,
            Mnemonic::And | Mnemonic::Test => Operation::And,
            Mnemonic::Or => Operation::Or,
            Mnemonic::Xor => Operation::Xor,
            Mnemonic::Shl | Mnemonic::Sal => Operation::ShiftLeft,
            Mnemonic::Shr => Operation::ShiftRight,
            Mnemonic::Sar => Operation::ShiftRightSigned,
            _ => return None,
        };
        let instruction = self.instruction;
        let with_itself = instruction.op1_kind() == OpKind::Register
            && instruction.op0_register() == instruction.op1_register();
        let (left, right) = match (instruction.op_count(), mnemonic) {
            (1, _) => (self.read(0), Some(1)),
            (2, Mnemonic::Xor | Mnemonic::Sub) if with_itself => (Some(0), Some(0)),
            // The short ways to set a value to all ones or to zero, whatever it was.
            (2, Mnemonic::Or) if self.read(1) == Some(u64::MAX) => (Some(0), Some(u64::MAX)),
            (2, Mnemonic::And) if self.read(1) == Some(0) => (Some(0), Some(0)),
            (2, _) => (self.read(0), self.read(1)),
            _ => return None,
        };
        let outcome = operation.apply(left, right, self.bits(0));
        self.machine.flags = outcome.map(|(_, flags)| flags);
        if !matches!(mnemonic, Mnemonic::Cmp | Mnemonic::Test) {
            self.write(outcome.map(|(result, _)| result));
        }
        Some(())
    }

    fn clobber(&mut self, factory: &mut InstructionInfoFactory) {
        let writes = |access| {
            matches!(
                access,
                OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite
            )
        };
        let info = factory.info(self.instruction);
        if self.instruction.op0_kind() == OpKind::Memory && writes(info.op0_access()) {
            self.write(None);
        }
        for used in info.used_registers().iter().filter(|used| writes(used.access())) {
            self.set_register(used.register(), None);
        }
        if self.instruction.rflags_modified() != 0 {
            self.machine.flags = None;
        }
    }
}
