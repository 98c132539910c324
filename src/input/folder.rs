//! Lists the regular files under the paths that the caller named, each once.
//!
//! Links are followed last, so that a file is shown under its own name if it has one here.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use foldhash::HashSet;

use super::{Origin, Visitor};

struct Lister<'v> {
    visitor: &'v dyn Visitor,
    /// The real paths of the folders that were listed.
    seen: HashSet<PathBuf>,
    /// The real paths of the files that were named, or reached through a link.
    single: HashSet<PathBuf>,
    links: VecDeque<Origin>,
    files: Vec<Origin>,
}

pub fn files(paths: &[&Path], visitor: &dyn Visitor) -> Vec<Origin> {
    let mut lister = Lister {
        visitor,
        seen: HashSet::default(),
        single: HashSet::default(),
        links: VecDeque::new(),
        files: Vec::new(),
    };
    let mut named: Vec<(usize, &&Path)> = paths.iter().enumerate().collect();
    // Folders first: a file that is named as well as inside one of them is then known as seen.
    named.sort_by_key(|(_, path)| (!path.is_dir(), path.is_symlink()));
    for (input, path) in named {
        let name = path.file_name().filter(|_| !path.is_dir()).unwrap_or_default();
        let (shown, installed) = (path.to_string_lossy().into(), name.to_string_lossy().into());
        let origin = Origin {
            path: shown,
            installed,
            on_disk: Some(path.into()),
            input,
            named: true,
            ..Origin::default()
        };
        if let Err(error) = lister.add(&origin) {
            visitor.failure(&origin, error);
        }
    }
    while let Some(link) = lister.links.pop_front() {
        // A link that leads nowhere, or to a device, is no file to check.
        let _ = lister.add(&link);
    }
    lister.files
}

impl Lister<'_> {
    fn add(&mut self, origin: &Origin) -> Result<()> {
        let path = origin.on_disk.as_deref().unwrap_or(Path::new(""));
        let metadata = fs::metadata(path).context("cannot open it")?;
        if !metadata.is_dir() && !metadata.is_file() {
            bail!("it is not a regular file or a folder");
        }
        let real = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        if metadata.is_dir() {
            let mut pending = vec![(origin.clone(), real)];
            while let Some((folder, real)) = pending.pop() {
                if self.seen.insert(real.clone())
                    && let Err(error) = self.list(&folder, &real, &mut pending)
                {
                    self.visitor.failure(&folder, error.context("cannot list the folder"));
                }
            }
        } else if !real.parent().is_some_and(|folder| self.seen.contains(folder)) && self.single.insert(real)
        {
            self.files.push(origin.clone());
        }
        Ok(())
    }

    fn list(&mut self, folder: &Origin, real: &Path, pending: &mut Vec<(Origin, PathBuf)>) -> Result<()> {
        let mut links = Vec::new();
        let mut folders = Vec::new();
        for entry in fs::read_dir(folder.on_disk.as_deref().unwrap_or(real))? {
            let entry = entry?;
            let (kind, path, name) = (entry.file_type()?, entry.path(), entry.file_name());
            let separator = if folder.installed.is_empty() { "" } else { "/" };
            let origin = Origin {
                path: path.to_string_lossy().into(),
                installed: [&folder.installed, separator, &name.to_string_lossy()].concat(),
                on_disk: Some(path),
                input: folder.input,
                ..Origin::default()
            };
            if kind.is_dir() {
                folders.push((origin, real.join(name)));
            } else if kind.is_symlink() {
                links.push(origin);
            } else if kind.is_file() && (self.single.is_empty() || !self.single.contains(&real.join(name))) {
                self.files.push(origin);
            }
        }
        links.sort_by(|one, other| one.path.cmp(&other.path));
        self.links.extend(links);
        folders.sort_by(|one, other| other.0.path.cmp(&one.0.path));
        pending.extend(folders);
        Ok(())
    }
}
