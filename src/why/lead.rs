//! One thing that can explain the text.

use serde::Serialize;

use crate::name;
use crate::report::style::NAME_WIDTH;
use crate::rules::{Advice, Finding, PackageName, Rule, Topic};

/// How surely a [`Lead`] is the cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    /// It is a fault, and gives this message when it is reached.
    Certain,
    /// It gives this message under conditions that the files do not show.
    Possible,
}

/// One thing that can explain the text.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Lead {
    /// How surely it is the cause.
    pub certainty: Certainty,
    /// The rule whose page says more, if there is one.
    pub rule: Option<Rule>,
    /// The file or folder.
    pub path: String,
    /// The package that it belongs to.
    pub package: Option<PackageName>,
    /// One line.
    pub message: String,
    /// What to know, and what to do.
    pub advice: Vec<Advice>,
    /// Set if a check reports it too.
    pub finding: Option<Finding>,
    /// The text names one of its kernels, or holds its words.
    #[serde(skip)]
    pub(super) is_named: bool,
    /// The kernels that it is about, if it is no finding.
    #[serde(skip)]
    pub(super) kernels: Vec<String>,
}

impl Lead {
    pub(super) fn new(certainty: Certainty, rule: Option<Rule>, path: &str, message: String) -> Self {
        Self {
            certainty,
            rule,
            path: path.into(),
            package: None,
            message,
            advice: Vec::new(),
            finding: None,
            is_named: false,
            kernels: Vec::new(),
        }
    }

    pub(super) fn of(finding: Finding, certainty: Certainty) -> Self {
        Self {
            package: finding.package.clone(),
            advice: finding.advice.clone(),
            finding: Some(finding.clone()),
            ..Self::new(certainty, Some(finding.rule), &finding.path, finding.message)
        }
    }

    /// Whether `other`, which is no finding, adds nothing to this one.
    pub(super) fn covers(&self, other: &Self) -> bool {
        if (&self.path, self.rule) != (&other.path, other.rule) {
            return false;
        }
        let Some(finding) = &self.finding else { return self.message == other.message };
        other.kernels.is_empty() || finding.symbols.iter().any(|symbol| other.kernels.contains(&symbol.name))
    }

    pub(super) fn advise(mut self, topic: Topic, text: impl Into<String>) -> Self {
        self.advice.push(Advice { topic, text: text.into() });
        self
    }

    pub(super) fn named(self, is_named: bool) -> Self {
        Self { is_named, ..self }
    }
}

/// A kernel or a symbol, as a lead's text has it.
pub(super) fn shown_name(mangled: &str) -> String {
    name::shorten(&name::readable(mangled).replace(name::STUB_PREFIX, ""), NAME_WIDTH)
}
