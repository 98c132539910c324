//! Looks for the definitions of some types in one DWARF unit.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use gimli::constants as dw;
use gimli::{AttributeValue, UnitOffset};

use super::sources::is_source_file;
use super::units::Described;
use super::{Dwarf, Slice, Unit};
use crate::debug::parameters::{Sizes, leading_name};
use crate::{name, text};

#[derive(Default)]
pub struct Found {
    pub defined: HashMap<String, Definition>,
    pub declared: HashSet<String>,
}

#[derive(Clone, Copy)]
pub struct Definition {
    pub sizes: Sizes,
    pub is_in_header: bool,
}

impl Found {
    pub fn absorb(&mut self, other: &Self) {
        self.declared.extend(other.declared.iter().cloned());
        other.defined.iter().for_each(|(key, definition)| self.define(key.clone(), *definition));
    }

    fn define(&mut self, key: String, definition: Definition) {
        let known = self.defined.entry(key).or_insert(definition);
        known.sizes = known.sizes.merged(definition.sizes);
    }
}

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
    key.split(divides).map(|part| leading_name(part.as_bytes()))
}

/// Only the namespaces and classes that lie on the way to a wanted type are entered.
pub fn search(described: &Described, wanted: &SoughtTypes) -> Result<Found> {
    let (dwarf, unit) = (described.dwarf, described.parse()?);
    let located = std::cell::LazyCell::new(|| described.located());
    let skipper = Skipper::new(&unit);
    let (mut found, mut scopes) = (Found::default(), Vec::<&[u8]>::new());
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() && found.defined.len() < wanted.keys.len() {
        let Some(abbreviation) = entries.read_abbreviation()? else {
            scopes.pop();
            continue;
        };
        let tag = abbreviation.tag();
        let is_scope = matches!(
            tag,
            dw::DW_TAG_namespace | dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type
        );
        let mut attributes = Attributes::default();
        if is_scope || matches!(tag, dw::DW_TAG_typedef | dw::DW_TAG_enumeration_type | dw::DW_TAG_base_type)
        {
            attributes = Attributes::read(&mut entries, abbreviation)?;
        } else {
            entries.skip_attributes(abbreviation.attributes())?;
        }
        let name = match attributes.name {
            Some(name) => dwarf.attr_string(&unit, name).ok().map(|name| name.slice()),
            None => (tag == dw::DW_TAG_namespace).then_some(name::ANONYMOUS.as_bytes()),
        };
        let name = name.filter(|name| wanted.identifiers.contains(leading_name(name)));
        if let Some(name) = name
            && tag != dw::DW_TAG_namespace
            && let Some(key) = name::type_key(&text::lossy(&[&scopes[..], &[name]].concat().join(&b"::"[..])))
            && wanted.keys.contains(key.as_str())
        {
            if let Some(size) = attributes.size.or_else(|| unnamed_class_size(&unit, attributes.alias_of?)) {
                let file =
                    located.as_ref().and_then(|(dwarf, unit)| file_name(dwarf, unit, attributes.file?));
                let is_in_header = file.is_some_and(|file| !is_source_file(file));
                found.define(key, Definition { sizes: Sizes::One(size), is_in_header });
            } else {
                found.declared.insert(key);
            }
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
struct Attributes<'d> {
    name: Option<AttributeValue<Slice<'d>>>,
    size: Option<u64>,
    /// The number of the file that declares it.
    file: Option<u64>,
    alias_of: Option<AttributeValue<Slice<'d>>>,
}

impl<'d> Attributes<'d> {
    fn read(entries: &mut gimli::EntriesRaw<Slice<'d>>, abbreviation: &gimli::Abbreviation) -> Result<Self> {
        let (mut attributes, mut is_out_of_line) = (Self::default(), false);
        for specification in abbreviation.attributes() {
            is_out_of_line |= specification.name() == dw::DW_AT_specification;
            match specification.name() {
                dw::DW_AT_name => attributes.name = Some(entries.read_attribute(*specification)?.value()),
                dw::DW_AT_byte_size => {
                    attributes.size = entries.read_attribute(*specification)?.udata_value()
                }
                dw::DW_AT_decl_file => {
                    attributes.file = entries.read_attribute(*specification)?.udata_value()
                }
                dw::DW_AT_type if abbreviation.tag() == dw::DW_TAG_typedef => {
                    attributes.alias_of = Some(entries.read_attribute(*specification)?.value())
                }
                _ => entries.skip_attributes(std::slice::from_ref(specification))?,
            }
        }
        // Such a definition stands outside the scope that its name belongs to.
        Ok(if is_out_of_line { Self::default() } else { attributes })
    }
}

fn file_name<'d>(dwarf: &Dwarf<'d>, unit: &Unit<'d>, number: u64) -> Option<&'d [u8]> {
    let file = unit.line_program.as_ref()?.header().file(number)?;
    Some(dwarf.attr_string(unit, file.path_name()).ok()?.slice())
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
