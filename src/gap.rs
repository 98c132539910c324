//! What could not be checked, and what a reader can do about it.

use std::fmt;

use serde::Serialize;

/// Something that was not read, and so has neither passed nor failed.
///
/// It is also the error by which a reader refuses sound input. Any other error in device code is
/// the input's damage, and makes a finding.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// What stood in the way.
    pub kind: GapKind,
    /// `None` if it concerns the file as a whole.
    pub module: Option<usize>,
    /// The particulars, in one line.
    pub cause: String,
}

/// The reasons for a [`Gap`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GapKind {
    /// The file cannot be opened, or its package or host half is damaged.
    Unreadable,
    /// It is past a limit of size or nesting, or there was no memory for it.
    Limit,
    /// It is an archive of a kind that cannot be opened.
    Archive,
    /// Its device code is in a format that cannot be read.
    Format,
    /// The host half is for a CPU whose code cannot be followed.
    HostCpu,
    /// The code that registers its names could not be followed.
    Registration,
    /// It is an object file whose code only the link will make.
    NotLinked,
    /// Its debug info cannot be parsed.
    DebugInfo,
}

impl GapKind {
    /// What the reader can do about it, unless the cause itself says.
    pub fn remedy(self) -> Option<&'static str> {
        match self {
            Self::Unreadable | Self::Limit => None,
            Self::Archive => Some("unpack it with its own tool, and check the folder"),
            Self::Format => Some("check a build in another format, or leave the file out with --exclude"),
            Self::HostCpu => Some("check an x86-64 or AArch64 build of the same sources"),
            Self::Registration => Some(
                "check a build without host instrumentation or obfuscation, or leave the file out with --exclude",
            ),
            Self::NotLinked => Some("check the library or program that it is linked into"),
            Self::DebugInfo => Some("rebuild the debug info, or check a stripped copy"),
        }
    }
}

impl Gap {
    pub(crate) fn new(kind: GapKind, cause: impl Into<String>) -> Self {
        Self { kind, module: None, cause: cause.into() }
    }

    /// The refusal that `error` stems from, if any, with all of the error's context.
    pub(crate) fn within(error: &anyhow::Error) -> Option<Self> {
        let refusal = error.chain().find_map(|cause| cause.downcast_ref::<Self>())?;
        Some(Self::new(refusal.kind, format!("{error:#}")))
    }

    /// For an error that kept a whole file from being read.
    pub(crate) fn of(error: &anyhow::Error) -> Self {
        Self::within(error).unwrap_or_else(|| Self::new(GapKind::Unreadable, format!("{error:#}")))
    }

    pub(crate) fn about(self, subject: &str) -> Self {
        Self { cause: format!("{subject}: {}", self.cause), ..self }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(module) = self.module {
            write!(formatter, "module {module}: ")?;
        }
        formatter.write_str(&self.cause)
    }
}

impl std::error::Error for Gap {}

/// The exit code when something could not be checked, or the call was wrong.
pub const TROUBLE: u8 = 2;

/// That of every query. A gap goes before a fault, since more faults may lie in it.
pub fn exit_code(is_complete: bool, has_faults: bool) -> u8 {
    if is_complete { has_faults.into() } else { TROUBLE }
}
