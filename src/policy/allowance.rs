//! Faults that a project accepts, each with its reason.

use globset::{Glob, GlobSet};

use crate::glob::PathGlob;
use crate::gpu::Target;
use crate::input::Origin;
use crate::name;
use crate::rules::{Observation, Rule};

/// Accepts the faults that fit all of its parts.
#[derive(Debug, Clone)]
pub struct Allowance {
    pub rule: Option<Rule>,
    pub path: Option<PathGlob>,
    pub name: Option<Glob>,
    pub target: Option<GlobSet>,
    /// Where it is written, and its reason.
    pub description: String,
}

impl Allowance {
    pub fn covers(&self, target: Option<&Target>) -> bool {
        self.target.as_ref().is_none_or(|glob| {
            target.is_some_and(|target| glob.is_match(target.as_str()) || glob.is_match(target.processor()))
        })
    }
}

/// Finds the allowances that fit a fault, matching its name against all patterns at once.
pub struct Index<'p> {
    allowances: &'p [Allowance],
    /// The positions of those without a name.
    nameless: Vec<usize>,
    /// Several sets, since one automaton for thousands of patterns is slow to run or too large to build.
    named: Vec<NameSet>,
}

const PATTERNS_IN_A_SET: usize = 64;

struct NameSet {
    patterns: GlobSet,
    /// Of each pattern's allowance.
    positions: Vec<usize>,
}

impl<'p> Index<'p> {
    pub fn new(allowances: &'p [Allowance]) -> Self {
        let (with_names, nameless): (Vec<usize>, Vec<usize>) =
            (0..allowances.len()).partition(|index| allowances[*index].name.is_some());
        let mut pending: Vec<&[usize]> = with_names.chunks(PATTERNS_IN_A_SET).collect();
        let mut named = Vec::new();
        while let Some(positions) = pending.pop() {
            match GlobSet::new(positions.iter().filter_map(|index| allowances[*index].name.as_ref())) {
                Ok(patterns) => named.push(NameSet { patterns, positions: positions.to_vec() }),
                Err(_) if positions.len() > 1 => pending.extend(positions.chunks(positions.len() / 2)),
                // A pattern that is too large even alone matches nothing, and is reported as unused.
                Err(_) => {}
            }
        }
        Self { allowances, nameless, named }
    }

    /// Their positions. Targets are left to `Allowance::covers`.
    pub fn fitting(&self, origin: &Origin, observation: &Observation) -> Vec<usize> {
        let mut fitting = self.nameless.clone();
        if let Some(symbol) = observation.symbol.as_ref().filter(|_| !self.named.is_empty()) {
            for spelling in spellings(&symbol.name) {
                for NameSet { patterns, positions } in &self.named {
                    fitting.extend(patterns.matches(&spelling).into_iter().map(|index| positions[index]));
                }
            }
        }
        fitting.retain(|index| {
            let allowance = &self.allowances[*index];
            allowance.rule.is_none_or(|rule| rule == observation.rule)
                && allowance.path.as_ref().is_none_or(|glob| glob.matches(&origin.path))
        });
        fitting
    }
}

/// Each way in which a person may have copied a name.
fn spellings(name: &str) -> impl Iterator<Item = String> {
    let without_parameters = name::Entity::parse(name).map(|entity| entity.path_text().to_owned());
    [name.into(), name::family(name), name::readable(name)]
        .into_iter()
        .chain(name::demangle(name))
        .chain(without_parameters)
}
