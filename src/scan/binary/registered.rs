//! The modules that a host file registers, each with its names and its device code.

use super::read_ahead::ReadAhead;
use super::{FileReader, form_of};
use crate::gap::{Gap, GapKind};
use crate::host::Image;
use crate::model::{CodeFormat, Defect, DeviceCode, Flaw, Form, Launches, Loading, Module, Runtime};
use crate::register::{self, HostModule, Recovered, Wrappers};
use crate::scan::Scanned;
use crate::scan::locate::{self, Located, Surroundings};
use crate::settings::Detail;
use crate::{debug, device, launch};

struct HostHalf<'a> {
    recovered: Recovered<'a>,
    launches: Launches<'a>,
    postponed: Option<launch::Postponed>,
}

impl<'s, 'a> FileReader<'s, 'a> {
    pub(super) fn registered(
        &self,
        around: Surroundings<'_, 'a>,
        wrappers: &Wrappers,
        expected: &[HostModule],
    ) -> Scanned<'s, 'a> {
        let (image, form) = (around.image, form_of(around.image));
        let locate_all = |modules: &[HostModule]| -> Vec<Located<'a>> {
            modules.iter().map(|module| locate::module(module, around)).collect()
        };
        let (mut ahead, HostHalf { mut recovered, launches, postponed }) = rayon::join(
            || ReadAhead::of(self, form, &locate_all(expected)),
            || self.read_host_half(image, wrappers),
        );

        let mut scanned = self.without_modules(form);
        scanned.binary.launches = launches;
        scanned.postponed = postponed;
        scanned.binary.gaps =
            recovered.unchecked.iter().map(|cause| Gap::new(GapKind::Registration, cause)).collect();
        if locate::offloads_elsewhere(around) {
            recovered.modules.retain(|module| module.wrapper.runtime != Runtime::OpenMp);
            scanned
                .binary
                .notes
                .push("its OpenMP images are for no AMD or NVIDIA GPU, and are not judged".into());
        }

        let mut located = locate_all(&recovered.modules);
        ahead.add_shares(self, &located, &recovered.modules);
        for &(runtime, address) in &wrappers.broken {
            located.push(Located::nowhere(runtime, Flaw::BrokenWrapper { address }));
        }
        scanned.append(self.read_modules(located, form, Loading::Registered, ahead));
        for (module, host) in scanned.binary.modules.iter_mut().zip(recovered.modules) {
            attach(module, host, form);
        }
        if !scanned.binary.modules.is_empty() {
            debug::annotate(image, self.origin, self.settings, self.debug_files, &mut scanned.binary);
        }
        scanned
    }

    fn read_host_half(&self, image: &Image<'a>, wrappers: &Wrappers) -> HostHalf<'a> {
        let recovered = register::recover(image, wrappers);
        let (launches, postponed) = match self.settings.detail {
            Detail::Everything => launch::find(image, &recovered.modules),
            Detail::Names | Detail::HostSymbols => (Launches::default(), None),
        };
        HostHalf { recovered, launches, postponed }
    }
}

fn attach<'a>(module: &mut Module<'a>, host: HostModule<'a>, form: Form) {
    let device = &mut module.device;
    match module.runtime {
        Runtime::Hip | Runtime::Cuda => {}
        Runtime::OpenMp => device.defects.retain(|defect| !is_left_to_openmp(&defect.flaw)),
    }
    if host.traced && host.registrations.is_empty() {
        module.loading = Loading::Idle;
        if host.doubtful && device.defines_names() {
            let cause = "it has kernels or variables, but the code that registers them could not be followed";
            device.gaps.push(Gap::new(GapKind::Registration, cause));
        }
    } else if device.objects.is_empty() && device.defects.is_empty() && device.gaps.is_empty() {
        device.defects.push(Defect::new(None, Flaw::NoCode));
    } else {
        device.gaps.extend(without_names(device, form));
    }
    module.registrations = host.registrations;
}

/// libomptarget compiles a bitcode image when it loads it. Calls of OpenMP's own device runtime
/// stay open only if the link was told to allow that, and how they are then met is not judged.
fn is_left_to_openmp(flaw: &Flaw) -> bool {
    match flaw {
        Flaw::Bitcode => true,
        Flaw::UndefinedSymbol { name } => name.starts_with("__kmpc_"),
        _ => false,
    }
}

/// The gap for a module whose every form hides its names, so that none can be looked up.
fn without_names(device: &DeviceCode, form: Form) -> Option<Gap> {
    let formats = device.objects.iter().map(|object| device::nameless_format(&object.target));
    let (kind, what) = match formats.collect::<Option<Vec<CodeFormat>>>()?.first()? {
        CodeFormat::LtoIr if form == Form::Object => (GapKind::NotLinked, "LTO IR"),
        CodeFormat::LtoIr => (GapKind::Format, "LTO IR"),
        _ => (GapKind::Format, "Tile IR"),
    };
    Some(Gap::new(kind, format!("its code is only {what}, whose names cannot be read")))
}
