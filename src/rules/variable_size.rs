//! `variable-size`.

use super::observation::{Observation, Wording};
use super::view::View;
use super::{Rule, Symbol, Topic};
use crate::gpu;
use crate::model::{Kind, MANAGED_DATA, ObjectSet};
use crate::text;

static WORDING: Wording = Wording {
    rule: Rule::VariableSize,
    kind: "against-device",
    headline: |group| {
        format!(
            "{} {} another size than the host does",
            group.targets_that("gives", "give"),
            group.counted("variable")
        )
    },
    at_run_time: |_| {
        "a copy of the host's size fails with \"invalid argument\", or leaves part of the variable unset"
            .into()
    },
};

const FIX: &str = "make its type the same in the host and GPU compiler passes, sized for the largest case";

pub fn check(view: &View, found: &mut Vec<Observation>) {
    if view.registrations.iter().all(|(registration, _)| registration.size.is_none()) {
        return;
    }
    let sizes = view.tabulate(&view.judged, |object| {
        object
            .variables
            .iter()
            .filter(|variable| !variable.local)
            .filter_map(|variable| Some((variable.name, variable.size?)))
    });
    for (registration, id) in &view.registrations {
        let data = match registration.kind {
            Kind::Managed => view.module.device.names.find(&[registration.name, MANAGED_DATA].concat()),
            _ => *id,
        };
        let on_device = data.map_or(&[][..], |data| &sizes[data as usize]);
        let mut on_host = registration.host_size.into_iter().chain(registration.size);
        if let Some(host) = on_host.find(|host| on_device.iter().any(|(size, _)| size != host)) {
            let wrong: Vec<&(u64, ObjectSet)> = on_device.iter().filter(|(size, _)| *size != host).collect();
            let each: Vec<String> = wrong
                .iter()
                .map(|(size, set)| format!("{size} on {}", gpu::briefly_listed(&view.targets(set))))
                .collect();
            let detail = Some(format!(
                "{} on the host, but {}",
                text::counted(host as usize, "byte"),
                each.join("; ")
            ));
            let affected = wrong.iter().fold(ObjectSet::default(), |all, (_, set)| all.or(set));
            let symbol = Symbol { detail, ..view.symbol(registration, &affected) };
            found.push(view.observe(&WORDING, symbol).advise(Topic::Fix, FIX));
        }
    }
}
