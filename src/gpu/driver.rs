//! NVIDIA's drivers, and what each first reads, from `cuda.txt`.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::Serialize;

use super::{Version, rows};
use crate::error::Error;

/// Drivers of one branch differ in their numbers by less than this between Linux and Windows.
const BRANCH_WIDTH: u16 = 5;
/// What a branch from before the table counts as.
const BEFORE_THE_TABLE: Version = Version::new(10, 1);
/// A number that a person types is told by its size.
const CUDA_MAJORS: RangeInclusive<u16> = 7..=30;
const BRANCHES: RangeInclusive<u16> = 300..=999;

/// An NVIDIA driver, known by the CUDA version that `nvidia-smi` prints for it. It parses from that
/// version (`12.8`) or from the driver's own number (`570.86.15`).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Driver(pub(crate) Version);

struct Row {
    cuda: Version,
    ptx: Version,
    branch: Option<u16>,
    gpus: &'static str,
}

fn table() -> impl Iterator<Item = Row> {
    rows(include_str!("cuda.txt")).filter_map(|[cuda, ptx, branch, gpus]| {
        Some(Row {
            cuda: Version::parse(cuda)?,
            ptx: Version::parse(ptx)?,
            branch: branch.parse().ok(),
            gpus,
        })
    })
}

impl Driver {
    /// The CUDA version that first compiles this version of PTX.
    pub(crate) fn first_to_compile(ptx: Version) -> Version {
        // PTX 9.0 came with CUDA 13.0, and the two have counted in step since.
        let beyond_the_table = Version::new(ptx.major.saturating_add(4), ptx.minor);
        table().find(|row| row.ptx >= ptx).map_or(beyond_the_table, |row| row.cuda)
    }

    pub(crate) fn first_to_know(gpu: &str) -> Option<Version> {
        table().find(|row| row.gpus.split(' ').any(|name| name == gpu)).map(|row| row.cuda)
    }

    /// `CUDA 12.8 (driver 570)`.
    pub(crate) fn describe(cuda: Version) -> String {
        match table().find(|row| row.cuda == cuda).and_then(|row| row.branch) {
            Some(branch) => format!("CUDA {cuda} (driver {branch})"),
            None => format!("CUDA {cuda}"),
        }
    }

    /// A branch past the table is taken to read all that is known, since no error may rest on a guess.
    fn of_branch(branch: u16) -> Option<Version> {
        let newest_known = table().filter_map(|row| row.branch).max()?;
        let reaches = |row: &Row| match row.branch {
            Some(first) => first <= branch,
            None => branch >= newest_known + BRANCH_WIDTH,
        };
        Some(table().filter(reaches).last().map_or(BEFORE_THE_TABLE, |row| row.cuda))
    }
}

impl FromStr for Driver {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let lower = typed.to_lowercase();
        let number = lower.trim().trim_start_matches("cuda").trim_start_matches("driver");
        let version = match Version::parse(number.trim_start_matches([' ', '-', 'v', 'r'])) {
            Some(version) if CUDA_MAJORS.contains(&version.major) => Some(version),
            Some(number) if BRANCHES.contains(&number.major) => Self::of_branch(number.major),
            _ => None,
        };
        version.map(Self).ok_or_else(|| {
            Error(format!("`{typed}` is no CUDA version or driver; expected one like 12.8 or 570.86"))
        })
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drivers_parse_from_either_number() {
        for (typed, cuda) in [
            (" CUDA 12.8 ", "12.8"),
            ("13", "13.0"),
            ("580.178.04", "13.0"),
            ("535", "12.2"),
            ("r550", "12.4"),
            ("551.61", "12.4"),
            ("566.03", "12.7"),
            ("700.1", "13.5"),
        ] {
            assert_eq!(typed.parse::<Driver>().unwrap().to_string(), cuda, "{typed}");
        }
        assert!("128".parse::<Driver>().is_err());
    }

    #[test]
    fn each_ptx_version_has_its_first_driver() {
        for (ptx, cuda) in
            [("6.0", "10.2"), ("8.5", "12.5"), ("8.7", "12.8"), ("9.5", "13.5"), ("9.7", "13.7")]
        {
            assert_eq!(Driver::first_to_compile(Version::parse(ptx).unwrap()).to_string(), cuda);
        }
    }
}
