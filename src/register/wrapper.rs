//! Finds the 24-byte wrappers that constructors hand to the runtime: a magic, a version, a
//! pointer to the fat binary, and one more word.

use crate::bytes;
use crate::host::{Image, Role, Section};
use crate::model::Runtime;

const SIZE: usize = 24;
const HIP: &[u8; 4] = b"FPIH";
const KPACK: &[u8; 4] = b"HIPK";
const CUDA: &[u8; 4] = b"\xb1CbF";

#[derive(Debug, Clone, Copy)]
pub struct Wrapper {
    pub address: u64,
    pub runtime: Runtime,
    pub pointee: Pointee,
    /// In a split binary, the module's number in its kpack archives.
    pub archive_index: Option<u32>,
    /// In a CUDA wrapper of version 2, the address of the list of fat binaries linked into it.
    pub prelinked_list: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Pointee {
    At(u64),
    /// The file does not define it; this is the address of the import, or zero.
    Import(u64),
}

impl Pointee {
    pub fn address(self) -> Option<u64> {
        if let Self::At(address) = self { Some(address) } else { None }
    }
}

impl Wrapper {
    /// Whether it holds CUDA code for a device link to use.
    pub fn is_relocatable(&self, image: &Image) -> bool {
        let holds = |section: &Section| {
            self.pointee
                .address()
                .is_some_and(|data| data.wrapping_sub(section.address) < section.bytes.len() as u64)
        };
        self.runtime == Runtime::Cuda
            && image.sections_for(Role::Relocatable).any(|(section, _)| holds(section))
    }

    pub fn is_device_link(&self) -> bool {
        self.prelinked_list.is_some()
    }

    /// Stands in for the wrapper that the device link will add to a table of entries.
    pub fn absent(runtime: Runtime) -> Self {
        Self { address: 0, runtime, pointee: Pointee::Import(0), archive_index: None, prelinked_list: None }
    }

    fn parse(image: &Image, address: u64, stored: &[u8]) -> Option<Self> {
        let (magic, version) = (stored.get(..SIZE)?.first_chunk()?, bytes::u32_at(stored, 4)?);
        let runtime = match (magic, version) {
            (HIP | KPACK, 1) => Runtime::Hip,
            (CUDA, 1 | 2) => Runtime::Cuda,
            _ => return None,
        };
        let (data, last) =
            (image.pointer(address.checked_add(8)?)?, image.pointer(address.checked_add(16)?)?);
        let undefined = data == 0 || image.imports.name_at(data).is_some();
        Some(Self {
            address,
            runtime,
            pointee: if undefined { Pointee::Import(data) } else { Pointee::At(data) },
            archive_index: (magic == KPACK).then_some(last as u32),
            prelinked_list: (version == 2).then_some(last),
        })
    }
}

#[derive(Default)]
pub struct Wrappers {
    /// By address.
    pub sound: Vec<Wrapper>,
    /// The places in a wrapper section that hold something else.
    pub broken: Vec<(Runtime, u64)>,
}

impl Wrappers {
    /// Without a CPU's relocations its wrappers' pointers cannot be read, so there are none.
    pub fn find(image: &Image) -> Self {
        if image.cpu.is_some() { find(image) } else { Self::default() }
    }

    /// Those that lie in `areas` of the file, whatever the sections are called.
    pub fn search(image: &Image, areas: &[&[u8]]) -> Self {
        let mut sound = if image.cpu.is_some() { search(image, areas) } else { Vec::new() };
        sound.sort_by_key(|wrapper| wrapper.address);
        Self { sound, broken: Vec::new() }
    }
}

fn find(image: &Image) -> Wrappers {
    let (mut wrappers, mut broken) = (Vec::new(), Vec::new());
    for (section, runtime) in image.sections_for(Role::Wrappers) {
        let mut at = 0;
        // Linkers and sanitizers pad between wrappers with zeros.
        while let Some(padding) =
            section.bytes.get(at..).and_then(|rest| rest.iter().position(|byte| *byte != 0))
        {
            at += padding / 8 * 8;
            let address = section.address.wrapping_add(at as u64);
            match Wrapper::parse(image, address, &section.bytes[at..]) {
                Some(wrapper) => wrappers.push(wrapper),
                None => broken.extend(runtime.map(|runtime| (runtime, address))),
            }
            at += SIZE;
        }
    }
    if wrappers.is_empty()
        && broken.is_empty()
        && (image.sections.is_empty() || super::calls::imports_a_runtime(image))
    {
        wrappers = search(image, &[image.data]);
    }
    wrappers.sort_by_key(|wrapper| wrapper.address);
    Wrappers { sound: wrappers, broken }
}

/// For a file whose sections have lost their names.
fn search(image: &Image, areas: &[&[u8]]) -> Vec<Wrapper> {
    let mut loaded: Vec<(u64, &[u8])> = image.loaded().filter(|(_, stored)| !stored.is_empty()).collect();
    loaded.sort_by_key(|(_, stored)| stored.as_ptr());
    let parse = |magic: &[u8]| {
        let before = loaded.partition_point(|(_, stored)| stored.as_ptr() <= magic.as_ptr());
        let (base, stored) = loaded[..before].last()?;
        let at = bytes::offset_in(stored, magic)?;
        Wrapper::parse(image, base.wrapping_add(at as u64), &stored[at..])
    };
    let mut wrappers = Vec::new();
    for magic in [HIP, KPACK, CUDA] {
        let finder = memchr::memmem::Finder::new(magic);
        for area in areas {
            wrappers.extend(finder.find_iter(area).filter_map(|at| parse(&area[at..at + magic.len()])));
        }
    }
    // The runtimes themselves hold the magic as a constant, with no pointer behind it.
    wrappers.retain(|wrapper| match wrapper.pointee {
        Pointee::At(data) => wrapper.address % 8 == 0 && image.stored(data).is_some(),
        Pointee::Import(import) => import != 0,
    });
    wrappers
}
