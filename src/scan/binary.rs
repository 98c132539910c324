//! Puts one file's host half and device half together.

use anyhow::Result;
use object::Object;
use rayon::prelude::*;

use super::split::Opened;
use super::{Detail, Scanned};
use crate::fatbin::kpack::{Archive, Marker};
use crate::fatbin::{self, Stored};
use crate::host::Image;
use crate::inflate::Inflater;
use crate::input::{self, Origin};
use crate::model::{Binary, Defect, DefectKind, DeviceCode, Form, Module, Runtime};
use crate::options::{Options, Refusal};
use crate::register::{self, HostModule, Pointee};
use crate::{debug, device, text};

pub struct Reading<'s, 'a> {
    pub origin: &'s Origin,
    pub file: &'a [u8],
    pub options: &'s Options,
    pub detail: Detail,
    pub inflater: &'s Inflater,
}

pub enum Outcome<'s, 'a> {
    NoGpuCode,
    /// It must be read again once its kpack archives have been looked for.
    Split(Vec<Marker>),
    Read(Box<Scanned<'s, 'a>>),
}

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

    pub fn nowhere(runtime: Runtime, kind: DefectKind, text: String) -> Self {
        Self {
            defects: vec![Defect::new(kind, None, text)],
            ..Self::new(runtime, Stored::Entries(Vec::new()))
        }
    }

    pub fn failed(runtime: Runtime, error: anyhow::Error) -> Self {
        Self { errors: vec![error], ..Self::new(runtime, Stored::Entries(Vec::new())) }
    }
}

impl<'s, 'a> Reading<'s, 'a> {
    pub fn device_code(&self) -> Scanned<'s, 'a> {
        let runtime = fatbin::runtime_of(self.file).unwrap_or(Runtime::Hip);
        let mut found = fatbin::concatenated(self.file);
        // Tools append signatures and padding to such files, and the runtime never looks there.
        let is_fat_binary =
            |stored: &Stored| matches!(stored, Stored::FatBinary(data) if fatbin::runtime_of(data).is_some());
        found.retain(is_fat_binary);
        self.without_host(found.into_iter().map(|stored| Located::new(runtime, stored)).collect(), Vec::new())
    }

    /// A kpack archive that no binary among the inputs uses.
    pub fn archive(&self) -> Result<Scanned<'s, 'a>> {
        let located = match Archive::parse(self.file) {
            Ok(archive) => archive
                .modules
                .into_values()
                .map(|entries| Located::new(Runtime::Hip, Stored::Entries(entries)))
                .collect(),
            Err(error) => {
                vec![Located::failed(Runtime::Hip, error.context("the kpack archive cannot be read"))]
            }
        };
        Ok(self.without_host(
            located.into_iter().map(|located| Located { split: true, ..located }).collect(),
            Vec::new(),
        ))
    }

    pub fn host(
        &self,
        library: Option<&'a [u8]>,
        archives: Option<&[Opened<'a>]>,
    ) -> Result<Outcome<'s, 'a>> {
        let mut image = Image::open(self.file)?;
        if !image.may_hold_gpu_code() {
            return Ok(Outcome::NoGpuCode);
        }
        image.load()?;
        let recovered =
            if image.cpu.is_some() { register::recover(&image) } else { register::Recovered::default() };
        if recovered.modules.is_empty() && recovered.broken_wrappers.is_empty() {
            return Ok(self.without_wrappers(&image, recovered.unchecked));
        }
        let mut markers: Vec<Marker> =
            recovered.modules.iter().filter_map(|module| marker(&image, module)?.ok()).collect();
        markers.dedup();
        if archives.is_none() && !markers.is_empty() {
            return Ok(Outcome::Split(markers));
        }
        let locate = |module| locate(&image, module, library, archives.unwrap_or_default());
        let mut located: Vec<Located> = recovered.modules.iter().map(locate).collect();
        located.extend(recovered.broken_wrappers.iter().map(|(runtime, address)| {
            let text = format!("the fat binary wrapper at {address:#x} has a wrong magic or version");
            Located::nowhere(*runtime, DefectKind::Damaged, text)
        }));
        let form = if image.is_linked() { Form::Linked } else { Form::Object };
        let mut scanned = self.read_device_halves(form, located);
        scanned.binary.unchecked = recovered.unchecked;
        for (module, host) in scanned.binary.modules.iter_mut().zip(recovered.modules) {
            attach(module, host);
        }
        debug::annotate(&image, self.origin, self.options, self.detail, &mut scanned.binary);
        Ok(Outcome::Read(Box::new(scanned)))
    }

    /// A host file in which no module was found may hold device code all the same.
    fn without_wrappers(&self, image: &Image<'a>, mut unchecked: Vec<String>) -> Outcome<'s, 'a> {
        let mut located = Vec::new();
        for (name, runtime) in
            [(".hip_fat", Runtime::Hip), (".nv_fatb", Runtime::Cuda), ("__nv_rel", Runtime::Cuda)]
        {
            let found = image.sections_named(name).flat_map(|section| fatbin::concatenated(section.bytes));
            located.extend(found.map(|stored| Located::new(runtime, stored)));
        }
        let has_wrappers =
            [".hipFatB", ".nvFatBi"].iter().any(|name| image.sections_named(name).next().is_some());
        if image.cpu.is_none() && (has_wrappers || !located.is_empty()) {
            let cpu = image.file.architecture();
            unchecked
                .push(format!("the host CPU ({cpu:?}) is not supported, so its registrations were not read"));
        } else if image.is_linked() && !located.is_empty() {
            unchecked.push("it holds device code, but no wrapper that registers it".into());
        }
        if located.is_empty() && !image.is_linked() {
            // An -fgpu-rdc source with device functions only registers nothing.
            let unlinked =
                fatbin::unlinked_entries(image, Runtime::Hip).ok().filter(|entries| !entries.is_empty());
            located.extend(unlinked.map(|entries| Located::new(Runtime::Hip, Stored::Entries(entries))));
        }
        if located.is_empty() && unchecked.is_empty() {
            return Outcome::NoGpuCode;
        }
        let mut scanned = self.without_host(located, unchecked);
        if image.cpu.is_none() && has_wrappers {
            scanned.binary.form = if image.is_linked() { Form::Linked } else { Form::Object };
        }
        Outcome::Read(Box::new(scanned))
    }

    fn without_host(&self, located: Vec<Located<'a>>, unchecked: Vec<String>) -> Scanned<'s, 'a> {
        let mut scanned = self.read_device_halves(Form::DeviceOnly, located);
        scanned.binary.unchecked = unchecked;
        scanned
    }

    fn read_device_halves(&self, form: Form, located: Vec<Located<'a>>) -> Scanned<'s, 'a> {
        // The largest bundle goes first: it sizes the buffers, and no thread ends on a long job.
        let mut order: Vec<usize> = (0..located.len()).collect();
        order.sort_by_cached_key(|index| std::cmp::Reverse(located[*index].stored.weight()));
        let read =
            |index: usize| (index, device::read(&located[index].stored, self.file, form, self.inflater));
        let mut devices: Vec<(usize, DeviceCode)> = match order[..] {
            [only] => vec![read(only)],
            _ => order.into_iter().par_bridge().map(read).collect(),
        };
        devices.sort_by_key(|(index, _)| *index);
        let (mut modules, mut stored) = (Vec::new(), Vec::new());
        for (located, (_, mut device)) in located.into_iter().zip(devices) {
            device.container.split = located.split;
            device.defects.extend(located.defects);
            located.errors.iter().for_each(|error| device.record(None, error));
            modules.push(Module { runtime: located.runtime, registrations: Vec::new(), device, idle: false });
            stored.push(located.stored);
        }
        let binary = Binary {
            form,
            modules,
            unregistered_launches: Vec::new(),
            unchecked: Vec::new(),
            notes: Vec::new(),
        };
        Scanned { origin: self.origin, binary, file: self.file, stored, inflater: self.inflater }
    }
}

fn marker(image: &Image, module: &HostModule) -> Option<Result<Marker>> {
    match (module.wrapper.pointee, module.wrapper.archive_index) {
        (Pointee::At(address), Some(_)) => Some(Marker::parse(image.stored(address).unwrap_or_default())),
        _ => None,
    }
}

fn locate<'a>(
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
                .ok_or_else(|| Refusal("its kpack archives were not searched".into()).into())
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
        let text = format!(
            "the wrapper at {:#x} points at {address:#x}, where the file holds nothing",
            wrapper.address
        );
        return Located::nowhere(runtime, DefectKind::Damaged, text);
    };
    let parts: Vec<&[u8]> =
        module.prelinked.iter().map(|part| image.stored(*part).unwrap_or_default()).collect();
    let mut located = Located::new(
        runtime,
        if parts.is_empty() { Stored::FatBinary(data) } else { Stored::CudaLink { linked: data, parts } },
    );
    if module.awaits_device_link && image.is_linked() {
        let text = "the file imports the __cudaRegisterLinkedBinary function that the device link would have supplied";
        located.defects.push(Defect::new(DefectKind::Unlinked, None, text));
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
            DefectKind::Unlinked,
            format!("the file registers names but does not define {name}"),
        );
    }
    // `--emit-static-lib` puts the linked fat binary into a member of its own.
    let linked = || {
        let member = Image::open(input::member_defining(library?, symbol?)?).ok()?;
        member.sections_named(".hip_fat").next().map(|section| section.bytes)
    };
    match (linked(), fatbin::unlinked_entries(image, runtime)) {
        (Some(data), _) => Located::new(runtime, Stored::FatBinary(data)),
        (None, Ok(entries)) if !entries.is_empty() => Located::new(runtime, Stored::Entries(entries)),
        (None, Ok(_)) => Located::failed(
            runtime,
            Refusal(format!("the object was compiled for the host only: it lacks {name}")).into(),
        ),
        (None, Err(error)) => Located::failed(runtime, error),
    }
}

fn attach<'a>(module: &mut Module<'a>, host: HostModule<'a>) {
    let device = &mut module.device;
    module.idle = host.traced && host.registrations.is_empty();
    if module.idle && host.doubtful && device.objects.iter().any(|object| !object.kernels.is_empty()) {
        device
            .unchecked
            .push("it has kernels, but the code that registers them could not be followed".into());
    }
    if !module.idle && device.objects.is_empty() && device.defects.is_empty() && device.unchecked.is_empty() {
        device.defects.push(Defect::new(
            DefectKind::Damaged,
            None,
            "the fat binary holds no code for any GPU",
        ));
    }
    module.registrations = host.registrations;
}
