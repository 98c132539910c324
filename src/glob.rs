//! Patterns for the paths that reports show.

use std::str::FromStr;

use globset::{Glob, GlobBuilder, GlobSet};

use crate::error::Error;
use crate::text::path::SEPARATORS;

/// A glob such as `tests/*` or `*.a`. It matches from any folder or package on, so that it need not
/// know where a build lies.
#[derive(Debug, Clone)]
pub struct PathGlob(GlobSet);

impl PathGlob {
    /// `path` is as reports show it, such as `dist/pkg.whl!lib/a.so`.
    pub fn matches(&self, path: &str) -> bool {
        let starts = path.match_indices(SEPARATORS).map(|(at, _)| at + 1);
        starts.chain([0]).any(|start| self.0.is_match(&path[start..]))
    }
}

impl FromStr for PathGlob {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let pattern = typed.trim().replace('\\', "/");
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        compiled(parsed(pattern)?).map(Self)
    }
}

/// A backslash takes the meaning off the next character, on every system.
pub fn parsed(pattern: &str) -> Result<Glob, Error> {
    GlobBuilder::new(pattern).backslash_escape(true).build().map_err(|error| Error(error.to_string()))
}

/// A set of one, because `Glob::compile_matcher` panics where a pattern is too large.
pub fn compiled(glob: Glob) -> Result<GlobSet, Error> {
    GlobSet::new([glob]).map_err(|_| Error("the pattern is too long".into()))
}
