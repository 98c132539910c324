//! The host's own symbols at the handles.

use std::borrow::Cow;
use std::cell::LazyCell;

use foldhash::{HashMap, HashSet};
use object::read::elf::{Sym, SymbolTable};
use object::{Endianness, SymbolIndex, elf};
use rayon::prelude::*;

use crate::bytes;
use crate::host::Image;
use crate::model::{HostSymbols, Kind, Module, Registration, Runtime};

/// Identical code folding can put thousands of names at one address.
const MOST_ALIASES: usize = 16;
/// So many symbols are worth handing to another thread.
const SYMBOLS_PER_TASK: usize = 1 << 15;
/// nvcc's host symbol for a managed variable lies there, and is a pointer to the data.
const MANAGED_POINTERS: &[u8] = b"__nv_managed_data__";

pub struct Handles(HashSet<u64>);

impl Handles {
    pub fn of(modules: &[Module]) -> Self {
        Self(modules.iter().flat_map(|module| &module.registrations).map(|one| one.handle).collect())
    }

    pub fn contains(&self, address: u64) -> bool {
        self.0.contains(&address)
    }
}

pub struct HostSymbol<'a> {
    pub address: u64,
    pub name: Cow<'a, [u8]>,
    /// A variable's, where the symbol table gives it.
    pub size: Option<u64>,
}

impl HostSymbol<'_> {
    pub fn into_owned<'any>(self) -> HostSymbol<'any> {
        HostSymbol { address: self.address, name: self.name.into_owned().into(), size: self.size }
    }
}

pub fn at_handles<'a>(image: &Image<'a>, handles: &Handles) -> Vec<HostSymbol<'a>> {
    if handles.0.is_empty() {
        return Vec::new();
    }
    if let Some(table) = Table::of(image) {
        let (lowest, highest) =
            handles.0.iter().fold((u64::MAX, 0), |(low, high), one| (low.min(*one), high.max(*one)));
        let is_near = |(_, symbol): &Numbered| {
            !table.is_linked || (lowest..=highest).contains(&symbol.st_value(table.endian))
        };
        let in_task = |(task, symbols): (usize, &'a [_])| {
            let near = (task * SYMBOLS_PER_TASK..).zip(symbols).filter(is_near);
            Vec::from_iter(near.filter_map(|numbered| table.at_handle(numbered, handles)))
        };
        return table
            .symbols
            .symbols()
            .par_chunks(SYMBOLS_PER_TASK)
            .enumerate()
            .flat_map_iter(in_task)
            .collect();
    }
    let mut found = Vec::new();
    image.symbols(
        |address| handles.contains(address),
        |address, name| found.push(HostSymbol { address, name: name.into(), size: None }),
    );
    found
}

/// An ELF symbol table, read in place: a library can have millions of symbols.
struct Table<'t, 'a> {
    image: &'t Image<'a>,
    symbols: &'t SymbolTable<'a, elf::FileHeader64<Endianness>>,
    endian: Endianness,
    is_linked: bool,
}

type Numbered<'s> = (usize, &'s elf::Sym64<Endianness>);

impl<'t, 'a> Table<'t, 'a> {
    /// The full table, or else the dynamic one.
    fn of(image: &'t Image<'a>) -> Option<Self> {
        let object::File::Elf64(file) = &image.file else { return None };
        let full = file.elf_symbol_table();
        let symbols = if full.is_empty() { file.elf_dynamic_symbol_table() } else { full };
        Some(Self { image, symbols, endian: file.endian(), is_linked: image.is_linked() })
    }

    /// The symbol's address and the name of its section, if the address is one of `wanted`.
    fn place(&self, (index, symbol): Numbered, wanted: &HashSet<u64>) -> Option<(u64, &'a [u8])> {
        let value = symbol.st_value(self.endian);
        if self.is_linked && !wanted.contains(&value) {
            return None;
        }
        let section = self.symbols.symbol_section(self.endian, symbol, SymbolIndex(index)).ok()??;
        let section = self.image.sections.get(section.0.checked_sub(1)?)?;
        let address = if self.is_linked { value } else { section.address.wrapping_add(value) };
        wanted.contains(&address).then_some((address, section.name))
    }

    fn name(&self, symbol: &elf::Sym64<Endianness>) -> Option<&'a [u8]> {
        self.symbols.symbol_name(self.endian, symbol).ok()
    }

    fn at_handle(&self, numbered @ (_, symbol): Numbered, handles: &Handles) -> Option<HostSymbol<'a>> {
        let (address, section) = self.place(numbered, &handles.0)?;
        // Linkers put markers such as `__bss_start`, of no size, at whatever comes next.
        let size = Some(symbol.st_size(self.endian)).filter(|size| *size > 0)?;
        let size = match symbol.st_type() {
            elf::STT_OBJECT if section != MANAGED_POINTERS => Some(size),
            elf::STT_OBJECT | elf::STT_FUNC => None,
            _ => return None,
        };
        let name = self.name(symbol)?;
        (!b".$".contains(name.first()?)).then(|| HostSymbol { address, name: name.into(), size })
    }
}

/// The source file of each of the local `functions`. In a symbol table, they follow their file's name.
pub fn source_files<'a>(image: &Image<'a>, functions: &HashSet<u64>) -> HashMap<u64, &'a [u8]> {
    let (mut found, mut source) = (HashMap::default(), None);
    let Some(table) = Table::of(image) else { return found };
    for numbered @ (_, symbol) in table.symbols.iter().enumerate().take_while(|(_, symbol)| symbol.is_local())
    {
        if symbol.st_type() == elf::STT_FILE {
            source = Some(symbol);
        } else if symbol.st_type() == elf::STT_FUNC
            && let Some((address, _)) = table.place(numbered, functions)
        {
            found.extend(source.and_then(|source| table.name(source)).map(|name| (address, name)));
        }
    }
    found
}

pub fn attach<'a>(mut found: Vec<HostSymbol<'a>>, image: &Image, modules: &mut [Module<'a>]) {
    found.sort_by_key(|symbol| symbol.address);
    let is_padded = LazyCell::new(|| has_red_zones(image));
    for module in modules {
        // Clang registers the host's size, and nvcc that of one of its device passes.
        let registers_device_sizes = match module.runtime {
            Runtime::Cuda => true,
            Runtime::Hip | Runtime::OpenMp => false,
        };
        for registration in &mut module.registrations {
            let rest = &found[found.partition_point(|symbol| symbol.address < registration.handle)..];
            let here = rest.iter().take_while(|symbol| symbol.address == registration.handle);
            let aliases = &rest[..here.take(MOST_ALIASES).count()];
            registration.host_symbols = names(aliases, registration);
            if registers_device_sizes && registration.kind == Kind::Variable {
                let other_size = common_size(aliases).filter(|size| Some(*size) != registration.size);
                registration.host_size = other_size.filter(|_| registration.size != Some(0) && !*is_padded);
            }
        }
    }
}

fn names<'a>(aliases: &[HostSymbol<'a>], registration: &Registration) -> HostSymbols<'a> {
    match aliases.len() {
        0 | MOST_ALIASES => HostSymbols::Unknown,
        _ if aliases.iter().any(|symbol| *symbol.name == *registration.name) => HostSymbols::AsRegistered,
        _ => HostSymbols::Others(aliases.iter().map(|symbol| symbol.name.clone()).collect()),
    }
}

fn common_size(aliases: &[HostSymbol]) -> Option<u64> {
    let size = aliases.first()?.size;
    size.filter(|_| aliases.iter().all(|symbol| symbol.size == size))
}

/// The address sanitizers pad each variable, and clang counts the padding in its symbol's size.
fn has_red_zones(image: &Image) -> bool {
    let mut tables = image.sections_named(".strtab").chain(image.sections_named(".dynstr"));
    tables.any(|table| {
        [&b"__asan_init"[..], b"__hwasan_init"].iter().any(|name| bytes::contains(table.bytes, name))
    })
}
