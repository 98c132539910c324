//! Which faults a project accepts: levels for whole rules, allowances with reasons, a baseline.

mod allowance;
mod baseline;
mod config;
mod sieve;

use std::collections::BTreeMap;

use crate::rules::Rule;
use allowance::Allowance;
pub use baseline::Baseline;
pub use config::Config;
pub use sieve::Sieve;

/// What to make of a rule's findings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// Leave them out.
    Allow,
    /// Report them as warnings.
    Warn,
    /// Report them as errors.
    Deny,
}

/// The default reports every fault at its rule's own severity.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Policy {
    /// Levels that replace the rules' own.
    pub levels: BTreeMap<Rule, Level>,
    /// Report warnings as errors.
    pub deny_warnings: bool,
    /// Faults that are known and left out of the report.
    pub baseline: Baseline,
    allowances: Vec<Allowance>,
}

impl Policy {
    /// Whether the rule's warnings may become errors.
    pub(crate) fn may_deny(&self, rule: Rule) -> bool {
        self.deny_warnings || self.levels.get(&rule) == Some(&Level::Deny)
    }
}
