//! What a finding tells its reader besides the fault itself.

use std::fmt;

use serde::Serialize;

/// One statement about a finding.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// What it is about.
    pub topic: Topic,
    /// One line.
    pub text: String,
}

/// What a piece of [`Advice`] is about, in the order in which reports give it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Topic {
    /// More about the fault.
    Detail,
    /// The targets that the code does have.
    BuiltFor,
    /// What the program's user sees.
    AtRunTime,
    /// How such a fault comes about.
    LikelyCause,
    /// What the author of the source or the build can do.
    Fix,
    /// What someone who only installed it can do.
    IfInstalled,
}

impl Topic {
    /// The words in front of its text; `None` for a detail.
    pub fn label(self) -> Option<&'static str> {
        match self {
            Self::Detail => None,
            Self::BuiltFor => Some("built for"),
            Self::AtRunTime => Some("at run time"),
            Self::LikelyCause => Some("likely cause"),
            Self::Fix => Some("fix"),
            Self::IfInstalled => Some("if you installed it"),
        }
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.topic.label() {
            Some(label) => write!(formatter, "{label}: {}", self.text),
            None => formatter.write_str(&self.text),
        }
    }
}
