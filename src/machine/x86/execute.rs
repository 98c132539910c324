//! What x86-64 instructions do to values. The few that constructors and launches are made of are
//! carried out; any other makes what it writes unknown.

use iced_x86::{ConditionCode, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use super::{Extension, RBP, RSP};
use crate::bytes::{low_bits, sign_extend};
use crate::machine::{Condition, Machine, Operation, THREAD_LOCAL, Value};

pub struct Cpu<'m, 'i, 'a> {
    pub machine: &'m mut Machine<'i, 'a>,
    pub instruction: &'m Instruction,
    pub extension: &'m Extension,
}

/// The number of a general register and its width in bits. AH to BH are not followed.
fn general(register: Register) -> Option<(usize, u32)> {
    let high_byte = (Register::AH..=Register::BH).contains(&register);
    (register.is_gpr() && !high_byte).then(|| (register.full_register().number(), 8 * register.size() as u32))
}

impl Cpu<'_, '_, '_> {
    /// For an instruction that does not transfer control.
    pub fn run(&mut self, factory: &mut InstructionInfoFactory) {
        // Most of the code between a launch's configuration and its stub stores arguments.
        if self.is_plain_store() && !self.machine.memory.remembers() {
            return;
        }
        if self.execute().is_none() {
            self.clobber(factory);
        }
        if self.extension.hides_flags {
            self.machine.flags = None;
        }
    }

    fn is_plain_store(&self) -> bool {
        self.instruction.op0_kind() == OpKind::Memory && self.instruction.mnemonic() == Mnemonic::Mov
    }

    /// `bank` is what APX adds to the register's number.
    fn register(&self, register: Register, bank: usize) -> Value {
        let (number, bits) = general(register)?;
        Some(self.machine.registers.get(bank + number)? & low_bits(bits))
    }

    fn set_register(&mut self, register: Register, bank: usize, value: Value) {
        let number = bank + register.full_register().number();
        let merged = match general(register) {
            Some((_, bits @ 32..)) => value.map(|value| value & low_bits(bits)),
            // If the upper bits are unknown, code that writes only the lower ones does not use them.
            Some((_, bits)) => {
                let upper = self.machine.registers.get(number).unwrap_or(0) & !low_bits(bits);
                value.map(|value| upper | value & low_bits(bits))
            }
            None if register.is_gpr() => None,
            None if register.is_vector_register() => return self.machine.vectors.set(number, [None; 2]),
            None => return,
        };
        self.machine.registers.set(number, merged);
    }

    fn address(&self) -> Value {
        let instruction = self.instruction;
        if instruction.is_ip_rel_memory_operand() {
            return Some(instruction.ip_rel_memory_address());
        }
        let part =
            |register, bank| if register == Register::None { Some(0) } else { self.register(register, bank) };
        let base = part(instruction.memory_base(), self.extension.base)?;
        let index = part(instruction.memory_index(), self.extension.index)?;
        let is_thread_local = matches!(instruction.segment_prefix(), Register::FS | Register::GS);
        Some(
            base.wrapping_add(index.wrapping_mul(instruction.memory_index_scale().into()))
                .wrapping_add(instruction.memory_displacement64())
                .wrapping_add(if is_thread_local { THREAD_LOCAL } else { 0 }),
        )
    }

    fn bits(&self, operand: u32) -> u32 {
        match self.instruction.op_kind(operand) {
            OpKind::Register => 8 * self.instruction.op_register(operand).size() as u32,
            _ => 8 * self.instruction.memory_size().size() as u32,
        }
    }

    /// The first or the second operand.
    pub fn read(&self, operand: u32) -> Value {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self
                .register(self.instruction.op_register(operand), self.extension.operands[operand as usize]),
            OpKind::Memory => self.machine.memory.load(self.address(), self.instruction.memory_size().size()),
            OpKind::NearBranch64 => Some(self.instruction.near_branch64()),
            _ => self.instruction.try_immediate(operand).ok(),
        }
    }

    fn write(&mut self, value: Value) {
        match self.extension.extra_register {
            Some(number) => {
                self.machine.registers.set(number, value.map(|value| value & low_bits(self.bits(0))))
            }
            None => self.write_first_operand(value),
        }
    }

    fn write_first_operand(&mut self, value: Value) {
        match self.instruction.op0_kind() {
            OpKind::Register => {
                self.set_register(self.instruction.op0_register(), self.extension.operands[0], value)
            }
            _ => self.machine.memory.store(self.address(), self.instruction.memory_size().size(), value),
        }
    }

    pub fn condition(&self) -> Option<bool> {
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
            Mnemonic::Push => {
                if let Some(first) = self.extension.extra_register {
                    self.machine.push(RSP, self.machine.registers.get(first));
                }
                self.machine.push(RSP, self.read(0));
            }
            Mnemonic::Pop => {
                if let Some(first) = self.extension.extra_register {
                    let value = self.machine.pop(RSP);
                    self.machine.registers.set(first, value);
                }
                let value = self.machine.pop(RSP);
                self.write_first_operand(value);
            }
            Mnemonic::Movd | Mnemonic::Vmovd => return self.move_vector(4),
            Mnemonic::Movq | Mnemonic::Vmovq => return self.move_vector(8),
            // Between registers it merges, and without a register it is the string instruction.
            Mnemonic::Movsd | Mnemonic::Vmovsd
                if self.instruction.op0_kind() == OpKind::Memory
                    || self.instruction.op1_kind() == OpKind::Memory =>
            {
                return self.move_vector(8);
            }
            Mnemonic::Movups | Mnemonic::Movaps | Mnemonic::Movdqu | Mnemonic::Movdqa => {
                return self.move_vector(16);
            }
            Mnemonic::Vmovups | Mnemonic::Vmovaps | Mnemonic::Vmovdqu | Mnemonic::Vmovdqa => {
                return self.move_vector(16);
            }
            Mnemonic::Xorps | Mnemonic::Pxor | Mnemonic::Vxorps | Mnemonic::Vpxor => {
                return self.zero_vector();
            }
            Mnemonic::Nop | Mnemonic::Endbr64 | Mnemonic::Vzeroupper => {}
            Mnemonic::Movsx | Mnemonic::Movsxd => {
                self.write(self.read(1).map(|value| sign_extend(value, self.bits(1))))
            }
            Mnemonic::Cdqe => self.set_register(
                Register::RAX,
                0,
                self.register(Register::EAX, 0).map(|value| sign_extend(value, 32)),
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

    /// Moves the low `size` bytes, and zeroes the rest of an XMM register that takes them.
    fn move_vector(&mut self, size: usize) -> Option<()> {
        let (to, from) = (self.instruction.op0_register(), self.instruction.op1_register());
        let is_followed =
            |register: Register| register.is_xmm() || register.is_gpr() || register == Register::None;
        if !is_followed(to) || !is_followed(from) || self.instruction.op_mask() != Register::None {
            return None;
        }
        let [low, high] = match self.instruction.op1_kind() {
            OpKind::Memory => self.machine.load_vector(self.address(), size),
            _ if from.is_xmm() => self.machine.vectors.get(from.number()),
            _ => [self.read(1), None],
        };
        let halves =
            if size > 8 { [low, high] } else { [low.map(|low| low & low_bits(8 * size as u32)), Some(0)] };
        match self.instruction.op0_kind() {
            OpKind::Memory => self.machine.store_vector(self.address(), size, halves),
            _ if to.is_xmm() => self.machine.vectors.set(to.number(), halves),
            _ => self.write(halves[0]),
        }
        Some(())
    }

    /// An exclusive or of a register with itself.
    fn zero_vector(&mut self) -> Option<()> {
        let register = self.instruction.op0_register();
        let mut operands =
            (0..self.instruction.op_count()).map(|operand| self.instruction.op_register(operand));
        (register.is_xmm() && operands.all(|other| other == register))
            .then(|| self.machine.vectors.set(register.number(), [Some(0); 2]))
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
            && instruction.op0_register() == instruction.op1_register()
            && self.extension.operands[0] == self.extension.operands[1];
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
        match self.instruction.op0_kind() {
            _ if !writes(info.op0_access()) => {}
            OpKind::Memory | OpKind::Register => self.write(None),
            // A string instruction, whose length is not followed.
            _ => self.machine.memory.store(None, 8, None),
        }
        if self.instruction.op1_kind() == OpKind::Register && writes(info.op1_access()) {
            self.set_register(self.instruction.op1_register(), self.extension.operands[1], None);
        }
        for used in info.used_registers().iter().filter(|used| writes(used.access())) {
            self.set_register(used.register(), 0, None);
        }
        if self.instruction.rflags_modified() != 0 {
            self.machine.flags = None;
        }
    }
}
