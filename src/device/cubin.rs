//! NVIDIA's cubins. Unlike HIP's loader, the driver finds local symbols too.

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::elf::{DeviceElf, Section, abi_version, flags};
use super::{Reader, generated, thread_count};
use crate::bytes;
use crate::gpu::{Target, Version};
use crate::model::{Argument, CodeFormat, CodeObject, Flaw, Kernel, Variable};

/// In `st_other`.
const ENTRY: u8 = 0x10;
/// The type of `.nv.info` sections.
const INFO: elf::SectionType = elf::SectionType(0x7000_0000);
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
/// From sm_90 on, a kernel's section of shared memory includes the driver's own part.
const FIRST_TO_RESERVE: u32 = 90;
const RESERVED_SHARED_MEMORY: u64 = 1024;

const MOST_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const PARAMETER: u8 = 0x17;
const REGISTER_COUNT: u8 = 0x2f;
/// For kernels with more than 4 KiB of parameters.
const LARGE_PARAMETER: u8 = 0x45;

fn number(data: &[u8]) -> Option<u32> {
    let [early, later, ..] = flags(data)?.to_le_bytes();
    Some(if abi_version(data)? < LATER_ABI { early } else { later }.into())
}

pub fn target(data: &[u8]) -> Option<Target> {
    let bit = if abi_version(data)? < LATER_ABI { EARLY_EXACT_GPU } else { LATER_EXACT_GPU };
    let says_exact = |section: &Section| {
        section.sh_type(LE) == COMPATIBILITY
            && section.data(LE, data).is_ok_and(|attributes| attributes.starts_with(&EXACT_GPU_ATTRIBUTE))
    };
    let exact = flags(data)? & bit != 0
        || DeviceElf::parse(data).is_ok_and(|file| file.sections.iter().any(says_exact));
    Some(Target::new(&format!("sm_{}{}", number(data)?, if exact { "a" } else { "" })))
}

/// The early ABI has it in `e_version`, as 128 for 12.8. The later one has ptxas's banner in a note.
fn toolkit(file: &DeviceElf) -> Option<Version> {
    if abi_version(file.data)? < LATER_ABI {
        let number = u16::try_from(file.header.e_version(LE)).ok().filter(|number| *number >= 10)?;
        return Some(Version::new(number / 10, number % 10));
    }
    let mut notes = file.sections.iter().filter(|section| section.sh_type(LE) == elf::SHT_NOTE);
    notes.find_map(|section| {
        const BEFORE: &[u8] = b", release ";
        let note = section.data(LE, file.data).ok()?;
        let release = &note[memchr::memmem::find(note, BEFORE)? + BEFORE.len()..];
        Version::parse(str::from_utf8(&release[..memchr::memchr(b',', release)?]).ok()?)
    })
}

/// Positions among the kernels, by the number of a symbol or section.
struct Kernels(Vec<Option<u32>>);

impl Kernels {
    fn new(numbers: usize) -> Self {
        Self(vec![None; numbers])
    }

    fn insert(&mut self, number: usize, position: usize) {
        if let Some(slot) = self.0.get_mut(number) {
            *slot = position.try_into().ok();
        }
    }

    fn get(&self, number: u32) -> Option<usize> {
        self.0.get(number as usize).copied()?.map(|position| position as usize)
    }
}

pub fn read(reader: &mut Reader, data: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
    let file = DeviceElf::parse(data)?;
    file.check_extent()?;
    ensure!(!file.symbols.is_empty(), "the cubin has no symbol table");
    let stated = number(data).unwrap_or(0);
    let listed = object.target.capability().map_or(stated, |listed| listed.number);
    if listed != stated && !(THOR.contains(&listed) && THOR.contains(&stated)) {
        reader.refuse(
            object,
            Flaw::WrongTarget { listed: object.target.clone(), stated: Target::new(&format!("sm_{stated}")) },
        );
    }
    // Attributes name a kernel by its symbol or by its code section.
    let (mut by_symbol, mut by_section) =
        (Kernels::new(file.symbols.len()), Kernels::new(file.sections.len()));
    for (index, symbol) in file.symbols.enumerate() {
        let size = symbol.st_size(LE);
        match symbol.st_type() {
            elf::STT_FUNC if symbol.st_other().0 & ENTRY != 0 && !symbol.is_undefined(LE) => {
                by_symbol.insert(index.0, object.kernels.len());
                by_section.insert(symbol.st_shndx(LE).0.into(), object.kernels.len());
                let name = reader.code.names.intern(file.name(symbol)?);
                object.kernels.push(Kernel {
                    name,
                    code_size: size.try_into().unwrap_or(u32::MAX),
                    ..Kernel::default()
                });
            }
            // Types 10 to 13 are textures, surfaces, samplers and relocatable objects. An undefined
            // one is an `extern` variable, which nvcc registers from the unit that declares it.
            elf::STT_OBJECT | elf::SymbolType(10..=13) => {
                let name = file.name(symbol)?;
                // The block of a kernel's parameters has a name that a person could choose too.
                let is_parameters = name == b"_param" && symbol.st_visibility() == elf::STV_INTERNAL;
                object.variables.push(Variable {
                    name: reader.code.names.intern(name),
                    generated: is_parameters || generated::by_nvcc(name),
                    size: (!symbol.is_undefined(LE)).then_some(size),
                    local: false,
                });
            }
            _ => {}
        }
    }
    for section in file.sections.iter().filter(|section| section.sh_type(LE) == INFO) {
        let (mut parameters, mut most_threads) = (Vec::new(), 0);
        attributes(section.data(LE, data)?, |attribute, value| {
            let word = |index: u64| bytes::u32_at(value, 4 * index);
            let kernel =
                word(0).and_then(|symbol| by_symbol.get(symbol)).map(|index| &mut object.kernels[index]);
            match (attribute, kernel) {
                (PARAMETER, _) => parameters.push((word(1)? & 0xffff, word(2)? >> 18)),
                (LARGE_PARAMETER, _) => parameters.push((word(1)? & 0xffff, word(2)? & 0xffff)),
                (MOST_THREADS | REQUIRED_THREADS, _) => {
                    most_threads = thread_count((0..3).map_while(word).map(u64::from))
                }
                (REGISTER_COUNT, Some(kernel)) => kernel.registers = word(1)?.try_into().ok()?,
                (FRAME_SIZE, Some(kernel)) => kernel.scratch = word(1)?,
                _ => {}
            }
            Some(())
        })
        .context("the cubin's kernel attributes are cut short")?;
        // Past 65,279 sections a symbol no longer holds its own section's number.
        if let Some(index) = by_section.get(section.sh_info(LE)).filter(|_| section.sh_info(LE) < 0xff00) {
            object.kernels[index].most_threads = most_threads;
            parameters.sort_unstable();
            let arguments: Vec<Argument> =
                parameters.iter().map(|(_, size)| Argument { offset: None, size: *size }).collect();
            object.kernels[index].layout = Some(reader.code.layouts.intern(&arguments));
        }
    }
    for section in file.sections.iter().filter(|section| section.sh_flags(LE).contains(elf::SHF_WRITE)) {
        if let Some(index) = by_section.get(section.sh_info(LE))
            && file.sections.section_name(LE, section).is_ok_and(|name| name.starts_with(b".nv.shared."))
        {
            let is_linked = file.header.e_type(LE) == elf::ET_EXEC;
            let reserved = if is_linked && stated >= FIRST_TO_RESERVE { RESERVED_SHARED_MEMORY } else { 0 };
            let own = section.sh_size(LE).saturating_sub(reserved);
            object.kernels[index].shared_memory = own.try_into().unwrap_or(u32::MAX);
        }
    }
    object.has_line_table = file.has_line_table();
    Ok(CodeFormat::Cubin { toolkit: toolkit(&file) })
}

/// Each attribute is a format, a kind and 16 bits, which in format 4 are the length of a value.
fn attributes(mut rest: &[u8], mut found: impl FnMut(u8, &[u8]) -> Option<()>) -> Option<()> {
    while let Some((&[format, attribute, low, high], after)) = rest.split_first_chunk() {
        rest = after;
        if format == 4 {
            found(attribute, rest.split_off(..usize::from(u16::from_le_bytes([low, high])))?)?;
        }
    }
    Some(())
}
