//! NVIDIA's cubins. Unlike HIP's loader, the driver finds local symbols too.

use anyhow::{Context, Result, ensure};
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{SectionHeader, Sym};

use super::Reader;
use super::elf::{DeviceElf, flags};
use crate::bytes;
use crate::gpu::Target;
use crate::model::{Argument, CodeFormat, CodeObject, Flaw, Kernel, Variable};

/// In `st_other`.
const ENTRY: u8 = 0x10;
/// The type of `.nv.info` sections.
const INFO: elf::SectionType = elf::SectionType(0x7000_0000);

const FRAME_SIZE: u8 = 0x11;
const PARAMETER: u8 = 0x17;
const REGISTER_COUNT: u8 = 0x2f;
/// For kernels with more than 4 KiB of parameters.
const LARGE_PARAMETER: u8 = 0x45;

fn number(data: &[u8]) -> Option<u32> {
    Some(if *data.get(8)? < 8 { flags(data)? } else { flags(data)? >> 8 } & 0xff)
}

pub fn target(data: &[u8]) -> Option<Target> {
    let exact = flags(data)? & if *data.get(8)? < 8 { 0x800 } else { 0x8 } != 0;
    Some(Target::new(&format!("sm_{}{}", number(data)?, if exact { "a" } else { "" })))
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
    if let Some(stated) = number(data)
        .filter(|stated| object.target.capability().is_some_and(|listed| listed.number != *stated))
    {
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
                let name = reader.code.names.intern(file.name(symbol)?);
                object.variables.push(Variable {
                    name,
                    size: (!symbol.is_undefined(LE)).then_some(size),
                    local: false,
                });
            }
            _ => {}
        }
    }
    for section in file.sections.iter().filter(|section| section.sh_type(LE) == INFO) {
        let mut parameters = Vec::new();
        attributes(section.data(LE, data)?, |attribute, value| {
            let word = |index: u64| bytes::u32_at(value, 4 * index);
            let kernel =
                word(0).and_then(|symbol| by_symbol.get(symbol)).map(|index| &mut object.kernels[index]);
            match (attribute, kernel) {
                (PARAMETER, _) => parameters.push((word(1)? & 0xffff, word(2)? >> 18)),
                (LARGE_PARAMETER, _) => parameters.push((word(1)? & 0xffff, word(2)? & 0xffff)),
                (REGISTER_COUNT, Some(kernel)) => kernel.registers = word(1)?.try_into().ok()?,
                (FRAME_SIZE, Some(kernel)) => kernel.scratch = word(1)?,
                _ => {}
            }
            Some(())
        })
        .context("the cubin's kernel attributes are cut short")?;
        // Past 65,279 sections a symbol no longer holds its own section's number.
        if let Some(index) = by_section.get(section.sh_info(LE)).filter(|_| section.sh_info(LE) < 0xff00) {
            parameters.sort_unstable();
            let arguments: Vec<Argument> =
                parameters.iter().map(|(_, size)| Argument { offset: None, size: *size }).collect();
            object.kernels[index].layout = Some(reader.code.layouts.intern(&arguments));
        }
    }
    object.has_line_table = file.has_line_table();
    Ok(CodeFormat::Cubin { toolkit: None })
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
