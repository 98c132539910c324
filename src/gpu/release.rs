//! ROCm's releases, and what each first reads, from `rocm.txt`.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::{Version, rows};
use crate::error::Error;

/// A ROCm release. It parses from `6.2` or `6.2.4`; the patch level changes no format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Release(pub(crate) Version);

pub const fn release(major: u16, minor: u16) -> Release {
    Release(Version::new(major, minor))
}

fn table() -> impl Iterator<Item = (Version, &'static str, &'static str)> {
    rows(include_str!("rocm.txt"))
        .filter_map(|[release, formats, processors]| Some((Version::parse(release)?, formats, processors)))
}

impl Release {
    /// The release before which `format` fails, and whether that release is known to read it.
    pub(crate) fn first_to_read(format: &str) -> Option<(Version, bool)> {
        table().find_map(|(release, formats, _)| {
            let found = formats.split(' ').find(|listed| listed.trim_end_matches('?') == format)?;
            Some((release, !found.ends_with('?')))
        })
    }

    pub(crate) fn first_to_know(processor: &str) -> Option<Version> {
        let mut knowing = table().filter(|(.., known)| known.split(' ').any(|name| name == processor));
        knowing.next().map(|(release, ..)| release)
    }
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let lower = typed.to_lowercase();
        let number = lower.trim().trim_start_matches("rocm").trim_start_matches([' ', '-', 'v']);
        match Version::parse(number) {
            Some(version) if (1..=30).contains(&version.major) => Ok(Self(version)),
            _ => Err(Error(format!("`{typed}` is no ROCm release; expected one like 6.2 or 7.1.1"))),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
