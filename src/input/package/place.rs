//! One spelling for the path that a report shows and the path that a record gives.

use std::hash::BuildHasher;

/// Stands for a [`Place`], of which an installation lists a hundred thousand.
pub type Fingerprint = u64;

/// A path with `/` after each part, and neither `.` nor needless `..`. An archive counts as a
/// folder whose name ends in `!`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Place(String);

impl Place {
    /// `outer_length` is how much of the shown path names a file on disk.
    pub fn of(shown: &str, outer_length: usize) -> Self {
        let (outer, inner) = shown.split_at(outer_length);
        let start = if outer.starts_with(std::path::is_separator) { "/" } else { "" };
        Self(start.into()).join(&[outer, &inner.replace('!', "!/")].concat())
    }

    pub fn join(&self, relative: &str) -> Self {
        let mut path = String::with_capacity(self.0.len() + relative.len() + 1);
        path.push_str(&self.0);
        for part in relative.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")) {
            let parent = path.strip_suffix('/').map(|path| path.rfind('/').map_or(0, |slash| slash + 1));
            match parent {
                Some(length) if part == ".." && &path[length..] != "../" && !path.ends_with("!/") => {
                    path.truncate(length);
                }
                _ => path.extend([part, "/"]),
            }
        }
        Self(path)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn fingerprint(&self) -> Fingerprint {
        foldhash::quality::FixedState::default().hash_one(&self.0)
    }
}
