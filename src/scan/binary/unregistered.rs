//! A host file in which no module was found may have sections of device code all the same.

use object::Object;

use super::FileReader;
use super::read_ahead::ReadAhead;
use crate::fatbin;
use crate::gap::{Gap, GapKind};
use crate::host::{Image, Role};
use crate::model::{Form, Loading, Module, Runtime};
use crate::scan::{Scanned, locate};

impl<'a> FileReader<'_, 'a> {
    pub(super) fn add_unregistered(&self, image: &Image<'a>, scanned: &mut Scanned<'_, 'a>) {
        let located = locate::by_sections(image);
        let is_host_unread = image.cpu.is_none()
            && (image.has(Role::Wrappers)
                || !located.is_empty()
                || (image.sections.is_empty() && fatbin::holds_a_fat_binary(self.file)));
        let loading = if is_host_unread { Loading::Registered } else { Loading::OnRequest };
        scanned.append(self.read_modules(located, Form::DeviceOnly, loading, ReadAhead::default()));

        let binary = &mut scanned.binary;
        if is_host_unread {
            let cpu = image.file.architecture();
            let cause =
                format!("the host CPU ({cpu:?}) is not supported, so its registrations were not read");
            binary.gaps.push(Gap::new(GapKind::HostCpu, cause));
            return;
        }
        binary.form = Form::DeviceOnly;
        if image.is_linked() && binary.modules.iter().any(needs_a_wrapper) {
            let cause = "it holds device code, but no wrapper that registers it";
            binary.gaps.push(Gap::new(GapKind::Registration, cause));
        }
    }
}

fn needs_a_wrapper(module: &Module) -> bool {
    match module.runtime {
        // The empty result of nvcc's device link stays behind when a linker drops its wrapper.
        Runtime::Hip | Runtime::Cuda => module.device.defines_names(),
        Runtime::OpenMp => false,
    }
}
