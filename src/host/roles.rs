//! The sections that only a GPU program has, and those in which any program may keep GPU code.

use object::read::elf::Sym;
use object::{Object, ObjectSection, SectionKind};

use super::{Image, Section};
use crate::model::Runtime::{self, Cuda, Hip, OpenMp};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Wrappers,
    FatBinaries,
    /// CUDA fat binaries that a device link reads.
    Relocatable,
    /// The classic driver's device half for one target.
    Bundled,
    /// The new driver's device halves, and a linked file's OpenMP images.
    Offloading,
    /// The table of registrations of the new driver, and of OpenMP.
    Entries,
    /// The names that nvcc's host code uses.
    HostReferences,
    /// The SYCL images of Intel's compilers, and their index.
    Sycl,
}

/// By the starts of their names, since PE cuts names to 8 bytes. Some serve both runtimes.
pub const SECTIONS: [(&str, Role, Option<Runtime>); 15] = [
    (".hipFatB", Role::Wrappers, Some(Hip)),
    (".nvFatBi", Role::Wrappers, Some(Cuda)),
    (".hip_fat", Role::FatBinaries, Some(Hip)),
    (".nv_fatb", Role::FatBinaries, Some(Cuda)),
    ("__nv_rel", Role::Relocatable, Some(Cuda)),
    ("__CLANG_OFFLOAD_BUNDLE__hip", Role::Bundled, Some(Hip)),
    ("__CLANG_OFFLOAD_BUNDLE__openmp", Role::Bundled, Some(OpenMp)),
    ("__CLANG_OFFLOAD_BUNDLE__sycl", Role::Sycl, None),
    (".tgtimg", Role::Sycl, None),
    (".llvm.offloading", Role::Offloading, None),
    ("hip_offl", Role::Entries, Some(Hip)),
    ("cuda_off", Role::Entries, Some(Cuda)),
    ("omp_offl", Role::Entries, Some(OpenMp)),
    ("llvm_off", Role::Entries, None),
    (".nvHR", Role::HostReferences, Some(Cuda)),
];

/// Loaded, but filled by compilers and linkers with tables of their own.
const TABLES: [&str; 7] =
    [".eh_fram", ".gcc_except_table", ".got", ".pdata", ".xdata", ".reloc", ".gopclntab"];

impl<'a> Image<'a> {
    /// Where the program's own data lies. It needs no `load`.
    pub fn data_areas(&self) -> Vec<&'a [u8]> {
        if self.sections.is_empty() {
            return vec![self.data];
        }
        let is_spoken_for = |section: &Section| {
            let mut names = SECTIONS.iter().map(|(name, ..)| name).chain(&TABLES);
            names.any(|name| section.name.starts_with(name.as_bytes()))
        };
        let is_data = |kind| {
            use SectionKind::{Data, ReadOnlyData, ReadOnlyDataWithRel, ReadOnlyString};
            matches!(kind, Data | ReadOnlyData | ReadOnlyDataWithRel | ReadOnlyString)
        };
        let kinds = self.file.sections().map(|section| section.kind());
        let data = self
            .sections
            .iter()
            .zip(kinds)
            .filter(|(section, kind)| is_data(*kind) && !is_spoken_for(section));
        data.map(|(section, _)| section.bytes).collect()
    }

    /// Whether an ELF file uses a function that it does not define. It needs no `load`.
    pub fn calls(&self, function: &str) -> bool {
        let object::File::Elf64(file) = &self.file else { return false };
        let table = if self.is_linked() { file.elf_dynamic_symbol_table() } else { file.elf_symbol_table() };
        let mut imports = table.iter().filter(|symbol| symbol.is_undefined(file.endian()));
        imports.any(|symbol| table.symbol_name(file.endian(), symbol) == Ok(function.as_bytes()))
    }
}
