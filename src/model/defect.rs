//! What readers find wrong with device code. The rules give it words.

use serde::Serialize;

use crate::gpu::Target;

#[derive(Debug, Clone)]
pub struct Defect {
    /// `None` if the whole module is affected.
    pub target: Option<Target>,
    pub flaw: Flaw,
}

impl Defect {
    pub fn new(target: Option<&Target>, flaw: Flaw) -> Self {
        Self { target: target.cloned(), flaw }
    }

    /// Whether it keeps the code for `target` from loading.
    pub fn stops(&self, target: &Target) -> bool {
        self.target.as_ref().is_none_or(|own| own == target)
    }
}

/// Why a runtime would refuse, or not find, some device code.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Flaw {
    /// It is cut short or corrupt.
    Unreadable {
        /// What the parser expected and found.
        cause: String,
    },
    /// The fat binary lists a code object for one target, and its header states another.
    WrongTarget {
        /// By the fat binary.
        listed: Target,
        /// By the header.
        stated: Target,
    },
    /// Code for a generic target states no generic version.
    NoGenericVersion,
    /// The code object is no ELF shared object.
    NotSharedObject,
    /// The loader cannot apply one of its relocations.
    UnsupportedRelocation {
        /// The relocation's type.
        number: u32,
    },
    /// It uses a symbol that it does not define.
    UndefinedSymbol {
        /// The symbol.
        name: String,
    },
    /// It defines a symbol twice.
    DuplicateSymbol {
        /// The symbol.
        name: String,
    },
    /// Its metadata lists kernels that its symbol table lacks.
    MissingDescriptors {
        /// How many.
        count: usize,
        /// The symbol of the first.
        first: String,
    },
    /// The fat binary holds no code for any GPU.
    NoCode,
    /// A wrapper has a wrong magic or version.
    BrokenWrapper {
        /// Of the wrapper.
        address: u64,
    },
    /// A wrapper points where the file holds nothing.
    DanglingWrapper {
        /// Of the wrapper.
        address: u64,
        /// Where it points.
        pointer: u64,
    },
    /// A linked file holds LLVM bitcode.
    Bitcode,
    /// A linked file imports the function that nvcc's device link supplies.
    AwaitsDeviceLink,
    /// A linked file imports its own fat binary.
    UndefinedFatBinary {
        /// The symbol, if it has a name.
        name: Option<String>,
    },
    /// A linked file lists OpenMP target regions, and holds no image for them.
    NoOffloadImage,
    /// A split binary has no kpack archive.
    NoArchive {
        /// Where one was looked for.
        searched: Vec<String>,
    },
    /// A kpack archive lacks one of a split binary's modules.
    ArchiveLacksModule {
        /// Its path.
        archive: String,
        /// The module's name in the archives.
        key: String,
    },
    /// A kpack archive lacks all of a split binary's modules.
    ArchiveLacksBinary {
        /// Its path.
        archive: String,
        /// The binary's name in the archives.
        binary: String,
    },
    /// A kpack archive lacks a module, and is tried before one that has it. Only newer runtimes go
    /// on to that one.
    ArchiveHidesModule {
        /// The path of the archive that lacks it.
        archive: String,
    },
}
