//! Finds a binary's separate debug file or PDB, where debuggers look for it, and accepts it only
//! if it comes from the same build.

use std::fs;
use std::path::{Path, PathBuf};

use object::Object;

use super::{dwarf, pdb};
use crate::host::Image;
use crate::input::{self, Contents, Origin};
use crate::settings::Settings;
use crate::text;

pub struct Companion {
    pub path: String,
    pub contents: Contents<'static>,
}

pub fn find(
    image: &Image,
    origin: &Origin,
    settings: &Settings,
    notes: &mut Vec<String>,
) -> Option<Companion> {
    if !image.is_linked() || dwarf::is_present(image) {
        return None;
    }
    let real = origin.on_disk.as_ref().and_then(|path| fs::canonicalize(path).ok());
    let folder = real.as_deref().and_then(Path::parent);
    let candidates = if image.is_windows() {
        pdb_candidates(image, origin, folder, settings)
    } else {
        elf_candidates(image, folder, settings)
    };
    let mut strangers = Vec::new();
    for path in candidates.into_iter().filter(|path| Some(path) != real.as_ref()) {
        let Ok(contents) = input::map_file(&path) else { continue };
        if belongs(image, &contents) {
            return Some(Companion { path: path.display().to_string(), contents });
        }
        strangers.push(path);
    }
    notes.extend(
        strangers
            .first()
            .map(|path| format!("{} is not this build's debug info, and was not used", path.display())),
    );
    None
}

/// The last part of a path that the binary holds. The rest would lead wherever its maker chose.
fn file_name(path: &[u8]) -> String {
    text::lossy(path).rsplit(['/', '\\', ':']).next().unwrap_or_default().into()
}

fn pdb_candidates(
    image: &Image,
    origin: &Origin,
    folder: Option<&Path>,
    settings: &Settings,
) -> Vec<PathBuf> {
    let Ok(Some(record)) = image.file.pdb_info() else { return Vec::new() };
    let own_name = Path::new(&file_name(origin.installed.as_bytes())).with_extension("pdb");
    let names = [file_name(record.path()).into(), own_name];
    let folders = folder.into_iter().chain(settings.debug_dirs.iter().map(PathBuf::as_path));
    folders.flat_map(|folder| names.iter().map(move |name| folder.join(name))).collect()
}

fn elf_candidates(image: &Image, folder: Option<&Path>, settings: &Settings) -> Vec<PathBuf> {
    let roots = || settings.debug_dirs.iter().map(PathBuf::as_path).chain([Path::new("/usr/lib/debug")]);
    let mut candidates = Vec::new();
    if let Ok(Some([first, rest @ ..])) = image.file.build_id() {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        candidates.extend(roots().map(|root| root.join(format!(".build-id/{first:02x}/{rest}.debug"))));
    }
    if let Ok(Some((name, _))) = image.file.gnu_debuglink() {
        let name = file_name(name);
        candidates.extend(settings.debug_dirs.iter().map(|root| root.join(&name)));
        if let Some(folder) = folder {
            candidates.extend([folder.join(&name), folder.join(".debug").join(&name)]);
            candidates.extend(
                roots().map(|root| root.join(folder.strip_prefix("/").unwrap_or(folder)).join(&name)),
            );
        }
    }
    candidates
}

fn belongs(image: &Image, candidate: &[u8]) -> bool {
    if let Ok(Some(record)) = image.file.pdb_info() {
        return pdb::Database::open(candidate).is_ok_and(|mut database| database.is_for(&record));
    }
    match (image.file.build_id(), image.file.gnu_debuglink()) {
        (Ok(Some(id)), _) => object::File::parse(candidate).is_ok_and(|file| file.build_id() == Ok(Some(id))),
        (_, Ok(Some((_, checksum)))) => crc32fast::hash(candidate) == checksum,
        _ => false,
    }
}
