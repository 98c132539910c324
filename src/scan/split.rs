//! Finds a split binary's kpack archives by the runtime's search rules, on disk and among the
//! other inputs, which count as installed together.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, anyhow};

use super::locate::Located;
use crate::fatbin::Stored;
use crate::fatbin::kpack::{Archive, Marker};
use crate::gap::{Gap, GapKind};
use crate::gpu::Target;
use crate::input::{self, Contents, Origin};
use crate::model::{Defect, Flaw, Runtime};
use crate::settings::Settings;

const PLACEHOLDER: &str = "@GFXARCH@";

/// The archives that the walk came across.
pub struct Shelf(Vec<(Origin, Contents<'static>, AtomicBool)>);

/// The archives for one marker, in the order in which the runtime tries them.
pub struct Found<'m> {
    marker: &'m Marker,
    searched: Vec<String>,
    candidates: Vec<Candidate>,
}

struct Candidate {
    path: String,
    /// What stood in the place of `@GFXARCH@`.
    target: Option<Target>,
    contents: Result<Contents<'static>>,
}

pub struct Opened<'a> {
    pub marker: &'a Marker,
    searched: &'a [String],
    archives: Vec<(&'a Candidate, Result<Archive<'a>>)>,
}

impl Shelf {
    pub fn new(archives: Vec<(Origin, Contents<'static>)>) -> Self {
        Self(
            archives
                .into_iter()
                .map(|(origin, contents)| (origin, contents, AtomicBool::new(false)))
                .collect(),
        )
    }

    pub fn unused(self) -> Vec<(Origin, Contents<'static>)> {
        self.0
            .into_iter()
            .filter(|(.., used)| !used.load(Relaxed))
            .map(|(origin, contents, _)| (origin, contents))
            .collect()
    }

    pub fn locate<'m>(&self, marker: &'m Marker, binary: &Origin, settings: &Settings) -> Found<'m> {
        let overridden = !settings.kpack_path.is_empty();
        let given = if overridden { &settings.kpack_path } else { &settings.kpack_path_prefix };
        let mut searched: Vec<String> = given.iter().map(|path| path.display().to_string()).collect();
        let mut candidates: Vec<Candidate> =
            given.iter().filter(|path| path.is_file()).map(|path| self.on_disk(path, None)).collect();
        for pattern in marker.search_paths.iter().filter(|_| !overridden) {
            let pattern = pattern.replace('\\', "/");
            let real = binary.on_disk.as_ref().and_then(|path| fs::canonicalize(path).ok());
            let beside = real.as_deref().and_then(Path::parent).map(|folder| expand(&folder.join(&pattern)));
            candidates.extend(beside.into_iter().flatten().map(|(path, target)| self.on_disk(&path, target)));
            candidates.extend(self.among_inputs(&pattern, binary));
            searched.push(pattern);
        }
        Found { marker, searched, candidates }
    }

    fn on_disk(&self, path: &Path, target: Option<Target>) -> Candidate {
        let real = fs::canonicalize(path).ok();
        let same_name = self
            .0
            .iter()
            .filter(|(origin, ..)| origin.on_disk.as_deref().and_then(Path::file_name) == path.file_name());
        for (origin, _, used) in same_name {
            used.fetch_or(
                origin.on_disk.as_ref().and_then(|path| fs::canonicalize(path).ok()) == real,
                Relaxed,
            );
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        Candidate { path: name, target, contents: input::map_file(path) }
    }

    /// The binary's own package comes first.
    fn among_inputs(&self, pattern: &str, binary: &Origin) -> Vec<Candidate> {
        let folder = binary.installed.rsplit_once('/').map_or("", |(folder, _)| folder);
        let wanted = resolved(if pattern.starts_with('/') { "" } else { folder }, pattern);
        let mut found = Vec::new();
        // Two files in one folder tree have been related on disk already.
        let elsewhere = |origin: &Origin| {
            origin.input != binary.input || origin.on_disk.is_none() || binary.on_disk.is_none()
        };
        for (origin, contents, used) in self.0.iter().filter(|(origin, ..)| elsewhere(origin)) {
            // Where a file that was named on its own is installed is not known, so ends are compared.
            let parts = origin.installed.split('/').count().min(wanted.split('/').count());
            let end = |path: &str| path.rsplitn(parts + 1, '/').take(parts).collect::<Vec<&str>>().join("/");
            let target = match origin.named || binary.named {
                true => fits(&end(&wanted), &end(&origin.installed)),
                false => fits(&wanted, &origin.installed),
            };
            if let Some(target) = target {
                used.store(true, Relaxed);
                found.push((
                    origin.input != binary.input,
                    Candidate { path: origin.path.clone(), target, contents: Ok(contents.clone()) },
                ));
            }
        }
        found.sort_by_key(|(foreign, _)| *foreign);
        found.into_iter().map(|(_, candidate)| candidate).collect()
    }
}

/// `folder/path` without `.` and `..`. Steps above the top are dropped.
fn resolved(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// Whether `path` fits, and if the pattern has a placeholder, with which target.
fn fits(pattern: &str, path: &str) -> Option<Option<Target>> {
    let Some((before, after)) = pattern.split_once(PLACEHOLDER) else {
        return (pattern == path).then_some(None);
    };
    let target = path.strip_prefix(before)?.strip_suffix(after)?;
    (target.starts_with("gfx") && !target.contains('/')).then(|| Some(Target::new(target)))
}

/// The files that exist for a path with a placeholder, sorted.
fn expand(pattern: &Path) -> Vec<(PathBuf, Option<Target>)> {
    let has_placeholder =
        |path: &&Path| path.file_name().is_some_and(|name| name.to_string_lossy().contains(PLACEHOLDER));
    let mut found = vec![(pattern.to_path_buf(), None)];
    if let Some(varying) = pattern.ancestors().filter(has_placeholder).last() {
        let name = varying.file_name().unwrap_or_default().to_string_lossy();
        let rest = pattern.strip_prefix(varying).ok().filter(|rest| !rest.as_os_str().is_empty());
        let entries =
            varying.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let matching = entries
            .filter_map(|entry| Some((entry.path(), fits(&name, &entry.file_name().to_string_lossy())?)));
        found = matching
            .map(|(path, target)| (rest.map_or(path.clone(), |rest| path.join(rest)), target))
            .collect();
    }
    found.retain(|(path, _)| path.is_file());
    found.sort();
    found
}

impl Found<'_> {
    pub fn open(&self) -> Opened<'_> {
        let archives = self.candidates.iter().map(|candidate| {
            let contents = candidate
                .contents
                .as_ref()
                .map_err(|error| anyhow!(Gap::new(GapKind::Unreadable, format!("{error:#}"))));
            (candidate, contents.and_then(|contents| Archive::parse(contents)))
        });
        Opened { marker: self.marker, searched: &self.searched, archives: archives.collect() }
    }
}

impl<'a> Opened<'a> {
    /// For each target the first archive that lists it decides, whether it has the module or not.
    pub fn module(&self, index: u32) -> Located<'a> {
        let key = self.marker.key(index);
        let (mut entries, mut defects, mut errors, mut decided) =
            (Vec::new(), Vec::new(), Vec::new(), foldhash::HashSet::default());
        for (candidate, archive) in &self.archives {
            let archive = match archive {
                Ok(archive) => archive,
                Err(error) => {
                    let text = format!("the kpack archive {} cannot be read: {error:#}", candidate.path);
                    errors.push(if error.is::<Gap>() {
                        anyhow!(Gap::new(GapKind::Unreadable, text))
                    } else {
                        anyhow!(text)
                    });
                    continue;
                }
            };
            let is_opened_for = |target: &&Target| {
                candidate.target.as_ref().is_none_or(|named| named.processor() == target.processor())
            };
            for target in archive.targets.iter().filter(is_opened_for) {
                if !decided.insert(target) {
                    continue;
                }
                match archive.modules.get(&key).into_iter().flatten().find(|entry| entry.target == *target) {
                    Some(entry) => entries.push(entry.clone()),
                    None => defects.push(Defect::new(
                        Some(target),
                        Flaw::ArchiveLacksModule { archive: candidate.path.clone(), key: key.clone() },
                    )),
                }
            }
        }
        if decided.is_empty() && errors.is_empty() {
            return Located::nowhere(Runtime::Hip, Flaw::NoArchive { searched: self.searched.to_vec() });
        }
        Located { defects, errors, ..Located::new(Runtime::Hip, Stored::Entries(entries)) }
    }
}
