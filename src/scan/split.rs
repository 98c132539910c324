//! Finds a split binary's kpack archives by the runtime's search rules, on disk and among the
//! other inputs, which count as installed together.

mod lookup;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::Result;
use foldhash::HashMap;

use crate::fatbin::kpack::{Index, Marker};
use crate::gap::{Gap, GapKind};
use crate::gpu::Target;
use crate::input::{self, Contents, Origin};
use crate::settings::Settings;
use crate::text::path::resolved;
pub use lookup::Opened;

const PLACEHOLDER: &str = "@GFXARCH@";

/// The archives of one scan. Many binaries share each, and it is opened and parsed once.
pub struct Shelf {
    /// Those that the walk came across.
    inputs: Vec<(Origin, Arc<Archive>)>,
    /// By real path: the loose files among `inputs`, and those that only markers have led to.
    on_disk: Mutex<HashMap<PathBuf, Arc<Archive>>>,
}

struct Archive {
    contents: Result<Contents<'static>, Gap>,
    index: OnceLock<Result<Index>>,
    /// Some binary's search has reached it.
    used: AtomicBool,
}

/// The archives for one marker, in the order in which the runtime tries them.
pub struct Found<'m> {
    marker: &'m Marker,
    searched: Vec<String>,
    candidates: Vec<Candidate>,
}

struct Candidate {
    /// As findings show it.
    path: String,
    /// The search path that led to it.
    pattern: String,
    /// What stood in the place of `@GFXARCH@`.
    target: Option<Target>,
    archive: Arc<Archive>,
}

impl Archive {
    fn new(contents: Result<Contents<'static>>) -> Arc<Self> {
        let contents = contents.map_err(|error| Gap::new(GapKind::Unreadable, format!("{error:#}")));
        Arc::new(Self { contents, index: OnceLock::new(), used: AtomicBool::new(false) })
    }

    fn bytes(&self) -> &[u8] {
        self.contents.as_deref().unwrap_or_default()
    }

    fn index(&self) -> &Result<Index> {
        self.index.get_or_init(|| Index::parse(self.contents.as_ref().map_err(Gap::clone)?))
    }
}

impl Shelf {
    pub fn new(archives: Vec<(Origin, Contents<'static>)>) -> Self {
        let (mut inputs, mut on_disk) = (Vec::new(), HashMap::default());
        for (origin, contents) in archives {
            let mut archive = Archive::new(Ok(contents));
            if let Some(path) = &origin.on_disk {
                archive = Arc::clone(on_disk.entry(real(path)).or_insert(archive));
            }
            inputs.push((origin, archive));
        }
        Self { inputs, on_disk: Mutex::new(on_disk) }
    }

    pub fn unused(self) -> Vec<(Origin, Contents<'static>)> {
        let unused = self.inputs.into_iter().filter(|(_, archive)| !archive.used.load(Relaxed));
        unused.filter_map(|(origin, archive)| Some((origin, archive.contents.clone().ok()?))).collect()
    }

    pub fn locate<'m>(&self, marker: &'m Marker, binary: &Origin, settings: &Settings) -> Found<'m> {
        let overridden = !settings.kpack_path.is_empty();
        let given = if overridden { &settings.kpack_path } else { &settings.kpack_path_prefix };
        let mut searched: Vec<String> = given.iter().map(|path| path.display().to_string()).collect();
        let mut candidates: Vec<Candidate> = (given.iter().zip(&searched))
            .filter(|(path, _)| path.is_file())
            .map(|(path, pattern)| self.on_disk(path, pattern, None))
            .collect();
        for pattern in marker.search_paths.iter().filter(|_| !overridden) {
            let pattern = pattern.replace('\\', "/");
            if let Some(folder) = binary.on_disk.as_deref().map(real).as_deref().and_then(Path::parent) {
                let beside = expand(&folder.join(&pattern)).into_iter();
                candidates.extend(beside.map(|(path, target)| self.on_disk(&path, &pattern, target)));
            }
            candidates.extend(self.among_inputs(&pattern, binary));
            searched.push(pattern);
        }
        candidates.iter().for_each(|candidate| candidate.archive.used.store(true, Relaxed));
        Found { marker, searched, candidates }
    }

    fn on_disk(&self, path: &Path, pattern: &str, target: Option<Target>) -> Candidate {
        let mut known = self.on_disk.lock().unwrap_or_else(PoisonError::into_inner);
        let archive = known.entry(real(path)).or_insert_with(|| Archive::new(input::map_file(path)));
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        Candidate { path: name, pattern: pattern.into(), target, archive: Arc::clone(archive) }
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
        for (origin, archive) in self.inputs.iter().filter(|(origin, _)| elsewhere(origin)) {
            // Where a file that was named on its own is installed is not known, so ends are compared.
            let parts = origin.installed.split('/').count().min(wanted.split('/').count());
            let end = |path: &str| path.rsplitn(parts + 1, '/').take(parts).collect::<Vec<&str>>().join("/");
            let target = match origin.named || binary.named {
                true => fits(&end(&wanted), &end(&origin.installed)),
                false => fits(&wanted, &origin.installed),
            };
            if let Some(target) = target {
                let (path, archive) = (origin.path.clone(), Arc::clone(archive));
                let is_foreign = origin.input != binary.input;
                found.push((is_foreign, Candidate { path, pattern: pattern.into(), target, archive }));
            }
        }
        found.sort_by_key(|(is_foreign, _)| *is_foreign);
        found.into_iter().map(|(_, candidate)| candidate).collect()
    }
}

/// With its links followed, where that can be done.
fn real(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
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
