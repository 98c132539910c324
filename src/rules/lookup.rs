//! The runtime's lookup: is each registered name in each code object, byte for byte?

use std::borrow::Cow;

use foldhash::HashMap;

use super::view::{Set, View};
use crate::model::{Body, MANAGED_DATA, NameId, Registration};
use crate::{name, text};

/// A registered name that some code object lacks.
pub struct Miss<'m, 'a> {
    pub registration: &'m Registration<'a>,
    pub name: Cow<'a, str>,
    pub having: Set,
    /// Of the code objects that are judged.
    pub lacking: Set,
    /// The code objects that define it where the loader cannot see it.
    pub hiding: Set,
}

/// A device name that the module never registers. That is normal, unless it is a twin.
pub struct Stray<'m> {
    pub name: Cow<'m, str>,
    pub on: Set,
    /// Where it is more than an empty template instantiation.
    pub solid: Set,
    pub local: bool,
}

#[derive(Default)]
pub struct Family<'m, 'a> {
    pub misses: Vec<Miss<'m, 'a>>,
    pub strays: Vec<Stray<'m>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Kernels,
    Variables,
}

#[derive(Default, Clone)]
struct Presence {
    exported: Set,
    local: Set,
    empty: Set,
    registered: bool,
}

/// The misses and the strays that share their qualified names, in the order of registration.
pub fn misses<'m, 'a>(view: &View<'m, 'a>, wanted: Wanted) -> Vec<Family<'m, 'a>> {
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
    let mut table = presence(view, wanted);
    let (mut families, mut positions) = (Vec::<Family>::new(), HashMap::<String, usize>::default());
    for (registration, id) in registrations {
        let nowhere = &mut Presence::default();
        let found = id.map_or(nowhere, |id| &mut table[id as usize]);
        found.registered = true;
        let lacking = view.judged.without(&found.exported);
        if !lacking.is_empty() && !registration.unreferenced {
            let name = text::lossy(registration.name);
            let position = *positions.entry(name::family(&name)).or_insert(families.len());
            families.resize_with(families.len().max(position + 1), Family::default);
            let (having, hiding) = (found.exported.clone(), found.local.clone());
            families[position].misses.push(Miss { registration, name, having, lacking, hiding });
        }
    }
    for (id, found) in
        table.into_iter().enumerate().filter(|(_, found)| !found.registered && !positions.is_empty())
    {
        let on = found.exported.or(&found.local);
        let name = text::lossy(view.module.device.names.get(id as NameId));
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
    let mut unbroken = vec![0u32; view.module.device.names.count()];
    for (index, object) in (0..).zip(objects) {
        for kernel in object.kernels.iter().filter(|kernel| !kernel.local) {
            let count = &mut unbroken[kernel.name as usize];
            *count += u32::from(*count == index);
        }
    }
    kernels.all(|id| id.is_some_and(|id| unbroken[id as usize] as usize == objects.len()))
}

fn presence(view: &View, wanted: Wanted) -> Vec<Presence> {
    let device = &view.module.device;
    let mut table = vec![Presence::default(); device.names.count()];
    for (index, object) in device.objects.iter().enumerate().filter(|(_, object)| object.format.is_some()) {
        let mut mark = |name: NameId, local: bool, empty: bool| {
            let found = &mut table[name as usize];
            if local { &mut found.local } else { &mut found.exported }.insert(index);
            if empty {
                found.empty.insert(index);
            }
        };
        match wanted {
            Wanted::Kernels => object
                .kernels
                .iter()
                .for_each(|kernel| mark(kernel.name, kernel.local, kernel.body == Body::Returns)),
            Wanted::Variables => {
                object.variables.iter().for_each(|variable| mark(variable.name, variable.local, false))
            }
        }
    }
    table
}
