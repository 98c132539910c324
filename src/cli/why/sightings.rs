//! Where the names that were asked about occur.

use crate::gpu::Target;
use crate::model::NameId;
use crate::name::{self, Likeness, Pattern};
use crate::report::style::{ACCENT, BOLD, NAME_WIDTH, PLAIN, Page};
use crate::scan::Scanned;
use crate::text;

const SHOWN: usize = 5;

pub struct Sighting {
    pub pattern: usize,
    pub likeness: Likeness,
    pub name: String,
    pub module: usize,
    path: String,
    registered: bool,
    having: Vec<Target>,
    lacking: Vec<Target>,
}

/// For each pattern, the names in this file that fit it best.
pub fn find(scanned: &Scanned, patterns: &[Pattern]) -> Vec<Sighting> {
    let mut found = Vec::new();
    for (pattern, wanted) in patterns.iter().enumerate() {
        let mut fitting: Vec<(Likeness, usize, &[u8], bool)> = Vec::new();
        for (index, module) in scanned.binary.modules.iter().enumerate() {
            let names = &module.device.names;
            let registered = module.registrations.iter().map(|registration| (registration.name, true));
            let mut seen = foldhash::HashSet::default();
            for (name, registered) in
                registered.chain((0..names.count() as NameId).map(|id| (names.get(id), false)))
            {
                let likeness = wanted.likeness(&text::lossy(name)).filter(|_| seen.insert(name));
                fitting.extend(likeness.map(|likeness| (likeness, index, name, registered)));
            }
        }
        let best = fitting.iter().map(|(likeness, ..)| *likeness).max();
        fitting.retain(|(likeness, ..)| Some(*likeness) == best);
        for run in fitting.chunk_by(|one, other| one.1 == other.1) {
            let module = &scanned.binary.modules[run[0].1];
            let (holders, all) = (module.device.holders(), module.device.targets());
            found.extend(run.iter().map(|&(likeness, index, name, registered)| {
                let having = Target::sorted(
                    module
                        .device
                        .names
                        .find(name)
                        .iter()
                        .flat_map(|id| holders[*id as usize].iter().copied()),
                );
                let lacking =
                    all.iter().filter(|target| having.binary_search(target).is_err()).cloned().collect();
                let (name, path) = (text::lossy(name).into(), scanned.origin.path.clone());
                Sighting { pattern, likeness, name, module: index, path, registered, having, lacking }
            }));
        }
    }
    found
}

pub fn write(page: &mut Page, patterns: &[Pattern], sightings: &[Sighting], verbose: bool) {
    for (index, pattern) in patterns.iter().enumerate() {
        let mut own: Vec<&Sighting> = sightings.iter().filter(|sighting| sighting.pattern == index).collect();
        own.sort_by_key(|sighting| (!sighting.registered, sighting.lacking.is_empty()));
        page.gap();
        if own.first().is_none_or(|sighting| sighting.likeness == Likeness::Relative) {
            let others = if own.is_empty() { "" } else { ", but these are like it:" };
            page.line(&format!(
                "Nothing is named {}{others}",
                name::shorten(&name::readable(&pattern.text), NAME_WIDTH)
            ));
        }
        let shown = if verbose { own.len() } else { own.len().min(SHOWN) };
        for sighting in &own[..shown] {
            page.styled(&[(
                BOLD,
                &name::shorten(
                    &name::readable(&sighting.name),
                    if verbose { usize::MAX } else { NAME_WIDTH },
                ),
            )]);
            let how = if sighting.registered { "  registered by  " } else { "  unregistered in " };
            page.styled(&[(ACCENT, how), (PLAIN, &format!("{}, module {}", sighting.path, sighting.module))]);
            for (label, targets) in
                [("  present on     ", &sighting.having), ("  missing on     ", &sighting.lacking)]
            {
                if !targets.is_empty() {
                    page.styled(&[(ACCENT, label), (PLAIN, &text::all_listed(targets))]);
                }
            }
        }
        if shown < own.len() {
            page.line(&format!("and {} more (-v shows all)", text::grouped(own.len() - shown)));
        }
    }
}
