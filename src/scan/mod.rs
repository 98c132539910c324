//! From paths to facts: walks the input, reads each binary, and hands it to a command.

mod binary;
mod device_code;
mod kept;
mod linked;
mod locate;
mod scanned;
pub mod side_files;
mod split;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Mutex, Once, OnceLock, PoisonError};

use anyhow::{Result, anyhow, ensure};
use rayon::prelude::*;

use crate::fatbin::kpack::Marker;
use crate::gap::{Gap, GapKind};
use crate::inflate::Inflater;
use crate::input::{self, Contents, Format, Origin, StaticLibrary, Visitor, Walked};
use crate::linkage::{self, Exports, LinkedFile};
use crate::model::{Form, Linkage};
use crate::settings::{Detail, Settings};
use crate::{debug, device};
use binary::{FileReader, Outcome};
use kept::{Keeper, Kept};
use linked::Linked;
pub use linked::{LinkedFiles, Overlap};
pub use scanned::Scanned;

#[derive(Clone, Copy)]
pub enum Input<'i> {
    Paths(&'i [&'i Path]),
    Bytes { name: &'i str, bytes: &'i [u8] },
}

/// The first two lists are sorted by path.
pub struct Scan<T> {
    pub results: Vec<(Origin, T)>,
    pub failures: Vec<(Origin, Gap)>,
    pub without_gpu_code: Vec<Origin>,
    /// The files that are no binaries, but that a GPU library looks for.
    pub side_files: Vec<Origin>,
    pub walked: Walked,
    pub linked: LinkedFiles,
}

pub fn scan<T: Send>(input: Input, settings: &Settings, each: impl Fn(&Scanned) -> T + Sync) -> Scan<T> {
    // Another thread is idle while this one opens the first file. A job for every scan would pile
    // up in a pool whose only thread is the caller.
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| rayon::spawn(crate::machine::x86::prepare));
    let scanner = Scanner {
        settings,
        has_one_path: matches!(input, Input::Paths([_])),
        keeper: Keeper::default(),
        debug_files: Pile::default(),
        debug_inputs: OnceLock::new(),
        no_debug_inputs: debug::DebugInputs::default(),
        awaiting_debug_files: Pile::default(),
        side_files: Pile::default(),
        inflater: Inflater::new(&settings.limits),
        each: &each,
        results: Pile::default(),
        failures: Pile::default(),
        without_gpu_code: Pile::default(),
        split_binaries: Pile::default(),
        archives: Pile::default(),
        linked: Pile::default(),
    };
    let walked = match input {
        Input::Paths(paths) => input::walk_paths(paths, settings, &scanner),
        Input::Bytes { name, bytes } => input::walk_bytes(name, bytes, settings, &scanner),
    };
    scanner.join_debug_files();
    let archives = scanner.join_split_halves();
    let mut failures = scanner.failures.take();
    failures.sort_by(|one, other| (&one.0.path, &one.1).cmp(&(&other.0.path, &other.1)));
    failures.dedup_by(|one, other| (&one.0.path, &one.1) == (&other.0.path, &other.1));
    // A static library can hold two members of one name; their order must not depend on threads.
    let mut results = scanner.results.take();
    results.sort_by(|one, other| (&one.0.path, one.0.position).cmp(&(&other.0.path, other.0.position)));
    Scan {
        results,
        failures,
        without_gpu_code: scanner.without_gpu_code.take(),
        side_files: scanner.side_files.take(),
        walked,
        linked: LinkedFiles::new(scanner.linked.take(), archives),
    }
}

/// Reads one host file on the calling thread, for a benchmark of what comes after.
pub fn with_binary(file: &[u8], settings: &Settings, then: impl FnOnce(&Scanned)) {
    let (origin, inflater) = (&Origin::default(), &Inflater::new(&settings.limits));
    if let Ok(Outcome::Read(scanned)) =
        (FileReader { origin, file, settings, debug_files: &debug::DebugInputs::default(), inflater })
            .host(None, None)
    {
        then(&scanned);
    }
}

/// Reads a split binary together with the archives that its markers lead to.
fn with_archives(
    reader: &FileReader,
    markers: &[Marker],
    shelf: &split::Shelf,
    then: impl FnOnce(Scanned) -> Result<()>,
) -> Result<()> {
    let locate = |marker| shelf.locate(marker, reader.origin, reader.settings);
    let found: Vec<_> = markers.iter().map(locate).collect();
    let opened: Vec<_> = found.iter().map(split::Found::open).collect();
    match reader.host(None, Some(&opened))? {
        Outcome::Read(scanned) => then(*scanned),
        Outcome::Split(_) | Outcome::NoGpuCode => Ok(()),
    }
}

/// A list that threads add to.
struct Pile<T>(Mutex<Vec<T>>);

impl<T> Default for Pile<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pile<T> {
    fn push(&self, item: T) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(item);
    }

    fn retain(&self, keep: impl FnMut(&T) -> bool) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(keep);
    }

    fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

struct Scanner<'s, T> {
    settings: &'s Settings,
    has_one_path: bool,
    keeper: Keeper,
    debug_files: Pile<debug::DebugInput>,
    /// Filled when the walk is over, so that no answer depends on the order of the files.
    debug_inputs: OnceLock<debug::DebugInputs>,
    no_debug_inputs: debug::DebugInputs,
    side_files: Pile<Origin>,
    inflater: Inflater,
    each: &'s (dyn Fn(&Scanned) -> T + Sync),
    results: Pile<(Origin, T)>,
    failures: Pile<(Origin, Gap)>,
    without_gpu_code: Pile<Origin>,
    linked: Pile<Linked>,
    /// These wait for the end of the walk, since their other halves may be in any input.
    awaiting_debug_files: Pile<(Origin, Kept)>,
    split_binaries: Pile<(Origin, Contents<'static>, Vec<Marker>)>,
    archives: Pile<(Origin, Contents<'static>)>,
}

impl<T: Send> Visitor for Scanner<'_, T> {
    fn file(&self, origin: &Origin, format: Format, contents: &Contents, library: Option<&StaticLibrary>) {
        self.guarded(origin, || {
            let reader = self.reader(origin, contents);
            match format {
                Format::Kpack => self.archives.push((origin.clone(), contents.keep()?)),
                Format::Pdb => self.keep_debug_file(origin, contents, None)?,
                Format::Device => self.deliver(reader.device_code()),
                // Compilers ship libraries of it, which are no more loadable than their headers.
                Format::Bitcode if device::is_gpu_bitcode(contents) => ensure!(
                    !origin.named,
                    Gap::new(
                        GapKind::NotLinked,
                        "it is LLVM bitcode for a GPU, which only a link makes loadable"
                    )
                ),
                Format::Bitcode => {
                    reader.host_bitcode()?;
                    self.without_gpu_code.push(origin.clone());
                }
                _ => self.meet_host_file(origin, contents, library)?,
            }
            Ok(())
        });
    }

    fn plain_file(&self, origin: &Origin) {
        if side_files::is_looked_for(&origin.path) {
            self.side_files.push(origin.clone());
        }
    }

    fn forget(&self, package: &Origin) {
        let is_outside = |origin: &Origin| !origin.is_within(package);
        self.results.retain(|(origin, _)| is_outside(origin));
        self.failures.retain(|(origin, _)| is_outside(origin));
        self.without_gpu_code.retain(is_outside);
        self.side_files.retain(is_outside);
        self.split_binaries.retain(|(origin, ..)| is_outside(origin));
        self.debug_files.retain(|file| is_outside(&file.origin));
        self.awaiting_debug_files.retain(|(origin, _)| is_outside(origin));
        self.linked.retain(|linked| is_outside(&linked.file.origin));
        self.archives.retain(|(origin, _)| is_outside(origin));
    }

    fn failure(&self, origin: &Origin, error: anyhow::Error) {
        self.failures.push((origin.clone(), Gap::of(&error)));
    }
}

impl<T: Send> Scanner<'_, T> {
    fn reader<'s, 'a>(&'s self, origin: &'s Origin, file: &'a [u8]) -> FileReader<'s, 'a> {
        FileReader {
            origin,
            file,
            settings: self.settings,
            debug_files: self.debug_inputs.get().unwrap_or(&self.no_debug_inputs),
            inflater: &self.inflater,
        }
    }

    fn meet_host_file(
        &self,
        origin: &Origin,
        contents: &Contents,
        library: Option<&StaticLibrary>,
    ) -> Result<()> {
        let wants_debug_files = self.settings.detail > Detail::Names && library.is_none();
        match wants_debug_files.then(|| debug::involvement(origin, contents)) {
            Some(debug::Involvement::MayNeedDebugFile) => {
                self.awaiting_debug_files.push((origin.clone(), self.keeper.hold(contents)?));
                return Ok(());
            }
            Some(debug::Involvement::DebugFile { build_id }) => {
                self.keep_debug_file(origin, contents, build_id)?
            }
            Some(debug::Involvement::Neither) | None => {}
        }
        self.read_host_file(origin, contents, library)
    }

    fn read_host_file(
        &self,
        origin: &Origin,
        contents: &Contents,
        library: Option<&StaticLibrary>,
    ) -> Result<()> {
        match self.reader(origin, contents).host(library, None)? {
            Outcome::Read(scanned) => self.deliver_host(*scanned, contents)?,
            Outcome::Split(markers) => self.split_binaries.push((origin.clone(), contents.keep()?, markers)),
            Outcome::NoGpuCode => {
                self.without_gpu_code.push(origin.clone());
                if self.settings.detail == Detail::Everything && library.is_none() {
                    self.note_linked(origin, linkage::read(contents), None);
                }
            }
        }
        Ok(())
    }

    fn keep_debug_file(&self, origin: &Origin, contents: &Contents, build_id: Option<Vec<u8>>) -> Result<()> {
        if self.settings.detail > Detail::Names {
            let kept = self.keeper.keep(origin, contents)?;
            self.debug_files.push(debug::DebugInput {
                origin: origin.clone(),
                build_id,
                open: Box::new(move || kept.open()),
            });
        }
        Ok(())
    }

    fn deliver_host(&self, mut scanned: Scanned, contents: &Contents) -> Result<()> {
        scanned.binary.linkage = linkage::read(contents);
        scanned.complete(self.settings);
        let noted = self.note_exports(&scanned, contents);
        // The rules use one thread and touch little of the file, so the others can let go of it meanwhile.
        rayon::join(move || self.hand_over(scanned), || contents.release_on_every_thread());
        noted
    }

    fn note_exports(&self, Scanned { origin, binary, .. }: &Scanned, contents: &Contents) -> Result<()> {
        let may_share = self.settings.detail == Detail::Everything
            && binary.form != Form::Object
            && !self.is_whole_input(origin, contents);
        if may_share {
            let exporting = match Exports::of(contents, binary) {
                Some(exports) => Some((exports, self.keeper.keep(origin, contents)?)),
                None => None,
            };
            self.note_linked(origin, binary.linkage.clone(), exporting);
        }
        Ok(())
    }

    /// Whether the input holds no other file, with which this one could share a handle.
    fn is_whole_input(&self, origin: &Origin, contents: &Contents) -> bool {
        self.has_one_path
            && origin.named
            && origin.on_disk.is_some()
            && !input::has_appended_archive(contents)
    }

    /// A file that needs nothing brings no others into a process.
    fn note_linked(&self, origin: &Origin, linkage: Linkage, exporting: Option<(Exports, Kept)>) {
        if exporting.is_some() || !linkage.needed.is_empty() {
            self.linked.push(Linked { file: LinkedFile { origin: origin.clone(), linkage }, exporting });
        }
    }

    fn deliver(&self, mut scanned: Scanned) {
        scanned.complete(self.settings);
        self.hand_over(scanned);
    }

    fn hand_over(&self, scanned: Scanned) {
        self.results.push((scanned.origin.clone(), (self.each)(&scanned)));
    }

    /// A bug that one file sets off, here or in a parser library, must not cost the other files.
    fn guarded(&self, origin: &Origin, work: impl FnOnce() -> Result<()>) {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("internal error: reading it panicked"))) {
            self.failure(origin, error);
        }
    }

    fn join_debug_files(&self) {
        self.debug_inputs.get_or_init(|| debug::DebugInputs::new(self.debug_files.take()));
        self.awaiting_debug_files.take().into_par_iter().with_max_len(1).for_each(|(origin, kept)| {
            self.guarded(&origin, || self.read_host_file(&origin, &kept.open()?, None));
        });
    }

    /// Gives back the archives.
    fn join_split_halves(&self) -> Vec<(Origin, Contents<'static>)> {
        let mut archives = self.archives.take();
        archives.sort_by(|one, other| (one.0.input, &one.0.path).cmp(&(other.0.input, &other.0.path)));
        let shelf = split::Shelf::new(archives.clone());
        self.split_binaries.take().par_iter().for_each(|(origin, contents, markers)| {
            self.guarded(origin, || {
                let deliver = |scanned: Scanned| self.deliver_host(scanned, contents);
                with_archives(&self.reader(origin, contents), markers, &shelf, deliver)
            });
        });
        shelf.unused().par_iter().for_each(|(origin, contents)| {
            self.guarded(origin, || {
                self.reader(origin, contents).archive().map(|scanned| self.deliver(scanned))
            });
        });
        archives
    }
}

impl Input<'_> {
    /// What a finding about the input as a whole points at.
    pub fn as_origin(self) -> Origin {
        let path = match self {
            Self::Paths(paths) => paths.first().map_or_else(String::new, |path| input::shown(path)),
            Self::Bytes { name, .. } => name.into(),
        };
        Origin { path, ..Origin::default() }
    }
}
