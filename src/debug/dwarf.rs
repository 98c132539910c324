//! Type sizes from DWARF. A module's own compilation unit is searched first, and only until its
//! types are found; the others are read only for what is left.

use std::borrow::Cow;

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use gimli::constants as dw;
use gimli::{AttributeValue, EndianSlice, LittleEndian, SectionId, UnitHeader, UnitType};
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol, SymbolKind};
use rayon::prelude::*;

use super::{Request, Sizes};
use crate::host::Image;
use crate::inflate::{Block, Codec, Inflater};
use crate::{name, text};

type Slice<'d> = EndianSlice<'d, LittleEndian>;
type Dwarf<'d> = gimli::Dwarf<Slice<'d>>;
type Unit<'d> = gimli::Unit<Slice<'d>>;
type Found = HashMap<String, Sizes>;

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
    let mut asked: HashMap<usize, HashSet<&str>> = HashMap::default();
    for request in requests {
        if let Some(unit) = owners.get(&request.unit) {
            asked.entry(*unit).or_default().insert(&request.key);
        }
    }
    let own =
        asked.par_iter().map(|(unit, keys)| Ok((*unit, search(dwarf, headers[*unit], &Wanted::new(keys))?)));
    let own: HashMap<usize, Found> = own.collect::<Result<_>>()?;
    let in_own_unit = |request: &Request| own.get(owners.get(&request.unit)?)?.get(&request.key).copied();
    let open = requests.iter().filter(|request| in_own_unit(request).is_none() && !request.is_private());
    let open: HashSet<&str> = open.map(|request| request.key.as_str()).collect();
    let mut anywhere = Found::default();
    if !open.is_empty() {
        let wanted = Wanted::new(&open);
        for found in headers
            .par_iter()
            .map(|header| search(dwarf, *header, &wanted))
            .collect::<Result<Vec<Found>>>()?
        {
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
                        Block { bytes: stored.data, packing: Some((codec, stored.uncompressed_size)) },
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
    for (name, index) in named.collect::<Result<Vec<_>>>()? {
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

struct Wanted<'k> {
    keys: &'k HashSet<&'k str>,
    /// Their own names, without scopes and arguments.
    identifiers: HashSet<&'k [u8]>,
}

impl<'k> Wanted<'k> {
    fn new(keys: &'k HashSet<&'k str>) -> Self {
        Self { keys, identifiers: keys.iter().map(|key| own_name(key)).collect() }
    }
}

/// `inner` in `outer<a::b>::inner<int>`.
fn own_name(key: &str) -> &[u8] {
    let (mut depth, mut start) = (0usize, 0);
    for (at, character) in key.char_indices() {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            ':' if depth == 0 => start = at + 1,
            _ => {}
        }
    }
    super::leading_name(&key.as_bytes()[start..])
}

/// A namespace or class around the entry being read.
struct Scope<'d> {
    depth: isize,
    name: Option<AttributeValue<Slice<'d>>>,
    is_namespace: bool,
}

fn search(dwarf: &Dwarf, header: UnitHeader<Slice>, wanted: &Wanted) -> Result<Found> {
    let unit = dwarf.unit(header)?;
    let mut entries = unit.entries_raw(None)?;
    let (mut found, mut scopes) = (Found::default(), Vec::<Scope>::new());
    while !entries.is_empty() && found.len() < wanted.keys.len() {
        let depth = entries.next_depth();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let tag = abbreviation.tag();
        let is_class =
            matches!(tag, dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type);
        let is_scope = is_class || tag == dw::DW_TAG_namespace;
        while scopes.pop_if(|scope| scope.depth >= depth).is_some() {}
        // Anything deeper lies in a function, or in something else that gives no name.
        let is_named_place = depth == scopes.len() as isize + 1;
        if !is_named_place
            || !(is_scope
                || matches!(tag, dw::DW_TAG_typedef | dw::DW_TAG_enumeration_type | dw::DW_TAG_base_type))
        {
            entries.skip_attributes(abbreviation.attributes())?;
            continue;
        }
        let (mut name, mut size, mut target) = (None, None, None);
        for specification in abbreviation.attributes() {
            match specification.name() {
                dw::DW_AT_name => name = Some(entries.read_attribute(*specification)?.value()),
                dw::DW_AT_byte_size => size = entries.read_attribute(*specification)?.udata_value(),
                dw::DW_AT_type if tag == dw::DW_TAG_typedef => {
                    target = Some(entries.read_attribute(*specification)?.value())
                }
                _ => entries.skip_attributes(std::slice::from_ref(specification))?,
            }
        }
        // Such a definition stands outside the scope that its name belongs to.
        let name = name.filter(|_| {
            abbreviation.attributes().iter().all(|attribute| attribute.name() != dw::DW_AT_specification)
        });
        if (size.is_some() || target.is_some())
            && let Some(own) = name.and_then(|name| dwarf.attr_string(&unit, name).ok())
            && wanted.identifiers.contains(super::leading_name(&own))
            && let Some(key) =
                qualified(dwarf, &unit, &scopes, &own).filter(|key| wanted.keys.contains(key.as_str()))
            && let Some(size) = size.or_else(|| unnamed_class_size(&unit, target?))
        {
            found.entry(key).or_default().merge(Sizes::One(size));
        }
        if is_scope && abbreviation.has_children() {
            scopes.push(Scope { depth, name, is_namespace: !is_class });
        }
    }
    Ok(found)
}

fn qualified(dwarf: &Dwarf, unit: &Unit, scopes: &[Scope], own: &[u8]) -> Option<String> {
    let mut text = String::new();
    for scope in scopes {
        match scope.name {
            Some(name) => text.push_str(&text::lossy(&dwarf.attr_string(unit, name).ok()?)),
            None => text.push_str(scope.is_namespace.then_some("(anonymous namespace)")?),
        }
        text.push_str("::");
    }
    name::type_key(&(text + &text::lossy(own)))
}

/// `typedef struct { … } name;` gives the class its name in a mangled name too.
fn unnamed_class_size(unit: &Unit, target: AttributeValue<Slice>) -> Option<u64> {
    let AttributeValue::UnitRef(offset) = target else { return None };
    let class = unit.entry(offset).ok().filter(|class| class.attr(dw::DW_AT_name).is_none())?;
    class.attr(dw::DW_AT_byte_size)?.udata_value()
}
