//! The runtime's lookup: is each registered name in each code object, byte for byte?

use std::borrow::Cow;

use foldhash::HashMap;

use super::view::View;
use crate::model::{MANAGED_DATA, NameId, NameTable, ObjectSet, Presence, Registration};
use crate::{name, text};

/// A registered name that some code object lacks.
pub struct Miss<'m, 'a> {
    pub registration: &'m Registration<'a>,
    pub name: Cow<'a, str>,
    pub having: ObjectSet,
    /// Of the code objects that are judged.
    pub lacking: ObjectSet,
    /// The code objects that define it where the loader cannot see it.
    pub hiding: ObjectSet,
}

/// A device name that the module never registers. That is normal, unless it is a twin.
pub struct Stray<'m> {
    pub name: Cow<'m, str>,
    pub on: ObjectSet,
    /// Where it is more than an empty template instantiation.
    pub solid: ObjectSet,
    pub local: bool,
}

/// Those of one qualified name, as `name::family` gives it.
#[derive(Default)]
pub struct Namesakes<'m, 'a> {
    pub misses: Vec<Miss<'m, 'a>>,
    pub strays: Vec<Stray<'m>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Kernels,
    Variables,
}

/// The misses and the strays that share their qualified names, in the order of registration.
pub fn misses<'m, 'a>(view: &View<'m, 'a>, wanted: Wanted) -> Vec<Namesakes<'m, 'a>> {
    let mut registrations = view
        .registrations
        .iter()
        .filter(|(one, _)| one.is_kernel() == (wanted == Wanted::Kernels))
        .peekable();
    if registrations.peek().is_none()
        || (wanted == Wanted::Kernels && are_on_every_target(view, registrations.clone().map(|(_, id)| *id)))
    {
        return Vec::new();
    }
    let device = &view.module.device;
    let table = match wanted {
        Wanted::Kernels => NameTable::of_kernels(device),
        Wanted::Variables => NameTable::of_variables(device),
    };
    let (nowhere, mut is_registered) = (Presence::default(), vec![false; device.names.count()]);
    let (mut families, mut positions) = (Vec::<Namesakes>::new(), HashMap::<String, usize>::default());
    for (registration, id) in registrations {
        let found = id.map_or(&nowhere, |id| table.get(id));
        if let Some(id) = id {
            is_registered[*id as usize] = true;
        }
        let lacking = view.judged.without(&found.exported);
        if !lacking.is_empty() && !registration.unreferenced {
            let name = text::lossy(registration.name);
            let position = *positions.entry(name::family(&name)).or_insert(families.len());
            if position == families.len() {
                families.push(Namesakes::default());
            }
            let (having, hiding) = (found.exported.clone(), found.local.clone());
            families[position].misses.push(Miss { registration, name, having, lacking, hiding });
        }
    }
    if families.is_empty() {
        return families;
    }
    for id in (0..device.names.count() as NameId).filter(|id| !is_registered[*id as usize]) {
        let found = table.get(id);
        let on = found.exported.or(&found.local);
        let name = text::lossy(device.names.get(id));
        if !on.is_empty()
            && !name.as_bytes().ends_with(MANAGED_DATA)
            && let Some(position) = positions.get(&name::family(&name))
        {
            let solid = if !found.empty.is_empty() && name::is_template(&name) {
                on.without(&found.empty)
            } else {
                on.clone()
            };
            families[*position].strays.push(Stray { name, on, solid, local: found.exported.is_empty() });
        }
    }
    families
}

/// The usual case, told with one counter for each name in place of its sets of targets.
fn are_on_every_target(view: &View, mut kernels: impl Iterator<Item = Option<NameId>>) -> bool {
    let objects = &view.module.device.objects;
    // For each name: how many code objects have it, from the first on without a break.
    let mut unbroken = vec![0u32; view.module.device.names.count()];
    for (index, object) in (0..).zip(objects) {
        for kernel in object.kernels.iter().filter(|kernel| !kernel.local) {
            let count = &mut unbroken[kernel.name as usize];
            *count += u32::from(*count == index);
        }
    }
    kernels.all(|id| id.is_some_and(|id| unbroken[id as usize] as usize == objects.len()))
}
