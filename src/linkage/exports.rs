//! Which of a file's kernel handles another file can share.
//!
//! A handle is an ordinary symbol. If it is exported, other files may bind to it. If the file itself
//! reaches it through a relocation, the file takes the first definition in the process, which may be
//! another file's. Hidden visibility and version scripts prevent both, and `-Bsymbolic` the second.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};

use super::elf::DynamicFile;
use crate::model::{Binary, Runtime};

/// A name as a number, so that a whole installation's take little room.
type Hashed = u64;

fn hashed(name: &[u8]) -> Hashed {
    FixedState::default().hash_one(name)
}

/// A symbol's version, if it has one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SymbolVersion(Option<Hashed>);

impl SymbolVersion {
    /// Whether a reference with one of the two versions binds to a definition with the other.
    pub fn admits(self, other: Self) -> bool {
        self.0.zip(other.0).is_none_or(|(one, other)| one == other)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Export {
    pub symbol: Hashed,
    pub version: SymbolVersion,
    /// Its address in this file.
    pub handle: u64,
    /// An earlier file's definition takes its place.
    pub is_preemptible: bool,
}

pub struct Exports {
    /// The runtime that the file imports. Two major versions of CUDA's each keep their own handles.
    pub runtime: (Runtime, SymbolVersion),
    pub handles: Vec<Export>,
}

impl Exports {
    /// `None` if it exports no handle, or has a runtime linked in that nobody else registers with.
    pub fn of(file: &[u8], binary: &Binary) -> Option<Self> {
        let runtime = binary.modules.iter().find(|module| !module.registrations.is_empty())?.runtime;
        let registrar: &[u8] = match runtime {
            Runtime::Hip => b"__hipRegisterFunction",
            Runtime::Cuda => b"__cudaRegisterFunction",
            Runtime::OpenMp => return None,
        };
        let dynamic = DynamicFile::parse(file)?;
        let registrations = binary.modules.iter().flat_map(|module| &module.registrations);
        let kernels: HashSet<u64> =
            registrations.filter(|one| one.is_kernel()).map(|one| one.handle).collect();
        let version_names = dynamic.version_names();
        let version =
            |index| SymbolVersion(version_names.get(&dynamic.version_of(index)).map(|name| hashed(name)));
        let (mut imported, mut by_index) = (None, HashMap::default());
        for symbol in dynamic.symbols() {
            match symbol.address {
                None if dynamic.string(symbol.name) == Some(registrar) => {
                    imported = Some(version(symbol.index))
                }
                Some(handle) if symbol.is_visible && kernels.contains(&handle) => {
                    let export = Export {
                        symbol: hashed(dynamic.string(symbol.name)?),
                        version: version(symbol.index),
                        handle,
                        is_preemptible: false,
                    };
                    by_index.insert(symbol.index, (export, symbol.is_protected));
                }
                _ => {}
            }
        }
        let imported = imported.filter(|_| !by_index.is_empty())?;
        if !dynamic.is_symbolic() {
            for index in dynamic.symbols_with_address_taken() {
                by_index
                    .entry(index)
                    .and_modify(|(export, is_protected)| export.is_preemptible = !*is_protected);
            }
        }
        let mut handles: Vec<Export> = by_index.into_values().map(|(export, _)| export).collect();
        handles.sort_unstable_by_key(|export| export.symbol);
        Some(Self { runtime: (runtime, imported), handles })
    }

    pub fn shares_runtime_with(&self, other: &Self) -> bool {
        self.runtime.0 == other.runtime.0 && self.runtime.1.admits(other.runtime.1)
    }
}
