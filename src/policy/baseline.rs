//! The faults that a project knew of when it started checking. `docs/policy.md` has the format.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::gpu::{self, Target};
use crate::input::Origin;
use crate::report::Report;
use crate::rules::{Observation, Rule};
use crate::versionless::versionless;
use crate::{name, text};

const VERSION: u64 = 1;

/// Known faults, each for one rule, file, name and set of targets. Entries survive rebuilds: they
/// hold no address, unit hash or version number.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Baseline {
    /// By path, then by name.
    files: BTreeMap<String, Entries>,
    /// The paths that end in each file name.
    paths_by_file_name: BTreeMap<String, BTreeSet<String>>,
}

type Entries = BTreeMap<String, Vec<Entry>>;

#[derive(Debug, Clone, Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    path: String,
    /// Text, so that a file from a later release still opens.
    rule: String,
    #[serde(default)]
    name: String,
    #[serde(default)]
    targets: BTreeSet<String>,
    /// For a fault without a name: which form of the rule it took, and how many modules it affected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    modules: Option<usize>,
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
            let entry = Entry {
                path: finding.installed.clone(),
                rule: finding.rule.to_string(),
                name: String::new(),
                targets: finding.targets.iter().map(ToString::to_string).collect(),
                kind: None,
                modules: None,
            };
            for symbol in &finding.symbols {
                baseline.add(Entry { name: name::identity(&symbol.name), ..entry.clone() });
            }
            if finding.symbols.is_empty() {
                baseline.add(Entry {
                    kind: Some(finding.kind.into()),
                    modules: Some(finding.modules.len()),
                    ..entry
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
        let mut entries: Vec<&Entry> = self.entries().collect();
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
        self.entries().count()
    }

    /// Whether it accepts nothing.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.files.values().flat_map(BTreeMap::values).flatten()
    }

    fn add(&mut self, mut entry: Entry) {
        entry.path = versionless(&entry.path);
        entry.name = name::without_library_versions(&entry.name);
        self.paths_by_file_name.entry(file_name(&entry.path).into()).or_default().insert(entry.path.clone());
        let alike = self.files.entry(entry.path.clone()).or_default().entry(entry.name.clone()).or_default();
        let is_same_fault = |known: &&mut Entry| {
            (&known.rule, &known.kind) == (&entry.rule, &entry.kind)
                && (!entry.name.is_empty() || known.targets == entry.targets)
        };
        match alike.iter_mut().find(is_same_fault) {
            Some(known) => {
                known.modules =
                    known.modules.zip(entry.modules).map(|(one, other)| one.saturating_add(other));
                known.targets.extend(entry.targets);
            }
            None => {
                alike.push(entry);
                alike.sort();
            }
        }
    }

    /// A file that is named on its own has no folder, so it has the entries of its name in any.
    pub(super) fn for_file(&self, origin: &Origin) -> KnownFaults<'_> {
        let path = versionless(&origin.installed);
        let files = match self.paths_by_file_name.get(&path).filter(|_| origin.named) {
            Some(paths) => paths.iter().filter_map(|path| self.files.get(path)).collect(),
            None => Vec::from_iter(self.files.get(&path)),
        };
        KnownFaults(files)
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The entries for one file.
pub struct KnownFaults<'b>(Vec<&'b Entries>);

impl<'b> KnownFaults<'b> {
    /// `modules` is how many of the file's modules have this fault, if it has no name.
    pub fn fitting(&self, observation: &Observation, modules: usize) -> Vec<&'b Entry> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let name = observation.symbol.as_ref().map(|symbol| name::identity(&symbol.name)).unwrap_or_default();
        let name = name::without_library_versions(&name);
        let fits = |entry: &&Entry| {
            // An entry without a kind may stand for modules that lack a GPU under either rule.
            let is_either = entry.kind.is_none()
                && entry.rule == Rule::MissingTarget.name()
                && observation.rule == Rule::UnevenTargets;
            (entry.rule == observation.rule.name() || is_either)
                && entry.kind.as_ref().is_none_or(|kind| kind == observation.kind)
                && entry.modules.is_none_or(|recorded| modules <= recorded)
        };
        self.0.iter().filter_map(|entries| entries.get(&name)).flatten().filter(fits).collect()
    }
}

impl Entry {
    /// `None` stands for a fault of all targets, which no entry for some of them accepts.
    pub fn accepts(&self, target: Option<&Target>) -> bool {
        let Some(target) = target else { return self.targets.is_empty() };
        // Without a kind, an entry for uneven modules lists targets, where the rule gives their GPUs.
        let names_the_gpu =
            |listed: &String| gpu::named_by(&Target::new(listed)).iter().any(|gpu| gpu.target() == target);
        self.targets.contains(target.as_str())
            || (self.kind.is_none()
                && self.rule == Rule::UnevenTargets.name()
                && self.targets.iter().any(names_the_gpu))
    }
}
