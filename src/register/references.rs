//! With separate compilation nvcc still registers every kernel and variable, but it also lists
//! those that the host uses in `.nvHR*` sections, and nvlink drops the others. Their absence is
//! then no fault.

use foldhash::{HashMap, HashSet};
use memchr::memmem::Finder;

use super::HostModule;
use crate::host::{Image, Role};

pub fn mark_unreferenced(image: &Image, modules: &mut [HostModule]) {
    if !image.has(Role::HostReferences) {
        return;
    }
    let entries = image
        .sections_for(Role::HostReferences)
        .flat_map(|(section, _)| section.bytes.split(|byte| *byte == 0));
    // Each entry is a name or a pattern with `*`, kept here under its text before the first `*`.
    let mut patterns: HashMap<&[u8], Vec<Vec<Finder>>> = HashMap::default();
    for entry in entries.filter(|entry| !entry.is_empty()).collect::<HashSet<&[u8]>>() {
        let mut pieces = entry.split(|byte| *byte == b'*');
        patterns.entry(pieces.next().unwrap_or(entry)).or_default().push(pieces.map(Finder::new).collect());
    }
    let lengths: HashSet<usize> = patterns.keys().map(|start| start.len()).collect();
    let is_listed = |name: &[u8]| {
        let mut splits = lengths.iter().filter_map(|length| name.split_at_checked(*length));
        splits
            .any(|(start, rest)| patterns.get(start).into_iter().flatten().any(|pieces| follow(pieces, rest)))
    };
    for module in modules.iter_mut().filter(|module| module.wrapper.is_device_link()) {
        for registration in &mut module.registrations {
            registration.unreferenced = !is_listed(registration.name);
        }
    }
}

/// Whether the pieces after each `*` are in `text`, in order. With none, nothing may be left.
fn follow(pieces: &[Finder], text: &[u8]) -> bool {
    let rest =
        pieces.iter().try_fold(text, |text, piece| text.get(piece.find(text)? + piece.needle().len()..));
    rest.is_some_and(|rest| rest.is_empty() || !pieces.is_empty())
}
