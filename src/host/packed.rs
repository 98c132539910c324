//! Android's packed dynamic relocations: `APS2`, then signed LEB128 numbers. The relocations come in
//! groups, and a group states once whatever its members have in common.

use anyhow::{Context, Result, ensure};
use gimli::{EndianSlice, LittleEndian};
use goblin::elf::Reloc;

const SAME_INFO: u64 = 1;
const SAME_DISTANCE: u64 = 2;
const SAME_ADDEND: u64 = 4;
const HAS_ADDENDS: u64 = 8;

/// A group can hold any number of relocations in a few bytes, so `most` bounds them.
pub fn unpack(table: &[u8], is_rela: bool, most: usize) -> Result<Vec<Reloc>> {
    let numbers = table.strip_prefix(b"APS2").context("the packed table does not start with APS2")?;
    let mut numbers = EndianSlice::new(numbers, LittleEndian);
    let mut next = || {
        let number = gimli::leb128::read::signed(&mut numbers).ok();
        number.map(i64::cast_unsigned).context("the packed table is cut short")
    };
    let mut left = next()?;
    ensure!(
        left <= most as u64,
        "the packed table claims {left} relocations, more than the file has room for"
    );
    let (mut offset, mut addend) = (next()?, 0_u64);
    let mut relocations = Vec::new();
    while left > 0 {
        let (count, flags) = (next()?, next()?);
        left = left.checked_sub(count).context("a packed group is larger than its table")?;
        let has = |flag: u64| flags & flag != 0;
        let distance = if has(SAME_DISTANCE) { Some(next()?) } else { None };
        let info = if has(SAME_INFO) { Some(next()?) } else { None };
        if !has(HAS_ADDENDS) {
            addend = 0;
        } else if has(SAME_ADDEND) {
            addend = addend.wrapping_add(next()?);
        }
        for _ in 0..count {
            offset = offset.wrapping_add(distance.map_or_else(&mut next, Ok)?);
            let info = info.map_or_else(&mut next, Ok)?;
            if has(HAS_ADDENDS) && !has(SAME_ADDEND) {
                addend = addend.wrapping_add(next()?);
            }
            relocations.push(Reloc {
                r_offset: offset,
                r_addend: is_rela.then_some(addend.cast_signed()),
                r_sym: (info >> 32) as usize,
                r_type: info as u32,
            });
        }
    }
    Ok(relocations)
}
