//! Cuts the input into what is judged together: a package, or else a host binary, a static library
//! or a folder of device files that no package owns.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;

use super::width::{Contender, main_width};
use super::{Part, PartKind};
use crate::gpu::Vendor;
use crate::input::{Origin, Package};
use crate::inventory::{File, Inventory};
use crate::text::path::SEPARATORS;

/// How much narrower than the widest code, as a fraction, a file can be and still be the main code.
const NEARLY_AS_WIDE: (usize, usize) = (2, 3);
/// How many times the kernels of all wider files it must then have.
const FAR_LARGER: usize = 4;

pub struct Group<'i> {
    pub package: Option<&'i Arc<Package>>,
    /// Of the package, or of what stands alone.
    pub path: &'i str,
    pub files: Vec<&'i File>,
    pub parts: Vec<Part<'i>>,
}

/// In the order of their paths.
pub fn groups(inventory: &Inventory) -> Vec<Group<'_>> {
    // A library answers for its side files, whichever package they came in.
    let claimed: HashSet<usize> =
        inventory.families.iter().flat_map(|family| family.members.iter().copied()).collect();
    let mut groups: BTreeMap<&str, Group> = BTreeMap::new();
    for (_, file) in inventory.files.iter().enumerate().filter(|(index, _)| !claimed.contains(index)) {
        let path = match &file.package {
            Some(package) => &package.path,
            None if file.origin.named && file.loose_folder().is_none() => &file.origin.path,
            None => file
                .static_library()
                .or(file.loose_folder().map(|(shown, _)| shown))
                .unwrap_or(&file.origin.path),
        };
        let package = file.package.as_ref();
        groups
            .entry(path)
            .or_insert(Group { package, path, files: Vec::new(), parts: Vec::new() })
            .files
            .push(file);
    }
    groups.into_values().map(|group| Group { parts: parts(&group.files, inventory), ..group }).collect()
}

fn parts<'i>(files: &[&'i File], inventory: &'i Inventory) -> Vec<Part<'i>> {
    let mut parts = Vec::new();
    let mut folders: BTreeMap<(&str, &str), Vec<&File>> = BTreeMap::new();
    for file in files {
        if let Some(folder) = file.loose_folder() {
            folders.entry(folder).or_default().push(file);
            continue;
        }
        let family =
            inventory.families.iter().find(|family| std::ptr::eq(&inventory.files[family.owner], *file));
        for vendor in Vendor::ALL {
            let part = |kind| Part::of(kind, vendor, &[file], file.origin.clone());
            let mut registered = part(PartKind::Registered);
            if let Some(part) = &mut registered {
                part.family = family.filter(|_| vendor == Vendor::Amd);
            }
            parts.extend(registered);
            parts.extend(part(PartKind::Embedded));
        }
    }
    for ((shown, installed), files) in folders {
        let first = &files[0].origin;
        let origin = match files[..] {
            [_] => first.clone(),
            _ => Origin {
                path: if shown.is_empty() { ".".into() } else { shown.into() },
                installed: installed.into(),
                outer_length: first.outer_length.map(|length| length.min(shown.len())),
                named: false,
                ..first.clone()
            },
        };
        parts.extend(
            Vendor::ALL
                .into_iter()
                .filter_map(|vendor| Part::of(PartKind::Folder, vendor, &files, origin.clone())),
        );
    }
    parts
}

impl<'i> Group<'i> {
    /// The package's name, or else the last part of the path.
    pub fn name(&self) -> &'i str {
        match self.package {
            Some(package) => &package.name,
            None => self.path.rsplit(SEPARATORS).find(|part| !part.is_empty()).unwrap_or("."),
        }
    }

    /// The parts that hold its main code for one vendor.
    ///
    /// Those are the widest, and registered code goes before alternatives. But packages bundle other
    /// people's libraries, which are built for more GPUs than their own code. So a file that is
    /// nearly as wide, and far larger, takes their place.
    pub fn main_parts(&self, vendor: Vendor) -> Vec<&Part<'i>> {
        let mut parts: Vec<&Part> = self.parts.iter().filter(|part| part.vendor == vendor).collect();
        if parts.iter().any(|part| part.kind == PartKind::Registered) {
            parts.retain(|part| part.kind == PartKind::Registered);
        }
        let kernels = |part: &Part| part.main_builds().iter().map(|build| build.kernels).sum();
        let width = main_width(parts.iter().map(|part| (part.width(), kernels(part))), prevails_in_a_package);
        parts.retain(|part| part.width() == width);
        parts
    }
}

fn prevails_in_a_package(code: &Contender) -> bool {
    let (numerator, denominator) = NEARLY_AS_WIDE;
    code.width * denominator >= code.widest * numerator && code.kernels >= FAR_LARGER * code.wider_kernels
}
