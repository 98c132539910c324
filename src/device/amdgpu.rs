//! AMDGPU code objects, read as ROCm's loader reads them: kernels from the metadata note,
//! variables from the global objects of `.symtab`.

use anyhow::{Context, Result, bail, ensure};
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::body::amd::{Addresses, Bodies};
use super::elf::{DeviceElf, abi_version, flags, os_abi};
use super::{Reader, forget_padded_sizes, generated, metadata};
use crate::gap::{Gap, GapKind};
use crate::gpu::{FEATURES, Processor, Target};
use crate::model::{Body, CodeFormat, CodeObject, Flaw, Form, NameId, Variable};
use crate::text::lossy;

const DESCRIPTOR_SUFFIX: &[u8] = b".kd";

const OS_ABI_HSA: u8 = 64;
/// The code object version that ABI version 0 stands for.
const FIRST_VERSION: u8 = 2;
const METADATA_NOTE: u32 = 32;

/// Where `e_flags` holds two bits for each of [`FEATURES`], and the values that are not "any".
const FEATURE_SHIFTS: [u32; 2] = [10, 8];
const FEATURE_OFF: u32 = 2;
const FEATURE_ON: u32 = 3;
const GENERIC_VERSION_SHIFT: u32 = 24;

pub fn is_for_hsa(data: &[u8]) -> bool {
    os_abi(data) == Some(OS_ABI_HSA)
}

fn version(data: &[u8]) -> Option<u8> {
    abi_version(data).map(|abi_version| abi_version.saturating_add(FIRST_VERSION))
}

/// The target that the ELF header states. Before v4 a header cannot say "any", so its features
/// are left out.
pub fn target(data: &[u8]) -> Option<Target> {
    let flags = flags(data)?;
    let name = Processor::with_elf_value(flags as u8).map(|processor| processor.name.to_owned());
    let mut target = Target::new(&name.unwrap_or_else(|| format!("amdgpu-{:#04x}", flags as u8)));
    for (feature, shift) in FEATURES.into_iter().zip(FEATURE_SHIFTS) {
        if let setting @ (FEATURE_OFF | FEATURE_ON) = flags >> shift & 0b11
            && version(data)? >= 4
        {
            target = target.with_feature(feature, setting == FEATURE_ON);
        }
    }
    Some(target)
}

/// What `.symtab` says about one name.
#[derive(Default, Clone, Copy)]
struct Defined {
    code_size: Option<u32>,
    addresses: Addresses,
    descriptor: bool,
    local_descriptor: bool,
    variable: bool,
}

pub fn read(reader: &mut Reader, data: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
    let file = DeviceElf::parse(data)?;
    file.check_extent()?;
    let version = version(data).unwrap_or(0);
    ensure!(
        is_for_hsa(data),
        "the code object is not built for the HSA runtime (OS ABI {})",
        os_abi(data).unwrap_or(0)
    );
    ensure!(version >= 3, Gap::new(GapKind::Format, "code object v2 is not supported"));
    ensure!(
        !file.symbols.is_empty(),
        "the code object has been stripped of .symtab, where the loader looks for every kernel and variable"
    );
    check_header(reader, &file, object);
    check_relocations(reader, &file, object)?;
    let defined = read_symbols(reader, &file, object)?;
    let is_sanitizers = |symbol| file.name(symbol).is_ok_and(generated::by_address_sanitizer);
    if object.variables.iter().any(|variable| reader.code.is_users(variable))
        && file.symbols.iter().any(is_sanitizers)
    {
        forget_padded_sizes(object);
    }
    read_kernels(reader, &file, object, &defined)?;
    object.has_line_table = file.has_line_table();
    Ok(CodeFormat::Amdgpu { version })
}

fn check_header(reader: &mut Reader, file: &DeviceElf, object: &CodeObject) {
    let Some(stated) = target(file.data) else { return };
    let id = &object.target;
    let other_processor = Processor::named(id.processor()).is_some() && id.processor() != stated.processor();
    let opposite = |feature: &&str| {
        id.feature(feature).zip(stated.feature(feature)).is_some_and(|(one, other)| one != other)
    };
    if other_processor || FEATURES.iter().any(opposite) {
        reader.refuse(object, Flaw::WrongTarget { listed: id.clone(), stated: stated.clone() });
    }
    if stated.is_generic() && flags(file.data).is_some_and(|flags| flags >> GENERIC_VERSION_SHIFT == 0) {
        reader.refuse(object, Flaw::NoGenericVersion);
    }
    if reader.form != Form::DeviceOnly && file.header.e_type(LE) != elf::ET_DYN {
        reader.refuse(object, Flaw::NotSharedObject);
    }
}

/// Nothing links code objects to each other at run time.
fn check_relocations(reader: &mut Reader, file: &DeviceElf, object: &CodeObject) -> Result<()> {
    const NONE: u32 = 0;
    const ABS32_LO: u32 = 1;
    const ABS32_HI: u32 = 2;
    const ABS64: u32 = 3;
    const ABS32: u32 = 6;
    const RELATIVE64: u32 = 13;
    const LOADER_APPLIES: [u32; 6] = [NONE, ABS32_LO, ABS32_HI, ABS64, ABS32, RELATIVE64];
    let is_dynamic = |section: &&super::elf::Section| {
        section.sh_type(LE) == elf::SHT_RELA && section.sh_flags(LE).contains(elf::SHF_ALLOC)
    };
    for section in file.sections.iter().filter(is_dynamic) {
        let symbols = file.sections.symbol_table_by_index(LE, file.data, section.link(LE));
        for entry in file.relocations(section)? {
            if !LOADER_APPLIES.contains(&entry.r_type.0) {
                reader.refuse(object, Flaw::UnsupportedRelocation { number: entry.r_type.0 });
                return Ok(());
            }
            let Some(index) = entry.symbol() else { continue };
            let symbols = symbols.as_ref().map_err(|error| *error)?;
            let symbol = symbols.symbol(index)?;
            if symbol.is_undefined(LE) && symbol.st_type() == elf::STT_NOTYPE && entry.r_addend == 0 {
                reader.refuse(
                    object,
                    Flaw::UndefinedSymbol { name: lossy(symbols.symbol_name(LE, symbol)?).into() },
                );
                return Ok(());
            }
        }
    }
    Ok(())
}

fn read_symbols(reader: &mut Reader, file: &DeviceElf, object: &mut CodeObject) -> Result<Vec<Defined>> {
    let mut defined = vec![Defined::default(); reader.code.names.count()];
    let mut repeated = None;
    for symbol in file.symbols.iter().filter(|symbol| !symbol.is_undefined(LE)) {
        let is_function = symbol.st_type() == elf::STT_FUNC;
        if !is_function && !matches!(symbol.st_type(), elf::STT_OBJECT | elf::STT_COMMON) {
            continue;
        }
        let (name, local) = (file.name(symbol)?, symbol.is_local());
        let kernel = name.strip_suffix(DESCRIPTOR_SUFFIX).filter(|_| !is_function);
        if is_function && local {
            continue;
        }
        let id = reader.code.names.intern(kernel.unwrap_or(name));
        defined.resize(defined.len().max(id as usize + 1), Defined::default());
        let entry = &mut defined[id as usize];
        let seen_before = match (is_function, kernel, local) {
            (true, ..) => {
                entry.addresses.code = symbol.st_value(LE);
                entry.code_size = Some(symbol.st_size(LE).try_into().unwrap_or(u32::MAX));
                false
            }
            (_, Some(_), true) => {
                entry.local_descriptor = true;
                false
            }
            (_, Some(_), false) => {
                entry.addresses.descriptor = symbol.st_value(LE);
                std::mem::replace(&mut entry.descriptor, true)
            }
            (_, None, _) => {
                let (size, generated) = (Some(symbol.st_size(LE)), generated::by_clang(name));
                object.variables.push(Variable { name: id, size, generated, local });
                !local && std::mem::replace(&mut entry.variable, true)
            }
        };
        repeated = repeated.or(seen_before.then_some(name));
    }
    if let Some(name) = repeated {
        reader.refuse(object, Flaw::DuplicateSymbol { name: lossy(name).into() });
    }
    Ok(defined)
}

fn read_kernels(
    reader: &mut Reader,
    file: &DeviceElf,
    object: &mut CodeObject,
    defined: &[Defined],
) -> Result<()> {
    let mut unresolved: Vec<&[u8]> = Vec::new();
    let mut has_metadata = false;
    let mut bodies = Bodies::new(file, object.target.processor());
    let lookup = |id: Option<NameId>| id.and_then(|id| defined.get(id as usize)).copied().unwrap_or_default();
    for section in file.sections.iter() {
        let Some(notes) = section.notes(LE, file.data).context("the code object's notes are corrupt")? else {
            continue;
        };
        for note in notes {
            let note = note.context("the code object's notes are corrupt")?;
            if note.name() != b"AMDGPU" || note.n_type(LE).0 != METADATA_NOTE {
                continue;
            }
            has_metadata = true;
            let code = &mut reader.code;
            metadata::read(note.desc(), code, &mut reader.metadata, |code, mut kernel, symbol| {
                let stem = symbol.strip_suffix(DESCRIPTOR_SUFFIX);
                let descriptor = match stem {
                    Some(stem) if stem == code.names.get(kernel.name) => lookup(Some(kernel.name)),
                    _ => lookup(stem.and_then(|stem| code.names.find(stem))),
                };
                unresolved.extend((!descriptor.descriptor).then_some(symbol));
                kernel.local = descriptor.local_descriptor && !descriptor.descriptor;
                kernel.code_size = descriptor.code_size.unwrap_or(0);
                kernel.body = match (&mut bodies, kernel.layout) {
                    (Some(bodies), Some(layout)) if descriptor.code_size.is_some() => {
                        bodies.of(&kernel, code.layouts.get(layout), descriptor.addresses)
                    }
                    _ => Body::Unknown,
                };
                object.kernels.push(kernel);
            })
            .context("the code object's metadata cannot be read")?;
        }
    }
    if !has_metadata && defined.iter().any(|entry| entry.descriptor) {
        bail!("the code object has kernels but no metadata note to list them");
    }
    if let Some(first) = unresolved.first() {
        reader
            .refuse(object, Flaw::MissingDescriptors { count: unresolved.len(), first: lossy(first).into() });
    }
    Ok(())
}
