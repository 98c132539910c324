//! Which unit a registering function belongs to. No debug info covers a module's constructor, so
//! its unit is the one of its source file's name, and among several the one whose code it follows.

use foldhash::{HashMap, HashSet};

use super::units::{Described, UnitKind, Units};
use crate::debug::symbols;
use crate::host::Image;

const GPU_EXTENSIONS: [&str; 2] = [".hip", ".cu"];
const HOST_EXTENSIONS: [&str; 5] = [".cc", ".cpp", ".cxx", ".c++", ".c"];

fn has_extension(name: &[u8], extensions: &[&str]) -> bool {
    extensions.iter().any(|extension| name.ends_with(extension.as_bytes()))
}

pub fn is_source_file(name: &[u8]) -> bool {
    has_extension(name, &GPU_EXTENSIONS) || has_extension(name, &HOST_EXTENSIONS)
}

fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or_default()
}

pub struct Sources<'a> {
    /// Each registering function, with its source file's name where that is known.
    of_function: HashMap<u64, Option<&'a [u8]>>,
    is_object: bool,
}

impl<'a> Sources<'a> {
    pub fn of(image: &Image<'a>, functions: &HashSet<u64>) -> Self {
        let files = symbols::source_files(image, functions);
        let with_file = |function: &u64| (*function, files.get(function).copied().map(base_name));
        let of_function = functions.iter().map(with_file).collect();
        Self { of_function, is_object: !image.is_linked() }
    }

    /// False if the units certainly describe none of the sources.
    pub fn may_be_among(&self, units: &Units) -> bool {
        let by_name = by_name(units);
        // A link-time optimizer or the offload driver leaves its own name in place of the source's.
        let is_ruled_out = |name: &[u8]| is_source_file(name) && !by_name.contains_key(name);
        by_name.keys().any(|name| has_extension(name, &GPU_EXTENSIONS))
            || !self.of_function.values().all(|name| name.is_some_and(is_ruled_out))
    }

    pub fn owners(&self, units: &Units) -> Owners {
        let by_name = by_name(units);
        let only = match Vec::from_iter(by_name.values().flatten())[..] {
            [only] if self.is_object => Some(*only),
            _ => None,
        };
        let owner = |address: u64, source: Option<&[u8]>| {
            let namesakes = source.and_then(|source| by_name.get(source)).map_or(&[][..], Vec::as_slice);
            let distances = namesakes
                .iter()
                .filter_map(|unit| Some((distance_behind(&units.all[*unit], address)?, *unit)));
            match (only, namesakes) {
                (Some(unit), _) | (_, &[unit]) => Owner::Unit(unit),
                (_, []) if source.is_some_and(is_source_file) => Owner::Undescribed,
                _ => distances.min().map_or(Owner::Unknown, |(_, unit)| Owner::Unit(unit)),
            }
        };
        self.of_function.iter().map(|(address, source)| (*address, owner(*address, *source))).collect()
    }
}

pub type Owners = HashMap<u64, Owner>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Unit(usize),
    /// Its source was compiled without debug info.
    Undescribed,
    /// A link-time optimizer or the offload driver has hidden which source it is.
    Unknown,
}

fn by_name<'d>(units: &Units<'d>) -> HashMap<&'d [u8], Vec<usize>> {
    let mut by_name: HashMap<&[u8], Vec<usize>> = HashMap::default();
    for (index, unit) in units.all.iter().enumerate().filter(|(_, unit)| unit.kind == UnitKind::Source) {
        by_name.entry(base_name(unit.name)).or_default().push(index);
    }
    by_name
}

/// How far `address` lies behind the unit's code.
fn distance_behind(unit: &Described, address: u64) -> Option<u64> {
    let (dwarf, unit) = unit.located()?;
    let mut ranges = dwarf.unit_ranges(&unit).ok()?;
    std::iter::from_fn(|| ranges.next().ok().flatten())
        .filter_map(|range| address.checked_sub(range.end))
        .min()
}
