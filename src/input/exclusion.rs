//! What the user asked to leave out.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::glob::PathGlob;

/// Matching each folder of a name takes cubic time, so a hostile name's deeper ones are not tried.
const DEEPEST_FOLDER: usize = 64;

pub struct Exclusion<'s> {
    globs: &'s [PathGlob],
    count: AtomicUsize,
}

impl<'s> Exclusion<'s> {
    pub fn new(globs: &'s [PathGlob]) -> Self {
        Self { globs, count: AtomicUsize::new(0) }
    }

    /// How often the answer was yes.
    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    pub fn leaves_out(&self, path: &str) -> bool {
        let is_left_out = self.globs.iter().any(|glob| glob.matches(path));
        if is_left_out {
            self.count.fetch_add(1, Relaxed);
        }
        is_left_out
    }

    /// An archive is a flat list, so a member answers for the folders that it lies in.
    /// `archive_length` is how much of `path` names the archive.
    pub fn leaves_out_member(&self, path: &str, archive_length: usize) -> bool {
        let slashes = path[archive_length..].match_indices('/').take(DEEPEST_FOLDER);
        let mut ends = slashes.map(|(at, _)| archive_length + at).chain([path.len()]);
        !self.globs.is_empty() && ends.any(|end| self.leaves_out(&path[..end]))
    }
}
