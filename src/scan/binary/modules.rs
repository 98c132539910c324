//! Turns located device code into the modules of a binary.

use super::FileReader;
use super::read_ahead::ReadAhead;
use crate::fatbin::Stored;
use crate::inflate::Packed;
use crate::model::{Binary, CodeObject, DeviceCode, Form, Loading, Module};
use crate::scan::Scanned;
use crate::scan::locate::Located;

/// A module, and where its code lies.
pub type Placed<'a> = (Module<'a>, Stored<'a>);

impl<'s, 'a> FileReader<'s, 'a> {
    pub(super) fn without_modules(&self, form: Form) -> Scanned<'s, 'a> {
        let (modules, launches, linkage, has_sycl, gaps, notes) = Default::default();
        let binary = Binary { form, modules, launches, linkage, has_sycl, gaps, notes };
        let Self { origin, file, inflater, .. } = *self;
        Scanned { origin, binary, file, stored: Vec::new(), inflater, postponed: None }
    }

    /// The modules have no registrations yet. `form` says which code the loader would refuse.
    pub(super) fn read_modules(
        &self,
        located: Vec<Located<'a>>,
        form: Form,
        loading: Loading,
        ahead: ReadAhead<'a>,
    ) -> Vec<Placed<'a>> {
        let devices = ahead.finish(self, form, &located);
        located.into_iter().zip(devices).map(|(located, device)| module(located, device, loading)).collect()
    }
}

impl<'a> Scanned<'_, 'a> {
    pub(super) fn append(&mut self, modules: Vec<Placed<'a>>) {
        for (module, stored) in modules {
            self.binary.modules.push(module);
            self.stored.push(stored);
        }
    }
}

fn module<'a>(located: Located<'a>, mut device: DeviceCode<'a>, loading: Loading) -> Placed<'a> {
    device.container.split = located.split;
    device.container.borrowed = located.lender.is_some();
    device.defects.extend(located.defects);
    located.errors.iter().for_each(|error| device.record(None, error));
    // The code was built, and lost later. Without a place for it, it would also be reported as a
    // target to add to the build.
    for target in located.lost {
        device.objects.push(CodeObject::unread(target, device.objects.len(), Packed::plain(&[])));
    }
    (Module { runtime: located.runtime, registrations: Vec::new(), device, loading }, located.stored)
}
