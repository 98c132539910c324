//! Object files that no compiler would make, or none quickly: any names, in any number.

use object::write::{Object, Relocation, StandardSection, Symbol, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope, elf,
};
use rmp::encode;

use super::{containers, fat};

const IMPORTED: &str = "__hip_fatbin";

#[derive(Clone, Default)]
pub struct Module {
    pub registered: Vec<String>,
    /// If empty, the module imports one.
    pub fat_binary: Vec<u8>,
    /// What the host calls the handles of the first names. The others have no symbol.
    pub host_symbols: Vec<String>,
    /// Machine code to run before the first name is registered.
    pub detour: Vec<u8>,
}

/// A module that registers `registered` and has the given kernels on each target.
pub fn module(registered: &[impl AsRef<str>], targets: &[(&str, &[impl AsRef<str>])]) -> Module {
    let entries: Vec<_> =
        targets.iter().map(|(target, kernels)| (target.to_string(), code_object(target, kernels))).collect();
    Module {
        registered: registered.iter().map(|name| name.as_ref().into()).collect(),
        fat_binary: fat::bundle(&entries),
        ..Module::default()
    }
}

/// A module with the same kernels on every side.
pub fn sound(kernels: &[impl AsRef<str>], targets: &[&str]) -> Module {
    module(kernels, &targets.iter().map(|target| (*target, kernels)).collect::<Vec<_>>())
}

fn define(
    object: &mut Object,
    name: &str,
    kind: SymbolKind,
    section: SymbolSection,
    value: u64,
    size: u64,
) -> SymbolId {
    let (name, scope) = (name.into(), SymbolScope::Dynamic);
    object.add_symbol(Symbol {
        name,
        value,
        size,
        kind,
        scope,
        weak: false,
        section,
        flags: SymbolFlags::None,
    })
}

pub fn code_object(target: &str, kernels: &[impl AsRef<str>]) -> Vec<u8> {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let text = object.section_id(StandardSection::Text);
    object.append_section_data(text, &[0; 64], 4);
    let mut metadata = Vec::new();
    encode::write_map_len(&mut metadata, 1).unwrap();
    encode::write_str(&mut metadata, "amdhsa.kernels").unwrap();
    encode::write_array_len(&mut metadata, kernels.len() as u32).unwrap();
    for kernel in kernels.iter().map(AsRef::as_ref) {
        let descriptor = format!("{kernel}.kd");
        define(&mut object, kernel, SymbolKind::Text, SymbolSection::Section(text), 0, 64);
        define(&mut object, &descriptor, SymbolKind::Data, SymbolSection::Section(text), 0, 64);
        encode::write_map_len(&mut metadata, 2).unwrap();
        [".name", kernel, ".symbol", &descriptor]
            .iter()
            .for_each(|text| encode::write_str(&mut metadata, text).unwrap());
    }
    let header = [7, metadata.len() as u32, 32].map(u32::to_le_bytes).concat();
    metadata.resize(metadata.len().next_multiple_of(4), 0);
    let note = object.add_section(vec![], ".note".into(), SectionKind::Note);
    object.append_section_data(note, &[&header, &b"AMDGPU\0\0"[..], &metadata].concat(), 4);
    let mut bytes = object.write().unwrap();
    let table = include_str!("../../src/gpu/processors.txt");
    let row = table
        .lines()
        .filter(|row| row.starts_with("gfx"))
        .map(|row| row.split('|').map(str::trim).collect::<Vec<_>>())
        .find(|row| Some(row[0]) == target.split(':').next());
    // Turns it into a linked AMDGPU code object of version 5.
    bytes[7..9].copy_from_slice(&[64, 3]);
    bytes[16..20].copy_from_slice(&[3, 0, 224, 0]);
    bytes[48..52].copy_from_slice(&[
        row.map_or(0xfe, |row| u8::from_str_radix(row[1], 16).unwrap()),
        0,
        0,
        1,
    ]);
    bytes
}

/// An x86-64 ELF object with a constructor for each module. Equal names share a handle.
pub fn host(modules: &[Module]) -> Vec<u8> {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let [text, strings, data] = [StandardSection::Text, StandardSection::ReadOnlyData, StandardSection::Data]
        .map(|kind| object.section_id(kind));
    let [bundles, wrappers, initializers] = [".hip_fatbin", ".hipFatBinSegment", ".init_array"]
        .map(|name| object.add_section(vec![], name.into(), SectionKind::Data));
    let [open, register] = ["__hipRegisterFatBinary", "__hipRegisterFunction"]
        .map(|name| define(&mut object, name, SymbolKind::Text, SymbolSection::Undefined, 0, 0));
    let place = |object: &mut Object, section, bytes: &[u8], alignment| {
        (object.section_symbol(section), object.append_section_data(section, bytes, alignment))
    };
    let relocate = |object: &mut Object, section, offset, (symbol, addend): (SymbolId, u64), r_type| {
        let addend = addend as i64 - if r_type == elf::R_X86_64_PC32 { 4 } else { 0 };
        object
            .add_relocation(
                section,
                Relocation { offset, symbol, addend, flags: RelocationFlags::Elf { r_type } },
            )
            .unwrap();
    };
    let emit = |object: &mut Object, opcode: &[u8], target| {
        let start = object.append_section_data(text, &[opcode, &[0; 4]].concat(), 1);
        relocate(object, text, start + opcode.len() as u64, target, elf::R_X86_64_PC32);
    };
    let mut handles = std::collections::HashMap::new();
    for module in modules {
        let bundle = if module.fat_binary.is_empty() {
            (define(&mut object, IMPORTED, SymbolKind::Data, SymbolSection::Undefined, 0, 0), 0)
        } else {
            place(&mut object, bundles, &module.fat_binary, 8)
        };
        let wrapper = place(&mut object, wrappers, &[&b"FPIH\x01"[..], &[0; 19]].concat(), 8);
        relocate(&mut object, wrappers, wrapper.1 + 8, bundle, elf::R_X86_64_64);
        let constructor = place(&mut object, text, b"\x53", 1); // push rbx
        emit(&mut object, b"\x48\x8d\x3d", wrapper); // lea rdi
        emit(&mut object, b"\xe8", (open, 0));
        place(&mut object, text, &[b"\x48\x89\xc3", &module.detour[..]].concat(), 1); // mov rbx, rax
        for (index, name) in module.registered.iter().enumerate() {
            let handle = *handles.entry(name).or_insert_with(|| place(&mut object, data, &[0; 8], 8));
            if let Some(symbol) = module.host_symbols.get(index) {
                define(&mut object, symbol, SymbolKind::Data, SymbolSection::Section(data), handle.1, 8);
            }
            let string = place(&mut object, strings, &[name.as_bytes(), b"\0"].concat(), 1);
            emit(&mut object, b"\x48\x89\xdf\x48\x8d\x35", handle); // mov rdi, rbx; lea rsi
            emit(&mut object, b"\x48\x8d\x0d", string); // lea rcx
            emit(&mut object, b"\xe8", (register, 0));
        }
        place(&mut object, text, b"\x5b\xc3", 1); // pop rbx; ret
        let slot = place(&mut object, initializers, &[0; 8], 8);
        relocate(&mut object, initializers, slot.1, constructor, elf::R_X86_64_64);
    }
    object.write().unwrap()
}

/// As `--emit-static-lib` makes it: `device.o` has the fat binary, and `N.o` the Nth module.
pub fn static_library(fat_binary: &[u8], modules: &[Module]) -> Vec<u8> {
    let mut device = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let section = device.add_section(vec![], ".hip_fatbin".into(), SectionKind::ReadOnlyData);
    device.append_section_data(section, fat_binary, 8);
    let index = |place: usize| {
        [&1_u32.to_be_bytes()[..], &(place as u32).to_be_bytes(), IMPORTED.as_bytes(), b"\0"].concat()
    };
    // The member without a name is the index of symbols, and the next starts where it ends.
    let device_place = containers::ar(&[("", &index(0))], false).len();
    let mut members =
        vec![(String::new(), index(device_place)), ("device.o".into(), device.write().unwrap())];
    for (number, module) in modules.iter().enumerate() {
        members.push((format!("{number}.o"), host(std::slice::from_ref(module))));
    }
    containers::ar(&Vec::from_iter(members.iter().map(|(name, bytes)| (&**name, &**bytes))), false)
}

/// `fold<lanes, n>(int*)` for each `n` below `count`.
pub fn instantiations(lanes: usize, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("_Z4foldILi{lanes}ELi{number}EEvPi")).collect()
}
