//! Lists what there is to read under the paths that the caller named, each once.
//!
//! Links are followed last, so that a file is shown under its own name if it has one here.

use std::collections::VecDeque;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;

use super::image::{self, Layout};
use super::walker::Walker;
use super::{Origin, pipe};

/// How to read what was listed.
pub enum Job {
    File(PathBuf),
    /// A link to a file that is read under its own name.
    Alias(PathBuf),
    Pipe(PathBuf),
    /// A folder that is a container image.
    Image(PathBuf, Box<Layout>),
}

struct Lister<'w> {
    walker: &'w Walker<'w>,
    /// The real paths of the folders that were listed.
    seen: HashSet<PathBuf>,
    /// The real paths of the files that were named, or reached through a link.
    single: HashSet<PathBuf>,
    /// The real paths of what was excluded, which no link may lead back into.
    excluded: HashSet<PathBuf>,
    links: VecDeque<(Origin, PathBuf)>,
    jobs: Vec<(Origin, Job)>,
}

pub fn jobs(paths: &[&Path], walker: &Walker) -> Vec<(Origin, Job)> {
    let mut lister = Lister {
        walker,
        excluded: HashSet::default(),
        seen: HashSet::default(),
        single: HashSet::default(),
        links: VecDeque::new(),
        jobs: Vec::new(),
    };
    let mut named: Vec<(usize, &&Path)> = paths.iter().enumerate().collect();
    // Folders first: a file that is named as well as inside one of them is then known as seen.
    named.sort_by_key(|(_, path)| (!path.is_dir(), path.is_symlink()));
    for (input, path) in named {
        let name = path.file_name().filter(|_| !path.is_dir()).unwrap_or_default();
        let (shown, installed) = (pipe::shown(path), name.to_string_lossy().into());
        let origin = Origin {
            path: shown,
            installed,
            on_disk: Some(path.into()),
            input,
            named: true,
            ..Origin::default()
        };
        walker.report(&origin, lister.add_named(&origin, path));
    }
    while let Some((link, path)) = lister.links.pop_front() {
        walker.report(&link, lister.add_link(&link, &path));
    }
    lister.jobs
}

impl Lister<'_> {
    fn add_named(&mut self, origin: &Origin, path: &Path) -> Result<()> {
        if self.walker.exclusion.leaves_out(&origin.path) {
            self.excluded.extend(fs::canonicalize(path));
        } else if pipe::is_standard_input(path)
            || fs::metadata(path).is_ok_and(|metadata| pipe::is_pipe(&metadata))
        {
            if self.single.insert(path.into()) {
                self.jobs.push((origin.layer(), Job::Pipe(path.into())));
            }
        } else {
            let metadata = fs::metadata(path).context("cannot open it")?;
            ensure!(metadata.is_dir() || metadata.is_file(), "it is not a regular file, a folder or a pipe");
            self.add(origin, path, &metadata);
        }
        Ok(())
    }

    /// A link that leads nowhere, or to a device, is no file to check. One that cannot be followed may be.
    fn add_link(&mut self, origin: &Origin, path: &Path) -> Result<()> {
        match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() || metadata.is_file() => self.add(origin, path, &metadata),
            Err(error) if !leads_nowhere(&error) => return Err(error).context("cannot follow the link"),
            Ok(_) | Err(_) => {}
        }
        Ok(())
    }

    /// For a folder or a regular file.
    fn add(&mut self, origin: &Origin, path: &Path, metadata: &Metadata) {
        let real = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let is_excluded = real.ancestors().any(|path| self.excluded.contains(path));
        if is_excluded && !origin.named {
            return;
        }
        if metadata.is_dir() {
            let mut pending = vec![(origin.clone(), real)];
            while let Some((folder, real)) = pending.pop() {
                if self.seen.insert(real.clone()) {
                    let outcome = self.list(&folder, &real, &mut pending);
                    self.walker.report(&folder, outcome.context("cannot list the folder"));
                }
            }
        } else if !real.parent().is_some_and(|folder| self.seen.contains(folder)) && self.single.insert(real)
        {
            self.jobs.push((origin.clone(), Job::File(path.into())));
        } else if !origin.named {
            self.jobs.push((origin.clone(), Job::Alias(path.into())));
        }
    }

    fn list(&mut self, folder: &Origin, real: &Path, pending: &mut Vec<(Origin, PathBuf)>) -> Result<()> {
        let path = folder.on_disk.as_deref().unwrap_or(real);
        let mut entries = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            entries.push((entry.file_name(), entry.file_type()?));
        }
        if entries.iter().any(|(name, _)| name.to_str().and_then(image::root_shown_by).is_some())
            && let Some(layout) = Layout::read(&|name| image::part_in_folder(path, name))
        {
            entries.retain(|(name, _)| !layout.claims(&name.to_string_lossy()));
            let shown = folder.path.trim_end_matches(std::path::is_separator).into();
            self.jobs
                .push((Origin { path: shown, ..folder.clone() }, Job::Image(path.into(), Box::new(layout))));
        }
        let mut links = Vec::new();
        let mut folders = Vec::new();
        for (name, kind) in entries {
            let path = path.join(&name);
            let separator = if folder.installed.is_empty() { "" } else { "/" };
            let origin = Origin {
                path: path.to_string_lossy().into(),
                installed: [&folder.installed, separator, &name.to_string_lossy()].concat(),
                on_disk: Some(path.clone()),
                input: folder.input,
                ..Origin::default()
            };
            if self.walker.exclusion.leaves_out(&origin.path) {
                self.excluded.insert(real.join(name));
            } else if kind.is_dir() {
                folders.push((origin, real.join(name)));
            } else if kind.is_symlink() {
                links.push((origin, path));
            } else if kind.is_file() && (self.single.is_empty() || !self.single.contains(&real.join(name))) {
                self.jobs.push((origin, Job::File(path)));
            }
        }
        links.sort_by(|one, other| one.0.path.cmp(&other.0.path));
        self.links.extend(links);
        folders.sort_by(|one, other| other.0.path.cmp(&one.0.path));
        pending.extend(folders);
        Ok(())
    }
}

/// Whether following a link failed because there is nothing at its end.
fn leads_nowhere(error: &io::Error) -> bool {
    // Links in a circle have no `ErrorKind` in stable Rust.
    #[cfg(unix)]
    const CIRCLE: i32 = libc::ELOOP;
    /// `ERROR_CANT_RESOLVE_FILENAME`
    #[cfg(not(unix))]
    const CIRCLE: i32 = 1921;
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        || error.raw_os_error() == Some(CIRCLE)
}
