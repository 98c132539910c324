//! NVIDIA's cubins. Unlike HIP's loader, the driver finds local symbols too.

mod attributes;
mod front;
mod header;
mod owners;
mod suspects;

use anyhow::{Context, Result, ensure};
use object::elf::{self, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SymbolIndex};

use super::body::Walker;
use super::body::sass::{self, Sass};
use super::elf::{DeviceElf, Section};
use super::{Reader, generated};
use crate::bytes;
use crate::gpu::Target;
use crate::inflate::Inflating;
use crate::model::{Body, CodeFormat, CodeObject, Extent, Flaw, Kernel, Variable};
use attributes::{FRAME_SIZE, KernelAttributes, Parameters, REGISTER_COUNT};
pub use header::target;

/// In `st_other`.
const ENTRY: u8 = 0x10;
/// The type of `.nv.info` sections.
const INFO: elf::SectionType = elf::SectionType(0x7000_0000);
/// The symbol types of textures, surfaces, samplers and relocatable objects.
const TEXTURE: u8 = 10;
const RELOCATABLE_OBJECT: u8 = 13;
/// From here on a symbol's section number stands for something else.
const FIRST_RESERVED_SECTION: u32 = 0xff00;

/// From sm_90 on, a kernel's section of shared memory includes the driver's own part.
const FIRST_TO_RESERVE: u32 = 90;
const RESERVED_SHARED_MEMORY: u64 = 1024;

/// What names a cubin's kernels and variables and describes them, however it was found.
struct Tables<'a> {
    /// From the cubin's first byte.
    data: &'a [u8],
    capability: u32,
    symbols: &'a [Sym64<LE>],
    strings: &'a [u8],
    notes: Vec<&'a [u8]>,
    /// Each `.nv.info` section, with the section number of its function's code, or else zero.
    attributes: Vec<(u32, &'a [u8])>,
    has_line_table: bool,
}

impl<'a> Tables<'a> {
    fn of(file: &DeviceElf<'a>) -> Result<Self> {
        let data = file.data;
        let of_type = |wanted| file.sections.iter().filter(move |section| section.sh_type(LE) == wanted);
        let attributes = |section: &Section| Ok((section.sh_info(LE), section.data(LE, data)?));
        Ok(Self {
            data,
            capability: header::capability(data).unwrap_or(0),
            symbols: file.symbols.symbols(),
            strings: file.sections.section(file.symbols.string_section())?.data(LE, data)?,
            notes: of_type(elf::SHT_NOTE).filter_map(|section| section.data(LE, data).ok()).collect(),
            attributes: of_type(INFO).map(attributes).collect::<Result<_>>()?,
            has_line_table: file.has_line_table(),
        })
    }

    fn name(&self, symbol: &Sym64<LE>) -> Result<&'a [u8]> {
        bytes::c_string(self.strings, symbol.st_name(LE).into())
            .context("a symbol's name lies outside its string table")
    }

    fn is_named(&self, symbol: SymbolIndex, wanted: &[u8]) -> bool {
        self.symbols.get(symbol.0).is_some_and(|symbol| self.name(symbol).is_ok_and(|name| name == wanted))
    }
}

/// Positions among the kernels, by the number of a symbol or section.
#[derive(Default)]
struct Positions(Vec<Option<u32>>);

impl Positions {
    fn insert(&mut self, number: usize, position: usize) {
        self.0.resize(self.0.len().max(number + 1), None);
        self.0[number] = position.try_into().ok();
    }

    fn get(&self, number: usize) -> Option<usize> {
        self.0.get(number).copied()?.map(|position| position as usize)
    }
}

/// How the rest of a cubin refers to its kernels.
#[derive(Default)]
struct Kernels<'a> {
    symbols: Vec<&'a Sym64<LE>>,
    by_symbol: Positions,
    by_section: Positions,
    /// Those whose bodies the tables cannot tell.
    suspects: Vec<usize>,
}

impl Kernels<'_> {
    fn with_code_in(&self, section: u32) -> Option<usize> {
        self.by_section.get(section as usize).filter(|_| section < FIRST_RESERVED_SECTION)
    }
}

pub fn read(reader: &mut Reader, data: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
    let file = DeviceElf::parse(data)?;
    file.check_extent()?;
    ensure!(!file.symbols.is_empty(), "the cubin has no symbol table");
    let tables = Tables::of(&file)?;
    let kernels = read_tables(reader, &tables, object)?;
    read_shared_memory(&file, tables.capability, &kernels, object);
    let mut walker = Walker::new(Sass::new(&file, tables.capability), data.len());
    for position in kernels.suspects {
        object.kernels[position].body = walker.body(sass::start_of(kernels.symbols[position]));
    }
    Ok(read_header(reader, &tables, object))
}

/// Reads a compressed cubin from its first part alone. `None` if that cannot be done or is not
/// enough; `object` is then as it was.
pub fn read_front(
    reader: &mut Reader,
    stream: &mut Inflating,
    object: &mut CodeObject,
) -> Option<CodeFormat> {
    let tables = front::tables(stream)?;
    if !read_tables(reader, &tables, object).is_ok_and(|kernels| kernels.suspects.is_empty()) {
        object.kernels.clear();
        object.variables.clear();
        return None;
    }
    object.extent = Extent::Tables;
    Some(read_header(reader, &tables, object))
}

fn read_header(reader: &mut Reader, tables: &Tables, object: &mut CodeObject) -> CodeFormat {
    let stated = tables.capability;
    if object.target.capability().is_some_and(|listed| !header::is_same_gpu(listed.number, stated)) {
        let stated = Target::new(&format!("sm_{stated}"));
        reader.refuse(object, Flaw::WrongTarget { listed: object.target.clone(), stated });
    }
    object.has_line_table = tables.has_line_table;
    CodeFormat::Cubin { toolkit: header::toolkit(tables.data, &tables.notes) }
}

fn read_tables<'a>(reader: &mut Reader, tables: &Tables<'a>, object: &mut CodeObject) -> Result<Kernels<'a>> {
    let mut kernels = read_symbols(reader, tables, object)?;
    read_attributes(reader, tables, &mut kernels, object)
        .context("the cubin's kernel attributes are cut short")?;
    Ok(kernels)
}

fn is_kernel(symbol: &Sym64<LE>) -> bool {
    symbol.st_type() == elf::STT_FUNC && symbol.st_other().0 & ENTRY != 0 && !symbol.is_undefined(LE)
}

fn read_symbols<'a>(
    reader: &mut Reader,
    tables: &Tables<'a>,
    object: &mut CodeObject,
) -> Result<Kernels<'a>> {
    let mut kernels = Kernels::default();
    object.kernels.reserve_exact(tables.symbols.iter().filter(|symbol| is_kernel(symbol)).count());
    for (index, symbol) in tables.symbols.iter().enumerate() {
        let size = symbol.st_size(LE);
        if is_kernel(symbol) {
            kernels.by_symbol.insert(index, object.kernels.len());
            kernels.by_section.insert(symbol.st_shndx(LE).0.into(), object.kernels.len());
            kernels.symbols.push(symbol);
            object.kernels.push(Kernel {
                name: reader.code.names.intern(tables.name(symbol)?),
                code_size: size.try_into().unwrap_or(u32::MAX),
                body: Body::Unknown,
                ..Kernel::default()
            });
        } else if matches!(symbol.st_type(), elf::STT_OBJECT | elf::SymbolType(TEXTURE..=RELOCATABLE_OBJECT))
        {
            let name = tables.name(symbol)?;
            // The block of a kernel's parameters has a name that a person could choose too.
            let is_parameters = name == b"_param" && symbol.st_visibility() == elf::STV_INTERNAL;
            object.variables.push(Variable {
                name: reader.code.names.intern(name),
                // An undefined one is `extern`, and nvcc registers it from the unit that declares it.
                size: (!symbol.is_undefined(LE)).then_some(size),
                generated: is_parameters || generated::by_nvcc(name),
                local: false,
            });
        }
    }
    Ok(kernels)
}

fn read_attributes(
    reader: &mut Reader,
    tables: &Tables,
    kernels: &mut Kernels,
    object: &mut CodeObject,
) -> Option<()> {
    // The register counts come first, since they help to tell a stub.
    for (_, section) in tables.attributes.iter().filter(|(code, _)| kernels.with_code_in(*code).is_none()) {
        attributes::each(section, |attribute| {
            let position = attribute.symbol().and_then(|symbol| kernels.by_symbol.get(symbol.0));
            match (attribute.kind, position.map(|position| &mut object.kernels[position])) {
                (REGISTER_COUNT, Some(kernel)) => kernel.registers = attribute.word(1)?.try_into().ok()?,
                (FRAME_SIZE, Some(kernel)) => kernel.scratch = attribute.word(1)?,
                _ => {}
            }
            Some(())
        })?;
    }
    let mut parameters = Parameters::default();
    for (code, section) in &tables.attributes {
        let Some(position) = kernels.with_code_in(*code) else { continue };
        let (kernel, attributes) =
            (&mut object.kernels[position], KernelAttributes::parse(section, &mut parameters)?);
        kernel.layout = Some(reader.code.layouts.intern(parameters.arguments()));
        kernel.most_threads = attributes.most_threads;
        match suspects::body(kernel, &attributes, tables) {
            Some(body) => kernel.body = body,
            None => kernels.suspects.push(position),
        }
    }
    Some(())
}

/// Only the section headers have these sizes.
fn read_shared_memory(file: &DeviceElf, capability: u32, kernels: &Kernels, object: &mut CodeObject) {
    let is_linked = file.header.e_type(LE) == elf::ET_EXEC;
    let reserved = if is_linked && capability >= FIRST_TO_RESERVE { RESERVED_SHARED_MEMORY } else { 0 };
    let names =
        file.header.section_strings_index(LE, file.data).and_then(|index| file.sections.section(index));
    let names = names.and_then(|section| section.data(LE, file.data)).unwrap_or_default();
    for section in file.sections.iter().filter(|section| section.sh_flags(LE).contains(elf::SHF_WRITE)) {
        if let Some(position) = kernels.with_code_in(section.sh_info(LE))
            && bytes::tail(names, section.sh_name(LE).into())
                .is_some_and(|name| name.starts_with(b".nv.shared."))
        {
            let own = section.sh_size(LE).saturating_sub(reserved);
            object.kernels[position].shared_memory = own.try_into().unwrap_or(u32::MAX);
        }
    }
}
