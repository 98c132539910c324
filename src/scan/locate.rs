//! From a host file's wrappers and sections to the bytes of each module's device code.

use anyhow::Result;

use super::split::Opened;
use crate::fatbin::kpack::Marker;
use crate::fatbin::{self, Embedded, Entry, Stored};
use crate::gap::{Gap, GapKind};
use crate::gpu::Target;
use crate::host::{Image, Role};
use crate::input::StaticLibrary;
use crate::model::{Defect, Flaw, Runtime};
use crate::register::{HostModule, Pointee};
use crate::{bytes, text};

/// Where a module's device code lies, and what went wrong in finding it.
pub struct Located<'a> {
    pub runtime: Runtime,
    pub stored: Stored<'a>,
    pub defects: Vec<Defect>,
    pub errors: Vec<anyhow::Error>,
    pub split: bool,
    /// The static library in another member of which it lies.
    pub lender: Option<&'a StaticLibrary<'a>>,
    /// The targets whose kpack archive is there, but lacks the module.
    pub lost: Vec<Target>,
}

/// Where the device code of a host file's modules may lie.
#[derive(Clone, Copy)]
pub struct Surroundings<'s, 'a> {
    pub image: &'s Image<'a>,
    /// The static library that the file is a member of.
    pub library: Option<&'a StaticLibrary<'a>>,
    pub archives: &'s [Opened<'a>],
    pub embedded: &'s [Embedded<'a>],
}

impl<'a> Located<'a> {
    pub fn new(runtime: Runtime, stored: Stored<'a>) -> Self {
        let (defects, errors, lost) = Default::default();
        Self { runtime, stored, defects, errors, split: false, lender: None, lost }
    }

    pub fn nowhere(runtime: Runtime, flaw: Flaw) -> Self {
        Self { defects: vec![Defect::new(None, flaw)], ..Self::new(runtime, Stored::Entries(Vec::new())) }
    }

    pub fn failed(runtime: Runtime, error: anyhow::Error) -> Self {
        Self { errors: vec![error], ..Self::new(runtime, Stored::Entries(Vec::new())) }
    }
}

pub fn marker(image: &Image, module: &HostModule) -> Option<Result<Marker>> {
    match (module.wrapper.pointee, module.wrapper.archive_index) {
        (Pointee::At(address), Some(_)) => Some(Marker::parse(image.stored(address).unwrap_or_default())),
        _ => None,
    }
}

pub fn module<'a>(module: &HostModule, around: Surroundings<'_, 'a>) -> Located<'a> {
    let Surroundings { image, library, archives, .. } = around;
    let (wrapper, runtime) = (module.wrapper, module.wrapper.runtime);
    match runtime {
        Runtime::Hip | Runtime::Cuda => {}
        Runtime::OpenMp => return openmp(around),
    }
    if let (Some(marker), Some(index)) = (marker(image, module), wrapper.archive_index) {
        let opened = marker.and_then(|marker| {
            archives
                .iter()
                .find(|opened| *opened.marker == marker)
                .ok_or_else(|| Gap::new(GapKind::Unreadable, "its kpack archives were not searched").into())
        });
        let located =
            opened.map_or_else(|error| Located::failed(runtime, error), |opened| opened.module(index));
        return Located { split: true, ..located };
    }
    let address = match wrapper.pointee {
        Pointee::At(address) => address,
        Pointee::Import(import) => {
            return locate_import(image, runtime, image.imports.name_at(import), library);
        }
    };
    let Some(data) = image.stored(address) else {
        return Located::nowhere(
            runtime,
            Flaw::DanglingWrapper { address: wrapper.address, pointer: address },
        );
    };
    let parts: Vec<&[u8]> =
        module.prelinked.iter().map(|part| image.stored(*part).unwrap_or_default()).collect();
    let mut located = Located::new(
        runtime,
        if parts.is_empty() { Stored::FatBinary(data) } else { Stored::CudaLink { linked: data, parts } },
    );
    if module.awaits_device_link && image.is_linked() {
        located.defects.push(Defect::new(None, Flaw::AwaitsDeviceLink));
    }
    located
}

/// The wrapper points at a fat binary that the device link has yet to make.
fn locate_import<'a>(
    image: &Image<'a>,
    runtime: Runtime,
    symbol: Option<&[u8]>,
    library: Option<&'a StaticLibrary<'a>>,
) -> Located<'a> {
    let name = symbol.map_or_else(|| "its fat binary".into(), text::lossy);
    if image.is_linked() {
        return Located::nowhere(
            runtime,
            Flaw::UndefinedFatBinary { name: symbol.map(|name| text::lossy(name).into()) },
        );
    }
    // `--emit-static-lib` moves the device halves into one linked fat binary, in a member of its
    // own.
    let linked = || {
        let member = Image::open(library?.member_defining(symbol?)?).ok()?;
        member.sections_for(Role::FatBinaries).next().map(|(section, _)| section.bytes)
    };
    match fatbin::offload_entries(image, runtime) {
        Ok(entries) if entries.is_empty() => match linked() {
            Some(data) => Located { lender: library, ..Located::new(runtime, Stored::FatBinary(data)) },
            None => host_only(runtime, &name),
        },
        Ok(entries) => Located::new(runtime, Stored::Entries(entries)),
        Err(error) => Located::failed(runtime, error),
    }
}

fn host_only<'a>(runtime: Runtime, lacking: &str) -> Located<'a> {
    let cause = format!("the object was compiled for the host only: it lacks {lacking}");
    Located::failed(runtime, Gap::new(GapKind::NotLinked, cause).into())
}

/// A file has one table of OpenMP entries, and an image for each GPU.
fn openmp<'a>(around: Surroundings<'_, 'a>) -> Located<'a> {
    let runtime = Runtime::OpenMp;
    match openmp_images(around) {
        Ok(images) if !images.is_empty() => Located::new(runtime, Stored::Entries(images)),
        Ok(_) if around.image.is_linked() => Located::nowhere(runtime, Flaw::NoOffloadImage),
        Ok(_) => host_only(runtime, "its OpenMP images"),
        Err(error) => Located::failed(runtime, error),
    }
}

fn openmp_images<'a>(Surroundings { image, embedded, .. }: Surroundings<'_, 'a>) -> Result<Vec<Entry<'a>>> {
    let images = fatbin::offload_entries(image, Runtime::OpenMp)?;
    if !images.is_empty() || !registers_openmp(image) {
        return Ok(images);
    }
    // Up to clang 14 the linked images lie among the constants, with no record around them.
    let has_regions = |code: &&Embedded| bytes::contains(code.bytes, b"__omp_offloading_");
    Ok(embedded.iter().filter(has_regions).filter_map(|code| Entry::bare(code.bytes)).collect())
}

fn registers_openmp(image: &Image) -> bool {
    image.calls("__tgt_register_lib")
}

/// Whether it has OpenMP images, and all are for CPUs or for other vendors' GPUs.
pub fn offloads_elsewhere(around: Surroundings) -> bool {
    (fatbin::has_openmp_images(around.image) || registers_openmp(around.image))
        && openmp_images(around).is_ok_and(|images| images.is_empty())
}

/// The device code of a file in which no wrapper was found.
pub fn by_sections<'a>(image: &Image<'a>) -> Vec<Located<'a>> {
    let mut located = Vec::new();
    for (section, runtime) in
        image.sections_for(Role::FatBinaries).chain(image.sections_for(Role::Relocatable))
    {
        located.extend(
            fatbin::concatenated(section.bytes)
                .into_iter()
                .filter_map(|stored| Some(Located::new(runtime?, stored))),
        );
    }
    // A source with device functions only registers nothing. Only OpenMP's records outlast a link.
    let offloading: &[Runtime] = if !image.is_linked() {
        &[Runtime::Hip, Runtime::Cuda, Runtime::OpenMp]
    } else if registers_openmp(image) {
        &[Runtime::OpenMp]
    } else {
        &[]
    };
    for &runtime in offloading {
        match fatbin::offload_entries(image, runtime) {
            Ok(entries) if entries.is_empty() => {}
            Ok(entries) => located.push(Located::new(runtime, Stored::Entries(entries))),
            Err(error) => return vec![Located::failed(runtime, error)],
        }
    }
    located
}
