//! NVIDIA's machine code. NVIDIA does not document the encodings; these agree with `nvdisasm`.
//!
//! From sm_70 on an instruction has 128 bits. From sm_50 to sm_62 it has 64, and every fourth word
//! is for the scheduler. A call to `vprintf` or `__assertfail` either has a relocation of its own,
//! or goes through a register that was loaded from a relocated slot in constant bank 4.

use foldhash::HashMap;
use object::LittleEndian as LE;
use object::elf::Sym64;
use object::read::elf::{SectionHeader, Sym};
use object::{SectionIndex, SymbolIndex};

use super::{Action, Instruction, InstructionSet, Place, bits};
use crate::bytes::{self, sign_extend};
use crate::device::elf::{DeviceElf, Section};

/// The first capability with instructions of 64 bits in the form known here, and the first with 128.
pub const FIRST_KNOWN: u32 = 50;
pub const FIRST_WIDE: u32 = 70;
/// From here on a branch's distance is split between two fields.
const FIRST_WITH_SPLIT_DISTANCE: u32 = 90;

const ADDRESS_BANK: u64 = 4;
const ZERO_REGISTER: u64 = 255;
/// Predicates: "true" and "not true".
const ALWAYS: u64 = 0b0111;
const NEVER: u64 = 0b1111;

/// The low nine bits of an instruction are its opcode. The next three say which kinds its operands are.
mod wide {
    // With those three bits.
    pub const MOV_IMMEDIATE: u64 = 0x802;
    pub const PLAIN_BRA: u64 = 0x947;
    pub const CALL_TO_REGISTER: u64 = 0x343;
    pub const CALL_TO_ADDRESS: u64 = 0x943;
    pub const CALL_RELATIVE: u64 = 0x944;

    // Opcodes alone.
    pub const LAST_ARITHMETIC: u64 = 0x13f;
    pub const BRA: u64 = 0x147;
    pub const EXIT: u64 = 0x14d;
    pub const RET: u64 = 0x150;
    pub const BPT: u64 = 0x15c;
    pub const LAST_CONTROL: u64 = 0x15f;
    pub const LDC: u64 = 0x182;
    /// BSYNC, BREAK, BSSY, YIELD, WARPSYNC, LEPC, three forms of BMOV, and NANOSLEEP.
    pub const CONVERGENCE: [u64; 10] = [0x141, 0x142, 0x145, 0x146, 0x148, 0x14e, 0x155, 0x156, 0x157, 0x15d];
    /// LDL, STL, SHFL, CCTL, MEMBAR, ERRBAR, LDCU, R2UR and S2UR.
    pub const PRIVATE: [u64; 9] = [0x183, 0x187, 0x189, 0x18f, 0x192, 0x1ab, 0x1ac, 0x1c2, 0x1c3];
    /// LD, LDG, LDS, ST, STG, STS, ATOM, ATOMS, two forms of RED, ATOMG and LDGSTS.
    pub const SHARED: [u64; 12] =
        [0x180, 0x181, 0x184, 0x185, 0x186, 0x188, 0x18a, 0x18c, 0x18e, 0x1a6, 0x1a8, 0x1ae];
}

/// The top 12 bits of an instruction, or the top 16 for a range.
mod narrow {
    use std::ops::RangeInclusive;

    pub const MOV32I: u64 = 0x010;
    pub const JMX: u64 = 0xe20;
    pub const JCAL: u64 = 0xe22;
    pub const BRA: u64 = 0xe24;
    pub const CAL: u64 = 0xe26;
    pub const PRET: u64 = 0xe27;
    pub const SSY: u64 = 0xe29;
    pub const PBK: u64 = 0xe2a;
    pub const EXIT: u64 = 0xe30;
    pub const RET: u64 = 0xe32;
    pub const BRK: u64 = 0xe34;
    pub const BPT: u64 = 0xe3a;

    pub const ARITHMETIC: RangeInclusive<u64> = 0..=0x7fff;
    pub const CONTROL: RangeInclusive<u64> = 0xe200..=0xe3ff;
    pub const LDC: RangeInclusive<u64> = 0xef90..=0xef97;
    pub const SYNC: RangeInclusive<u64> = 0xf0f8..=0xf0ff;
    /// LDL, STL, MEMBAR, and the group of BAR, S2R and DEPBAR.
    pub const PRIVATE: [RangeInclusive<u64>; 4] =
        [0xef40..=0xef47, 0xef50..=0xef57, 0xef98..=0xef9f, 0xf0a8..=0xf0f7];
    /// LD and ST; RED, the atomics, LDG and STG; LDS; STS.
    pub const SHARED: [RangeInclusive<u64>; 4] =
        [0x8000..=0xbfff, 0xebf8..=0xeedf, 0xef48..=0xef4f, 0xef58..=0xef5f];

    /// A branch also tests the condition codes, unless it has this in its low five bits.
    pub const ANY_CONDITION: u64 = 0xf;
    pub const SIZE: u64 = 8;
    pub const GROUP_SIZE: u64 = 4 * SIZE;
}

/// Each function has a section of its own, so a place is a section and an offset.
fn place(section: u32, offset: u64) -> Place {
    u64::from(section) << 32 | bits(offset, 0, 32)
}

pub fn start_of(function: &Sym64<LE>) -> Place {
    place(function.st_shndx(LE).0.into(), function.st_value(LE))
}

#[derive(Clone, Copy)]
enum Held {
    Number(u64),
    /// What lies at this offset in the bank of addresses.
    Slot(u64),
}

pub struct Sass<'f, 'a> {
    file: &'f DeviceElf<'a>,
    capability: u32,
    /// The latest values of the two kinds that lead up to a call, by register.
    registers: HashMap<u64, Held>,
    /// Made at the first call.
    relocations: Option<Relocations>,
}

#[derive(Default)]
struct Relocations {
    in_code: HashMap<Place, SymbolIndex>,
    in_address_bank: HashMap<u64, SymbolIndex>,
}

impl Relocations {
    fn of(file: &DeviceElf) -> Self {
        let mut found = Self::default();
        let is_code = |section: &Section| section.sh_flags(LE).contains(object::elf::SHF_EXECINSTR);
        // Tables that overlap could name far more entries than the file has room for.
        let mut room = file.data.len();
        for table in file.sections.iter() {
            let (Ok(entries), Ok(patched)) =
                (file.relocations(table), file.sections.section(table.info_link(LE)))
            else {
                continue;
            };
            let entries = entries.take(room).inspect(|_| room -= 1);
            let entries = entries.filter_map(|entry| Some((entry.r_offset, entry.symbol()?)));
            if is_code(patched) {
                found
                    .in_code
                    .extend(entries.map(|(offset, symbol)| (place(table.sh_info(LE), offset), symbol)));
            } else if file.sections.section_name(LE, patched) == Ok(b".nv.constant4") {
                found.in_address_bank.extend(entries);
            }
        }
        found
    }
}

impl<'f, 'a> Sass<'f, 'a> {
    pub fn new(file: &'f DeviceElf<'a>, capability: u32) -> Self {
        Self { file, capability, registers: HashMap::default(), relocations: None }
    }

    fn code_at(&self, place: Place) -> Option<&'a [u8]> {
        let section = self.file.sections.section(SectionIndex(bits(place, 32, 32) as usize)).ok()?;
        bytes::tail(section.data(LE, self.file.data).ok()?, bits(place, 0, 32))
    }

    fn relocations(&mut self) -> &Relocations {
        self.relocations.get_or_insert_with(|| Relocations::of(self.file))
    }

    fn call(&self, callee: SymbolIndex) -> Option<Action> {
        let symbol = self.file.symbols.symbol(callee).ok()?;
        if symbol.is_undefined(LE) {
            return Some(Action::of_external(self.file.name(symbol).ok()?));
        }
        Some(Action::Call(start_of(symbol)))
    }

    fn call_to_address(&mut self, place: Place) -> Option<Action> {
        let callee = *self.relocations().in_code.get(&place)?;
        self.call(callee)
    }

    fn call_to_register(&mut self, register: u64) -> Option<Action> {
        let Held::Slot(slot) = *self.registers.get(&register)? else { return None };
        let callee = *self.relocations().in_address_bank.get(&slot)?;
        self.call(callee)
    }

    fn move_number(&mut self, destination: u64, number: u64) -> Action {
        self.registers.insert(destination, Held::Number(number));
        Action::Nothing
    }

    fn load_constant(&mut self, destination: u64, bank: u64, index: u64, offset: u64) -> Action {
        let index = if index == ZERO_REGISTER { Some(&Held::Number(0)) } else { self.registers.get(&index) };
        match index {
            Some(Held::Number(index)) if bank == ADDRESS_BANK => {
                self.registers.insert(destination, Held::Slot(index + offset))
            }
            _ => self.registers.remove(&destination),
        };
        Action::Nothing
    }

    fn decode_wide(&mut self, place: Place) -> Option<Instruction> {
        let word = u128::from_le_bytes(*self.code_at(place)?.first_chunk()?);
        let next = place + size_of::<u128>() as u64;
        let (opcode, form, predicate) = (bits(word, 0, 9), bits(word, 0, 12), bits(word, 12, 4));
        let (destination, source) = (bits(word, 16, 8), bits(word, 24, 8));
        let words_ahead = sign_extend(bits(word, 34, 48), 48);
        let words_ahead = if self.capability >= FIRST_WITH_SPLIT_DISTANCE {
            words_ahead << 8 | bits(word, 16, 8)
        } else {
            words_ahead
        };
        let target = next.wrapping_add(words_ahead << 2);
        let action = match (opcode, form) {
            _ if predicate == NEVER => Action::Nothing,
            (_, wide::MOV_IMMEDIATE) => self.move_number(destination, bits(word, 32, 32)),
            (wide::LDC, _) => self.load_constant(destination, bits(word, 54, 5), source, bits(word, 38, 16)),
            (_, wide::CALL_TO_REGISTER) => self.call_to_register(source)?,
            (_, wide::CALL_TO_ADDRESS) => self.call_to_address(place)?,
            (_, wide::CALL_RELATIVE) => Action::Call(target),
            (wide::BRA, _) => Action::Jump(target),
            (wide::EXIT, _) => Action::Exit,
            (wide::RET, _) => Action::Return,
            (wide::BPT, _) => Action::Trap,
            (..=wide::LAST_ARITHMETIC, _) => Action::Nothing,
            _ if wide::CONVERGENCE.contains(&opcode) || wide::PRIVATE.contains(&opcode) => Action::Nothing,
            (..=wide::LAST_CONTROL, _) => return None,
            _ if wide::SHARED.contains(&opcode) => Action::Work,
            _ => Action::Opaque,
        };
        let (second_predicate, divergence_test) = (bits(word, 87, 4), bits(word, 32, 2));
        let has_own_condition = match action {
            Action::Jump(_) => form != wide::PLAIN_BRA || second_predicate != ALWAYS || divergence_test != 0,
            Action::Exit | Action::Return | Action::Call(_) => second_predicate != ALWAYS,
            _ => false,
        };
        Some(Instruction { action, is_conditional: predicate != ALWAYS || has_own_condition, next })
    }

    fn decode_narrow(&mut self, place: Place) -> Option<Instruction> {
        let word = bytes::u64_at(self.code_at(place)?, 0)?;
        let next = place + narrow::SIZE;
        if place.is_multiple_of(narrow::GROUP_SIZE) {
            return Some(Instruction { action: Action::Nothing, is_conditional: false, next });
        }
        let (opcode, top) = (bits(word, 52, 12), bits(word, 48, 16));
        let (destination, source) = (bits(word, 0, 8), bits(word, 8, 8));
        let target = next.wrapping_add(sign_extend(bits(word, 20, 24), 24));
        let is_tested = bits(word, 16, 4) != ALWAYS || bits(word, 0, 5) != narrow::ANY_CONDITION;
        let (action, is_conditional) = match opcode {
            narrow::MOV32I => (self.move_number(destination, bits(word, 20, 32)), false),
            narrow::JMX => (self.call_to_register(source)?, is_tested),
            narrow::JCAL => (self.call_to_address(place)?, false),
            narrow::CAL => (Action::Call(target), false),
            narrow::PRET => (Action::Nothing, false),
            narrow::BRA => (Action::Jump(target), is_tested),
            narrow::SSY | narrow::PBK => (Action::Jump(target), true),
            narrow::BRK => (Action::Rejoin, is_tested),
            narrow::EXIT => (Action::Exit, is_tested),
            narrow::RET => (Action::Return, is_tested),
            narrow::BPT => (Action::Trap, false),
            _ if narrow::SYNC.contains(&top) => (Action::Rejoin, is_tested),
            _ if narrow::LDC.contains(&top) => {
                (self.load_constant(destination, bits(word, 36, 5), source, bits(word, 20, 16)), false)
            }
            _ if narrow::CONTROL.contains(&top) => return None,
            _ if narrow::ARITHMETIC.contains(&top) => (Action::Nothing, false),
            _ if narrow::PRIVATE.iter().any(|range| range.contains(&top)) => (Action::Nothing, false),
            _ if narrow::SHARED.iter().any(|range| range.contains(&top)) => (Action::Work, false),
            _ => (Action::Opaque, false),
        };
        Some(Instruction { action, is_conditional, next })
    }
}

impl InstructionSet for Sass<'_, '_> {
    const MOST_STEPS: usize = 4_000;

    fn decode(&mut self, place: Place) -> Option<Instruction> {
        match self.capability {
            FIRST_WIDE.. => self.decode_wide(place),
            FIRST_KNOWN.. => self.decode_narrow(place),
            _ => None,
        }
    }
}
