//! Device code that is found by the name of its section, not through a wrapper.

use anyhow::Result;

use super::offload::{self, Language, Offloaded};
use super::{Entry, Stored, bundle, listed};
use crate::bytes;
use crate::host::{Image, Role, Section};
use crate::inflate::Packed;
use crate::model::Runtime;

/// The fat binaries that follow each other in `data`, with zeros between them.
pub fn concatenated(mut data: &[u8]) -> Vec<Stored<'_>> {
    let mut found = Vec::new();
    while let Some(start) = data.iter().position(|byte| *byte != 0) {
        data = &data[start..];
        found.push(Stored::FatBinary(data));
        let length = match bundle::is_compressed(data) {
            true => bundle::compressed_length(data),
            false => listed(data).map(|(_, length)| length),
        };
        // Damage is reported when the fat binary is read; what follows it cannot be found.
        data = length.ok().and_then(|length| bytes::tail(data, length.max(1))).unwrap_or_default();
    }
    found
}

/// The device halves that an object carries to the device link, and a linked file's OpenMP images.
pub fn offload_entries<'a>(image: &Image<'a>, runtime: Runtime) -> Result<Vec<Entry<'a>>> {
    let mut entries = Vec::new();
    for (section, _) in image.sections_for(Role::Bundled).filter(|(_, own)| *own == Some(runtime)) {
        let id = &section.name[bundle::MAGIC.len()..];
        match runtime {
            Runtime::OpenMp => entries.extend(bundled_for_openmp(id, section).entries()?),
            Runtime::Hip | Runtime::Cuda => entries.extend(
                bundle::entry(id).map(|entry| Entry { block: Packed::plain(section.bytes), ..entry }),
            ),
        }
    }
    for (section, _) in image.sections_for(Role::Offloading) {
        for offloaded in offload::images(section.bytes)? {
            if offloaded.language == Language::Of(runtime) {
                entries.extend(offloaded.entries()?);
            }
        }
    }
    // `ld -r` puts the device halves of several sources into one object.
    entries.iter_mut().for_each(|entry| entry.is_part = true);
    Ok(entries)
}

/// Up to clang 14 the ID is such as `openmp-amdgcn-amd-amdhsa-gfx90a`, and may leave out the GPU.
fn bundled_for_openmp<'a>(id: &'a [u8], section: &Section<'a>) -> Offloaded<'a> {
    let triple = id.strip_prefix(b"openmp-").unwrap_or(id);
    let gpu = ["-gfx", "-sm_"].iter().find_map(|start| memchr::memmem::find(triple, start.as_bytes()));
    let architecture = gpu.map_or(&[][..], |dash| &triple[dash + 1..]);
    Offloaded { language: Language::Of(Runtime::OpenMp), triple, architecture, bytes: section.bytes }
}

/// Whether it carries OpenMP images for any device, a GPU or not.
pub fn has_openmp_images(image: &Image) -> bool {
    image.sections_for(Role::Bundled).any(|(_, runtime)| runtime == Some(Runtime::OpenMp))
        || has_records_of(image, Language::Of(Runtime::OpenMp))
}

/// Whether it carries SYCL device code, from clang or from Intel's compilers.
pub fn has_sycl(image: &Image) -> bool {
    image.has(Role::Sycl) || has_records_of(image, Language::Sycl) || image.calls("__sycl_register_lib")
}

fn has_records_of(image: &Image, language: Language) -> bool {
    let sections = image.sections_for(Role::Offloading);
    let mut images = sections.flat_map(|(section, _)| offload::images(section.bytes).unwrap_or_default());
    images.any(|offloaded| offloaded.language == language)
}
