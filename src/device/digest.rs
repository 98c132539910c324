//! Tells whether two copies of a kernel come from different source.
//!
//! Equal source does not give equal bytes: the addresses of variables and functions depend on what
//! else a module holds, and so may the choice of instructions. A digest leaves those out. Where the
//! two cannot be told apart, it calls the copies alike. Functions that a kernel calls are not read.

mod sass;

use std::hash::{BuildHasher, Hash, Hasher};

use anyhow::Result;
use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use memchr::memmem;
use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, SymbolIndex, elf};

use super::body::sass::FIRST_WIDE;
use super::elf::{DeviceElf, machine};
use crate::bytes;
use crate::gpu::Target;

pub enum Digest {
    Amdgpu { compiler: u64, code: u64 },
    Sass(sass::Profile),
    Ptx(u64),
}

impl Digest {
    /// For two copies that were built for one target.
    pub fn differs_from(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Amdgpu { compiler, code },
                Self::Amdgpu { compiler: other_compiler, code: other_code },
            ) => compiler == other_compiler && code != other_code,
            (Self::Sass(one), Self::Sass(other)) => one.differs_from(other),
            (Self::Ptx(one), Self::Ptx(other)) => one != other,
            _ => false,
        }
    }
}

/// Kernels whose code cannot be found or is in another form are left out.
pub fn of_kernels<'n>(
    data: &[u8],
    target: &Target,
    wanted: &HashSet<&'n [u8]>,
) -> Result<HashMap<&'n [u8], Digest>> {
    match (machine(data), target.capability()) {
        (None, Some(capability)) if capability.ptx => Ok(in_ptx(data, wanted)),
        (Some(elf::EM_CUDA), Some(capability)) if capability.number >= FIRST_WIDE => {
            in_elf(data, wanted, |_, code| Digest::Sass(sass::Profile::of(code)))
        }
        (Some(elf::EM_AMDGPU), None) => {
            in_elf(data, wanted, |compiler, code| Digest::Amdgpu { compiler, code: amdgpu(code) })
        }
        _ => Ok(HashMap::default()),
    }
}

fn hashed(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// `digest` takes a hash of the compiler's version, and a kernel's code.
fn in_elf<'n>(
    data: &[u8],
    wanted: &HashSet<&'n [u8]>,
    digest: impl Fn(u64, &[u8]) -> Digest,
) -> Result<HashMap<&'n [u8], Digest>> {
    let file = DeviceElf::parse(data)?;
    file.check_extent()?;
    let compiler = hashed(file.section(".comment").and_then(|(_, section)| section.data(LE, data).ok()));
    let of_symbol = |(index, symbol): (SymbolIndex, &elf::Sym64<LE>)| {
        let name = wanted.get(file.name(symbol).ok()?)?;
        let section = file.sections.section(file.symbols.symbol_section(LE, symbol, index).ok()??).ok()?;
        let start = symbol.st_value(LE).checked_sub(section.sh_addr(LE))?;
        Some((
            *name,
            digest(compiler, bytes::slice(section.data(LE, data).ok()?, start, symbol.st_size(LE))?),
        ))
    };
    let functions = file.symbols.enumerate().filter(|(_, symbol)| symbol.st_type() == elf::STT_FUNC);
    Ok(functions.filter_map(of_symbol).collect())
}

/// AMD's code forms an address by adding literals to the program counter. Those are left out.
fn amdgpu(code: &[u8]) -> u64 {
    /// `s_getpc_b64` on GFX9, GFX10 and later, without the register that it writes.
    const GET_PC: [u32; 3] = [0xbe80_1c00, 0xbe80_1f00, 0xbe80_4700];
    const DESTINATION: u32 = 0x007f_0000;
    /// The additions follow within so many words.
    const REACH: usize = 6;
    const SCALAR_OPERATION: u32 = 0b10;
    const LITERAL: u8 = 0xff;
    const WIDE_LITERAL: u8 = 0xfe;
    let mut hasher = FixedState::default().build_hasher();
    let mut words = code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    let mut reach = 0usize;
    while let Some(word) = words.next() {
        hasher.write_u32(word);
        if GET_PC.contains(&(word & !DESTINATION)) {
            reach = REACH;
        } else if reach > 0 {
            reach -= 1;
            let [_, second_operand, ..] = word.to_le_bytes();
            match (word >> 30, second_operand) {
                (SCALAR_OPERATION, LITERAL) => drop(words.next()),
                (SCALAR_OPERATION, WIDE_LITERAL) => drop(words.nth(1)),
                _ => {}
            }
        }
    }
    hasher.finish()
}

fn in_ptx<'n>(text: &[u8], wanted: &HashSet<&'n [u8]>) -> HashMap<&'n [u8], Digest> {
    const ENTRY: &[u8] = b".entry ";
    let starts: Vec<usize> = memmem::find_iter(text, ENTRY).map(|at| at + ENTRY.len()).collect();
    let ends = starts.iter().copied().skip(1).chain([text.len()]);
    let of_entry = |(start, end): (&usize, usize)| {
        let entry = &text[*start..end];
        let name = wanted.get(entry[..memchr::memchr(b'(', entry)?].trim_ascii())?;
        // Compilers indent what is inside a function, so this brace is the last of the body.
        let body = entry.get(memchr::memchr(b'{', entry)?..memmem::find(entry, b"\n}")?)?;
        Some((*name, Digest::Ptx(ptx(body))))
    };
    starts.iter().zip(ends).filter_map(of_entry).collect()
}

/// The statements without comments, line information, and the names of labels, strings and
/// functions, which are numbered or hashed for each module.
fn ptx(body: &[u8]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for line in body.split(|byte| *byte == b'\n') {
        let line = line[..memmem::find(line, b"//").unwrap_or(line.len())].trim_ascii();
        let is_line_information =
            line.strip_prefix(b".loc").is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_whitespace));
        if is_line_information || line.ends_with(b":") {
            continue;
        }
        let words = line.split(|byte| byte.is_ascii_whitespace() || b",;[]()+".contains(byte));
        for word in words.filter(|word| !word.is_empty()) {
            let parameter = memmem::rfind(word, b"_param_").map(|at| &word[at..]);
            let is_name = word.starts_with(b"_") || word.starts_with(b"$") || word.starts_with(b"prototype_");
            if let Some(kept) = parameter.or((!is_name).then_some(word)) {
                kept.hash(&mut hasher);
            }
        }
    }
    hasher.finish()
}
