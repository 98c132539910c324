//! What the walk's threads note about packages, and how that is settled into owners.

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::enclosing::{self, EnclosingRecord};
use super::{Document, Fingerprint, Identity, Package, Packages, Place};
use crate::gap::{Gap, GapKind};
use crate::input::Origin;
use crate::text;
use crate::text::path::folder_of;

/// How many files all records together may list.
const MOST_LISTED: usize = 10_000_000;

#[derive(Default)]
pub struct Ledger(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    /// By path, each with the best that is known of it without a document.
    package_files: HashMap<String, Identity>,
    /// What documents say, by the path of the package file or `dist-info` folder.
    described: HashMap<String, Identity>,
    /// By root folder and package name.
    dpkg_versions: HashMap<(Place, String), Option<String>>,
    records: Vec<Record>,
    listed: usize,
}

/// An installed package.
struct Record {
    origin: Origin,
    identity: Identity,
    root: Place,
    files: Vec<Fingerprint>,
}

impl Ledger {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_package_file(&self, origin: &Origin, identity: Identity) {
        self.notes().package_files.insert(origin.path.clone(), identity);
    }

    /// A document that cannot be parsed describes nothing, and its package's files stand alone.
    pub fn add_document(&self, origin: &Origin, document: Document, reader: &mut dyn Read) -> Result<()> {
        let mut bytes = Vec::new();
        reader.take(document.longest()).read_to_end(&mut bytes)?;
        let (text, path) = (text::decode(&bytes), &origin.path);
        let root = Place::of(path, origin.outer_path().len()).join(document.way_to_root());
        let describe = |name_field| {
            let identity = Identity::of_fields(&text, name_field);
            self.notes().described.extend(identity.map(|identity| (folder_of(path).into(), identity)));
        };
        match document {
            Document::PythonMetadata => describe("Name"),
            Document::DebControl => describe("Package"),
            Document::CondaIndex => {
                if let Ok(identity) = serde_json::from_str::<Identity>(&text) {
                    let (mut notes, package) = (self.notes(), folder_of(folder_of(path)));
                    notes.package_files.insert(package.into(), identity);
                }
            }
            Document::DpkgStatus => {
                let packages = text.split("\n\n").filter_map(|fields| Identity::of_fields(fields, "Package"));
                let versions = packages.map(|package| ((root.clone(), package.name), package.version));
                self.notes().dpkg_versions.extend(versions.take(MOST_LISTED / 100));
            }
            Document::PythonRecord | Document::CondaRecord | Document::DpkgRecord => {
                let mut files = Vec::new();
                let identity = document.list(path, &text, |file| {
                    if files.len() <= MOST_LISTED {
                        files.push(root.join(file).fingerprint());
                    }
                });
                if let Some(identity) = identity {
                    self.add_record(Record { origin: origin.clone(), identity, root, files })?;
                }
            }
        }
        Ok(())
    }

    fn add_record(&self, record: Record) -> Result<()> {
        let mut notes = self.notes();
        let listed = notes.listed + record.files.len();
        let too_many = || format!("package records list more than {} files", text::grouped(MOST_LISTED));
        ensure!(listed <= MOST_LISTED, Gap::new(GapKind::Limit, too_many()));
        notes.listed = listed;
        notes.records.push(record);
        Ok(())
    }

    /// `named` is what the caller named, as shown; `on_disk` is those that are paths.
    pub fn settle(self, named: &[String], on_disk: &[&Path]) -> Packages {
        let mut notes = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut packages = Packages::default();
        for (path, identity) in &notes.package_files {
            let Identity { name, version } = notes.described.get(path).unwrap_or(identity).clone();
            let package = Package { name, version, path: path.clone(), named: named.contains(path) };
            packages.files.insert(path.clone(), Arc::new(package));
        }
        packages.all.extend(packages.files.values().cloned());

        let is_package = |path: &&Path| packages.files.contains_key(&*path.to_string_lossy());
        let loose: Vec<&Path> = on_disk.iter().copied().filter(|path| !is_package(path)).collect();
        packages.add_enclosing(enclosing::records(&loose));

        // Outermost first. A record that another package holds or lists is a part of that package:
        // a wheel's own, that of a Python library which conda installed, or a vendored library's.
        let mut records = std::mem::take(&mut notes.records);
        records.sort_by_cached_key(|record| (record.root.as_str().len(), record.origin.path.clone()));
        for record in records {
            if packages.owner(&record.origin).is_none() {
                packages.install(notes.identity_of(&record), &record.origin.path, record.files);
            }
        }
        packages.all.sort_by(|one, other| (&one.name, &one.path).cmp(&(&other.name, &other.path)));
        packages
    }
}

impl Notes {
    fn identity_of(&self, record: &Record) -> Identity {
        let path = &record.origin.path;
        let mut identity = self.described.get(folder_of(path)).unwrap_or(&record.identity).clone();
        if Document::at(path) == Some(Document::DpkgRecord) {
            let key = (record.root.clone(), identity.name.clone());
            identity.version = self.dpkg_versions.get(&key).cloned().flatten();
        }
        identity
    }
}

impl Packages {
    fn install(&mut self, Identity { name, version }: Identity, record: &str, files: Vec<Fingerprint>) {
        let package = Arc::new(Package { name, version, path: record.into(), named: false });
        self.listed.extend(files.into_iter().map(|file| (file, package.clone())));
        self.all.push(package);
    }

    fn add_enclosing(&mut self, mut records: Vec<EnclosingRecord>) {
        records.sort_by_cached_key(|record| (record.path.components().count(), record.path.clone()));
        for record in records {
            let mut files: Vec<Fingerprint> = record.files.iter().map(Place::fingerprint).collect();
            files.retain(|file| !self.listed.contains_key(file));
            if !files.is_empty() {
                self.install(record.identity, &record.path.to_string_lossy(), files);
            }
        }
    }
}
