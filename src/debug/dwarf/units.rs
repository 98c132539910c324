//! The units of a binary's DWARF as one list, whichever files they lie in.

use anyhow::Result;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use gimli::constants as dw;
use gimli::{AttributeValue, DwoId, UnitHeader, UnitOffset, UnitType};
use indexmap::IndexSet;
use rayon::prelude::*;

use super::{Dwarf, Slice, Unit, in_order};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnitKind {
    Source,
    /// What dwz has taken out of several units, which import it.
    Partial,
    /// One type, to which units refer by its signature.
    Type {
        signature: u64,
    },
}

/// Where a unit starts, as an import gives it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Start {
    InMainFile(usize),
    InSharedFile(usize),
}

#[derive(Clone)]
pub struct Described<'d> {
    pub dwarf: &'d Dwarf<'d>,
    pub header: UnitHeader<Slice<'d>>,
    pub kind: UnitKind,
    /// Its source's path.
    pub name: &'d [u8],
    pub is_c: bool,
    pub split: Option<Split<'d>>,
    /// What has stayed in the binary of a split unit: its addresses and its line table.
    pub skeleton: Option<(&'d Dwarf<'d>, UnitHeader<Slice<'d>>)>,
    imports: Vec<Start>,
}

/// What ties the two halves of a split unit together.
#[derive(Clone, Copy)]
pub struct Split<'d> {
    pub id: DwoId,
    /// Where the compiler ran, and the file that it wrote from there.
    pub folder: &'d [u8],
    pub file: &'d [u8],
}

pub fn describe_all<'d>(dwarf: &'d Dwarf<'d>) -> Result<Vec<Described<'d>>> {
    let mut headers: Vec<UnitHeader<Slice>> = dwarf.units().collect::<gimli::Result<_>>()?;
    headers.extend(dwarf.type_units().collect::<gimli::Result<Vec<_>>>()?);
    in_order(headers.into_par_iter().map(|header| Described::read(dwarf, header)))
}

impl<'d> Described<'d> {
    fn read(dwarf: &'d Dwarf<'d>, header: UnitHeader<Slice<'d>>) -> Result<Self> {
        let unit = dwarf.unit(header)?;
        let root = unit.entry(header.root_offset())?;
        let kind = match header.type_() {
            UnitType::Type { type_signature, .. } | UnitType::SplitType { type_signature, .. } => {
                UnitKind::Type { signature: type_signature.0 }
            }
            _ if root.tag() == dw::DW_TAG_partial_unit => UnitKind::Partial,
            _ => UnitKind::Source,
        };
        let is_c = matches!(
            root.attr_value(dw::DW_AT_language),
            Some(AttributeValue::Language(
                dw::DW_LANG_C | dw::DW_LANG_C89 | dw::DW_LANG_C99 | dw::DW_LANG_C11 | dw::DW_LANG_C17
            ))
        );
        let bytes = |text: Option<Slice<'d>>| text.map_or(&[][..], |text| text.slice());
        let file = unit.dwo_name()?.and_then(|name| dwarf.attr_string(&unit, name).ok());
        let split = unit.dwo_id.map(|id| Split { id, folder: bytes(unit.comp_dir), file: bytes(file) });
        let (name, imports) = (bytes(unit.name), imports(&unit)?);
        Ok(Self { dwarf, header, kind, name, is_c, split, skeleton: None, imports })
    }

    pub fn parse(&self) -> gimli::Result<Unit<'d>> {
        self.dwarf.unit(self.header)
    }

    /// The half that has the addresses and the line table.
    pub fn located(&self) -> Option<(&'d Dwarf<'d>, Unit<'d>)> {
        let (dwarf, header) = self.skeleton.unwrap_or((self.dwarf, self.header));
        Some((dwarf, dwarf.unit(header).ok()?))
    }

    pub fn bytes(&self) -> &'d [u8] {
        self.header.range_from(self.header.root_offset()..).map_or(&[], |entries| entries.slice())
    }

    fn root(&self) -> usize {
        let UnitOffset(within) = self.header.root_offset();
        self.header.offset().0 + within
    }
}

/// dwz puts a unit's imports before all of its other children.
fn imports(unit: &Unit) -> Result<Vec<Start>> {
    let mut entries = unit.entries();
    entries.next_dfs()?;
    let mut found = Vec::new();
    while let Some(entry) = entries.next_dfs()?.filter(|entry| entry.tag() == dw::DW_TAG_imported_unit) {
        match entry.attr_value(dw::DW_AT_import) {
            Some(AttributeValue::DebugInfoRef(offset)) => found.push(Start::InMainFile(offset.0)),
            Some(AttributeValue::DebugInfoRefSup(offset)) => found.push(Start::InSharedFile(offset.0)),
            _ => {}
        }
    }
    Ok(found)
}

pub struct Units<'d> {
    pub all: Vec<Described<'d>>,
    partial_units: HashMap<Start, usize>,
}

impl<'d> Units<'d> {
    /// `shared` are the units of the file that dwz made for several binaries.
    pub fn new(mut all: Vec<Described<'d>>, shared: Vec<Described<'d>>) -> Self {
        let in_main_file = all.iter().enumerate().filter(|(_, unit)| unit.kind == UnitKind::Partial);
        let mut partial_units: HashMap<Start, usize> =
            in_main_file.map(|(index, unit)| (Start::InMainFile(unit.root()), index)).collect();
        for mut unit in shared {
            // To a unit there, the shared file is the main one.
            for import in &mut unit.imports {
                if let Start::InMainFile(offset) = *import {
                    *import = Start::InSharedFile(offset);
                }
            }
            partial_units.insert(Start::InSharedFile(unit.root()), all.len());
            all.push(Described { kind: UnitKind::Partial, ..unit });
        }
        Self { all, partial_units }
    }

    /// The unit, and each one that it imports directly or through others.
    pub fn with_imports(&self, index: usize) -> IndexSet<usize, RandomState> {
        let mut found = IndexSet::from_iter([index]);
        let mut next = 0;
        while let Some(&unit) = found.get_index(next) {
            found.extend(
                self.all[unit].imports.iter().filter_map(|start| self.partial_units.get(start).copied()),
            );
            next += 1;
        }
        found
    }
}
