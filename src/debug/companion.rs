//! Finds the files that hold a binary's debug info: where debuggers look, and among the inputs.
//! A file is accepted only if it comes from the same build.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};

use object::Object;

use super::{DebugInputs, dwarf, pdb};
use crate::host::Image;
use crate::input::{self, Contents, Origin};
use crate::settings::Settings;
use crate::text;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub struct Companion {
    pub path: String,
    /// Where it really lies, if it was found on disk.
    pub folder: Option<PathBuf>,
    pub contents: Contents<'static>,
}

pub struct Finder<'f> {
    origin: &'f Origin,
    pub settings: &'f Settings,
    inputs: &'f DebugInputs,
    /// The binary's path with links resolved; `None` inside a package.
    real: OnceCell<Option<PathBuf>>,
}

impl<'f> Finder<'f> {
    pub fn new(origin: &'f Origin, settings: &'f Settings, inputs: &'f DebugInputs) -> Self {
        Self { origin, settings, inputs, real: OnceCell::new() }
    }

    /// The separate debug file or PDB of a binary that has no debug info of its own.
    pub fn debug_file(&self, image: &Image, notes: &mut Vec<String>) -> Option<Companion> {
        if !image.is_linked() || dwarf::is_present(image) {
            return None;
        }
        let mut stranger = None;
        for candidate in self.pdb_candidates(image).chain(self.elf_candidates(image)) {
            if belongs(image, &candidate.contents) {
                return Some(candidate);
            }
            stranger.get_or_insert(candidate.path);
        }
        notes.extend(stranger.map(|path| format!("{path} is not this build's debug info, and was not used")));
        None
    }

    /// Where dwz may have put what several binaries share. `link` is the path that `holder`, or else
    /// the binary, gives for it.
    pub fn shared_candidates(
        &self,
        link: &[u8],
        id: &[u8],
        holder: Option<&Companion>,
    ) -> impl Iterator<Item = Companion> {
        let (name, link) = (file_name(link), PathBuf::from(&*text::lossy(link)));
        let folder = holder.map_or(self.folder(), |file| file.folder.as_deref());
        let mut paths = Vec::from_iter(folder.map(|folder| folder.join(&link)));
        if let Ok(rest) = link.strip_prefix(SYSTEM_FOLDER) {
            paths.extend(self.roots().map(|root| root.join(rest)));
        }
        self.with_build_id(id).chain(self.on_disk(paths)).chain(self.named(&name))
    }

    /// The files that may hold all of the binary's split DWARF.
    pub fn package_candidates(&self) -> impl Iterator<Item = Companion> {
        self.named(&format!("{}.dwp", self.own_name()))
    }

    /// The files that may hold one source's split DWARF, which the compiler wrote to `recorded`.
    pub fn split_candidates(&self, recorded: &Path) -> impl Iterator<Item = Companion> {
        // What a package records means nothing on this machine.
        let in_build_tree = self.folder().map(|folder| folder.join(recorded));
        let name = file_name(recorded.as_os_str().as_encoded_bytes());
        self.on_disk(Vec::from_iter(in_build_tree)).chain(self.named(&name))
    }

    fn pdb_candidates(&self, image: &Image) -> impl Iterator<Item = Companion> {
        let record = image.file.pdb_info().ok().flatten();
        let own_name = || Path::new(&self.own_name()).with_extension("pdb").display().to_string();
        let names = record.map(|record| [file_name(record.path()), own_name()]);
        names.into_iter().flatten().flat_map(|name| self.named(&name))
    }

    fn elf_candidates(&self, image: &Image) -> impl Iterator<Item = Companion> {
        let id = image.file.build_id().ok().flatten();
        let name = image.file.gnu_debuglink().ok().flatten().map(|(name, _)| file_name(name));
        let mut paths = Vec::new();
        if let Some(name) = &name
            && let Some(folder) = self.folder()
        {
            let relative = folder.strip_prefix("/").unwrap_or(folder);
            paths.push(folder.join(".debug").join(name));
            paths.extend(self.roots().map(|root| root.join(relative).join(name)));
        }
        let by_name = name.into_iter().flat_map(|name| self.named(&name));
        id.into_iter().flat_map(|id| self.with_build_id(id)).chain(by_name).chain(self.on_disk(paths))
    }

    /// Beside the binary, in the folders that the user named, and among the inputs.
    fn named(&self, name: &str) -> impl Iterator<Item = Companion> + use<'_, 'f> {
        let folders = self.settings.debug_dirs.iter().map(PathBuf::as_path).chain(self.folder());
        self.on_disk(folders.map(|folder| folder.join(name)).collect()).chain(self.inputs.named(name))
    }

    fn with_build_id(&self, id: &[u8]) -> impl Iterator<Item = Companion> + use<'_, 'f> {
        let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
        let (first, rest) = digits.split_at(digits.len().min(2));
        let paths = self.roots().map(|root| root.join(format!(".build-id/{first}/{rest}.debug")));
        self.on_disk(paths.collect()).chain(self.inputs.with_build_id(id))
    }

    fn on_disk(&self, paths: Vec<PathBuf>) -> impl Iterator<Item = Companion> + use<'_, 'f> {
        paths.into_iter().filter_map(|path| {
            let contents = input::map_file(&path).ok()?;
            let real = fs::canonicalize(&path).ok().filter(|real| Some(real.as_path()) != self.real())?;
            Some(Companion {
                path: path.display().to_string(),
                folder: real.parent().map(Into::into),
                contents,
            })
        })
    }

    fn roots(&self) -> impl Iterator<Item = &Path> {
        self.settings.debug_dirs.iter().map(PathBuf::as_path).chain([Path::new(SYSTEM_FOLDER)])
    }

    fn real(&self) -> Option<&Path> {
        self.real.get_or_init(|| fs::canonicalize(self.origin.on_disk.as_ref()?).ok()).as_deref()
    }

    fn folder(&self) -> Option<&Path> {
        self.real()?.parent()
    }

    fn own_name(&self) -> String {
        file_name(
            self.real().map_or(self.origin.installed.as_bytes(), |real| real.as_os_str().as_encoded_bytes()),
        )
    }
}

/// The last part of a path, whichever system wrote it.
pub fn file_name(path: &[u8]) -> String {
    text::lossy(path).rsplit(['/', '\\', ':']).next().unwrap_or_default().into()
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
