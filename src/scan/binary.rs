//! Puts one file's host half and device half together.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use object::Object;

use super::Scanned;
use super::locate::{self, Located};
use super::split::Opened;
use crate::fatbin::kpack::{Archive, Marker};
use crate::fatbin::{self, Identity, Stored};
use crate::gap::{Gap, GapKind};
use crate::host::{Image, Role};
use crate::inflate::Inflater;
use crate::input::Origin;
use crate::model::{Binary, Defect, DeviceCode, Flaw, Form, Launches, Loading, Module, Runtime};
use crate::register::{self, HostModule, Wrappers};
use crate::settings::{Detail, Settings};
use crate::{bytes, debug, launch};

const HOST_BITCODE: &str = "its host half is LLVM bitcode for link-time optimization";

pub struct FileReader<'s, 'a> {
    pub origin: &'s Origin,
    pub file: &'a [u8],
    pub settings: &'s Settings,
    pub debug_files: &'s debug::Shelf,
    pub inflater: &'s Inflater,
}

pub enum Outcome<'s, 'a> {
    NoGpuCode,
    /// It must be read again once its kpack archives have been looked for.
    Split(Vec<Marker>),
    Read(Box<Scanned<'s, 'a>>),
}

impl<'s, 'a> FileReader<'s, 'a> {
    pub fn device_code(&self) -> Scanned<'s, 'a> {
        let runtime = fatbin::runtime_of(self.file).unwrap_or(Runtime::Hip);
        let mut found = fatbin::concatenated(self.file);
        // Tools append signatures and padding to such files, and the runtime never looks there.
        found.retain(|stored| match stored {
            Stored::FatBinary(data) => fatbin::runtime_of(data).is_some() || fatbin::holds_a_fat_binary(data),
            _ => true,
        });
        // With -flto and -fgpu-rdc an object file is a bundle that holds the host half too.
        let unchecked = self
            .file
            .starts_with(b"__CLANG")
            .then(|| self.host_bitcode().err())
            .flatten()
            .map(|error| Gap::of(&error));
        self.without_host(
            found.into_iter().map(|stored| Located::new(runtime, stored)).collect(),
            Vec::from_iter(unchecked),
        )
    }

    /// Fails if the file holds host bitcode that registers GPU code, which only a link turns into calls.
    pub fn host_bitcode(&self) -> Result<()> {
        ensure!(
            !["RegisterFatBinary", ".offloading.entry"]
                .iter()
                .any(|name| bytes::contains(self.file, name.as_bytes())),
            Gap::new(GapKind::NotLinked, HOST_BITCODE)
        );
        Ok(())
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
        let wrappers = Wrappers::find(&image);
        let expected = register::expected(&image, &wrappers);
        let mut markers: Vec<Marker> =
            expected.iter().filter_map(|module| locate::marker(&image, module)?.ok()).collect();
        markers.dedup();
        if archives.is_none() && !markers.is_empty() {
            return Ok(Outcome::Split(markers));
        }
        let form = form_of(&image);
        let locate =
            |module: &HostModule| locate::module(&image, module, library, archives.unwrap_or_default());
        let read_ahead = || {
            let stored: Vec<Stored> = expected
                .iter()
                .map(|module| locate(module).stored)
                .filter(|stored| stored.identity().is_some())
                .collect();
            stored
                .iter()
                .filter_map(Stored::identity)
                .zip(self.read_all(form, &Vec::from_iter(&stored)))
                .collect()
        };
        let read_host = || {
            let recovered = register::recover(&image, &wrappers);
            let launches = match self.settings.detail {
                Detail::Everything => launch::find(&image, &recovered.modules),
                Detail::Names | Detail::HostSymbols => Launches::default(),
            };
            (recovered, launches)
        };
        let (ready, (recovered, launches)) = rayon::join(read_ahead, read_host);
        let gaps: Vec<Gap> =
            recovered.unchecked.iter().map(|cause| Gap::new(GapKind::Registration, cause)).collect();
        if recovered.modules.is_empty() && wrappers.broken.is_empty() {
            return Ok(self.without_wrappers(&image, gaps));
        }
        let mut located: Vec<Located> = recovered.modules.iter().map(locate).collect();
        located.extend(
            wrappers.broken.iter().map(|(runtime, address)| {
                Located::nowhere(*runtime, Flaw::BrokenWrapper { address: *address })
            }),
        );
        let mut scanned = self.read_device_halves(form, located, ready);
        scanned.binary.gaps = gaps;
        scanned.binary.launches = launches;
        for (module, host) in scanned.binary.modules.iter_mut().zip(recovered.modules) {
            attach(module, host);
        }
        debug::annotate(&image, self.origin, self.settings, self.debug_files, &mut scanned.binary);
        Ok(Outcome::Read(Box::new(scanned)))
    }

    /// A host file in which no module was found may hold device code all the same.
    fn without_wrappers(&self, image: &Image<'a>, mut gaps: Vec<Gap>) -> Outcome<'s, 'a> {
        let located = locate::by_sections(image);
        let is_host_unread = image.cpu.is_none()
            && (image.has(Role::Wrappers)
                || !located.is_empty()
                || (image.sections.is_empty() && fatbin::holds_a_fat_binary(self.file)));
        if is_host_unread {
            let cpu = image.file.architecture();
            gaps.push(Gap::new(
                GapKind::HostCpu,
                format!("the host CPU ({cpu:?}) is not supported, so its registrations were not read"),
            ));
        }
        if located.is_empty() && gaps.is_empty() {
            return Outcome::NoGpuCode;
        }
        let mut scanned = self.without_host(located, gaps);
        if is_host_unread {
            scanned.binary.form = form_of(image);
            scanned.binary.modules.iter_mut().for_each(|module| module.loading = Loading::Registered);
        } else if image.is_linked()
            && scanned.binary.modules.iter().any(|module| module.device.defines_names())
        {
            // The empty result of nvcc's device link stays behind when a linker drops its wrapper.
            scanned.binary.gaps.push(Gap::new(
                GapKind::Registration,
                "it holds device code, but no wrapper that registers it",
            ));
        }
        Outcome::Read(Box::new(scanned))
    }

    fn without_host(&self, located: Vec<Located<'a>>, gaps: Vec<Gap>) -> Scanned<'s, 'a> {
        let mut scanned = self.read_device_halves(Form::DeviceOnly, located, HashMap::default());
        scanned.binary.gaps = gaps;
        scanned
    }

    /// `ready` holds what has been read already.
    fn read_device_halves(
        &self,
        form: Form,
        located: Vec<Located<'a>>,
        mut ready: HashMap<Identity, DeviceCode<'a>>,
    ) -> Scanned<'s, 'a> {
        let devices: Vec<Option<DeviceCode>> =
            located.iter().map(|one| ready.remove(&one.stored.identity()?)).collect();
        let unread =
            located.iter().zip(&devices).filter(|(_, device)| device.is_none()).map(|(one, _)| &one.stored);
        let mut late = self.read_all(form, &Vec::from_iter(unread)).into_iter();
        let loading = if form == Form::DeviceOnly { Loading::OnRequest } else { Loading::Registered };
        let (mut modules, mut stored) = (Vec::new(), Vec::new());
        for (located, mut device) in
            located.into_iter().zip(devices.into_iter().filter_map(|device| device.or_else(|| late.next())))
        {
            device.container.split = located.split;
            device.defects.extend(located.defects);
            located.errors.iter().for_each(|error| device.record(None, error));
            modules.push(Module { runtime: located.runtime, registrations: Vec::new(), device, loading });
            stored.push(located.stored);
        }
        let (launches, linkage, has_sycl, gaps, notes) = Default::default();
        let binary = Binary { form, modules, launches, linkage, has_sycl, gaps, notes };
        Scanned { origin: self.origin, binary, file: self.file, stored, inflater: self.inflater }
    }
}

fn form_of(image: &Image) -> Form {
    if image.is_linked() { Form::Linked } else { Form::Object }
}

fn attach<'a>(module: &mut Module<'a>, host: HostModule<'a>) {
    let device = &mut module.device;
    if host.traced && host.registrations.is_empty() {
        module.loading = Loading::Idle;
        if host.doubtful && device.defines_names() {
            let cause = "it has kernels or variables, but the code that registers them could not be followed";
            device.gaps.push(Gap::new(GapKind::Registration, cause));
        }
    } else if device.objects.is_empty() && device.defects.is_empty() && device.gaps.is_empty() {
        device.defects.push(Defect::new(None, Flaw::NoCode));
    }
    module.registrations = host.registrations;
}
