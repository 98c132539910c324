//! The one answer to "which targets have this name?".

use super::{DeviceCode, NameId, ObjectSet};

/// The code objects that define one name.
#[derive(Default, Clone)]
pub struct Presence {
    /// Where the loader finds it.
    pub exported: ObjectSet,
    /// Where the loader cannot see it.
    pub local: ObjectSet,
    /// Where it is a kernel that does nothing.
    pub empty: ObjectSet,
    /// The compiler made it, not a person.
    pub generated: bool,
}

/// A module's kernels, or its variables, by name. The loader keeps the two apart.
pub struct NameTable(Vec<Presence>);

impl NameTable {
    pub fn of_kernels(device: &DeviceCode) -> Self {
        let mut table = Self(vec![Presence::default(); device.names.count()]);
        for (index, object) in device.objects.iter().enumerate().filter(|(_, object)| object.has_names()) {
            for kernel in &object.kernels {
                let presence = table.define(kernel.name, index, kernel.local);
                if kernel.body.is_empty() {
                    presence.empty.insert(index);
                }
            }
        }
        table
    }

    pub fn of_variables(device: &DeviceCode) -> Self {
        let mut table = Self(vec![Presence::default(); device.names.count()]);
        for (index, object) in device.objects.iter().enumerate().filter(|(_, object)| object.has_names()) {
            for variable in &object.variables {
                table.define(variable.name, index, variable.local).generated = variable.generated;
            }
        }
        table
    }

    fn define(&mut self, name: NameId, object: usize, local: bool) -> &mut Presence {
        let presence = &mut self.0[name as usize];
        if local {
            presence.local.insert(object);
        } else {
            presence.exported.insert(object);
        }
        presence
    }

    pub fn get(&self, name: NameId) -> &Presence {
        &self.0[name as usize]
    }
}
