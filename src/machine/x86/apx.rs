//! Intel's APX, which the decoder does not know.
//!
//! APX adds sixteen registers and a separate destination to instructions that exist already, through
//! two prefixes: REX2, and EVEX with opcode map 4. So each instruction is rewritten with a plain REX
//! prefix and decoded as that, and what the old form cannot say is kept in an [`Extension`].

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

const LONGEST_INSTRUCTION: usize = 15;
const LEGACY_PREFIXES: &[u8] = &[0x2e, 0x3e, 0x64, 0x65, OPERAND_SIZE, 0x67, 0xf0, 0xf2, 0xf3];
const OPERAND_SIZE: u8 = 0x66;
const REX: u8 = 0x40;
const REX2: u8 = 0xd5;
const EVEX: u8 = 0x62;
const PROMOTED_MAP: u8 = 4;
const SECOND_MAP: u8 = 0x0f;
const JMPABS: u8 = 0xa1;
/// R16 to R31 are encoded as RAX to R15 with one more bit.
const NEW_REGISTERS: usize = 16;

#[derive(Clone, Copy)]
pub struct Extension {
    /// What to add to the number of each register that the old form names.
    pub operands: [usize; 2],
    pub base: usize,
    pub index: usize,
    /// The register that takes the result, or the other register of `push2` and `pop2`.
    pub extra_register: Option<usize>,
    /// It sets the flags otherwise than the old form does.
    pub hides_flags: bool,
}

impl Extension {
    /// That of an instruction from before APX.
    pub const NONE: Self =
        Self { operands: [0; 2], base: 0, index: 0, extra_register: None, hides_flags: false };
}

/// An instruction up to its opcode, as the old form has it.
struct Prefixes {
    legacy: Vec<u8>,
    /// REX's bits W, R, X and B.
    rex: u8,
    /// The fifth bits of the registers, in the places of R, X and B.
    fifth_bits: u8,
    in_second_map: bool,
    extension: Extension,
}

/// `code` starts at `address`.
pub fn decode(code: &[u8], address: u64) -> Option<(Instruction, Extension)> {
    let code = &code[..code.len().min(LONGEST_INSTRUCTION)];
    let (legacy, rest) = code.split_at(code.iter().position(|byte| !LEGACY_PREFIXES.contains(byte))?);
    let (prefixes, body) = match rest {
        [REX2, payload, body @ ..] => (from_rex2(legacy, *payload, *body.first()?)?, body),
        [EVEX, first, second, third, body @ ..] => {
            (from_evex(legacy, [*first, *second, *third], body)?, body)
        }
        _ => return None,
    };
    let opcode_address = address.wrapping_add((code.len() - body.len()) as u64);
    let with_rex = |bits: u8| {
        let mut bytes = [&prefixes.legacy[..], &[REX | bits]].concat();
        bytes.extend(prefixes.in_second_map.then_some(SECOND_MAP));
        let start = opcode_address.wrapping_sub(bytes.len() as u64);
        bytes.extend(body);
        Decoder::with_ip(64, &bytes, start, DecoderOptions::NONE).decode()
    };
    // Which operand a prefix bit belongs to depends on the opcode. Flipping the bit shows it.
    let (plain, flipped) = (with_rex(prefixes.rex), with_rex(prefixes.rex ^ prefixes.fifth_bits));
    let indexed = |instruction: &Instruction| instruction.memory_index() != Register::None;
    if plain.is_invalid() || indexed(&plain) != indexed(&flipped) {
        return None;
    }
    let offset = |one: Register, other: Register| if one == other { 0 } else { NEW_REGISTERS };
    let mut extension = Extension {
        operands: [0, 1].map(|operand| offset(plain.op_register(operand), flipped.op_register(operand))),
        base: offset(plain.memory_base(), flipped.memory_base()),
        index: offset(plain.memory_index(), flipped.memory_index()),
        ..prefixes.extension
    };
    if rest[0] == EVEX && matches!(plain.mnemonic(), Mnemonic::Cmp | Mnemonic::Test) {
        // These are `ccmp` and `ctest`, whose condition lies where others have a register.
        extension.extra_register = None;
        extension.hides_flags = true;
    }
    let is_indirect_branch = matches!(plain.mnemonic(), Mnemonic::Call | Mnemonic::Jmp);
    let is_push_from_memory = plain.mnemonic() == Mnemonic::Push && plain.op0_kind() == OpKind::Memory;
    let is_undefined = rest[0] == EVEX && (is_indirect_branch || is_push_from_memory);
    (!is_undefined).then_some((plain, extension))
}

fn bit(byte: u8, position: u8) -> u8 {
    byte >> position & 1
}

/// From its top bit down, the payload is M0, R4, X4, B4, W, R3, X3, B3.
fn from_rex2(legacy: &[u8], payload: u8, opcode: u8) -> Option<Prefixes> {
    let in_second_map = bit(payload, 7) == 1;
    (in_second_map || opcode != JMPABS).then(|| Prefixes {
        legacy: legacy.into(),
        rex: payload & 0b1111,
        fifth_bits: payload >> 4 & 0b111,
        in_second_map,
        extension: Extension::NONE,
    })
}

/// From their top bits down, with `!` for what is stored inverted, the bytes are
/// `!R3 !X3 !B3 !R4 B4 map`, `W !vvvv !X4 prefix` and `0 0 0 ND !V4 NF 0 0`.
fn from_evex(legacy: &[u8], [first, second, third]: [u8; 3], body: &[u8]) -> Option<Prefixes> {
    let (has_extra_register, leaves_flags) = (bit(third, 4) == 1, bit(third, 2) == 1);
    let legacy = match second & 0b11 {
        _ if first & 0b111 != PROMOTED_MAP => return None,
        0 => legacy.into(),
        1 => [legacy, &[OPERAND_SIZE]].concat(),
        _ => return None,
    };
    let in_second_map = match *body.first()? {
        // The basic arithmetic, and multiplications by a constant.
        opcode @ 0x00..=0x3b if opcode % 8 < 4 => false,
        0x69 | 0x6b | 0x80..=0x85 => false,
        // `pop2`, the shifts, and the groups with one operand, which hold `push2`.
        0x8f | 0xc0 | 0xc1 | 0xd0..=0xd3 | 0xf6 | 0xf7 | 0xfe | 0xff => false,
        // `cmov` and `imul`.
        0x40..=0x4f if has_extra_register && !leaves_flags => true,
        0xaf => true,
        _ => return None,
    };
    let extra_register = usize::from(bit(!third, 3) << 4 | !second >> 3 & 0b1111);
    Some(Prefixes {
        legacy,
        rex: bit(second, 7) << 3 | !first >> 5,
        fifth_bits: bit(!first, 4) << 2 | bit(!second, 2) << 1 | bit(first, 3),
        in_second_map,
        extension: Extension {
            extra_register: has_extra_register.then_some(extra_register),
            hides_flags: leaves_flags,
            ..Extension::NONE
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    // The encodings are llvm-mc's.
    #[test]
    fn a_new_register_is_told_from_the_old_one_of_the_same_number() {
        let (instruction, extension) = decode(&[0xd5, 0x18, 0x89, 0xc0], 0x1000).unwrap(); // mov r16, rax
        assert_eq!((instruction.op0_register(), instruction.op1_register()), (Register::RAX, Register::RAX));
        assert_eq!((extension.operands, instruction.next_ip()), ([16, 0], 0x1004));
    }

    #[test]
    fn an_address_counts_from_the_end_of_the_real_instruction() {
        let code = [0xd5, 0x48, 0x8d, 0x0d, 0x10, 0, 0, 0]; // lea r17, [rip + 16]
        let (instruction, extension) = decode(&code, 0x1000).unwrap();
        assert_eq!((instruction.ip_rel_memory_address(), extension.operands[0]), (0x1018, 16));
    }

    #[test]
    fn a_third_operand_becomes_the_extra_register() {
        let code = [0x62, 0xf4, 0xf4, 0x10, 0x83, 0xc3, 0x08]; // add r17, rbx, 8
        let (instruction, extension) = decode(&code, 0).unwrap();
        assert_eq!((instruction.mnemonic(), instruction.op0_register()), (Mnemonic::Add, Register::RBX));
        assert_eq!((extension.extra_register, instruction.next_ip()), (Some(17), 7));
    }
}
