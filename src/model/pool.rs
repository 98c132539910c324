//! The one fat binary that `--emit-static-lib` links for all members of a static library.
//!
//! Giving each member all of it would take time with the square of their number. So it is read once,
//! and a member gets its share: the definitions of the names that it registers.

use super::{CodeObject, DeviceCode, Extent, Kernel, MANAGED_DATA, Names, Registration, Variable};

pub struct Pool {
    /// Its code objects have given up their kernels and variables.
    code: DeviceCode<'static>,
    /// By name.
    definitions: Vec<Definitions>,
}

/// Those that the loader can see, each with the position of its code object.
#[derive(Clone, Default)]
struct Definitions {
    kernels: Vec<(usize, Kernel)>,
    variables: Vec<(usize, Variable)>,
}

impl Pool {
    pub fn of(mut code: DeviceCode<'static>) -> Self {
        let mut definitions = vec![Definitions::default(); code.names.count()];
        for (index, object) in code.objects.iter_mut().enumerate() {
            for kernel in std::mem::take(&mut object.kernels).into_iter().filter(|one| !one.local) {
                definitions[kernel.name as usize].kernels.push((index, kernel));
            }
            for variable in std::mem::take(&mut object.variables).into_iter().filter(|one| !one.local) {
                definitions[variable.name as usize].variables.push((index, variable));
            }
        }
        Self { code, definitions }
    }

    /// Names are borrowed from `file`, the member, where they lie in it.
    pub fn share<'a>(&self, file: &'a [u8], registrations: &[Registration]) -> DeviceCode<'a> {
        let objects =
            self.code.objects.iter().map(|object| CodeObject { extent: Extent::Share, ..object.clone() });
        let mut share = DeviceCode {
            container: self.code.container.clone(),
            objects: objects.collect(),
            names: Names::borrowing_from(file),
            defects: self.code.defects.clone(),
            gaps: self.code.gaps.clone(),
            ..DeviceCode::default()
        };
        for registration in registrations {
            if registration.is_kernel() {
                self.lend_kernel(registration.name, &mut share);
            } else {
                self.lend_variable(registration.name, &mut share);
                self.lend_variable(&[registration.name, MANAGED_DATA].concat(), &mut share);
            }
        }
        share
    }

    fn lend_kernel(&self, name: &[u8], share: &mut DeviceCode) {
        for (object, kernel) in self.not_yet_in(share, name).map_or(&[][..], |found| &found.kernels) {
            let layout = kernel.layout.map(|id| share.layouts.intern(self.code.layouts.get(id)));
            share.objects[*object].kernels.push(Kernel { name: share.names.intern(name), layout, ..*kernel });
        }
    }

    fn lend_variable(&self, name: &[u8], share: &mut DeviceCode) {
        for (object, variable) in self.not_yet_in(share, name).map_or(&[][..], |found| &found.variables) {
            share.objects[*object].variables.push(Variable { name: share.names.intern(name), ..*variable });
        }
    }

    fn not_yet_in(&self, share: &DeviceCode, name: &[u8]) -> Option<&Definitions> {
        let id = self.code.names.find(name).filter(|_| share.names.find(name).is_none())?;
        Some(&self.definitions[id as usize])
    }
}
