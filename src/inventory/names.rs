//! A module's names against its targets, as `list`, `diff` and `why` show them.

use foldhash::HashSet;

use crate::gpu::Target;
use crate::model::{Kind, Module, NameId, NameTable, ObjectSet, Registration};

pub struct Row<'m, 'a> {
    pub name: &'m [u8],
    pub kind: Kind,
    pub registration: Option<&'m Registration<'a>>,
    /// The code objects in which the loader finds it.
    pub holders: ObjectSet,
}

impl Row<'_, '_> {
    pub fn targets(&self, module: &Module) -> Vec<Target> {
        Target::sorted(self.holders.positions().map(|index| &module.device.objects[index].target))
    }

    /// The targets that are known to lack it.
    pub fn missing_on(&self, module: &Module) -> Vec<Target> {
        let objects = module.device.objects.iter().enumerate();
        let lacking = objects.filter(|(index, object)| object.has_names() && !self.holders.contains(*index));
        Target::sorted(lacking.map(|(_, object)| &object.target))
    }
}

/// Each registered name once, and then the other kernels and variables that a person wrote,
/// unless they are another file's.
pub fn rows<'m, 'a>(module: &'m Module<'a>) -> Vec<Row<'m, 'a>> {
    let device = &module.device;
    let (kernels, variables) = (NameTable::of_kernels(device), NameTable::of_variables(device));
    let mut rows = Vec::new();
    let mut registered = HashSet::default();
    for registration in module.registrations.iter().filter(|one| registered.insert(one.name)) {
        let table = if registration.is_kernel() { &kernels } else { &variables };
        let holders = device.names.find(registration.name).map(|id| table.get(id).exported.clone());
        let (name, kind) = (registration.name, registration.kind);
        rows.push(Row { name, kind, registration: Some(registration), holders: holders.unwrap_or_default() });
    }
    if device.container.borrowed {
        return rows;
    }
    for id in 0..device.names.count() as NameId {
        for (kind, table) in [(Kind::Kernel, &kernels), (Kind::Variable, &variables)] {
            let (name, presence) = (device.names.get(id), table.get(id));
            if !presence.exported.is_empty() && !presence.generated && !registered.contains(name) {
                rows.push(Row { name, kind, registration: None, holders: presence.exported.clone() });
            }
        }
    }
    rows
}
