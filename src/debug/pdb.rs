//! Symbols and type sizes from a PDB.

use std::io::Cursor;

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use object::CodeView;
use pdb2::{FallibleIterator, PDB, SymbolData, TypeData};

use super::parameters::{Request, Sizes, is_private, leading_name};
use super::symbols::{Handles, HostSymbol};
use crate::host::Image;
use crate::{bytes, name};

pub struct Database<'d>(PDB<'d, Cursor<&'d [u8]>>);

impl<'d> Database<'d> {
    pub fn open(data: &'d [u8]) -> Result<Self> {
        const PAGE_SIZE: u64 = 32;
        const PAGE_COUNT: u64 = 40;
        const DIRECTORY_SIZE: u64 = 44;
        // pdb2 allocates what these fields of the header declare.
        let field = |offset| bytes::u32_at(data, offset).map_or(u64::MAX, u64::from);
        let length = data.len() as u64;
        ensure!(
            field(PAGE_SIZE).saturating_mul(field(PAGE_COUNT)) <= length && field(DIRECTORY_SIZE) <= length,
            "it is cut short or no PDB"
        );
        Ok(Self(PDB::open(Cursor::new(data))?))
    }

    pub fn is_for(&mut self, record: &CodeView) -> bool {
        let Ok(information) = self.0.pdb_information() else { return false };
        let age = self.0.debug_information().ok().and_then(|debug| debug.age()).unwrap_or(information.age);
        information.guid.to_bytes_le() == record.guid() && age == record.age()
    }

    /// Public symbols are the only ones that keep their decorated names.
    pub fn symbols(&mut self, image: &Image, handles: &Handles, found: &mut Vec<HostSymbol>) -> Result<()> {
        const PUBLIC: u16 = 0x110e;
        let table = self.0.global_symbols()?;
        let mut symbols = table.iter();
        while let Some(symbol) = symbols.next()? {
            if symbol.raw_kind() == PUBLIC
                && let SymbolData::Public(public) = symbol.parse()?
                && let Some(section) = usize::from(public.offset.section)
                    .checked_sub(1)
                    .and_then(|index| image.sections.get(index))
                && let address = section.address.wrapping_add(public.offset.offset.into())
                && handles.contains(address)
            {
                found.push(HostSymbol { address, name: public.name.as_bytes().to_vec().into(), size: None });
            }
        }
        Ok(())
    }

    /// A PDB pools the types of all units, so a name with two sizes is ambiguous for every one.
    pub fn sizes(&mut self, requests: &[Request]) -> Result<Vec<Sizes>> {
        const CLASS_STRUCTURE_UNION: [u16; 6] = [0x1504, 0x1505, 0x1506, 0x1608, 0x1609, 0x160a];
        let leading: HashSet<&[u8]> = requests
            .iter()
            .filter_map(|request| request.sought.key())
            .map(|key| leading_name(key.as_bytes()))
            .collect();
        let mut found: HashMap<String, Sizes> = HashMap::default();
        let information = self.0.type_information()?;
        let mut types = information.iter();
        while let Some(record) = types.next()? {
            if !CLASS_STRUCTURE_UNION.contains(&record.raw_kind()) {
                continue;
            }
            let (name, size) = match record.parse() {
                Ok(TypeData::Class(class)) if !class.properties.forward_reference() => {
                    (class.name, class.size)
                }
                Ok(TypeData::Union(union)) if !union.properties.forward_reference() => {
                    (union.name, union.size)
                }
                _ => continue,
            };
            if leading.contains(leading_name(name.as_bytes()))
                && let Some(key) = name::type_key(&name.to_string())
            {
                let known = found.entry(key).or_default();
                *known = known.merged(Sizes::One(size));
            }
        }
        let has_one_unit =
            self.0.debug_information()?.modules()?.filter(|module| Ok(is_own_object(module))).count()? == 1;
        let size = |request: &Request| {
            found.get(request.sought.key().filter(|key| has_one_unit || !is_private(key))?).copied()
        };
        Ok(requests.iter().map(|request| size(request).unwrap_or_default()).collect())
    }
}

/// An object file that was linked directly: neither from a library nor made by the linker.
fn is_own_object(module: &pdb2::Module) -> bool {
    module.module_name() == module.object_file_name()
}
