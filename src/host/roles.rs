//! The sections that only a GPU program has.

use crate::model::Runtime::{self, Cuda, Hip};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Wrappers,
    FatBinaries,
    /// CUDA fat binaries that a device link reads.
    Relocatable,
    /// The classic driver's device half for one target.
    Bundled,
    /// The new driver's device halves.
    Offloading,
    /// The new driver's table of registrations.
    Entries,
    /// The names that nvcc's host code uses.
    HostReferences,
}

/// By the starts of their names, since PE cuts names to 8 bytes. Some serve both runtimes.
pub const SECTIONS: [(&str, Role, Option<Runtime>); 11] = [
    (".hipFatB", Role::Wrappers, Some(Hip)),
    (".nvFatBi", Role::Wrappers, Some(Cuda)),
    (".hip_fat", Role::FatBinaries, Some(Hip)),
    (".nv_fatb", Role::FatBinaries, Some(Cuda)),
    ("__nv_rel", Role::Relocatable, Some(Cuda)),
    ("__CLANG_OFFLOAD_BUNDLE__hip", Role::Bundled, Some(Hip)),
    (".llvm.offloading", Role::Offloading, None),
    ("hip_offl", Role::Entries, Some(Hip)),
    ("cuda_off", Role::Entries, Some(Cuda)),
    ("llvm_off", Role::Entries, None),
    (".nvHR", Role::HostReferences, Some(Cuda)),
];
