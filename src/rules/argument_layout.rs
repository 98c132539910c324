//! `argument-layout`: against the host where debug info gives its sizes, otherwise between targets.

use super::cause::TYPE_WIDTH;
use super::observation::{Grouped, Observation, Wording};
use super::view::View;
use super::{Rule, Symbol, Topic};
use crate::gpu;
use crate::model::{Argument, HostParameter, HostParameters, LayoutId, ObjectSet, Registration};
use crate::name::{self, Parameters};
use crate::text;

static AGAINST_HOST: Wording = Wording {
    rule: Rule::ArgumentLayout,
    kind: "against-host",
    headline: |group| {
        format!(
            "the host and {} disagree on the arguments of {}",
            gpu::briefly_listed(group.targets),
            group.counted("kernel")
        )
    },
    at_run_time,
};

static BETWEEN_TARGETS: Wording = Wording {
    rule: Rule::ArgumentLayout,
    kind: "between-targets",
    headline: |group| {
        format!(
            "the arguments of {} differ between targets, and the host can fit only one",
            group.counted("kernel")
        )
    },
    at_run_time,
};

fn at_run_time(_: &Grouped) -> String {
    "no error: the kernel reads its arguments from the wrong bytes".into()
}

const FIX: &str = "give the type the same members, sizes and alignment in every compiler pass";

pub fn check(view: &View, found: &mut Vec<Observation>) {
    let objects = &view.module.device.objects;
    let is_sized =
        |one: &Registration| one.host_parameters.as_ref().is_some_and(|host| !host.sized.is_empty());
    if is_uniform(view) && !view.registrations.iter().any(|(one, _)| is_sized(one)) {
        return;
    }
    let readable = (0..objects.len()).filter(|index| objects[*index].has_names()).collect();
    let table = view.tabulate(&readable, |object| {
        object.kernels.iter().filter_map(|kernel| Some((kernel.name, kernel.layout?)))
    });
    for (registration, id) in view.registrations.iter().filter(|(registration, _)| registration.is_kernel()) {
        let layouts = id.map_or(&[][..], |id| &table[id as usize]);
        let host = registration.host_parameters.as_deref();
        let (wording, fault) = match host.and_then(|host| against_host(view, host, layouts)) {
            Some(fault) => (&AGAINST_HOST, Some(fault)),
            None => (&BETWEEN_TARGETS, between_targets(view, registration, layouts)),
        };
        let Some((differing, detail)) = fault else { continue };
        let affected = differing.and(&view.judged);
        if !affected.is_empty() {
            let symbol = Symbol { detail: Some(detail), ..view.symbol(registration, &affected) };
            found.push(view.observe(wording, symbol).advise(Topic::Fix, FIX));
        }
    }
}

/// Whether each kernel has one layout everywhere, which is far cheaper to tell than who has which.
fn is_uniform(view: &View) -> bool {
    let mut first = vec![None; view.module.device.names.count()];
    let mut kernels = view.module.device.objects.iter().flat_map(|object| &object.kernels);
    kernels.all(|kernel| {
        kernel.layout.is_none_or(|layout| *first[kernel.name as usize].get_or_insert(layout) == layout)
    })
}

/// An empty class may take no room on the device.
fn fits(parameter: &HostParameter, size: u64) -> bool {
    size == parameter.size || size == 0 || (parameter.is_lower_bound && size > parameter.size)
}

fn against_host(
    view: &View,
    host: &HostParameters,
    layouts: &[(LayoutId, ObjectSet)],
) -> Option<(ObjectSet, String)> {
    let (mut affected, mut detail) = (ObjectSet::default(), None);
    for (layout, set) in layouts {
        let arguments = view.module.device.layouts.get(*layout);
        // A compiler that drops or splits arguments leaves no way to tell which is which.
        if arguments.len() != host.count {
            continue;
        }
        let mut sized = host.sized.iter().map(|one| (one, u64::from(arguments[one.index].size)));
        if let Some((parameter, size)) = sized.find(|(parameter, size)| !fits(parameter, *size)) {
            affected = affected.or(set);
            detail.get_or_insert_with(|| {
                let (position, name) = (parameter.index + 1, name::shorten(&parameter.type_name, TYPE_WIDTH));
                let (host, targets) =
                    (text::counted(parameter.size as usize, "byte"), gpu::briefly_listed(&view.targets(set)));
                let bound = if parameter.is_lower_bound { "at least " } else { "" };
                format!("parameter {position} ({name}) is {bound}{host} on the host and {size} on {targets}")
            });
        }
    }
    Some((affected, detail?))
}

fn between_targets(
    view: &View,
    registration: &Registration,
    layouts: &[(LayoutId, ObjectSet)],
) -> Option<(ObjectSet, String)> {
    let ((first, first_set), others) = layouts.split_first()?;
    let table = &view.module.device.layouts;
    let left = table.get(*first);
    let differs = |(one, other): (&Argument, &Argument)| {
        one.size != other.size || one.offset.zip(other.offset).is_some_and(|(a, b)| a != b)
    };
    let (right, set, index) = others.iter().find_map(|(layout, set)| {
        let right = table.get(*layout);
        let index = left.iter().zip(right).position(differs);
        (index.is_some() || left.len() != right.len()).then_some((right, set, index))
    })?;
    let [one, other] = [first_set, set].map(|set| gpu::briefly_listed(&view.targets(set)));
    let detail = match index {
        None => format!(
            "it takes {} on {one} and {} on {other}",
            text::counted(left.len(), "argument"),
            right.len()
        ),
        Some(index) => {
            let parameter = format!(
                "parameter {}{}",
                index + 1,
                type_of(registration, index, left.len()).unwrap_or_default()
            );
            let (left, right) = (left[index], right[index]);
            match left.offset.zip(right.offset).filter(|_| left.size == right.size) {
                Some((here, there)) => {
                    format!("{parameter} is at offset {here} on {one} and {there} on {other}")
                }
                None => format!(
                    "{parameter} is {} on {one} and {} on {other}",
                    text::counted(left.size as usize, "byte"),
                    right.size
                ),
            }
        }
    };
    Some((layouts.iter().fold(ObjectSet::default(), |all, (_, set)| all.or(set)), detail))
}

fn type_of(registration: &Registration, index: usize, count: usize) -> Option<String> {
    let parameters =
        Parameters::of(&text::lossy(registration.name)).filter(|parameters| parameters.count == count)?;
    let (_, text) = parameters.by_value_classes.iter().find(|(position, _)| *position == index)?;
    Some(format!(" ({})", name::shorten(text, TYPE_WIDTH)))
}
