//! With separate compilation nvcc still registers every kernel and variable, but it also lists
//! those that the host uses in `.nvHR*` sections, and nvlink drops the others. Their absence is
//! then no fault.

use foldhash::{HashMap, HashSet};

use super::HostModule;
use crate::bytes;
use crate::host::Image;

pub fn mark_unreferenced(image: &Image, modules: &mut [HostModule]) {
    if image.sections_named(".nvHR").next().is_none() {
        return;
    }
    let entries = image.sections_named(".nvHR").flat_map(|section| section.bytes.split(|byte| *byte == 0));
    // Each entry is a name or a pattern with `*`, kept here under its text before the first `*`.
    let mut patterns: HashMap<&[u8], HashSet<&[u8]>> = HashMap::default();
    for entry in entries.filter(|entry| !entry.is_empty()) {
        let start = entry.split(|byte| *byte == b'*').next().unwrap_or(entry);
        patterns.entry(start).or_default().insert(&entry[start.len()..]);
    }
    let lengths: HashSet<usize> = patterns.keys().map(|start| start.len()).collect();
    let is_listed = |name: &[u8]| {
        let splits = lengths.iter().filter_map(|length| name.split_at_checked(*length));
        splits.into_iter().any(|(start, rest)| {
            patterns.get(start).into_iter().flatten().any(|pattern| matches(pattern, rest))
        })
    };
    for module in modules.iter_mut().filter(|module| module.wrapper.is_device_link()) {
        for registration in &mut module.registrations {
            registration.unreferenced = !is_listed(registration.name);
        }
    }
}

/// `pattern` is empty or starts with `*`.
fn matches(pattern: &[u8], mut text: &[u8]) -> bool {
    if pattern.is_empty() {
        return text.is_empty();
    }
    pattern.split(|byte| *byte == b'*').all(|piece| {
        let found = memchr::memmem::find(text, piece);
        text = found.and_then(|at| bytes::tail(text, (at + piece.len()) as u64)).unwrap_or_default();
        found.is_some()
    })
}
