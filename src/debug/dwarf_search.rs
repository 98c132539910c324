//! Looks for the definitions of some types in one DWARF unit.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use gimli::constants as dw;
use gimli::{AttributeValue, EndianSlice, LittleEndian, UnitHeader, UnitOffset};

use super::Sizes;
use crate::{name, text};

pub type Slice<'d> = EndianSlice<'d, LittleEndian>;
pub type Dwarf<'d> = gimli::Dwarf<Slice<'d>>;
type Unit<'d> = gimli::Unit<Slice<'d>>;
pub type Found = HashMap<String, Sizes>;

const DEEPEST_SCOPE: usize = 64;

pub struct SoughtTypes<'k> {
    keys: &'k HashSet<&'k str>,
    /// The names of those types and of the scopes around them, without template arguments.
    identifiers: HashSet<&'k [u8]>,
}

impl<'k> SoughtTypes<'k> {
    pub fn new(keys: &'k HashSet<&'k str>) -> Self {
        Self { keys, identifiers: keys.iter().flat_map(|key| identifiers(key)).collect() }
    }
}

/// `outer` and `inner` in `outer<a::b>::inner<int>`.
fn identifiers(key: &str) -> impl Iterator<Item = &[u8]> {
    let mut depth = 0usize;
    let divides = move |character| {
        depth = match character {
            '<' => depth + 1,
            '>' => depth.saturating_sub(1),
            _ => depth,
        };
        character == ':' && depth == 0
    };
    key.split(divides).map(|part| super::leading_name(part.as_bytes()))
}

/// Only the namespaces and classes that lie on the way to a wanted type are entered.
pub fn search(dwarf: &Dwarf, header: UnitHeader<Slice>, wanted: &SoughtTypes) -> Result<Found> {
    let unit = dwarf.unit(header)?;
    let skipper = Skipper::new(&unit);
    let (mut found, mut scopes) = (Found::default(), Vec::<&[u8]>::new());
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() && found.len() < wanted.keys.len() {
        let Some(abbreviation) = entries.read_abbreviation()? else {
            scopes.pop();
            continue;
        };
        let tag = abbreviation.tag();
        let is_scope = matches!(
            tag,
            dw::DW_TAG_namespace | dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type
        );
        let mut described = Described::default();
        if is_scope || matches!(tag, dw::DW_TAG_typedef | dw::DW_TAG_enumeration_type | dw::DW_TAG_base_type)
        {
            described = Described::read(&mut entries, abbreviation)?;
        } else {
            entries.skip_attributes(abbreviation.attributes())?;
        }
        let name = match described.name {
            Some(name) => dwarf.attr_string(&unit, name).ok().map(|name| name.slice()),
            None => (tag == dw::DW_TAG_namespace).then_some(name::ANONYMOUS.as_bytes()),
        };
        let name = name.filter(|name| wanted.identifiers.contains(super::leading_name(name)));
        if let Some(name) = name
            && let Some(size) = described.size.or_else(|| unnamed_class_size(&unit, described.alias_of?))
            && let Some(key) = name::type_key(&text::lossy(&[&scopes[..], &[name]].concat().join(&b"::"[..])))
            && wanted.keys.contains(key.as_str())
        {
            found.entry(key).or_default().merge(Sizes::One(size));
        }
        let is_root = matches!(tag, dw::DW_TAG_compile_unit | dw::DW_TAG_type_unit | dw::DW_TAG_partial_unit);
        match name.filter(|_| is_scope && scopes.len() < DEEPEST_SCOPE) {
            _ if is_root || !abbreviation.has_children() => {}
            Some(name) => scopes.push(name),
            None => match unit.entries_raw(Some(skipper.past_children(entries.next_offset())?)) {
                Ok(rest) => entries = rest,
                // The unit ends there.
                Err(_) => break,
            },
        }
    }
    Ok(found)
}

#[derive(Default)]
struct Described<'d> {
    name: Option<AttributeValue<Slice<'d>>>,
    size: Option<u64>,
    alias_of: Option<AttributeValue<Slice<'d>>>,
}

impl<'d> Described<'d> {
    fn read(entries: &mut gimli::EntriesRaw<Slice<'d>>, abbreviation: &gimli::Abbreviation) -> Result<Self> {
        let (mut described, mut is_out_of_line) = (Self::default(), false);
        for specification in abbreviation.attributes() {
            is_out_of_line |= specification.name() == dw::DW_AT_specification;
            match specification.name() {
                dw::DW_AT_name => described.name = Some(entries.read_attribute(*specification)?.value()),
                dw::DW_AT_byte_size => described.size = entries.read_attribute(*specification)?.udata_value(),
                dw::DW_AT_type if abbreviation.tag() == dw::DW_TAG_typedef => {
                    described.alias_of = Some(entries.read_attribute(*specification)?.value())
                }
                _ => entries.skip_attributes(std::slice::from_ref(specification))?,
            }
        }
        // Such a definition stands outside the scope that its name belongs to.
        Ok(if is_out_of_line { Self::default() } else { described })
    }
}

/// `typedef struct { … } name;` gives the class its name in a mangled name too.
fn unnamed_class_size(unit: &Unit, target: AttributeValue<Slice>) -> Option<u64> {
    let AttributeValue::UnitRef(offset) = target else { return None };
    let class = unit.entry(offset).ok().filter(|class| class.attr(dw::DW_AT_name).is_none())?;
    class.attr(dw::DW_AT_byte_size)?.udata_value()
}

/// Passes over entries without reading their attributes. Most kinds of entry have one size.
struct Skipper<'u, 'd> {
    unit: &'u Unit<'d>,
    /// By abbreviation code: that size, and whether it has children.
    shapes: Vec<Option<(usize, bool)>>,
}

impl<'u, 'd> Skipper<'u, 'd> {
    fn new(unit: &'u Unit<'d>) -> Self {
        let shape = |abbreviation: &gimli::Abbreviation| {
            let size: Option<usize> =
                abbreviation.attributes().iter().map(|attribute| attribute.size(&unit.header)).sum();
            Some((size?, abbreviation.has_children()))
        };
        // Codes below 128 take one byte, and compilers give the common entries low ones.
        Self { unit, shapes: (0..128).map(|code| shape(unit.abbreviations.get(code)?)).collect() }
    }

    /// From the first of an entry's children to the entry after them.
    fn past_children(&self, start: UnitOffset) -> gimli::Result<UnitOffset> {
        let bytes = self.unit.header.range_from(start..)?.slice();
        let (mut at, mut depth) = (0, 1usize);
        while let Some(code) = bytes.get(at).filter(|_| depth > 0) {
            match self.shapes.get(usize::from(*code)) {
                _ if *code == 0 => (at, depth) = (at + 1, depth - 1),
                Some(Some((size, has_children))) => {
                    (at, depth) = (at + 1 + size, depth + usize::from(*has_children))
                }
                _ => {
                    let mut entry = self.unit.entries_raw(Some(UnitOffset(start.0 + at)))?;
                    let attributes =
                        entry.read_abbreviation()?.map_or(&[][..], gimli::Abbreviation::attributes);
                    entry.skip_attributes(attributes)?;
                    (at, depth) =
                        (entry.next_offset().0 - start.0, depth.saturating_add_signed(entry.next_depth()));
                }
            }
        }
        Ok(UnitOffset(start.0 + at))
    }
}
