//! Looks a module up in a split binary's archives.
//!
//! A GPU tries the archives that fit it, the most specific target first: `gfx90a:xnack-`, then
//! `gfx90a`, then the generic. A newer runtime goes on until one has the module; an older one
//! stops at the first. The code is read as the newer one finds it, and where the older one would
//! stop short, that is recorded for the rules to judge.

use std::cmp::Reverse;

use anyhow::{Error, anyhow};
use foldhash::HashSet;

use super::{Candidate, Found};
use crate::fatbin::kpack::{Index, Marker};
use crate::fatbin::{Entry, Stored};
use crate::gap::{Gap, GapKind};
use crate::gpu::{self, FEATURES, Target};
use crate::model::{Defect, Flaw, Runtime};
use crate::scan::locate::Located;

/// The archives for one marker, with their indexes parsed.
pub struct Opened<'a> {
    pub marker: &'a Marker,
    searched: &'a [String],
    offers: Vec<Offer<'a>>,
    unreadable: Vec<(&'a Candidate, &'a Error)>,
}

/// An archive, for one of the targets that it lists.
struct Offer<'a> {
    target: &'a Target,
    candidate: &'a Candidate,
    index: &'a Index,
}

impl Found<'_> {
    pub fn open(&self) -> Opened<'_> {
        let (mut offers, mut unreadable) = (Vec::new(), Vec::new());
        // Of two packages' archives for one place, only one can be installed.
        let mut places = HashSet::default();
        for candidate in &self.candidates {
            let index = match candidate.archive.index() {
                Ok(index) => index,
                Err(error) => {
                    unreadable.push((candidate, error));
                    continue;
                }
            };
            for target in &index.targets {
                let is_opened_for_it =
                    candidate.target.as_ref().is_none_or(|named| named.processor() == target.processor());
                if is_opened_for_it && places.insert((&candidate.pattern, &candidate.target, target)) {
                    offers.push(Offer { target, candidate, index });
                }
            }
        }
        offers.sort_by_key(|offer| Reverse(stated_features(offer.target)));
        Opened { marker: self.marker, searched: &self.searched, offers, unreadable }
    }
}

impl<'a> Opened<'a> {
    pub fn module(&self, number: u32) -> Located<'a> {
        if self.offers.is_empty() && self.unreadable.is_empty() {
            return Located::nowhere(Runtime::Hip, Flaw::NoArchive { searched: self.searched.to_vec() });
        }
        let key = self.marker.key(number);
        let (mut entries, mut lacking) = (Vec::new(), Vec::new());
        let (mut tried, mut served) = (HashSet::default(), HashSet::default());
        for offer in &self.offers {
            let is_first = tried.insert(offer.target);
            let held = offer.index.entries(&key, offer.candidate.archive.bytes());
            match held.into_iter().find(|entry| entry.target == *offer.target) {
                Some(entry) if served.insert(offer.target) => entries.push(entry),
                None if is_first => lacking.push(offer),
                _ => {}
            }
        }
        let (mut defects, mut lost) = (Vec::new(), Vec::new());
        for offer in lacking {
            let Some(flaw) = self.flaw(offer, &key, &entries) else { continue };
            if !matches!(flaw, Flaw::ArchiveHidesModule { .. }) {
                lost.push(offer.target.clone());
            }
            defects.push(Defect::new(Some(offer.target), flaw));
        }
        let errors = self.unreadable.iter().map(|(candidate, error)| refusal(candidate, error)).collect();
        Located { defects, errors, lost, ..Located::new(Runtime::Hip, Stored::Entries(entries)) }
    }

    /// For an archive that lacks the module. `entries` are what the others have of it.
    fn flaw(&self, offer: &Offer, key: &str, entries: &[Entry]) -> Option<Flaw> {
        let archive = offer.candidate.path.clone();
        let fitting: Vec<&Target> = (entries.iter().map(|entry| &entry.target))
            .filter(|target| gpu::choose(offer.target, [*target]).is_some())
            .collect();
        let is_tried_later = |target: &&Target| {
            target.processor() != offer.target.processor()
                || stated_features(target) <= stated_features(offer.target)
        };
        if fitting.iter().any(is_tried_later) {
            Some(Flaw::ArchiveHidesModule { archive })
        } else if !fitting.is_empty() {
            // Every runtime has found the module before it comes to this archive.
            None
        } else if offer.index.knows(self.marker) {
            Some(Flaw::ArchiveLacksModule { archive, key: key.into() })
        } else {
            Some(Flaw::ArchiveLacksBinary { archive, binary: self.marker.binary.clone() })
        }
    }
}

/// Greater for the target that the runtime tries first.
fn stated_features(target: &Target) -> [bool; FEATURES.len()] {
    FEATURES.map(|feature| target.feature(feature).is_some())
}

/// Each module gets its own copy of the error, which stays a gap if it was one.
fn refusal(candidate: &Candidate, error: &Error) -> Error {
    let text = format!("the kpack archive {} cannot be read: {error:#}", candidate.path);
    if error.is::<Gap>() { anyhow!(Gap::new(GapKind::Unreadable, text)) } else { anyhow!(text) }
}
