//! The variables that compilers, linkers and their libraries add to device code on their own.
//!
//! Every prefix here is one that C++ reserves or cannot spell, so none can hide a person's name.

use crate::model::MANAGED_DATA;

fn starts_with_any(name: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// In AMDGPU code objects, bitcode and SPIR-V.
pub fn by_clang(name: &[u8]) -> bool {
    const PREFIXES: [&str; 4] = ["__hip_cuid_", "__oclc_", "__clang_gpu_used_external", "llvm."];
    starts_with_any(name, &PREFIXES) || name.ends_with(MANAGED_DATA) || by_address_sanitizer(name)
}

/// In cubins and PTX.
pub fn by_nvcc(name: &[u8]) -> bool {
    const PREFIXES: [&str; 9] =
        ["__nv_reserved", "__cudart", "__cuda_sm", "__unnamed_", "__UDT", "__UFT", ".nv.", "$", "_$_"];
    starts_with_any(name, &PREFIXES)
}

/// Its functions count too.
pub fn by_address_sanitizer(name: &[u8]) -> bool {
    name.starts_with(b"__") && starts_with_any(name, &["__asan_", "___asan_", "__odr_asan_"])
}
