//! Type sizes from DWARF. A module's own compilation unit is searched first, and only until its
//! types are found; the others are read only for what is left.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use gimli::{EndianSlice, LittleEndian, SectionId, UnitHeader, UnitType};
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};
use rayon::prelude::*;

use super::dwarf_search::{Dwarf, Found, Slice, SoughtTypes, search};
use super::{Request, Sizes};
use crate::host::Image;
use crate::inflate::{Codec, Inflater, Packed};

pub fn is_present(image: &Image) -> bool {
    image.sections_named(".debug_info").next().is_some()
}

/// False if it certainly describes none of the sources whose registering functions are `units`.
pub fn may_cover(image: &Image, units: &HashSet<u64>, inflater: &Inflater) -> Result<bool> {
    opened(image, inflater, |dwarf, headers| {
        let by_name = units_by_name(dwarf, headers)?;
        let has_extension = |name: &[u8], extensions: &[&str]| {
            extensions.iter().any(|extension| name.ends_with(extension.as_bytes()))
        };
        // A link-time optimizer or the offload driver leaves its own name in place of the source's.
        let is_ruled_out = |name: &[u8]| {
            has_extension(name, &[".cc", ".cpp", ".cxx", ".c", ".hip", ".cu"]) && !by_name.contains_key(name)
        };
        let sources = sources(image, units);
        Ok(by_name.keys().any(|name| has_extension(name, &[".hip", ".cu"]))
            || sources.len() < units.len()
            || !sources.values().all(|name| is_ruled_out(name)))
    })
}

pub fn sizes(image: &Image, requests: &[Request], inflater: &Inflater) -> Result<Vec<Sizes>> {
    opened(image, inflater, |dwarf, headers| find(image, dwarf, headers, requests))
}

fn opened<T>(
    image: &Image,
    inflater: &Inflater,
    read: impl for<'d> FnOnce(&Dwarf<'d>, &[UnitHeader<Slice<'d>>]) -> Result<T>,
) -> Result<T> {
    let sections = gimli::DwarfSections::load(|id| load(image, id, inflater).with_context(|| id.name()))?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let mut headers: Vec<UnitHeader<Slice>> = dwarf.units().collect::<gimli::Result<_>>()?;
    headers.extend(dwarf.type_units().collect::<gimli::Result<Vec<_>>>()?);
    read(&dwarf, &headers)
}

fn find(
    image: &Image,
    dwarf: &Dwarf,
    headers: &[UnitHeader<Slice>],
    requests: &[Request],
) -> Result<Vec<Sizes>> {
    let owners = own_units(image, dwarf, headers, &requests.iter().map(|request| request.unit).collect())?;
    let mut asked: BTreeMap<usize, HashSet<&str>> = BTreeMap::new();
    for request in requests {
        if let Some(unit) = owners.get(&request.unit) {
            asked.entry(*unit).or_default().insert(&request.key);
        }
    }
    let own = asked
        .par_iter()
        .map(|(unit, keys)| Ok((*unit, search(dwarf, headers[*unit], &SoughtTypes::new(keys))?)));
    let own: HashMap<usize, Found> = in_order(own)?.into_iter().collect();
    let in_own_unit = |request: &Request| own.get(owners.get(&request.unit)?)?.get(&request.key).copied();
    let open = requests.iter().filter(|request| in_own_unit(request).is_none() && !request.is_private());
    let open: HashSet<&str> = open.map(|request| request.key.as_str()).collect();
    let mut anywhere = Found::default();
    if !open.is_empty() {
        let wanted = SoughtTypes::new(&open);
        for found in in_order(headers.par_iter().map(|header| search(dwarf, *header, &wanted)))? {
            found.into_iter().for_each(|(key, sizes)| anywhere.entry(key).or_default().merge(sizes));
        }
    }
    let size =
        |request| in_own_unit(request).or_else(|| anywhere.get(&request.key).copied()).unwrap_or_default();
    Ok(requests.iter().map(size).collect())
}

fn load<'a>(image: &Image<'a>, id: SectionId, inflater: &Inflater) -> Result<Cow<'a, [u8]>> {
    use SectionId::{
        DebugAbbrev, DebugAddr, DebugInfo, DebugLine, DebugLineStr, DebugRanges, DebugRngLists, DebugStr,
        DebugStrOffsets, DebugTypes,
    };
    let needed = [
        DebugAbbrev,
        DebugAddr,
        DebugInfo,
        DebugLine,
        DebugLineStr,
        DebugRanges,
        DebugRngLists,
        DebugStr,
        DebugStrOffsets,
        DebugTypes,
    ];
    let mut joined = Cow::Borrowed(&[][..]);
    // In an object file each type unit has a section of its own.
    for section in
        image.file.sections().filter(|section| needed.contains(&id) && section.name() == Ok(id.name()))
    {
        let stored = section.compressed_data()?;
        let mut bytes = match stored.format {
            CompressionFormat::None => Cow::Borrowed(stored.data),
            format => {
                let codec = if format == CompressionFormat::Zlib { Codec::Zlib } else { Codec::Zstd };
                inflater
                    .with(
                        Packed { bytes: stored.data, packing: Some((codec, stored.uncompressed_size)) },
                        <[u8]>::to_vec,
                    )?
                    .into()
            }
        };
        if !image.is_linked() {
            bytes = image.relocate(section.index(), bytes.into_owned()).into();
        }
        if joined.is_empty() { joined = bytes } else { joined.to_mut().extend_from_slice(&bytes) }
    }
    Ok(joined)
}

/// The error is that of the first unit, not of the thread that failed first.
fn in_order<T: Send>(results: impl ParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.collect::<Vec<Result<T>>>().into_iter().collect()
}

fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or_default()
}

fn units_by_name<'d>(
    dwarf: &Dwarf<'d>,
    headers: &[UnitHeader<Slice<'d>>],
) -> Result<HashMap<&'d [u8], Vec<usize>>> {
    let compiled =
        headers.par_iter().enumerate().filter(|(_, header)| header.type_() == UnitType::Compilation);
    let named = compiled
        .map(|(index, header)| Ok((dwarf.unit(*header)?.name.map_or(&[][..], |name| name.slice()), index)));
    let mut by_name: HashMap<&[u8], Vec<usize>> = HashMap::default();
    for (name, index) in in_order(named)? {
        by_name.entry(base_name(name)).or_default().push(index);
    }
    Ok(by_name)
}

/// The source file of each function: in a symbol table, local symbols follow their file's name.
fn sources<'a>(image: &Image<'a>, functions: &HashSet<u64>) -> HashMap<u64, &'a [u8]> {
    let (mut found, mut source) = (HashMap::default(), None);
    for symbol in image.file.symbols().take_while(ObjectSymbol::is_local) {
        if symbol.kind() == SymbolKind::File {
            source = Some(symbol);
        } else if let Some(address) =
            image.symbol_address(&symbol).filter(|address| functions.contains(address))
        {
            found.extend(
                source
                    .as_ref()
                    .and_then(|source| source.name_bytes().ok())
                    .map(|name| (address, base_name(name))),
            );
        }
    }
    found
}

/// No debug info covers a module's constructor. Its unit is the one of its source file's name,
/// and among several of that name the one whose code it follows.
fn own_units(
    image: &Image,
    dwarf: &Dwarf,
    headers: &[UnitHeader<Slice>],
    functions: &HashSet<u64>,
) -> Result<HashMap<u64, usize>> {
    let by_name = units_by_name(dwarf, headers)?;
    if let ([only], false) = (&Vec::from_iter(by_name.values().flatten())[..], image.is_linked()) {
        return Ok(functions.iter().map(|function| (*function, **only)).collect());
    }
    let owner = |(address, source): (u64, &[u8])| match &by_name.get(source)?[..] {
        [only] => Some((address, *only)),
        several => {
            let gaps = several.iter().filter_map(|unit| Some((gap(dwarf, headers[*unit], address)?, *unit)));
            gaps.min().map(|(_, unit)| (address, unit))
        }
    };
    Ok(sources(image, functions).into_iter().filter_map(owner).collect())
}

/// How far `address` lies behind the unit's code.
fn gap(dwarf: &Dwarf, header: UnitHeader<Slice>, address: u64) -> Option<u64> {
    let mut ranges = dwarf.unit_ranges(&dwarf.unit(header).ok()?).ok()?;
    std::iter::from_fn(|| ranges.next().ok().flatten())
        .filter_map(|range| address.checked_sub(range.end))
        .min()
}
