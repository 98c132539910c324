//! The attributes in `.nv.info`, which is about all functions, and in each `.nv.info.FUNCTION`.

use object::SymbolIndex;

use crate::bytes;
use crate::device::thread_count;
use crate::model::Argument;

const MOST_THREADS: u8 = 0x05;
pub const PARAMETER_BANK: u8 = 0x0a;
pub const EXTERNAL_FUNCTIONS: u8 = 0x0f;
const REQUIRED_THREADS: u8 = 0x10;
pub const FRAME_SIZE: u8 = 0x11;
const PARAMETER: u8 = 0x17;
pub const EXIT_OFFSETS: u8 = 0x1c;
pub const REGISTER_COUNT: u8 = 0x2f;
pub const API_VERSION: u8 = 0x37;
/// For kernels with more than 4 KiB of parameters.
const LARGE_PARAMETER: u8 = 0x45;
const EXTERNAL_CALL_OFFSETS: u8 = 0x46;

/// The formats before this one keep their value in the header.
const WITH_LENGTH: u8 = 4;
const HEADER_SIZE: usize = 4;

#[derive(Clone, Copy)]
pub struct Attribute<'a> {
    pub kind: u8,
    value: &'a [u8],
}

impl<'a> Attribute<'a> {
    /// Each is a format, a kind and 16 bits, which may be the length of a value that follows.
    #[inline]
    pub fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let (&[format, kind, low, high], mut after) = rest.split_first_chunk()?;
        let length = if format == WITH_LENGTH { u16::from_le_bytes([low, high]) } else { 0 };
        let value = after.split_off(..usize::from(length))?;
        *rest = after;
        Some(Self { kind, value })
    }

    /// From its header alone. `None` if that is no attribute's.
    pub fn size(header: &[u8]) -> Option<usize> {
        match *header.first_chunk()? {
            [WITH_LENGTH, _, low, high] => Some(HEADER_SIZE + usize::from(u16::from_le_bytes([low, high]))),
            [1..WITH_LENGTH, ..] => Some(HEADER_SIZE),
            _ => None,
        }
    }

    pub fn word(self, index: u64) -> Option<u32> {
        bytes::u32_at(self.value, 4 * index)
    }

    pub fn words(self) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator {
        self.value.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
    }

    /// What it is about, for the kinds that start with a symbol.
    pub fn symbol(self) -> Option<SymbolIndex> {
        self.word(0).map(|index| SymbolIndex(index as usize))
    }
}

/// `None` if a section is cut short, or `found` says so.
pub fn each<'a>(mut section: &'a [u8], mut found: impl FnMut(Attribute<'a>) -> Option<()>) -> Option<()> {
    while section.len() >= HEADER_SIZE {
        found(Attribute::take(&mut section)?)?;
    }
    Some(())
}

/// What a kernel's own section says, apart from its parameters.
#[derive(Default)]
pub struct KernelAttributes<'a> {
    pub most_threads: u16,
    pub exits: usize,
    pub external_calls: usize,
    /// Offsets in its code.
    pub last_exit: Option<u32>,
    pub last_external_call: Option<u32>,
    external_functions: Option<Attribute<'a>>,
}

impl<'a> KernelAttributes<'a> {
    /// Puts the parameters in `parameters`, in the order of the source.
    pub fn parse(section: &'a [u8], parameters: &mut Parameters) -> Option<Self> {
        let mut found = Self::default();
        parameters.numbered.clear();
        each(section, |attribute| {
            let ordinal = || bytes::u16_at(attribute.value, 4);
            match attribute.kind {
                PARAMETER => {
                    parameters.numbered.push((ordinal()?, attribute.word(2)? >> PARAMETER_SIZE_SHIFT))
                }
                LARGE_PARAMETER => {
                    parameters.numbered.push((ordinal()?, bytes::u16_at(attribute.value, 8)?.into()))
                }
                MOST_THREADS | REQUIRED_THREADS if !attribute.value.is_empty() => {
                    found.most_threads = thread_count(attribute.words().map(u64::from));
                }
                EXIT_OFFSETS => {
                    (found.exits, found.last_exit) = (attribute.words().len(), attribute.words().max())
                }
                EXTERNAL_CALL_OFFSETS => {
                    (found.external_calls, found.last_external_call) =
                        (attribute.words().len(), attribute.words().max())
                }
                EXTERNAL_FUNCTIONS => found.external_functions = Some(attribute),
                _ => {}
            }
            Some(())
        })?;
        Some(found)
    }

    pub fn external_functions(&self) -> impl Iterator<Item = SymbolIndex> {
        self.external_functions
            .into_iter()
            .flat_map(Attribute::words)
            .map(|index| SymbolIndex(index as usize))
    }
}

/// The bits below a parameter's size hold its alignment and address space.
const PARAMETER_SIZE_SHIFT: u32 = 18;

/// One kernel's parameters at a time, so that the lists are allocated once.
#[derive(Default)]
pub struct Parameters {
    /// Each one's position and size.
    numbered: Vec<(u16, u32)>,
    arguments: Vec<Argument>,
}

impl Parameters {
    pub fn arguments(&mut self) -> &[Argument] {
        self.numbered.sort_unstable();
        self.arguments.clear();
        self.arguments.extend(self.numbered.iter().map(|(_, size)| Argument { offset: None, size: *size }));
        &self.arguments
    }
}
