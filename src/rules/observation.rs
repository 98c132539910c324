//! Rules observe one name at a time, so that a policy can accept each on its own. What is left
//! is grouped into findings: by rule, kind, template, cause, defect and targets.

use std::sync::Arc;

use super::{Advice, Cause, Finding, Rule, Severity, Symbol, Topic};
use crate::coverage::Need;
use crate::gpu::{self, Target};
use crate::input::Origin;
use crate::model::{Flaw, Registration, Runtime};
use crate::{name, text};

pub struct Observation {
    pub rule: Rule,
    /// As in `Finding::kind`.
    pub kind: &'static str,
    pub severity: Severity,
    pub cause: Option<Cause>,
    pub defect: Option<Flaw>,
    pub modules: Vec<usize>,
    pub targets: Arc<[Target]>,
    pub symbol: Option<Symbol>,
    pub subject: Subject,
    /// A finding takes that of its first observation.
    pub advice: Vec<Advice>,
    words: Words,
}

/// What an observation is about. Those of two subjects stay apart.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// Its modules or its file.
    Whole,
    /// The kernels or variables of one qualified name.
    Family(String),
    Need(Need),
    Handle {
        name: String,
        address: u64,
    },
}

impl Subject {
    fn name(&self) -> String {
        match self {
            Self::Whole => String::new(),
            Self::Family(name) | Self::Handle { name, .. } => name.clone(),
            Self::Need(need) => super::describe_need(need),
        }
    }
}

enum Words {
    /// About a module or a file.
    Fixed(String),
    Counted(&'static Wording, Runtime),
}

/// One form of a rule about names, and how it speaks of a group of them.
pub struct Wording {
    pub rule: Rule,
    pub kind: &'static str,
    pub headline: fn(&Grouped) -> String,
    pub at_run_time: fn(&Grouped) -> String,
}

/// The names of one finding.
pub struct Grouped<'g> {
    pub runtime: Runtime,
    pub targets: &'g [Target],
    pub symbols: &'g [Symbol],
}

impl Grouped<'_> {
    pub fn counted(&self, noun: &str) -> String {
        text::counted(self.symbols.len(), noun)
    }

    /// The targets and a verb that agrees with them.
    pub fn targets_that(&self, singular: &'static str, plural: &'static str) -> String {
        format!(
            "{} {}",
            gpu::briefly_listed(self.targets),
            text::agreeing(self.targets.len(), singular, plural)
        )
    }

    /// The first name as the runtime's messages give it, cut short.
    pub fn first_name(&self) -> String {
        const LONGEST: usize = 40;
        let name = &self.symbols[0].name;
        name.char_indices().nth(LONGEST).map_or_else(|| name.clone(), |(end, _)| format!("{}…", &name[..end]))
    }
}

impl Observation {
    /// A fault of whole modules, or with none given of a whole file.
    pub fn new(
        rule: Rule,
        kind: &'static str,
        modules: Vec<usize>,
        targets: Vec<Target>,
        message: String,
    ) -> Self {
        Self {
            rule,
            kind,
            severity: rule.default_severity(),
            cause: None,
            defect: None,
            modules,
            targets: targets.into(),
            symbol: None,
            subject: Subject::Whole,
            advice: Vec::new(),
            words: Words::Fixed(message),
        }
    }

    pub fn of_name(wording: &'static Wording, runtime: Runtime, symbol: Symbol) -> Self {
        Self {
            targets: symbol.targets.clone(),
            words: Words::Counted(wording, runtime),
            subject: Subject::Family(name::family(&symbol.name)),
            symbol: Some(symbol),
            ..Self::new(wording.rule, wording.kind, Vec::new(), Vec::new(), String::new())
        }
    }

    pub fn advise(mut self, topic: Topic, text: impl Into<String>) -> Self {
        self.advice.push(Advice { topic, text: text.into() });
        self
    }

    /// Replaces whatever likely cause and fix it had.
    pub fn explained(mut self, likely_cause: impl Into<String>, fix: impl Into<String>) -> Self {
        self.advice.retain(|advice| !matches!(advice.topic, Topic::LikelyCause | Topic::Fix));
        self.advise(Topic::LikelyCause, likely_cause).advise(Topic::Fix, fix)
    }

    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    fn key(&self) -> impl Ord + '_ {
        let runtime = match self.words {
            Words::Fixed(_) => None,
            Words::Counted(_, runtime) => Some(runtime),
        };
        (self.severity, self.rule, &self.subject, self.cause, &self.targets, self.kind, &self.defect, runtime)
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
        modules.extend(&observation.modules);
        if let Some(symbol) = observation.symbol.take() {
            modules.push(symbol.module);
            symbols.push(Symbol { targets: observation.targets.clone(), ..symbol });
        }
    }
    modules.sort_unstable();
    modules.dedup();
    // Each source file that uses a template registers it; one mention is enough.
    let mut seen = foldhash::HashSet::default();
    let is_first: Vec<bool> = symbols.iter().map(|symbol| seen.insert(symbol.name.as_str())).collect();
    let mut is_first = is_first.into_iter();
    symbols.retain(|_| is_first.next() == Some(true));
    let first = &mut observations[run[0]];
    let mut advice = std::mem::take(&mut first.advice);
    let message = match &first.words {
        Words::Fixed(message) => message.clone(),
        Words::Counted(wording, runtime) => {
            let group = Grouped { runtime: *runtime, targets: &first.targets, symbols: &symbols };
            advice.push(Advice { topic: Topic::AtRunTime, text: (wording.at_run_time)(&group) });
            (wording.headline)(&group)
        }
    };
    advice.sort_by_key(|advice| advice.topic);
    Finding {
        rule: first.rule,
        kind: first.kind,
        defect: first.defect.take(),
        outer_path: origin.outer_path().into(),
        severity: first.severity,
        cause: first.cause,
        path: origin.path.clone(),
        package: None,
        message,
        modules,
        targets: first.targets.clone(),
        notes: advice.iter().map(ToString::to_string).collect(),
        advice,
        symbols,
        installed: origin.installed.clone(),
        template: first.subject.name(),
    }
}
