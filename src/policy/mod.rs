//! Which faults a project accepts: levels for whole rules, allowances with reasons, a baseline.

mod baseline;
mod config;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use globset::GlobMatcher;

use crate::glob::PathGlob;
use crate::gpu::Target;
use crate::input::Origin;
use crate::name;
use crate::report::Report;
use crate::rules::{Observation, Rule, Severity};
pub use baseline::Baseline;
pub use config::Config;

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

/// Accepts the faults that fit all of its parts.
#[derive(Debug, Clone)]
struct Allowance {
    rule: Option<Rule>,
    path: Option<PathGlob>,
    name: Option<GlobMatcher>,
    target: Option<GlobMatcher>,
    /// Where it is written, and its reason.
    description: String,
}

impl Allowance {
    fn fits(&self, origin: &Origin, observation: &Observation) -> bool {
        let name_fits = |glob: &GlobMatcher| {
            let fits = |name: &str| {
                let without_parameters =
                    || name::Entity::parse(name).map(|entity| entity.path_text().to_owned());
                [name.into(), name::family(name), name::readable(name)].iter().any(|text| glob.is_match(text))
                    || [name::demangle(name), without_parameters()]
                        .iter()
                        .flatten()
                        .any(|text| glob.is_match(text))
            };
            observation.symbol.as_ref().is_some_and(|symbol| fits(&symbol.name))
        };
        self.rule.is_none_or(|rule| rule == observation.rule)
            && self.path.as_ref().is_none_or(|glob| glob.matches(&origin.path))
            && self.name.as_ref().is_none_or(name_fits)
    }

    fn covers(&self, target: Option<&Target>) -> bool {
        self.target.as_ref().is_none_or(|glob| {
            target.is_some_and(|target| glob.is_match(target.as_str()) || glob.is_match(target.processor()))
        })
    }
}

/// Applies a policy during one check, and keeps count.
pub struct Sieve<'p> {
    policy: &'p Policy,
    used: Vec<AtomicBool>,
    allowed: AtomicUsize,
    baselined: AtomicUsize,
}

impl<'p> Sieve<'p> {
    pub fn new(policy: &'p Policy) -> Self {
        let used = policy.allowances.iter().map(|_| AtomicBool::new(false)).collect();
        Self { policy, used, allowed: AtomicUsize::new(0), baselined: AtomicUsize::new(0) }
    }

    /// Sets the severity and takes accepted targets off. False if nothing is left.
    pub fn keeps(&self, origin: &Origin, observation: &mut Observation) -> bool {
        let (policy, level) = (self.policy, self.policy.levels.get(&observation.rule));
        let fitting: Vec<_> = policy
            .allowances
            .iter()
            .zip(&self.used)
            .filter(|(one, _)| one.fits(origin, observation))
            .collect();
        let is_allowed = |target: Option<&Target>| {
            let covering = fitting.iter().filter(|(allowance, _)| allowance.covers(target));
            covering.map(|(_, used)| used.store(true, Relaxed)).count() > 0 || level == Some(&Level::Allow)
        };
        if !narrow(observation, is_allowed) {
            self.allowed.fetch_add(1, Relaxed);
            return false;
        }
        let known = policy.baseline.targets_of(origin, observation);
        if !narrow(observation, |target| {
            known.iter().any(|listed| target.is_none_or(|target| listed.contains(target.as_str())))
        }) {
            self.baselined.fetch_add(1, Relaxed);
            return false;
        }
        observation.severity = match level {
            _ if policy.deny_warnings => Severity::Error,
            Some(Level::Deny) => Severity::Error,
            Some(Level::Warn) => Severity::Warning,
            _ => observation.severity,
        };
        true
    }

    pub fn account(self, report: &mut Report) {
        let unused = self.policy.allowances.iter().zip(&self.used).filter(|(_, used)| !used.load(Relaxed));
        report.unused_allowances = unused.map(|(allowance, _)| allowance.description.clone()).collect();
        (report.allowed, report.baselined) = (self.allowed.into_inner(), self.baselined.into_inner());
    }
}

/// `accepted` gets `None` for a fault that is tied to no target.
fn narrow(observation: &mut Observation, accepted: impl Fn(Option<&Target>) -> bool) -> bool {
    if observation.targets.is_empty() {
        return !accepted(None);
    }
    if observation.targets.iter().any(|target| accepted(Some(target))) {
        observation.targets =
            observation.targets.iter().filter(|target| !accepted(Some(target))).cloned().collect();
    }
    !observation.targets.is_empty()
}
