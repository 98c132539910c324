//! Finds the device code that a program keeps as plain data, to hand to `cuModuleLoadData` or
//! `hipModuleLoadData`.
//!
//! Nothing points to such code in a way that a reader could follow, so the data is searched for
//! each format's magic. Runtimes and compilers hold the same bytes in order to read or write these
//! formats. A hit therefore counts only if the structure behind it holds, and is otherwise passed
//! over without a word.

use std::ops::Range;
use std::sync::LazyLock;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_LOOS};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use rayon::prelude::*;
use regex::bytes::{Regex, RegexBuilder};

use super::{Entry, MOST_ENTRIES, Stored, bundle, cuda, ptx};
use crate::gap::{Gap, GapKind};
use crate::inflate::Packed;
use crate::model::Runtime;
use crate::{bytes, device};

/// Less than this is not worth another thread.
const SMALLEST_SHARE: usize = 2 << 20;
const MOST_SHARES: usize = 64;
/// In one share. Refuting a header can take as long as reading the file.
const MOST_FALSE_HEADERS: usize = 256;

/// Device code in a host file's data.
pub struct Embedded<'a> {
    pub runtime: Runtime,
    pub bytes: &'a [u8],
    pub stored: Stored<'a>,
}

#[derive(Clone, Copy)]
enum Magic {
    Container,
    Bundle,
    CompressedBundle,
    Elf,
    Ptx,
}

const MAGICS: [(Magic, &[u8]); 5] = [
    (Magic::Container, &cuda::MAGIC),
    (Magic::Bundle, bundle::MAGIC.as_bytes()),
    (Magic::CompressedBundle, bundle::COMPRESSED_MAGIC.as_bytes()),
    (Magic::Elf, b"\x7fELF"),
    (Magic::Ptx, ptx::VERSION.as_bytes()),
];

static ANY_MAGIC: LazyLock<Regex> = LazyLock::new(|| {
    let escaped =
        MAGICS.map(|(_, bytes)| String::from_iter(bytes.iter().map(|byte| format!(r"\x{byte:02x}"))));
    RegexBuilder::new(&escaped.join("|")).unicode(false).build().expect("the pattern is only literals")
});

/// What lies behind a magic.
enum Hit<'a> {
    /// With the place where it ends.
    Code(Embedded<'a>, usize),
    /// Text up to here that starts as PTX does.
    Text(usize),
    /// A header that took work to refute.
    FalseHeader,
    Nothing,
}

/// All the device code in these areas, in their order. What lies within other code is part of it.
pub fn embedded<'a>(areas: &[&'a [u8]]) -> Result<Vec<Embedded<'a>>, Gap> {
    let mut shares: Vec<(&[u8], Range<usize>)> = Vec::new();
    for area in areas {
        let size = SMALLEST_SHARE.max(area.len() / MOST_SHARES);
        shares
            .extend((0..area.len()).step_by(size).map(|start| (*area, start..area.len().min(start + size))));
    }
    let search_share = |(area, share): &(&'a [u8], Range<usize>)| search(area, share.clone());
    let found: Vec<Vec<Embedded>> = if areas.iter().map(|area| area.len()).sum::<usize>() > SMALLEST_SHARE {
        shares.par_iter().map(search_share).collect::<Result<_, Gap>>()?
    } else {
        shares.iter().map(search_share).collect::<Result<_, Gap>>()?
    };
    let mut found: Vec<Embedded> = found.into_iter().flatten().collect();
    // A share that starts in the middle of a fat binary finds the code objects inside it.
    found.dedup_by(|inner, outer| bytes::offset_in(outer.bytes, inner.bytes).is_some());
    Ok(found)
}

/// The code whose magic starts within `share`, though it may end past it.
fn search(area: &[u8], share: Range<usize>) -> Result<Vec<Embedded<'_>>, Gap> {
    let (mut found, mut false_headers) = (Vec::new(), 0);
    let mut next = share.start;
    while let Some((at, magic)) = first_magic(area, next..share.end) {
        next = at + 1;
        match examine(area, at, magic) {
            Hit::Code(code, end) => {
                found.push(code);
                next = end;
            }
            Hit::Text(end) => next = end,
            Hit::FalseHeader => false_headers += 1,
            Hit::Nothing => {}
        }
        if false_headers > MOST_FALSE_HEADERS {
            let cause =
                format!("its data has over {MOST_FALSE_HEADERS} false headers of device code, the limit");
            return Err(Gap::new(GapKind::Limit, cause));
        }
    }
    Ok(found)
}

/// The first that starts within `range`.
fn first_magic(area: &[u8], range: Range<usize>) -> Option<(usize, Magic)> {
    const LONGEST_MAGIC: usize = bundle::MAGIC.len();
    let hit = ANY_MAGIC.find(area.get(range.start..area.len().min(range.end + LONGEST_MAGIC))?)?;
    let (magic, _) = MAGICS.into_iter().find(|(_, bytes)| *bytes == hit.as_bytes())?;
    let at = range.start + hit.start();
    range.contains(&at).then_some((at, magic))
}

fn examine(area: &[u8], at: usize, magic: Magic) -> Hit<'_> {
    let data = &area[at..];
    let (runtime, length) = match magic {
        Magic::Ptx => return examine_text(area, at),
        Magic::Container => (Some(Runtime::Cuda), container_length(data)),
        Magic::Bundle if has_a_plausible_count(data) => (Some(Runtime::Hip), bundle_length(data)),
        Magic::CompressedBundle if bundle::compressed(data).is_ok() => {
            (Some(Runtime::Hip), bundle::compressed_length(data).ok())
        }
        Magic::Bundle | Magic::CompressedBundle => return Hit::Nothing,
        Magic::Elf => (device::runtime_of(data), code_object_length(data)),
    };
    match (runtime, length.and_then(|length| bytes::slice(data, 0, length))) {
        (Some(runtime), Some(bytes)) => {
            Hit::Code(Embedded { runtime, bytes, stored: Stored::FatBinary(bytes) }, at + bytes.len())
        }
        (Some(_), None) => Hit::FalseHeader,
        (None, _) => Hit::Nothing,
    }
}

fn examine_text(area: &[u8], at: usize) -> Hit<'_> {
    let is_a_word = area.get(at + ptx::VERSION.len()).is_some_and(u8::is_ascii_whitespace);
    if !is_a_word {
        return Hit::Nothing;
    }
    // Comments may stand between the two directives, but a search must not follow them for ever.
    const LONGEST_HEADER: usize = 512;
    let target = ptx::target(&area[at..area.len().min(at + LONGEST_HEADER)]);
    let Some((target, extent)) = target.and_then(|target| Some((target, ptx::extent(&area[at..])?))) else {
        return Hit::Nothing;
    };
    let end = at + extent.length;
    if !extent.is_whole || !extent.has_kernel {
        return Hit::Text(end);
    }
    let bytes = &area[at - ptx::banner_length(&area[..at])..end];
    let stored = Stored::Entries(vec![Entry::new(target, Packed::plain(bytes))]);
    Hit::Code(Embedded { runtime: Runtime::Cuda, bytes, stored }, end)
}

/// Its entries must fill it exactly, and one of them be of a known kind.
fn container_length(data: &[u8]) -> Option<u64> {
    let (entries, length) = cuda::entries(data).ok()?;
    entries.iter().any(|entry| entry.unsupported.is_none()).then_some(length)
}

/// Where the magic is only a string, the next string stands in place of the count.
fn has_a_plausible_count(data: &[u8]) -> bool {
    bytes::u64_at(data, bundle::MAGIC.len() as u64)
        .is_some_and(|count| (1..=MOST_ENTRIES as u64).contains(&count))
}

fn bundle_length(data: &[u8]) -> Option<u64> {
    let (entries, length) = bundle::entries(data).ok()?;
    entries.iter().any(|entry| entry.unsupported.is_none()).then_some(length)
}

/// Its tables, segments and sections must all be there.
fn code_object_length(data: &[u8]) -> Option<u64> {
    let (_, object) = device::bare(data)?;
    let header = FileHeader64::<LE>::parse(object).ok()?;
    let sections = header.sections(LE, object).ok().filter(|sections| !sections.is_empty())?;
    // NVIDIA's own types include those for shared and local memory, with sizes but no bytes.
    let mut stored = sections.iter().filter(|section| section.sh_type(LE).0 < SHT_LOOS);
    let is_whole = stored.all(|section| section.data(LE, object).is_ok())
        && header.program_headers(LE, object).ok()?.iter().all(|segment| segment.data(LE, object).is_ok());
    is_whole.then_some(object.len() as u64)
}
