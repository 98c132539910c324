//! Where the names that were asked about occur.

use serde::Serialize;

use crate::gpu::Target;
use crate::inventory::names;
use crate::model::Loading;
use crate::name::{Likeness, Pattern};
use crate::scan::Scanned;
use crate::text;

/// A name from the text, and the names in the input that fit it best.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SoughtName {
    /// As the text gives it.
    pub text: String,
    /// If not, `sightings` are other instantiations or overloads.
    pub found: bool,
    /// Those that some target lacks come first.
    pub sightings: Vec<Sighting>,
}

/// One name in one module.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Sighting {
    /// As the device code spells it.
    pub name: String,
    /// The file.
    pub path: String,
    /// Counted from 0.
    pub module: usize,
    /// Whether the host registers it.
    pub registered: bool,
    /// The module's targets that have it.
    pub present_on: Vec<Target>,
    /// Those that do not.
    pub missing_on: Vec<Target>,
    #[serde(skip)]
    pub(super) pattern: usize,
    #[serde(skip)]
    pub(super) likeness: Likeness,
    #[serde(skip)]
    pub(super) is_on_request: bool,
}

/// For each pattern, the names in this file that fit it.
pub fn find(scanned: &Scanned, patterns: &[Pattern]) -> Vec<Sighting> {
    if patterns.is_empty() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for (index, module) in scanned.binary.modules.iter().enumerate() {
        for row in names::rows(module) {
            let name = text::lossy(row.name);
            for (pattern, likeness) in
                patterns.iter().enumerate().filter_map(|(at, one)| Some((at, one.likeness(&name)?)))
            {
                found.push(Sighting {
                    name: name.to_string(),
                    path: scanned.origin.path.clone(),
                    module: index,
                    registered: row.registration.is_some(),
                    present_on: row.targets(module),
                    missing_on: row.missing_on(module),
                    pattern,
                    likeness,
                    is_on_request: module.loading == Loading::OnRequest,
                });
            }
        }
    }
    found
}

/// A name that fits one file whole is not explained by another file where it merely starts a name.
pub fn closest(patterns: &[Pattern], all: Vec<Sighting>) -> Vec<SoughtName> {
    let mut by_pattern: Vec<Vec<Sighting>> = vec![Vec::new(); patterns.len()];
    all.into_iter().for_each(|sighting| by_pattern[sighting.pattern].push(sighting));
    let sought = |(pattern, mut sightings): (&Pattern, Vec<Sighting>)| {
        let best = sightings.iter().map(|sighting| sighting.likeness).max();
        sightings.retain(|sighting| Some(sighting.likeness) == best);
        sightings.sort_by_key(|sighting| (!sighting.registered, sighting.missing_on.is_empty()));
        SoughtName { text: pattern.text.clone(), found: best > Some(Likeness::Relative), sightings }
    };
    patterns.iter().zip(by_pattern).map(sought).collect()
}
