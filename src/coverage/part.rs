//! The device code of one vendor that is judged as one.

use std::collections::BTreeMap;

use super::width::{Contender, main_width, width};
use crate::gpu::{Target, Vendor};
use crate::input::Origin;
use crate::inventory::{Family, File, ModuleFacts};
use crate::model::Loading;

/// A file's code for a few more GPUs, with under one in this many of its kernels, is not its own: it
/// comes from a library that was linked in, or is a probe for the hardware.
const TRIFLE: usize = 20;

/// Whether `some` kernels are too few to speak for `all`.
pub fn is_a_trifle(some: usize, all: usize) -> bool {
    some * TRIFLE < all
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartKind {
    /// A file's registered modules. A GPU needs code from each.
    Registered,
    /// The images in a file's data. They are alternatives: one that fits is enough.
    Embedded,
    /// The device files of a folder, which are alternatives too.
    Folder,
}

pub struct Part<'i> {
    pub kind: PartKind,
    pub vendor: Vendor,
    /// The file; of a folder, the first.
    pub file: &'i File,
    /// What findings about it point at.
    pub origin: Origin,
    pub builds: Vec<Build<'i>>,
    /// The per-GPU files that this library needs besides.
    pub family: Option<&'i Family>,
    /// That of its main code.
    width: usize,
}

/// The modules of a part that were built alike.
pub struct Build<'i> {
    pub example: &'i ModuleFacts,
    /// Their numbers in the file; empty in a folder.
    pub modules: Vec<usize>,
    pub kernels: usize,
    pub width: usize,
}

impl Build<'_> {
    /// Whether it is plainly no oversight that it lacks a GPU: it has only `a` and `f` targets, or
    /// it is for one generation beside other such code that does serve the GPU.
    pub fn is_for_others(&self, chooses_by_generation: bool) -> bool {
        self.example.targets().all(Target::is_specific) || (chooses_by_generation && self.width <= 1)
    }
}

impl<'i> Part<'i> {
    /// `None` if the files have no such code. A module that could not be read has its own report.
    pub fn of(kind: PartKind, vendor: Vendor, files: &[&'i File], origin: Origin) -> Option<Self> {
        let loading = if kind == PartKind::Registered { Loading::Registered } else { Loading::OnRequest };
        let counts = |module: &ModuleFacts| {
            let is_loadable =
                module.targets().any(|target| target.is_machine_code() || target.compiles_at_load());
            module.loading == loading
                && module.is_for(vendor)
                && !module.is_incomplete
                && (is_loadable || kind == PartKind::Registered)
        };
        let mut builds: BTreeMap<_, Build> = BTreeMap::new();
        for file in files {
            for (index, module) in file.modules.iter().enumerate().filter(|(_, module)| counts(module)) {
                let code: Vec<_> =
                    module.code.iter().map(|code| (&code.target, code.format, code.codec)).collect();
                let key = (code, module.container.compressed_version, module.container.split);
                let build = builds.entry(key).or_insert_with(|| Build {
                    example: module,
                    modules: Vec::new(),
                    kernels: 0,
                    width: width(module.targets().filter(|target| target.vendor() == vendor)),
                });
                build.modules.extend((kind != PartKind::Folder).then_some(index));
                build.kernels += module.kernels.max(1);
            }
        }
        let mut builds: Vec<Build> = builds.into_values().collect();
        builds.sort_by_key(|build| build.modules.first().copied());
        let mut part = Self { kind, vendor, file: files[0], origin, builds, family: None, width: 0 };
        part.width = match kind {
            PartKind::Registered => {
                main_width(part.builds.iter().map(|build| (build.width, build.kernels)), prevails_in_a_file)
            }
            PartKind::Embedded | PartKind::Folder => width(part.targets().iter()),
        };
        (!part.builds.is_empty()).then_some(part)
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Whether a source without kernels, such as the one that chooses among the others, was built for
    /// the GPU and for a wider list than any module. That shows which GPUs the file is meant for.
    pub fn is_meant_for(&self, mode: &Target) -> bool {
        let mut idle = self.file.modules.iter().filter(|module| module.loading == Loading::Idle);
        let widest = self.builds.iter().map(|build| build.width).max();
        let is_wider = |module: &ModuleFacts| Some(width(module.targets())) > widest;
        self.kind == PartKind::Registered
            && idle.any(|module| module.chosen_by(mode).is_some() && is_wider(module))
    }

    /// The part's own main code: the builds of its width, or all of its alternatives.
    pub fn main_builds(&self) -> Vec<&Build<'i>> {
        let is_main = |build: &&Build| self.kind != PartKind::Registered || build.width == self.width;
        self.builds.iter().filter(is_main).collect()
    }

    /// Those of all its builds, oldest first.
    pub fn targets(&self) -> Vec<Target> {
        self.targets_of(&self.builds)
    }

    pub fn main_targets(&self) -> Vec<Target> {
        let mut main = self.main_builds();
        if self.kind == PartKind::Registered {
            // The largest always stays, however many there are.
            let most = main.iter().map(|build| build.kernels).max().unwrap_or(0);
            main.retain(|build| !is_a_trifle(build.kernels, most));
        }
        self.targets_of(main)
    }

    pub fn targets_of<'b>(&self, builds: impl IntoIterator<Item = &'b Build<'b>>) -> Vec<Target> {
        let all = builds.into_iter().flat_map(|build| build.example.targets());
        Target::by_age(Target::sorted(all.filter(|target| target.vendor() == self.vendor)))
    }
}

/// A file's widest builds give way if they are a trifle beside general code at least half as wide.
fn prevails_in_a_file(code: &Contender) -> bool {
    code.width > 1 && 2 * code.width >= code.widest && is_a_trifle(code.wider_kernels, code.kernels)
}
