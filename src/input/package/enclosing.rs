//! Finds the packages of a file or folder that was named inside an installation, whose records the
//! walk does not meet.

use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use memchr::memmem::Finder;
use rayon::prelude::*;

use super::{Document, Identity, Place};
use crate::input::map_file;
use crate::text;

/// No site-packages is larger, and a build folder that is must not slow the check of one object.
const LARGEST_FOLDER: usize = 5000;
/// With no more named paths than this, searching a record for each is quicker than parsing it.
const FEW_PATHS: usize = 8;

/// A record that lists something at or under a named path.
pub struct EnclosingRecord {
    pub path: PathBuf,
    pub identity: Identity,
    /// Those files, as the walk shows them.
    pub files: Vec<Place>,
}

/// The named paths under one folder: the way from that folder to each, and how each is shown.
type NamedBelow = HashMap<Place, Place>;

pub fn records(named: &[&Path]) -> Vec<EnclosingRecord> {
    let mut folders: HashMap<PathBuf, NamedBelow> = HashMap::default();
    for path in named {
        let shown = path.to_string_lossy();
        let shown = Place::of(&shown, shown.len());
        // An installer may link a file into place, and a user may link to an installed one.
        let spellings = [fs::canonicalize(path).ok(), with_real_folder(path)];
        for real in spellings.iter().flatten() {
            for folder in real.ancestors().skip(1) {
                let way = real.strip_prefix(folder).unwrap_or(real).to_string_lossy();
                folders.entry(folder.into()).or_default().insert(Place::default().join(&way), shown.clone());
            }
        }
    }
    let candidates: Vec<(PathBuf, &NamedBelow)> = (folders.iter())
        .flat_map(|(folder, below)| records_in(folder).into_iter().map(move |record| (record, below)))
        .collect();
    candidates.into_par_iter().filter_map(|(path, below)| read(path, below)).collect()
}

fn with_real_folder(path: &Path) -> Option<PathBuf> {
    let absolute = std::path::absolute(path).ok().filter(|path| path.is_symlink())?;
    Some(fs::canonicalize(absolute.parent()?).ok()?.join(absolute.file_name()?))
}

fn records_in(folder: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().take(LARGEST_FOLDER);
    let mut records = Vec::new();
    for entry in entries(folder) {
        let name = entry.file_name();
        if name == "conda-meta" {
            records.extend(entries(&entry.path()).map(|entry| entry.path()));
        } else if name.as_encoded_bytes().ends_with(b".dist-info") {
            records.push(entry.path().join("RECORD"));
        }
    }
    records
}

/// Searches for the named paths' last parts. `None` if they are many, or if a record may escape one.
struct Mentions<'n>(Option<Vec<Finder<'n>>>);

impl<'n> Mentions<'n> {
    fn of(below: &'n NamedBelow) -> Self {
        if below.len() > FEW_PATHS {
            return Self(None);
        }
        let finder = |way: &'n Place| {
            let last_part = way.as_str().split_terminator('/').next_back().unwrap_or_default();
            last_part.is_ascii().then(|| Finder::new(last_part))
        };
        Self(below.keys().map(finder).collect())
    }

    fn may_be_in(&self, text: &[u8]) -> bool {
        self.0.as_ref().is_none_or(|finders| finders.iter().any(|finder| finder.find(text).is_some()))
    }
}

fn read(path: PathBuf, below: &NamedBelow) -> Option<EnclosingRecord> {
    let shown = path.to_string_lossy();
    let document = Document::at(&shown)?;
    let contents = map_file(&path).ok().filter(|contents| contents.len() as u64 <= document.longest())?;
    let mentions = Mentions::of(below);
    if !mentions.may_be_in(&contents) {
        return None;
    }
    let below: HashMap<&str, &Place> = below.iter().map(|(way, shown)| (way.as_str(), shown)).collect();
    let mut files = Vec::new();
    let mut identity = document.list(&shown, &text::decode(&contents), |file| {
        if !mentions.may_be_in(file.as_bytes()) {
            return;
        }
        let file = Place::default().join(file);
        for (slash, _) in file.as_str().match_indices('/') {
            let (way, rest) = file.as_str().split_at(slash + 1);
            files.extend(below.get(way).map(|shown| shown.join(rest)));
        }
    })?;
    if files.is_empty() {
        return None;
    }
    if document == Document::PythonRecord
        && let Ok(metadata) = map_file(&path.with_file_name("METADATA"))
    {
        identity = Identity::of_fields(&text::decode(&metadata), "Name").unwrap_or(identity);
    }
    Some(EnclosingRecord { path, identity, files })
}
