//! Which ROCm release first reads each format. `docs/gpus.md` gives the evidence for each.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::Error;
use crate::model::{CodeFormat, CodeObject, DeviceCode};

/// A ROCm release. It parses from `6.2` or `6.2.4`; the patch level changes no format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    major: u32,
    minor: u32,
}

const fn release(major: u32, minor: u32) -> Release {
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

pub fn requirements(device: &DeviceCode, object: &CodeObject) -> Vec<Requirement> {
    let from = |since, what, fix| Requirement { since, exact: true, what, fix };
    let after_6_3 = |what, fix| Requirement { since: release(6, 4), exact: false, what, fix };
    let older_code = "build with a lower -mcode-object-version";
    let own_gpus = "build for each GPU by its own name";
    let code = match object.format {
        Some(CodeFormat::Amdgpu { version: 4 }) => Some(from(release(4, 1), "code object v4", older_code)),
        Some(CodeFormat::Amdgpu { version: 5 }) => Some(from(release(5, 2), "code object v5", older_code)),
        Some(CodeFormat::Amdgpu { version: 6 }) => Some(from(release(6, 2), "code object v6", older_code)),
        Some(CodeFormat::Amdgpu { version: 7.. }) => Some(after_6_3("a code object past v6", older_code)),
        _ => None,
    };
    let compression = device.container.compressed_version.map(|version| match version {
        ..=2 => from(release(6, 2), "a compressed bundle", "build without --offload-compress"),
        _ => after_6_3(
            "compressed bundle header v3",
            "build with COMPRESSED_BUNDLE_FORMAT_VERSION=2 in the environment",
        ),
    });
    let generic = object.target.is_generic().then(|| after_6_3("a generic target", own_gpus));
    let spirv = object.target.is_spirv().then(|| after_6_3("SPIR-V", own_gpus));
    let split = device.container.split.then(|| after_6_3("a kpack archive", "ship the binary unsplit"));
    [code, compression, generic, spirv, split].into_iter().flatten().collect()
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
