//! AArch64 instructions. The few that constructors and launches are made of are carried out; any other makes
//! its destination unknown.

use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{
    InstDecoder, Instruction, Opcode, Operand, SIMDSizeCode, ShiftStyle, SizeCode,
};

use super::{
    Condition, Convention, Decoder, Flow, Machine, Operation, RegisterSet, Shape, THREAD_LOCAL, Value,
};
use crate::bytes::{self, low_bits, sign_extend};
use crate::host::Image;

pub const PAGE_SIZE: u64 = 4096;
const FRAME: usize = 29;
const LINK: usize = 30;
/// The stack pointer or the zero register, depending on the operand.
const LAST: u16 = 31;

/// A PLT entry with branch protection, in instructions. Thunks change only x16 and x17.
const LONGEST_THUNK: u64 = 6;

const AAPCS: Convention = Convention {
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    stack_arguments: 0,
    result: 0,
    stack_pointer: LAST as usize,
    frame_pointer: FRAME,
    link: Some(LINK),
    preserved: RegisterSet::of(&[18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FRAME, LAST as usize]),
};

pub struct Aarch64<'i, 'a> {
    image: &'i Image<'a>,
    decoder: InstDecoder,
}

impl<'i, 'a> Aarch64<'i, 'a> {
    pub fn new(image: &'i Image<'a>) -> Self {
        Self { image, decoder: InstDecoder::default() }
    }

    fn decode(&self, address: u64) -> Option<Instruction> {
        let (start, code) = self.image.code(address)?;
        self.decoder.decode(&mut U8Reader::new(bytes::slice(code, address - start, 4)?)).ok()
    }
}

impl Decoder for Aarch64<'_, '_> {
    fn convention(&self) -> &'static Convention {
        &AAPCS
    }

    fn shape(&mut self, address: u64) -> (Shape, u64) {
        let next = address.wrapping_add(4);
        let Some(instruction) = self.decode(address) else { return (Shape::End, next) };
        let target = instruction.operands.iter().find_map(|operand| match operand {
            Operand::PCOffset(offset) => Some(address.wrapping_add_signed(*offset)),
            _ => None,
        });
        let shape = match (instruction.opcode, target) {
            (Opcode::B, Some(target)) => Shape::Jump(target),
            (Opcode::Bcc(_) | Opcode::BCcc(_), Some(target))
            | (Opcode::CBZ | Opcode::CBNZ | Opcode::TBZ | Opcode::TBNZ, Some(target)) => {
                Shape::Branch(target)
            }
            (Opcode::BR | Opcode::RET | Opcode::RETAA | Opcode::RETAB, _)
            | (Opcode::BRK | Opcode::UDF | Opcode::HLT | Opcode::Invalid, _) => Shape::End,
            (Opcode::HINT, _) => Shape::Padding,
            _ => Shape::Plain,
        };
        (shape, next)
    }

    fn thunk_target(&mut self, start: u64) -> Option<u64> {
        let mut machine = Machine::at_load_time(self.image);
        for address in (0..LONGEST_THUNK).map(|index| start.wrapping_add(4 * index)) {
            let instruction = self.decode(address)?;
            let mut cpu = Cpu { machine: &mut machine, address };
            let [first, second, ..] = instruction.operands;
            let is_scratch =
                matches!(first, Operand::Register(_, 16 | 17) | Operand::RegisterOrSP(_, 16 | 17));
            match instruction.opcode {
                Opcode::B | Opcode::BR => return cpu.read(first),
                Opcode::HINT => {}
                Opcode::ADRP | Opcode::ADR | Opcode::ADD if is_scratch => cpu.execute(&instruction),
                Opcode::LDR if is_scratch => {
                    let target = cpu.address_of(second).and_then(|slot| self.image.linked_pointer(slot));
                    cpu.write(first, target);
                }
                _ => break,
            }
        }
        None
    }

    fn step(&mut self, machine: &mut Machine, address: u64) -> Flow {
        match self.decode(address) {
            Some(instruction) => Cpu { machine, address }.step(&instruction),
            None => Flow::Stuck,
        }
    }
}

#[derive(Clone, Copy)]
enum Access {
    Load,
    Store,
}

struct Cpu<'m, 'i, 'a> {
    machine: &'m mut Machine<'i, 'a>,
    address: u64,
}

/// Whether it is a register, as against a constant or a part of one.
fn is_whole(operand: Operand) -> bool {
    matches!(operand, Operand::Register(..) | Operand::SIMDRegister(..))
}

fn bits(operand: Operand) -> u32 {
    match operand {
        Operand::Register(SizeCode::W, _) | Operand::RegisterOrSP(SizeCode::W, _) => 32,
        Operand::SIMDRegister(size, _) => match size {
            SIMDSizeCode::B => 8,
            SIMDSizeCode::H => 16,
            SIMDSizeCode::S => 32,
            SIMDSizeCode::D => 64,
            SIMDSizeCode::Q => 128,
        },
        _ => 64,
    }
}

impl Cpu<'_, '_, '_> {
    fn read(&self, operand: Operand) -> Value {
        match operand {
            Operand::Register(_, LAST) => Some(0),
            Operand::Register(_, number) | Operand::RegisterOrSP(_, number) => {
                Some(self.machine.registers.get(number.into())? & low_bits(bits(operand)))
            }
            Operand::SIMDRegister(_, number) => {
                Some(self.machine.vectors.get(number.into())[0]? & low_bits(bits(operand)))
            }
            Operand::Immediate(value) => Some(value.into()),
            Operand::Imm16(value) => Some(value.into()),
            Operand::Imm64(value) => Some(value),
            Operand::ImmShift(value, shift) => Some(u64::from(value).unbounded_shl(shift.into())),
            Operand::PCOffset(offset) => Some(self.address.wrapping_add_signed(offset)),
            Operand::RegShift(style, amount, size, number) => {
                self.shifted(Operand::Register(size, number), style, amount)
            }
            _ => None,
        }
    }

    fn shifted(&self, register: Operand, style: ShiftStyle, amount: u8) -> Value {
        let value = self.read(register)?;
        let (operation, extended) = match style {
            ShiftStyle::LSL | ShiftStyle::UXTX | ShiftStyle::SXTX => (Operation::ShiftLeft, value),
            ShiftStyle::UXTB => (Operation::ShiftLeft, value & low_bits(8)),
            ShiftStyle::UXTH => (Operation::ShiftLeft, value & low_bits(16)),
            ShiftStyle::UXTW => (Operation::ShiftLeft, value & low_bits(32)),
            ShiftStyle::SXTW => (Operation::ShiftLeft, sign_extend(value, 32)),
            ShiftStyle::LSR => (Operation::ShiftRight, value),
            ShiftStyle::ASR => (Operation::ShiftRightSigned, sign_extend(value, bits(register))),
            _ => return None,
        };
        operation.apply(Some(extended), Some(amount.into()), 64).map(|(result, _)| result)
    }

    fn write(&mut self, operand: Operand, value: Value) {
        let value = value.map(|value| value & low_bits(bits(operand)));
        match operand {
            Operand::Register(_, number @ ..LAST) | Operand::RegisterOrSP(_, number) => {
                self.machine.registers.set(number.into(), value);
            }
            Operand::SIMDRegister(_, number) => self.machine.vectors.set(number.into(), [value, None]),
            Operand::SIMDRegisterElements(_, number, _)
            | Operand::SIMDRegisterElementsLane(_, number, ..)
            | Operand::SIMDRegisterElementsMultipleLane(_, number, ..) => {
                self.machine.vectors.set(number.into(), [None; 2]);
            }
            Operand::SIMDRegisterGroup(..) | Operand::SIMDRegisterGroupLane(..) => {
                self.machine.vectors.forget()
            }
            _ => {}
        }
    }

    /// The address of a memory operand, after updating its base register if it says so.
    fn address_of(&mut self, operand: Operand) -> Value {
        let plus = |cpu: &Self, base: u16, offset: i32| {
            Some(cpu.machine.registers.get(base.into())?.wrapping_add_signed(offset.into()))
        };
        let (address, update) = match operand {
            Operand::RegPreIndex(base, offset, writes) => {
                (plus(self, base, offset), writes.then_some((base, offset)))
            }
            Operand::RegPostIndex(base, offset) => (plus(self, base, 0), Some((base, offset))),
            Operand::RegRegOffset(base, index, size, style, amount) => {
                let index = self.shifted(Operand::Register(size, index), style, amount)?;
                (Some(plus(self, base, 0)?.wrapping_add(index)), None)
            }
            _ => (self.read(operand), None),
        };
        if let Some((base, offset)) = update {
            self.machine.registers.set(base.into(), plus(self, base, offset));
        }
        address
    }

    /// Loads or stores `registers` one after another. `size` overrides their own.
    fn transfer(&mut self, access: Access, registers: &[Operand], place: Operand, size: Option<usize>) {
        let size = size.unwrap_or(bits(registers[0]) as usize / 8);
        let mut address = self.address_of(place);
        for register in registers {
            match (access, *register) {
                (Access::Load, Operand::SIMDRegister(_, number)) => {
                    self.machine.vectors.set(number.into(), self.machine.load_vector(address, size));
                }
                (Access::Store, Operand::SIMDRegister(_, number)) => {
                    self.machine.store_vector(address, size, self.machine.vectors.get(number.into()));
                }
                (Access::Load, general) => self.load(general, address, size),
                (Access::Store, general) => self.machine.memory.store(address, size, self.read(general)),
            }
            address = address.map(|address| address.wrapping_add(size as u64));
        }
    }

    fn load(&mut self, register: Operand, address: Value, size: usize) {
        match (register, self.machine.memory.load(address, size)) {
            (Operand::Register(SizeCode::X, number @ ..LAST), None) if size == 8 => {
                self.machine.registers.set_low_half(number.into(), self.machine.memory.load(address, 4));
            }
            (_, value) => self.write(register, value),
        }
    }

    /// The codes come in pairs, and the odd one of each is the opposite of the even one.
    fn condition(&self, code: u8) -> Option<bool> {
        const EQ_CS_MI_VS_HI_GE_GT: [(Condition, bool); 7] = [
            (Condition::Equal, false),
            (Condition::Below, true),
            (Condition::Negative, false),
            (Condition::Overflow, false),
            (Condition::BelowOrEqual, true),
            (Condition::Less, true),
            (Condition::LessOrEqual, true),
        ];
        // The last pair holds always.
        let Some(&(condition, negated)) = EQ_CS_MI_VS_HI_GE_GT.get(usize::from(code / 2)) else {
            return Some(true);
        };
        self.machine.test(condition, negated != (code & 1 == 1))
    }

    fn step(&mut self, instruction: &Instruction) -> Flow {
        let [first, second, third, _] = instruction.operands;
        let next = self.address.wrapping_add(4);
        let branch = |taken, target| Flow::branch(taken, self.read(target).unwrap_or(0), next);
        match instruction.opcode {
            Opcode::B | Opcode::BR => Flow::Jump(self.read(first)),
            Opcode::RET => Flow::Return(self.read(first)),
            Opcode::RETAA | Opcode::RETAB => Flow::Return(self.machine.registers.get(LINK)),
            Opcode::BL | Opcode::BLR => {
                let target = self.read(first);
                self.machine.registers.set(LINK, Some(next));
                Flow::Call { target, returns_to: next }
            }
            Opcode::Bcc(code) | Opcode::BCcc(code) => branch(self.condition(code), first),
            opcode @ (Opcode::CBZ | Opcode::CBNZ) => {
                branch(self.read(first).map(|value| (value == 0) == (opcode == Opcode::CBZ)), second)
            }
            opcode @ (Opcode::TBZ | Opcode::TBNZ) => {
                let bit = self.read(first).zip(self.read(second)).map(|(value, bit)| value >> (bit % 64) & 1);
                branch(bit.map(|bit| (bit == 0) == (opcode == Opcode::TBZ)), third)
            }
            Opcode::BRK | Opcode::UDF | Opcode::HLT | Opcode::Invalid => Flow::Stuck,
            _ => {
                self.execute(instruction);
                Flow::Next(next)
            }
        }
    }

    fn execute(&mut self, instruction: &Instruction) {
        let [first, second, third, fourth] = instruction.operands;
        match instruction.opcode {
            Opcode::ADR | Opcode::MOVZ => self.write(first, self.read(second)),
            Opcode::ADRP => self.write(first, self.read(second).map(|address| address & !(PAGE_SIZE - 1))),
            Opcode::MOVN => self.write(first, self.read(second).map(|value| !value)),
            Opcode::MOVK if self.is_tagging(first, second) => {}
            Opcode::MOVK => {
                let shift = if let Operand::ImmShift(_, shift) = second { shift % 64 } else { 0 };
                let merged =
                    self.read(first).zip(self.read(second)).map(|(old, new)| old & !(0xffff << shift) | new);
                self.write(first, merged);
            }
            Opcode::LDR | Opcode::LDUR => self.transfer(Access::Load, &[first], second, None),
            Opcode::LDRB | Opcode::LDURB => self.transfer(Access::Load, &[first], second, Some(1)),
            Opcode::LDRH | Opcode::LDURH => self.transfer(Access::Load, &[first], second, Some(2)),
            Opcode::LDRSW | Opcode::LDURSW => {
                self.transfer(Access::Load, &[first], second, Some(4));
                self.write(first, self.read(first).map(|value| sign_extend(value, 32)));
            }
            Opcode::LDP => self.transfer(Access::Load, &[first, second], third, None),
            Opcode::STR | Opcode::STUR => self.transfer(Access::Store, &[first], second, None),
            Opcode::STRB | Opcode::STURB => self.transfer(Access::Store, &[first], second, Some(1)),
            Opcode::STRH | Opcode::STURH => self.transfer(Access::Store, &[first], second, Some(2)),
            Opcode::STP => self.transfer(Access::Store, &[first, second], third, None),
            Opcode::UBFM | Opcode::SBFM => self.write(first, self.bit_field(instruction)),
            opcode @ (Opcode::CSEL | Opcode::CSINC) => {
                let holds =
                    if let Operand::ConditionCode(code) = fourth { self.condition(code) } else { None };
                let other =
                    self.read(third).map(|value| value.wrapping_add((opcode == Opcode::CSINC).into()));
                self.write(first, holds.and_then(|holds| if holds { self.read(second) } else { other }));
            }
            Opcode::CCMP => match fourth {
                Operand::ConditionCode(code) if self.condition(code) == Some(true) => {
                    let outcome = Operation::Subtract.apply(self.read(first), self.read(second), bits(first));
                    self.machine.flags = outcome.map(|(_, flags)| flags);
                }
                _ => self.machine.flags = None,
            },
            Opcode::MRS => self.write(first, Some(THREAD_LOCAL)),
            Opcode::HINT | Opcode::PACIA | Opcode::PACIB | Opcode::AUTIA | Opcode::AUTIB => {}
            Opcode::FCMP | Opcode::FCMPE | Opcode::FCCMP | Opcode::FCCMPE | Opcode::CCMN => {
                self.machine.flags = None;
            }
            Opcode::BICS | Opcode::ADCS | Opcode::SBCS => {
                self.machine.flags = None;
                self.write(first, None);
            }
            Opcode::FMOV if bits(first) == bits(second) && is_whole(first) && is_whole(second) => {
                self.write(first, self.read(second));
            }
            _ => self.arithmetic(instruction),
        }
    }

    /// HWAddressSanitizer puts a tag in the top bits of each `adrp`'s page, and the CPU ignores it.
    fn is_tagging(&self, register: Operand, bits: Operand) -> bool {
        let is_page = |value: u64| value.is_multiple_of(PAGE_SIZE) && u32::try_from(value).is_ok();
        matches!(bits, Operand::ImmShift(_, 48)) && self.read(register).is_some_and(is_page)
    }

    fn arithmetic(&mut self, instruction: &Instruction) {
        let [first, second, third, _] = instruction.operands;
        let opcode = instruction.opcode;
        let operation = match opcode {
            Opcode::ADD | Opcode::ADDS => Operation::Add,
            Opcode::SUB | Opcode::SUBS => Operation::Subtract,
            Opcode::AND | Opcode::ANDS => Operation::And,
            Opcode::ORR => Operation::Or,
            Opcode::EOR => Operation::Xor,
            _ => return self.clobber(instruction),
        };
        let outcome = operation.apply(self.read(second), self.read(third), bits(first));
        if matches!(opcode, Opcode::ADDS | Opcode::SUBS | Opcode::ANDS) {
            self.machine.flags = outcome.map(|(_, mut flags)| {
                // The machine keeps a borrow, which is the opposite of this CPU's carry.
                flags.carry ^= opcode != Opcode::SUBS;
                flags
            });
        }
        self.write(first, outcome.map(|(result, _)| result));
    }

    /// For an instruction that is not followed. One that reaches memory may be a store, a load of
    /// two registers or an exchange.
    fn clobber(&mut self, instruction: &Instruction) {
        let [first, second, ..] = instruction.operands;
        for place in instruction.operands {
            if let Operand::RegPostIndexReg(base, _) = place {
                self.machine.registers.set(base.into(), None);
            } else if matches!(
                place,
                Operand::RegPreIndex(..) | Operand::RegPostIndex(..) | Operand::RegRegOffset(..)
            ) {
                self.address_of(place);
            } else {
                continue;
            }
            self.machine.memory.store(None, 8, None);
            self.write(second, None);
        }
        self.write(first, None);
    }

    /// UBFM and SBFM, which stand behind the shifts, extensions and field extractions.
    fn bit_field(&self, instruction: &Instruction) -> Value {
        let [first, source, rotation, top] = instruction.operands;
        let (rotation, top) = (self.read(rotation)? as u32 % 64, self.read(top)? as u32 % 64);
        let field = self.read(source)? & low_bits(top + 1);
        let field = if instruction.opcode == Opcode::SBFM { sign_extend(field, top + 1) } else { field };
        Some(match instruction.opcode {
            _ if top < rotation => field.unbounded_shl(bits(first).wrapping_sub(rotation)),
            Opcode::SBFM => (field.cast_signed() >> rotation).cast_unsigned(),
            _ => field >> rotation,
        })
    }
}
