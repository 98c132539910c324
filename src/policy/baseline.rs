//! The faults that a project knew of when it started checking. `docs/policy.md` has the format.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::input::Origin;
use crate::report::Report;
use crate::rules::Observation;
use crate::versionless::versionless;
use crate::{name, text};

const VERSION: u64 = 1;

type Targets = BTreeSet<String>;

/// Known faults, each for one rule, file, name and set of targets. Entries survive rebuilds: they
/// hold no address, unit hash or version number.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Baseline {
    /// By rule and name, then by path. Rules stay text, so a file from a later release still opens.
    entries: BTreeMap<(String, String), BTreeMap<String, Targets>>,
}

#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    path: String,
    rule: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    targets: Targets,
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Deserialize)]
struct Document {
    entries: Vec<Entry>,
}

impl Baseline {
    /// A baseline that accepts every finding in `report`.
    pub fn of(report: &Report) -> Self {
        let mut baseline = Self::default();
        for finding in &report.findings {
            let names = finding.symbols.iter().map(|symbol| name::identity(&symbol.name));
            for name in names.chain(finding.symbols.is_empty().then(String::new)) {
                let targets = finding.targets.iter().map(ToString::to_string).collect();
                baseline.add(Entry {
                    path: versionless(&finding.installed),
                    rule: finding.rule.to_string(),
                    name,
                    targets,
                });
            }
        }
        baseline
    }

    /// Reads the contents of a baseline file.
    ///
    /// # Errors
    /// If it is no baseline, or of a format version that this release does not know.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let text = text::decode(bytes);
        let invalid = |error| Error(format!("it is no fatlint baseline: {error}"));
        let Header { version } = serde_json::from_str(&text).map_err(invalid)?;
        if version != VERSION {
            return Err(Error(format!(
                "its format is version {version}, and this fatlint reads version {VERSION}"
            )));
        }
        let mut baseline = Self::default();
        let Document { entries } = serde_json::from_str(&text).map_err(invalid)?;
        entries.into_iter().for_each(|entry| baseline.add(entry));
        Ok(baseline)
    }

    /// Writes it sorted, one entry a line, so that changes show well in a diff.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let mut entries = Vec::new();
        for ((rule, name), paths) in &self.entries {
            let entry = |(path, targets): (&String, &Targets)| Entry {
                path: path.clone(),
                rule: rule.clone(),
                name: name.clone(),
                targets: targets.clone(),
            };
            entries.extend(paths.iter().map(entry));
        }
        entries.sort();
        write!(out, "{{\n  \"version\": {VERSION},\n  \"entries\": [")?;
        for (index, entry) in entries.iter().enumerate() {
            write!(out, "{}\n    ", if index > 0 { "," } else { "" })?;
            serde_json::to_writer(&mut out, entry)?;
        }
        writeln!(out, "\n  ]\n}}")
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.entries.values().map(BTreeMap::len).sum()
    }

    /// Whether it accepts nothing.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn add(&mut self, entry: Entry) {
        self.entries
            .entry((entry.rule, entry.name))
            .or_default()
            .entry(entry.path)
            .or_default()
            .extend(entry.targets);
    }

    /// The targets of each entry that fits. A file that is named on its own has no folder, so it
    /// fits an entry in any.
    pub(super) fn targets_of(&self, origin: &Origin, observation: &Observation) -> Vec<&Targets> {
        if self.is_empty() {
            return Vec::new();
        }
        let name = observation.symbol.as_ref().map(|symbol| name::identity(&symbol.name)).unwrap_or_default();
        let path = versionless(&origin.installed);
        let fits = |known: &str| {
            known
                .strip_suffix(&path)
                .is_some_and(|front| front.is_empty() || (origin.named && front.ends_with('/')))
        };
        let paths = self.entries.get(&(observation.rule.to_string(), name)).into_iter().flatten();
        paths.filter(|(known, _)| fits(known)).map(|(_, targets)| targets).collect()
    }
}
