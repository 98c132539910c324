//! Which ROCm release first reads each format. `docs/gpus.md` gives the evidence for each.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::error::Error;

/// A ROCm release. It parses from `6.2` or `6.2.4`; the patch level changes no format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    major: u32,
    minor: u32,
}

pub const fn release(major: u32, minor: u32) -> Release {
    Release { major, minor }
}

/// One thing about a code object that older releases cannot read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    /// Every release before this one is known to fail.
    pub since: Release,
    /// This release is known to work. Otherwise the first that does may be a later one.
    pub exact: bool,
    pub what: &'static str,
    pub fix: &'static str,
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let lower = typed.to_lowercase();
        let version = lower.trim().trim_start_matches("rocm").trim_start_matches([' ', '-', 'v']);
        let mut numbers = version.split('.').map(str::parse::<u32>);
        match (numbers.next(), numbers.next().unwrap_or(Ok(0))) {
            (Some(Ok(major @ 1..=30)), Ok(minor)) => Ok(release(major, minor)),
            _ => Err(Error(format!("`{typed}` is no ROCm release; expected one like 6.2 or 7.1.1"))),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

impl Serialize for Release {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
