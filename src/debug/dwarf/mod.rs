//! Type sizes from DWARF.
//!
//! A name alone does not identify a type: any source may have a `struct params` of its own. So a
//! kernel's types are looked for in the compilation unit that registers it. Compilers leave out
//! what the host code of a unit does not need, and another unit's definition stands in only where
//! something shows that it is the same type.

mod closures;
mod files;
mod search;
mod sources;
mod units;

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use gimli::{EndianSlice, LittleEndian};
use rayon::prelude::*;

use super::parameters::{Request, Sizes, Sought, is_private};
use crate::bytes;
pub use files::{is_present, with_units};
use search::{Found, SoughtTypes, search};
pub use sources::Sources;
use sources::{Owner, Owners};
use units::{UnitKind, Units};

type Slice<'d> = EndianSlice<'d, LittleEndian>;
type Dwarf<'d> = gimli::Dwarf<Slice<'d>>;
type Unit<'d> = gimli::Unit<Slice<'d>>;

/// Every source that launches a kernel uses this type.
const LAUNCH_TYPE: &str = "dim3";

pub fn sizes(units: &Units, owners: &Owners, requests: &[Request]) -> Result<Vec<Sizes>> {
    let mut by_unit: BTreeMap<usize, Vec<&Sought>> = BTreeMap::new();
    for request in requests {
        if let Owner::Unit(unit) = &owners[&request.unit] {
            by_unit.entry(*unit).or_default().push(&request.sought);
        }
    }
    let own = by_unit.par_iter().map(|(unit, sought)| Ok((*unit, OwnUnit::read(units, *unit, sought)?)));
    let own: HashMap<usize, OwnUnit> = in_order(own)?.into_iter().collect();
    let own_unit = |request: &Request| match owners[&request.unit] {
        Owner::Unit(unit) => own.get(&unit),
        Owner::Undescribed | Owner::Unknown => None,
    };
    let in_own_unit = |request: &Request| own_unit(request)?.sizes(&request.sought);
    let open = requests.iter().filter(|request| in_own_unit(request).is_none());
    let open = open.filter_map(|request| request.sought.key()).filter(|key| !is_private(key));
    let with_kernels: HashSet<Owner> = owners.values().copied().collect();
    let elsewhere =
        Elsewhere::search(units, open.collect(), |unit| with_kernels.contains(&Owner::Unit(unit)))?;
    let sizes = |request: &Request| {
        in_own_unit(request).or_else(|| {
            let key = request.sought.key().filter(|key| !is_private(key))?;
            let known = elsewhere.0.get(key)?;
            Some(match own_unit(request) {
                Some(own) => known.for_unit(key, own),
                None if owners[&request.unit] == Owner::Undescribed => known.for_other_sources,
                None => known.in_type_units(|_| true).merged(known.at_launches),
            })
        })
    };
    Ok(requests.iter().map(|request| sizes(request).unwrap_or_default()).collect())
}

/// What the unit that registers some kernels says of their types.
struct OwnUnit<'d> {
    bytes: &'d [u8],
    found: Found,
    closures: closures::Closures,
}

impl<'d> OwnUnit<'d> {
    fn read(units: &Units<'d>, index: usize, sought: &[&Sought]) -> Result<Self> {
        let keys: HashSet<&str> = sought.iter().copied().filter_map(Sought::key).collect();
        let wanted = SoughtTypes::new(&keys);
        let mut found = Found::default();
        for unit in units.with_imports(index) {
            found.absorb(&search(&units.all[unit], &wanted)?);
        }
        let unit = &units.all[index];
        let has_closures = sought.iter().any(|one| one.key().is_none());
        let closures = if has_closures { closures::Closures::of(unit)? } else { Default::default() };
        Ok(Self { bytes: unit.bytes(), found, closures })
    }

    fn sizes(&self, sought: &Sought) -> Option<Sizes> {
        match sought {
            Sought::Named(key) => Some(self.found.defined.get(key)?.sizes),
            Sought::Closure { text, is_alone } => self.closures.sizes(text, *is_alone),
        }
    }
}

/// The definitions that some types have in all C++ units.
#[derive(Default)]
struct Elsewhere(HashMap<String, Definitions>);

#[derive(Default)]
struct Definitions {
    anywhere: Sizes,
    /// In the units that launch kernels.
    at_launches: Sizes,
    /// Those of them that a header gives, or a source that has no kernels of its own to use them for.
    for_other_sources: Sizes,
    /// In type units, each with its signature.
    signed: Vec<(u64, Sizes)>,
}

impl Definitions {
    fn in_type_units(&self, is_used: impl Fn(u64) -> bool) -> Sizes {
        let used = self.signed.iter().filter(|(signature, _)| is_used(*signature));
        used.fold(Sizes::None, |all, (_, sizes)| all.merged(*sizes))
    }

    fn for_unit(&self, key: &str, own: &OwnUnit) -> Sizes {
        match self.in_type_units(|signature| bytes::contains(own.bytes, &signature.to_le_bytes())) {
            // Compilers define a class only where its constructor or virtual table is.
            Sizes::None if own.found.declared.contains(key) => self.anywhere,
            // The kernel is launched from another source.
            Sizes::None => self.for_other_sources,
            sizes => sizes,
        }
    }
}

impl Elsewhere {
    fn search(units: &Units, mut keys: HashSet<&str>, has_kernels: impl Fn(usize) -> bool) -> Result<Self> {
        let mut elsewhere = Self::default();
        if keys.is_empty() {
            return Ok(elsewhere);
        }
        keys.insert(LAUNCH_TYPE);
        let wanted = SoughtTypes::new(&keys);
        let search =
            |unit: &units::Described| if unit.is_c { Ok(Found::default()) } else { search(unit, &wanted) };
        let each = in_order(units.all.par_iter().map(search))?;
        for (index, unit) in units.all.iter().enumerate() {
            if unit.is_c || unit.kind == UnitKind::Partial {
                continue;
            }
            let mut found = Found::default();
            units.with_imports(index).into_iter().for_each(|unit| found.absorb(&each[unit]));
            elsewhere.add(unit.kind, has_kernels(index), found);
        }
        Ok(elsewhere)
    }

    fn add(&mut self, kind: UnitKind, has_kernels: bool, found: Found) {
        let launches = found.defined.contains_key(LAUNCH_TYPE) || found.declared.contains(LAUNCH_TYPE);
        for (key, definition) in found.defined {
            let known = self.0.entry(key).or_default();
            known.anywhere = known.anywhere.merged(definition.sizes);
            if let UnitKind::Type { signature } = kind {
                known.signed.push((signature, definition.sizes));
            } else if launches {
                known.at_launches = known.at_launches.merged(definition.sizes);
                if definition.is_in_header || !has_kernels {
                    known.for_other_sources = known.for_other_sources.merged(definition.sizes);
                }
            }
        }
    }
}

/// The error is that of the first unit, not of the thread that failed first.
fn in_order<T: Send>(results: impl ParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.collect::<Vec<Result<T>>>().into_iter().collect()
}
