//! Which GPU a cubin is for, and which toolkit made it.

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, SectionHeader};

use crate::device::elf::{DeviceElf, Section, abi_version, flags, header};
use crate::gpu::{Target, Version};

/// The type of `.nv.compat`.
const COMPATIBILITY: elf::SectionType = elf::SectionType(0x7000_0086);

/// From this ABI version on, the SM number is the second byte of `e_flags` and not the first.
const LATER_ABI: u8 = 8;
/// The bit of `e_flags` that marks an `a` target, before that version and in it. CUDA 13 sets none.
const EARLY_EXACT_GPU: u32 = 0x800;
const LATER_EXACT_GPU: u32 = 0x8;
/// How CUDA 13 marks one: the first attribute of `.nv.compat`, with the value 1.
const EXACT_GPU_ATTRIBUTE: [u8; 3] = [2, 9, 1];
/// One GPU, before and after CUDA 13 renamed it.
const THOR: [u32; 2] = [101, 110];

/// 90 for sm_90.
pub fn capability(data: &[u8]) -> Option<u32> {
    let [early, later, ..] = flags(data)?.to_le_bytes();
    Some(if abi_version(data)? < LATER_ABI { early } else { later }.into())
}

pub fn is_same_gpu(one: u32, other: u32) -> bool {
    one == other || (THOR.contains(&one) && THOR.contains(&other))
}

pub fn target(data: &[u8]) -> Option<Target> {
    let bit = if abi_version(data)? < LATER_ABI { EARLY_EXACT_GPU } else { LATER_EXACT_GPU };
    let says_exact = |section: &Section| {
        section.sh_type(LE) == COMPATIBILITY
            && section.data(LE, data).is_ok_and(|attributes| attributes.starts_with(&EXACT_GPU_ATTRIBUTE))
    };
    let exact = flags(data)? & bit != 0
        || DeviceElf::parse(data).is_ok_and(|file| file.sections.iter().any(says_exact));
    Some(Target::new(&format!("sm_{}{}", capability(data)?, if exact { "a" } else { "" })))
}

/// The early ABI has it in `e_version`, as 128 for 12.8. The later one has ptxas's banner in a note.
pub fn toolkit(data: &[u8], notes: &[&[u8]]) -> Option<Version> {
    const BEFORE: &[u8] = b", release ";
    if abi_version(data)? < LATER_ABI {
        let number = u16::try_from(header(data)?.e_version(LE)).ok().filter(|number| *number >= 10)?;
        return Some(Version::new(number / 10, number % 10));
    }
    notes.iter().find_map(|note| {
        let release = &note[memchr::memmem::find(note, BEFORE)? + BEFORE.len()..];
        Version::parse(str::from_utf8(&release[..memchr::memchr(b',', release)?]).ok()?)
    })
}
