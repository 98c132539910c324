//! The host's own symbols at the handles.

use std::borrow::Cow;
use std::cell::LazyCell;

use foldhash::HashSet;
use object::read::elf::{ElfFile64, Sym};
use object::{SymbolIndex, elf};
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
    if let object::File::Elf64(file) = &image.file {
        return in_elf(image, file, handles);
    }
    let mut found = Vec::new();
    image.symbols(
        |address| handles.contains(address),
        |address, name| found.push(HostSymbol { address, name: name.into(), size: None }),
    );
    found
}

/// A library can have millions of symbols, so the raw table is sifted on all threads.
fn in_elf<'a>(image: &Image<'a>, file: &ElfFile64<'a>, handles: &Handles) -> Vec<HostSymbol<'a>> {
    let (endian, is_linked) = (file.endian(), image.is_linked());
    let full = file.elf_symbol_table();
    let table = if full.is_empty() { file.elf_dynamic_symbol_table() } else { full };
    let at_handle = |(index, symbol): (usize, &elf::Sym64<_>)| {
        let (value, size) = (symbol.st_value(endian), symbol.st_size(endian));
        // Linkers put markers such as `__bss_start`, of no size, at whatever comes next.
        if size == 0 || (is_linked && !handles.contains(value)) {
            return None;
        }
        let section = table.symbol_section(endian, symbol, SymbolIndex(index)).ok()??;
        let section = image.sections.get(section.0.checked_sub(1)?)?;
        let address = if is_linked { value } else { section.address.wrapping_add(value) };
        let size = match symbol.st_type() {
            elf::STT_OBJECT if section.name != MANAGED_POINTERS => Some(size),
            elf::STT_OBJECT | elf::STT_FUNC => None,
            _ => return None,
        };
        let name = handles.contains(address).then(|| table.symbol_name(endian, symbol).ok())??;
        (!b".$".contains(name.first()?)).then(|| HostSymbol { address, name: name.into(), size })
    };
    table.symbols().par_iter().enumerate().with_min_len(SYMBOLS_PER_TASK).filter_map(at_handle).collect()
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
