//! Applies a policy during one check, and keeps count.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use foldhash::HashMap;

use super::allowance::Index;
use super::{Level, Policy};
use crate::gpu::Target;
use crate::input::Origin;
use crate::report::Report;
use crate::rules::{Observation, Severity};

pub struct Sieve<'p> {
    policy: &'p Policy,
    allowances: Index<'p>,
    used: Vec<AtomicBool>,
    allowed: AtomicUsize,
    baselined: AtomicUsize,
}

impl<'p> Sieve<'p> {
    pub fn new(policy: &'p Policy) -> Self {
        Self {
            policy,
            allowances: Index::new(&policy.allowances),
            used: policy.allowances.iter().map(|_| AtomicBool::new(false)).collect(),
            allowed: AtomicUsize::new(0),
            baselined: AtomicUsize::new(0),
        }
    }

    /// Takes what is accepted out of one file's observations, and sets the severity of the rest.
    pub fn apply(&self, origin: &Origin, observations: &mut Vec<Observation>) {
        let before = observations.len();
        observations.retain_mut(|observation| self.outlasts_allowances(origin, observation));
        let after_allowances = observations.len();
        if !self.policy.baseline.is_empty() {
            self.drop_known(origin, observations);
        }
        self.allowed.fetch_add(before - after_allowances, Relaxed);
        self.baselined.fetch_add(after_allowances - observations.len(), Relaxed);
        for observation in observations {
            observation.severity = match self.policy.levels.get(&observation.rule) {
                _ if self.policy.deny_warnings => Severity::Error,
                Some(Level::Deny) => Severity::Error,
                Some(Level::Warn) => Severity::Warning,
                Some(Level::Allow) | None => observation.severity,
            };
        }
    }

    fn outlasts_allowances(&self, origin: &Origin, observation: &mut Observation) -> bool {
        let fitting = self.allowances.fitting(origin, observation);
        let rule_is_off = self.policy.levels.get(&observation.rule) == Some(&Level::Allow);
        narrow(observation, |target| {
            let mut is_allowed = rule_is_off;
            for index in fitting.iter().filter(|index| self.policy.allowances[**index].covers(target)) {
                self.used[*index].store(true, Relaxed);
                is_allowed = true;
            }
            is_allowed
        })
    }

    fn drop_known(&self, origin: &Origin, observations: &mut Vec<Observation>) {
        // A fault of whole modules is known only while it affects no more of them than it did.
        let mut modules: HashMap<_, usize> = HashMap::default();
        for one in observations.iter().filter(|one| one.symbol.is_none()) {
            *modules.entry((one.rule, one.kind, one.targets.clone())).or_default() += one.modules.len();
        }
        let known = self.policy.baseline.for_file(origin);
        observations.retain_mut(|one| {
            let affected = modules.get(&(one.rule, one.kind, one.targets.clone())).copied().unwrap_or(0);
            let entries = known.fitting(one, affected);
            narrow(one, |target| entries.iter().any(|entry| entry.accepts(target)))
        });
    }

    pub fn account(self, report: &mut Report) {
        let unused = self.policy.allowances.iter().zip(&self.used).filter(|(_, used)| !used.load(Relaxed));
        report.unused_allowances = unused.map(|(allowance, _)| allowance.description.clone()).collect();
        (report.allowed, report.baselined) = (self.allowed.into_inner(), self.baselined.into_inner());
    }
}

/// Takes the accepted targets off, and says whether anything is left. `accepted` gets `None` for a
/// fault that is tied to no target.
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
