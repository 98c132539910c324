//! From a host file's wrappers and sections to the bytes of each module's device code.

use anyhow::Result;

use super::split::Opened;
use crate::fatbin::kpack::Marker;
use crate::fatbin::{self, Stored};
use crate::gap::{Gap, GapKind};
use crate::host::{Image, Role};
use crate::model::{Defect, Flaw, Runtime};
use crate::register::{HostModule, Pointee};
use crate::{input, text};

/// Where a module's device code lies, and what went wrong in finding it.
pub struct Located<'a> {
    pub runtime: Runtime,
    pub stored: Stored<'a>,
    pub defects: Vec<Defect>,
    pub errors: Vec<anyhow::Error>,
    pub split: bool,
}

impl<'a> Located<'a> {
    pub fn new(runtime: Runtime, stored: Stored<'a>) -> Self {
        Self { runtime, stored, defects: Vec::new(), errors: Vec::new(), split: false }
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

pub fn module<'a>(
    image: &Image<'a>,
    module: &HostModule,
    library: Option<&'a [u8]>,
    archives: &[Opened<'a>],
) -> Located<'a> {
    let (wrapper, runtime) = (module.wrapper, module.wrapper.runtime);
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
    library: Option<&'a [u8]>,
) -> Located<'a> {
    let name = symbol.map_or_else(|| "its fat binary".into(), text::lossy);
    if image.is_linked() {
        return Located::nowhere(
            runtime,
            Flaw::UndefinedFatBinary { name: symbol.map(|name| text::lossy(name).into()) },
        );
    }
    // `--emit-static-lib` puts the linked fat binary into a member of its own.
    let linked = || {
        let member = Image::open(input::member_defining(library?, symbol?)?).ok()?;
        member.sections_for(Role::FatBinaries).next().map(|(section, _)| section.bytes)
    };
    match (linked(), fatbin::unlinked_entries(image, runtime)) {
        (Some(data), _) => Located::new(runtime, Stored::FatBinary(data)),
        (None, Ok(entries)) if !entries.is_empty() => Located::new(runtime, Stored::Entries(entries)),
        (None, Ok(_)) => Located::failed(
            runtime,
            Gap::new(
                GapKind::NotLinked,
                format!("the object was compiled for the host only: it lacks {name}"),
            )
            .into(),
        ),
        (None, Err(error)) => Located::failed(runtime, error),
    }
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
    // An -fgpu-rdc source with device functions only registers nothing.
    for runtime in [Runtime::Hip, Runtime::Cuda].into_iter().filter(|_| !image.is_linked()) {
        match fatbin::unlinked_entries(image, runtime) {
            Ok(entries) if entries.is_empty() => {}
            Ok(entries) => located.push(Located::new(runtime, Stored::Entries(entries))),
            Err(error) => return vec![Located::failed(runtime, error)],
        }
    }
    located
}
