//! The sizes of closures, as clang describes them: classes without a name or a number.
//!
//! Two things tie such a class to a kernel's parameter. A function template that the closure was
//! passed through has it both in its mangled name and as a template parameter, which is exact.
//! Failing that, a function may have one closure alone that the host never calls. That one is the
//! kernel's, or a helper that the kernel's has captured, so it gives the least that the size can be.

use anyhow::Result;
use foldhash::HashMap;
use gimli::constants as dw;
use gimli::{AttributeValue, UnitOffset};

use super::units::Described;
use super::{Slice, Unit};
use crate::debug::parameters::Sizes;
use crate::name::{self, Closure};
use crate::text;

type Entry<'d> = gimli::DebuggingInformationEntry<Slice<'d>>;

/// From an inlined or out-of-line function to its declaration there are two steps at most.
const MOST_STEPS_TO_NAME: usize = 3;

#[derive(Default)]
pub struct Closures {
    by_text: HashMap<String, Sizes>,
    /// By the function that they are in: the size of each one that the host never calls.
    uncalled: HashMap<String, Vec<u64>>,
}

struct UnnamedClass {
    size: u64,
    function: Option<UnitOffset>,
    has_methods: bool,
}

/// What one pass over a unit collects.
#[derive(Default)]
struct Outline {
    classes: HashMap<UnitOffset, UnnamedClass>,
    /// The types that each function template was given, in order.
    template_types: HashMap<UnitOffset, Vec<UnitOffset>>,
}

#[derive(Clone, Copy)]
enum Scope {
    Function(UnitOffset),
    Class(UnitOffset),
    Top,
}

impl Outline {
    fn of(unit: &Unit) -> Result<Self> {
        let (mut outline, mut scopes) = (Self::default(), Vec::new());
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                scopes.pop();
                continue;
            };
            entries.skip_attributes(abbreviation.attributes())?;
            let outer = scopes.last().copied().unwrap_or(Scope::Top);
            let is_named = || abbreviation.attributes().iter().any(|one| one.name() == dw::DW_AT_name);
            let inner = match (abbreviation.tag(), outer) {
                (dw::DW_TAG_subprogram, Scope::Class(class)) => {
                    outline.classes.entry(class).and_modify(|class| class.has_methods = true);
                    Scope::Function(offset)
                }
                (dw::DW_TAG_subprogram, _) => Scope::Function(offset),
                (dw::DW_TAG_class_type, _) if !is_named() => {
                    outline.add_class(&unit.entry(offset)?, outer);
                    Scope::Class(offset)
                }
                (dw::DW_TAG_class_type | dw::DW_TAG_structure_type | dw::DW_TAG_union_type, _) => Scope::Top,
                (dw::DW_TAG_template_type_parameter, Scope::Function(function)) => {
                    let given = reference(&unit.entry(offset)?, dw::DW_AT_type);
                    outline.template_types.entry(function).or_default().extend(given);
                    outer
                }
                _ => outer,
            };
            if abbreviation.has_children() {
                scopes.push(inner);
            }
        }
        Ok(outline)
    }

    fn add_class(&mut self, entry: &Entry, outer: Scope) {
        let function = match outer {
            Scope::Function(function) => Some(function),
            Scope::Class(_) | Scope::Top => None,
        };
        if let Some(size) = entry.attr(dw::DW_AT_byte_size).and_then(gimli::Attribute::udata_value) {
            self.classes.insert(entry.offset(), UnnamedClass { size, function, has_methods: false });
        }
    }
}

impl Closures {
    pub fn of(described: &Described) -> Result<Self> {
        let unit = described.parse()?;
        let Outline { classes, template_types } = Outline::of(&unit)?;
        let mut closures = Self::default();
        for (function, types) in template_types {
            let sizes: Vec<u64> = types.iter().filter_map(|given| Some(classes.get(given)?.size)).collect();
            if !sizes.is_empty()
                && let Some(text) = function_text(described, &unit, function)
                && let arguments = Closure::among_template_arguments(&text)
                && arguments.len() == sizes.len()
            {
                for (closure, size) in arguments.into_iter().zip(sizes) {
                    let known = closures.by_text.entry(closure.text.into()).or_default();
                    *known = known.merged(Sizes::One(size));
                }
            }
        }
        for class in classes.values().filter(|class| !class.has_methods) {
            if let Some(text) = class.function.and_then(|function| function_text(described, &unit, function))
            {
                closures.uncalled.entry(text).or_default().push(class.size);
            }
        }
        Ok(closures)
    }

    pub fn sizes(&self, text: &str, is_alone: bool) -> Option<Sizes> {
        self.by_text.get(text).copied().or_else(
            || match self.uncalled.get(Closure::of(text)?.function)?[..] {
                [size] if is_alone => Some(Sizes::AtLeast(size)),
                _ => None,
            },
        )
    }
}

fn reference(entry: &Entry, attribute: dw::DwAt) -> Option<UnitOffset> {
    match entry.attr_value(attribute)? {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}

/// The function as the demangler prints it; the bare name for `main` and `extern "C"` ones.
fn function_text(described: &Described, unit: &Unit, mut offset: UnitOffset) -> Option<String> {
    for _ in 0..MOST_STEPS_TO_NAME {
        let entry = unit.entry(offset).ok()?;
        if let Some(value) = entry.attr_value(dw::DW_AT_linkage_name).or(entry.attr_value(dw::DW_AT_name)) {
            let symbol = text::lossy(described.dwarf.attr_string(unit, value).ok()?.slice());
            return Some(name::demangle(&symbol).unwrap_or_else(|| symbol.into()));
        }
        offset =
            reference(&entry, dw::DW_AT_specification).or(reference(&entry, dw::DW_AT_abstract_origin))?;
    }
    None
}
