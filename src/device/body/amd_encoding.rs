//! The lengths and kinds of AMD's instructions, from gfx8 to gfx12, after LLVM's `AMDGPU` tables.
//!
//! The top bits of an instruction's first word name its encoding, which gives its length, except
//! that an operand can say "my value is in a further word".

use super::bits;
use crate::bytes;
use Generation::{Gcn, Gfx10, Gfx11, Gfx12};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Generation {
    /// gfx8 and gfx9.
    Gcn,
    Gfx10,
    Gfx11,
    Gfx12,
}

impl Generation {
    /// For `gfx90a`, `gfx1100` or `gfx11-generic`.
    pub fn of(processor: &str) -> Option<Self> {
        match processor.strip_prefix("gfx")?.as_bytes() {
            [b'8' | b'9', ..] => Some(Self::Gcn),
            [b'1', b'0', ..] => Some(Self::Gfx10),
            [b'1', b'1', ..] => Some(Self::Gfx11),
            [b'1', b'2', ..] => Some(Self::Gfx12),
            _ => None,
        }
    }

    fn opcodes(self) -> &'static Opcodes {
        match self {
            Self::Gcn => &GCN,
            Self::Gfx10 => &GFX10,
            Self::Gfx11 | Self::Gfx12 => &GFX11,
        }
    }

    /// The whole word of `s_endpgm`.
    pub fn end_of_program(self) -> u32 {
        SOPP << 23 | self.opcodes().end_program << 16
    }

    /// The whole word of `s_trap 2`, which `__builtin_trap()` becomes.
    pub fn abort(self) -> u32 {
        SOPP << 23 | self.opcodes().trap << 16 | 2
    }
}

struct Opcodes {
    end_program: u32,
    trap: u32,
    branch: u32,
    /// The six that test SCC, VCC and EXEC, for zero and not, follow each other.
    first_conditional_branch: u32,
    move_32: u32,
    move_64: u32,
    /// `s_setpc` and `s_swappc` follow it.
    get_pc: u32,
    set_register_immediate: u32,
    call: u32,
    /// The VOP2 forms of "multiply and add" that always have a literal.
    with_constant: &'static [u32],
}

const GCN: Opcodes = Opcodes {
    end_program: 1,
    trap: 18,
    branch: 2,
    first_conditional_branch: 4,
    move_32: 0,
    move_64: 1,
    get_pc: 28,
    set_register_immediate: 20,
    call: 21,
    with_constant: &[23, 24, 36, 37],
};

const GFX10: Opcodes = Opcodes {
    move_32: 3,
    move_64: 4,
    get_pc: 31,
    set_register_immediate: 21,
    call: 22,
    with_constant: &[32, 33, 44, 45, 55, 56],
    ..GCN
};

const GFX11: Opcodes = Opcodes {
    end_program: 48,
    trap: 16,
    branch: 32,
    first_conditional_branch: 33,
    get_pc: 71,
    set_register_immediate: 19,
    call: 20,
    with_constant: &[44, 45, 55, 56],
    ..GCN
};

/// The top nine bits of three scalar encodings, and the top four and two of the others.
const SOP1: u32 = 0b1_0111_1101;
const SOPC: u32 = 0b1_0111_1110;
const SOPP: u32 = 0b1_0111_1111;
const SOPK: u32 = 0b1011;
const SOP2: u32 = 0b10;
/// Where VOP2 has its opcode.
const VOPC: u32 = 0b11_1110;

/// The top six bits of the other encodings.
const GCN_SMEM: u32 = 0b11_0000;
const GFX12_BUFFER: u32 = 0b11_0001;
const VOPD: u32 = 0b11_0010;
const VOP3P: u32 = 0b11_0011;
const GCN_VOP3: u32 = 0b11_0100;
const VOP3: u32 = 0b11_0101;
const DS: u32 = 0b11_0110;
const FLAT: u32 = 0b11_0111;
const MUBUF: u32 = 0b11_1000;
const MTBUF: u32 = 0b11_1010;
const GFX12_FLAT: u32 = 0b11_1011;
const SMEM: u32 = 0b11_1101;
/// Which memory a FLAT instruction reaches.
const SCRATCH: u32 = 1;

/// The SOP2 opcodes of `s_add_u32`, of gfx12's `s_add_nc_u64`, and of `s_fmaak` and `s_fmamk`.
const ADD_32: u32 = 0;
const ADD_64: u32 = 83;
const SCALAR_WITH_CONSTANT: [u32; 2] = [69, 70];
/// The VOPD opcodes of `v_dual_fmaak` and `v_dual_fmamk`.
const DUAL_WITH_CONSTANT: [u32; 2] = [1, 2];
/// SMEM opcodes below this one are loads.
const FIRST_SCALAR_STORE: u32 = 16;

/// Operands that are no registers.
const EXEC: u32 = 126;
const ZERO: u32 = 128;
const SIXTY_FOUR: u32 = 192;
const LITERAL_64: u32 = 254;
const LITERAL: u32 = 255;
/// Two forms of DPP8, SDWA and DPP. Each adds a word.
const EXTENSIONS: [u32; 4] = [233, 234, 249, 250];

const WORD: u64 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    EndProgram,
    Trap,
    /// The distance is in bytes from the next instruction.
    Branch {
        distance: u64,
        taken: Taken,
    },
    GetPc,
    SetPc,
    SwapPc,
    AddConstant(u64),
    /// From the address in a pair of registers.
    ScalarLoad {
        offset: u64,
    },
    /// To or from memory that other threads can see.
    Access,
    /// It may switch lanes off.
    Masking,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Taken {
    Always,
    IfAnyLaneIsOn,
    Sometimes,
}

#[derive(Debug, Clone, Copy)]
pub struct Decoded {
    pub operation: Operation,
    pub length: u64,
    /// The scalar register that it writes, and operands that it reads, where those are of interest.
    pub destination: Option<u32>,
    pub sources: [Option<u32>; 2],
}

impl Decoded {
    fn new(operation: Operation, words: u64) -> Self {
        Self { operation, length: words * WORD, destination: None, sources: [None; 2] }
    }
}

fn field(word: u32, first: u32, count: u32) -> u32 {
    bits(word, first, count) as u32
}

/// The words that these operands add to their instruction.
fn literal_words(generation: Generation, operands: &[u32]) -> u64 {
    if generation == Gfx12 && operands.contains(&LITERAL_64) {
        return 2;
    }
    operands.iter().any(|operand| *operand == LITERAL || EXTENSIONS.contains(operand)).into()
}

/// `None` for image instructions, exports and whatever else compute kernels seldom have.
#[inline(always)]
pub fn decode(generation: Generation, code: &[u8]) -> Option<Decoded> {
    let word = bytes::u32_at(code, 0)?;
    if word >> 30 == SOP2 {
        return scalar(generation, word, code);
    }
    if word >> 31 == 0 {
        let (opcode, source) = (field(word, 25, 6), field(word, 0, 9));
        let has_constant = generation.opcodes().with_constant.contains(&opcode);
        let words = 1 + literal_words(generation, &[source]).max(has_constant.into());
        let operation = if opcode == VOPC { Operation::Masking } else { Operation::Other };
        return Some(Decoded { sources: [Some(source), None], ..Decoded::new(operation, words) });
    }
    let second = bytes::u32_at(code, WORD)?;
    let operands = [field(second, 0, 9), field(second, 9, 9), field(second, 18, 9)];
    let with_operands = |operation, words| Decoded {
        sources: [Some(operands[0]), Some(operands[1])],
        ..Decoded::new(operation, words)
    };
    let access_unless = |segment| if segment == SCRATCH { Operation::Other } else { Operation::Access };
    Some(match (word >> 26, generation) {
        (GCN_SMEM, Gcn) | (SMEM, Gfx10 | Gfx11 | Gfx12) => scalar_memory(generation, word, second),
        (GCN_VOP3, Gcn) => with_operands(Operation::Masking, 2),
        (VOP3 | VOP3P, Gfx10 | Gfx11 | Gfx12) => {
            with_operands(Operation::Masking, 2 + literal_words(generation, &operands))
        }
        (VOPD, Gfx11 | Gfx12) => {
            let sources = [field(word, 0, 9), operands[0]];
            let opcodes = [field(word, 22, 4), field(word, 17, 5)];
            let has_constant = opcodes.iter().any(|opcode| DUAL_WITH_CONSTANT.contains(opcode));
            let words = 2 + literal_words(generation, &sources).max(has_constant.into());
            Decoded { sources: sources.map(Some), ..Decoded::new(Operation::Other, words) }
        }
        (DS, _) | (MUBUF | MTBUF, Gcn | Gfx10 | Gfx11) => Decoded::new(Operation::Access, 2),
        (FLAT, Gcn | Gfx10) => Decoded::new(access_unless(field(word, 14, 2)), 2),
        (FLAT, Gfx11) => Decoded::new(access_unless(field(word, 16, 2)), 2),
        (GFX12_FLAT, Gfx12) => Decoded::new(access_unless(field(word, 24, 2)), 3),
        (GFX12_BUFFER, Gfx12) => Decoded::new(Operation::Access, 3),
        _ => return None,
    })
}

#[inline(always)]
fn scalar_memory(generation: Generation, word: u32, second: u32) -> Decoded {
    let is_load = generation >= Gfx11 || field(word, 18, 8) < FIRST_SCALAR_STORE;
    let has_offset = generation > Gcn || field(word, 17, 1) == 1;
    let offset = if has_offset { bits(second, 0, 20) } else { 0 };
    let operation = if is_load { Operation::ScalarLoad { offset } } else { Operation::Access };
    let pair = 2 * field(word, 0, 6);
    Decoded {
        destination: Some(field(word, 6, 7)),
        sources: [Some(pair), None],
        ..Decoded::new(operation, 2)
    }
}

#[inline(always)]
fn scalar(generation: Generation, word: u32, code: &[u8]) -> Option<Decoded> {
    let opcodes = generation.opcodes();
    let (destination, first, second) = (field(word, 16, 7), field(word, 0, 8), field(word, 8, 8));
    let plain = if destination == EXEC { Operation::Masking } else { Operation::Other };
    let writing = |operation, words, sources| Decoded {
        destination: Some(destination),
        sources,
        ..Decoded::new(operation, words)
    };
    Some(match word >> 23 {
        SOPP => Decoded::new(program_control(opcodes, word), 1),
        SOPC => Decoded::new(Operation::Other, 1 + literal_words(generation, &[first, second])),
        SOP1 => {
            let operation = match second.checked_sub(opcodes.get_pc) {
                Some(0) => return Some(writing(Operation::GetPc, 1, [None; 2])),
                Some(1) => Operation::SetPc,
                Some(2) => Operation::SwapPc,
                _ if second == opcodes.move_32 || second == opcodes.move_64 => plain,
                _ => Operation::Masking,
            };
            writing(operation, 1 + literal_words(generation, &[first]), [Some(first), None])
        }
        _ if word >> 28 == SOPK => match field(word, 23, 5) {
            opcode if opcode == opcodes.call => return None,
            opcode => Decoded::new(plain, if opcode == opcodes.set_register_immediate { 2 } else { 1 }),
        },
        _ => {
            let opcode = field(word, 23, 7);
            let has_constant = generation >= Gfx11 && SCALAR_WITH_CONSTANT.contains(&opcode);
            let words = 1 + literal_words(generation, &[first, second]).max(has_constant.into());
            let is_addition = opcode == ADD_32 || (opcode == ADD_64 && generation == Gfx12);
            let constant = match second {
                ZERO..=SIXTY_FOUR => Some((second - ZERO).into()),
                LITERAL | LITERAL_64 => Some(bytes::sign_extend(bytes::u32_at(code, WORD)?.into(), 32)),
                _ => None,
            };
            let operation = constant.filter(|_| is_addition).map_or(plain, Operation::AddConstant);
            writing(operation, words, [Some(first), Some(second)])
        }
    })
}

fn program_control(opcodes: &Opcodes, word: u32) -> Operation {
    let opcode = field(word, 16, 7);
    let branch =
        |taken| Operation::Branch { distance: bytes::sign_extend(word.into(), 16).wrapping_mul(WORD), taken };
    match opcode.checked_sub(opcodes.first_conditional_branch) {
        Some(0..=4) => branch(Taken::Sometimes),
        Some(5) => branch(Taken::IfAnyLaneIsOn),
        _ if opcode == opcodes.branch => branch(Taken::Always),
        _ if opcode == opcodes.end_program => Operation::EndProgram,
        _ if opcode == opcodes.trap => Operation::Trap,
        _ => Operation::Other,
    }
}
