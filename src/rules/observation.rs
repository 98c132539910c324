//! Rules observe one name at a time, so that a policy can accept each on its own. What is left
//! is grouped into findings.

use std::sync::Arc;

use super::{Cause, Rule};
use crate::gpu::Target;
use crate::input::Origin;
use crate::model::{Registration, Runtime};
use crate::report::{Finding, Severity, Symbol};
use crate::{name, text};

pub struct Observation {
    pub rule: Rule,
    pub severity: Severity,
    pub cause: Option<Cause>,
    pub modules: Vec<usize>,
    pub targets: Arc<[Target]>,
    pub symbol: Option<Symbol>,
    /// A finding takes those of its first observation.
    pub notes: Vec<String>,
    words: Words,
    template: String,
}

enum Words {
    /// About a module or a file.
    Fixed(String),
    Counted(&'static Wording, Runtime),
}

/// How a rule speaks of a group of names.
pub struct Wording {
    pub headline: fn(&Group) -> String,
    pub at_run_time: fn(&Group) -> String,
}

pub struct Group<'g> {
    pub runtime: Runtime,
    pub targets: &'g [Target],
    pub symbols: &'g [Symbol],
}

impl Group<'_> {
    pub fn counted(&self, noun: &str) -> String {
        text::counted(self.symbols.len(), noun)
    }

    /// The targets and a verb that agrees with them.
    pub fn targets_that(&self, singular: &'static str, plural: &'static str) -> String {
        format!("{} {}", text::listed(self.targets, 4), text::agreeing(self.targets.len(), singular, plural))
    }

    /// The first name as the runtime's messages give it, cut short.
    pub fn first_name(&self) -> String {
        let name = &self.symbols[0].name;
        name.char_indices().nth(40).map_or_else(|| name.clone(), |(end, _)| format!("{}…", &name[..end]))
    }
}

impl Observation {
    pub fn new(rule: Rule, modules: Vec<usize>, targets: Vec<Target>, message: String) -> Self {
        let (severity, words) = (rule.default_severity(), Words::Fixed(message));
        let (cause, symbol, notes, template) = Default::default();
        Self { rule, severity, cause, modules, targets: targets.into(), symbol, notes, words, template }
    }

    pub fn of_name(rule: Rule, wording: &'static Wording, runtime: Runtime, symbol: Symbol) -> Self {
        Self {
            targets: symbol.targets.clone(),
            words: Words::Counted(wording, runtime),
            template: name::family(&symbol.name),
            symbol: Some(symbol),
            ..Self::new(rule, Vec::new(), Vec::new(), String::new())
        }
    }

    pub fn with_notes(mut self, notes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.notes.extend(notes.into_iter().map(Into::into));
        self
    }

    pub fn concerns(&self, module: usize) -> bool {
        self.symbol.as_ref().map_or_else(|| self.modules.contains(&module), |symbol| symbol.module == module)
    }

    fn key(&self) -> impl Ord + '_ {
        let (fixed, wording) = match &self.words {
            Words::Fixed(message) => (message.as_str(), None),
            // Each wording of a rule is a static of its own, and their order is fixed at the link.
            Words::Counted(wording, runtime) => ("", Some((std::ptr::from_ref(*wording).addr(), *runtime))),
        };
        (self.severity, self.rule, &self.template, self.cause, &self.targets, fixed, wording)
    }
}

pub fn symbol(module: usize, registration: &Registration, targets: Arc<[Target]>) -> Symbol {
    let host_symbol = registration.host_symbol().filter(|symbol| *symbol != registration.name);
    Symbol {
        name: text::lossy(registration.name).into(),
        host_symbol: host_symbol.map(|symbol| text::lossy(symbol).into()),
        device_targets: targets.clone(),
        targets,
        module,
        ..Symbol::default()
    }
}

pub fn group(origin: &Origin, mut observations: Vec<Observation>) -> Vec<Finding> {
    let mut order: Vec<usize> = (0..observations.len()).collect();
    order.sort_by_cached_key(|index| observations[*index].key());
    let runs = order.chunk_by(|one, other| observations[*one].key() == observations[*other].key());
    let runs: Vec<&[usize]> = runs.collect();
    runs.into_iter().map(|run| finding(origin, run, &mut observations)).collect()
}

fn finding(origin: &Origin, run: &[usize], observations: &mut [Observation]) -> Finding {
    let (mut modules, mut symbols) = (Vec::new(), Vec::new());
    for index in run {
        let observation = &mut observations[*index];
        modules.extend(
            observation
                .modules
                .iter()
                .copied()
                .chain(observation.symbol.as_ref().map(|symbol| symbol.module)),
        );
        symbols.extend(
            observation.symbol.take().map(|symbol| Symbol { targets: observation.targets.clone(), ..symbol }),
        );
    }
    modules.sort_unstable();
    modules.dedup();
    // Each source file that uses a template registers it; one mention is enough.
    let mut seen = foldhash::HashSet::default();
    let is_first: Vec<bool> = symbols.iter().map(|symbol| seen.insert(symbol.name.as_str())).collect();
    let mut is_first = is_first.into_iter();
    symbols.retain(|_| is_first.next() == Some(true));
    let first = &mut observations[run[0]];
    let mut notes = std::mem::take(&mut first.notes);
    let message = match &first.words {
        Words::Fixed(message) => message.clone(),
        Words::Counted(wording, runtime) => {
            let group = Group { runtime: *runtime, targets: &first.targets, symbols: &symbols };
            notes.insert(0, format!("at run time: {}", (wording.at_run_time)(&group)));
            (wording.headline)(&group)
        }
    };
    Finding {
        rule: first.rule,
        severity: first.severity,
        cause: first.cause,
        path: origin.path.clone(),
        message,
        modules,
        targets: first.targets.clone(),
        notes,
        symbols,
        installed: origin.installed.clone(),
        template: std::mem::take(&mut first.template),
    }
}
