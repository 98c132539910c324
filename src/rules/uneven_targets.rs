//! `uneven-targets`.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Rule;
use super::observation::Observation;
use crate::gpu::Target;
use crate::model::{Binary, Form, Runtime};
use crate::{name, text};

const SETS_SHOWN: usize = 4;

pub fn check(binary: &Binary, found: &mut Vec<Observation>) {
    for runtime in [Runtime::Hip, Runtime::Cuda].into_iter().filter(|_| binary.form != Form::DeviceOnly) {
        let mut sets: BTreeMap<Vec<Target>, Vec<usize>> = BTreeMap::new();
        for (index, module) in binary.modules.iter().enumerate() {
            let device = &module.device;
            if module.runtime == runtime
                && module.loading == crate::model::Loading::Registered
                && device.defects.is_empty()
                && device.gaps.is_empty()
            {
                sets.entry(device.targets()).or_default().push(index);
            }
        }
        if sets.len() > 1 {
            found.push(observe(binary, &sets));
        }
    }
}

fn observe(binary: &Binary, sets: &BTreeMap<Vec<Target>, Vec<usize>>) -> Observation {
    let all = Target::sorted(sets.keys().flatten());
    let lacking = |set: &[Target]| -> Vec<Target> {
        all.iter().filter(|target| set.binary_search(target).is_err()).cloned().collect()
    };
    let short: Vec<(Vec<Target>, &Vec<usize>)> = sets
        .iter()
        .map(|(set, modules)| (lacking(set), modules))
        .filter(|(gap, _)| !gap.is_empty())
        .collect();
    let mut notes: Vec<String> = Vec::new();
    for (gap, modules) in short.iter().take(SETS_SHOWN) {
        let numbers: Vec<String> = modules.iter().map(usize::to_string).collect();
        let (noun, verb) = if modules.len() == 1 { ("module", "lacks") } else { ("modules", "lack") };
        notes.push(format!("{noun} {} {verb} {}", text::listed(&numbers, 6), text::listed(gap, 6)));
    }
    notes.extend(
        (short.len() > SETS_SHOWN)
            .then(|| format!("and {}", text::counted(short.len() - SETS_SHOWN, "more set"))),
    );
    notes.push(
        "at run time: on such a GPU, the kernels of the modules that lack it cannot be launched".into(),
    );
    notes.extend(pinned(binary, sets));
    notes.push("fix: build every source file for the same targets, unless the host chooses by GPU".into());
    let targets = Target::sorted(short.iter().flat_map(|(gap, _)| gap));
    let modules = short.iter().flat_map(|(_, modules)| modules.iter().copied()).collect();
    let message = format!("the modules are built for {} different sets of targets", sets.len());
    notes
        .into_iter()
        .fold(Observation::new(Rule::UnevenTargets, "modules", modules, targets, message), |one, note| {
            one.advise(super::Topic::Detail, note)
        })
}

/// A template used in several sources has one handle, and the first registration keeps it even if
/// a later module has code for more GPUs.
fn pinned(binary: &Binary, sets: &BTreeMap<Vec<Target>, Vec<usize>>) -> Option<String> {
    let by_module: BTreeMap<usize, &[Target]> =
        sets.iter().flat_map(|(set, modules)| modules.iter().map(|index| (*index, &set[..]))).collect();
    let mut first: HashMap<u64, usize> = HashMap::default();
    let mut pinned: BTreeMap<&[u8], usize> = BTreeMap::new();
    for (index, targets) in &by_module {
        for registration in &binary.modules[*index].registrations {
            let owner = *first.entry(registration.handle).or_insert(*index);
            if owner != *index
                && targets.iter().any(|target| by_module[&owner].binary_search(target).is_err())
            {
                pinned.insert(registration.name, owner);
            }
        }
    }
    let describe = |(name, owner): (&&[u8], &usize)| {
        format!("{} (module {owner})", name::shorten(&name::readable(&text::lossy(name)), 60))
    };
    let mut shown: Vec<String> = pinned.iter().take(3).map(describe).collect();
    shown.extend((pinned.len() > 3).then(|| format!("{} more", text::grouped(pinned.len() - 3))));
    (!shown.is_empty()).then(|| {
        format!(
            "pinned to the module that registers them first, though a later one has more targets: {}",
            text::all_listed(&shown)
        )
    })
}
