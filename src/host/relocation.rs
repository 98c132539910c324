//! The arithmetic of object-file relocations, for the kinds that constructors and debug info use.

use object::{Architecture, Relocation, RelocationFlags, elf, pe};

use crate::bytes::{low_bits, sign_extend};

pub struct Operands {
    pub symbol: u64,
    /// The symbol's GOT slot.
    pub slot: u64,
    /// The start of the GOT.
    pub table: u64,
    /// The address being patched.
    pub place: u64,
}

/// Where the result goes.
#[derive(Clone, Copy)]
enum Field {
    /// Whole bytes of data, or of an x86 instruction.
    Bytes(usize),
    /// A run of bits in an AArch64 instruction, which takes `(value & mask) >> shift`.
    Bits { at: u32, width: u32, mask: u64, shift: u32 },
    /// The split immediate of ADR and ADRP.
    Adr { shift: u32 },
}

/// What the result is counted from.
#[derive(Clone, Copy)]
enum Base {
    Zero,
    /// The place, plus a distance.
    Place(u64),
    Page,
    Table,
}

const BRANCH: Field = Field::Bits { at: 0, width: 26, mask: u64::MAX, shift: 2 };
const LITERAL: Field = Field::Bits { at: 5, width: 19, mask: u64::MAX, shift: 2 };
const PAGE: Field = Field::Adr { shift: 12 };

const fn page_offset(shift: u32) -> Field {
    Field::Bits { at: 10, width: 12, mask: 0xfff, shift }
}

const fn move_wide(shift: u32) -> Field {
    Field::Bits { at: 5, width: 16, mask: u64::MAX, shift }
}

pub fn apply(
    cpu: Architecture,
    relocation: &Relocation,
    operands: &Operands,
    bytes: &mut [u8],
) -> Option<()> {
    if let Some(instruction) = relaxed_tls_call(cpu, relocation) {
        bytes.get_mut(..instruction.len())?.copy_from_slice(instruction);
        return Some(());
    }
    let (target, base, field) = match (cpu, relocation.flags()) {
        (Architecture::X86_64, RelocationFlags::Elf { r_type }) => elf_x86_64(r_type, operands),
        (Architecture::Aarch64, RelocationFlags::Elf { r_type }) => elf_aarch64(r_type, operands),
        (Architecture::X86_64, RelocationFlags::Coff { typ }) => coff_x86_64(typ, operands),
        (Architecture::Aarch64, RelocationFlags::Coff { typ }) => coff_aarch64(typ, operands, bytes),
        _ => None,
    }?;
    let bytes = bytes.get_mut(..if let Field::Bytes(size) = field { size } else { 4 })?;
    let old = bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte));
    let addend = match field {
        _ if !relocation.has_implicit_addend() => relocation.addend().cast_unsigned(),
        Field::Bytes(size) => sign_extend(old, 8 * size as u32),
        Field::Bits { at, width, shift, .. } => (old >> at & low_bits(width)) << shift,
        Field::Adr { .. } => sign_extend((old >> 5 & low_bits(19)) << 2 | old >> 29 & 3, 21),
    };
    let target = target.wrapping_add(addend);
    let value = match base {
        Base::Zero => target,
        Base::Place(distance) => target.wrapping_sub(operands.place).wrapping_sub(distance),
        Base::Page => (target & !0xfff).wrapping_sub(operands.place & !0xfff),
        Base::Table => target.wrapping_sub(operands.table),
    };
    let insert = |word: u64, at: u32, width: u32, bits: u64| {
        word & !(low_bits(width) << at) | (bits & low_bits(width)) << at
    };
    let new = match field {
        Field::Bytes(_) => value,
        Field::Bits { at, width, mask, shift } => insert(old, at, width, (value & mask) >> shift),
        Field::Adr { shift } => insert(insert(old, 29, 2, value >> shift), 5, 19, value >> shift >> 2),
    };
    bytes.copy_from_slice(&new.to_le_bytes()[..bytes.len()]);
    Some(())
}

/// A linker may replace the call through a descriptor of thread-local storage with the variable's
/// offset. Here every offset is zero.
fn relaxed_tls_call(cpu: Architecture, relocation: &Relocation) -> Option<&'static [u8]> {
    const XOR_EAX_EAX: &[u8] = &[0x31, 0xc0];
    const MOV_X0_ZERO: &[u8] = &0xd280_0000_u32.to_le_bytes();
    let RelocationFlags::Elf { r_type } = relocation.flags() else { return None };
    match (cpu, r_type) {
        (Architecture::X86_64, elf::R_X86_64_TLSDESC_CALL) => Some(XOR_EAX_EAX),
        (Architecture::Aarch64, elf::R_AARCH64_TLSDESC_CALL) => Some(MOV_X0_ZERO),
        _ => None,
    }
}

type Recipe = Option<(u64, Base, Field)>;

fn elf_x86_64(kind: elf::RelocationType, &Operands { symbol, slot, table, .. }: &Operands) -> Recipe {
    let (target, base, size) = match kind {
        elf::R_X86_64_64 => (symbol, Base::Zero, 8),
        elf::R_X86_64_32 | elf::R_X86_64_32S => (symbol, Base::Zero, 4),
        elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => (symbol, Base::Place(0), 4),
        elf::R_X86_64_PC64 => (symbol, Base::Place(0), 8),
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
            (slot, Base::Place(0), 4)
        }
        // R_X86_64_CODE_4_GOTPCRELX, for instructions with APX's REX2 prefix.
        elf::RelocationType(43) => (slot, Base::Place(0), 4),
        elf::R_X86_64_GOTPCREL64 => (slot, Base::Place(0), 8),
        elf::R_X86_64_GOT32 => (slot, Base::Table, 4),
        elf::R_X86_64_GOT64 | elf::R_X86_64_GOTPLT64 => (slot, Base::Table, 8),
        elf::R_X86_64_GOTOFF64 | elf::R_X86_64_PLTOFF64 => (symbol, Base::Table, 8),
        elf::R_X86_64_GOTPC32 => (table, Base::Place(0), 4),
        elf::R_X86_64_GOTPC64 => (table, Base::Place(0), 8),
        _ => return None,
    };
    Some((target, base, Field::Bytes(size)))
}

fn elf_aarch64(kind: elf::RelocationType, &Operands { symbol, slot, .. }: &Operands) -> Recipe {
    Some(match kind {
        elf::R_AARCH64_ABS64 => (symbol, Base::Zero, Field::Bytes(8)),
        elf::R_AARCH64_ABS32 => (symbol, Base::Zero, Field::Bytes(4)),
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => (symbol, Base::Place(0), BRANCH),
        elf::R_AARCH64_LD_PREL_LO19 | elf::R_AARCH64_CONDBR19 => (symbol, Base::Place(0), LITERAL),
        elf::R_AARCH64_GOT_LD_PREL19 => (slot, Base::Place(0), LITERAL),
        elf::R_AARCH64_ADR_PREL_LO21 => (symbol, Base::Place(0), Field::Adr { shift: 0 }),
        elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADR_PREL_PG_HI21_NC => (symbol, Base::Page, PAGE),
        elf::R_AARCH64_ADR_GOT_PAGE => (slot, Base::Page, PAGE),
        elf::R_AARCH64_LD64_GOT_LO12_NC => (slot, Base::Zero, page_offset(3)),
        elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => {
            (symbol, Base::Zero, page_offset(0))
        }
        elf::R_AARCH64_LDST16_ABS_LO12_NC => (symbol, Base::Zero, page_offset(1)),
        elf::R_AARCH64_LDST32_ABS_LO12_NC => (symbol, Base::Zero, page_offset(2)),
        elf::R_AARCH64_LDST64_ABS_LO12_NC => (symbol, Base::Zero, page_offset(3)),
        elf::R_AARCH64_LDST128_ABS_LO12_NC => (symbol, Base::Zero, page_offset(4)),
        elf::R_AARCH64_MOVW_UABS_G0 | elf::R_AARCH64_MOVW_UABS_G0_NC => (symbol, Base::Zero, move_wide(0)),
        elf::R_AARCH64_MOVW_UABS_G1 | elf::R_AARCH64_MOVW_UABS_G1_NC => (symbol, Base::Zero, move_wide(16)),
        elf::R_AARCH64_MOVW_UABS_G2 | elf::R_AARCH64_MOVW_UABS_G2_NC => (symbol, Base::Zero, move_wide(32)),
        elf::R_AARCH64_MOVW_UABS_G3 => (symbol, Base::Zero, move_wide(48)),
        _ => return None,
    })
}

fn coff_x86_64(kind: pe::RelocationType, operands: &Operands) -> Recipe {
    let (base, size) = match kind {
        pe::IMAGE_REL_AMD64_ADDR64 => (Base::Zero, 8),
        pe::IMAGE_REL_AMD64_ADDR32 | pe::IMAGE_REL_AMD64_ADDR32NB | pe::IMAGE_REL_AMD64_SECREL => {
            (Base::Zero, 4)
        }
        // REL32 and REL32_1 to REL32_5: the number is the distance to the instruction's end.
        pe::RelocationType(distance @ 4..=9) => (Base::Place(distance.into()), 4),
        _ => return None,
    };
    Some((operands.symbol, base, Field::Bytes(size)))
}

fn coff_aarch64(kind: pe::RelocationType, operands: &Operands, bytes: &[u8]) -> Recipe {
    let (base, field) = match kind {
        pe::IMAGE_REL_ARM64_ADDR64 => (Base::Zero, Field::Bytes(8)),
        pe::IMAGE_REL_ARM64_SECREL => (Base::Zero, Field::Bytes(4)),
        pe::IMAGE_REL_ARM64_BRANCH26 => (Base::Place(0), BRANCH),
        pe::IMAGE_REL_ARM64_PAGEBASE_REL21 => (Base::Page, PAGE),
        pe::IMAGE_REL_ARM64_PAGEOFFSET_12A => (Base::Zero, page_offset(0)),
        // The top two bits of a load or store give its size, by which the offset is scaled.
        pe::IMAGE_REL_ARM64_PAGEOFFSET_12L => (Base::Zero, page_offset(u32::from(*bytes.get(3)? >> 6))),
        _ => return None,
    };
    Some((operands.symbol, base, field))
}
