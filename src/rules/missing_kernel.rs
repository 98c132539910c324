//! `missing-kernel` and `partial-kernel`, which divide the same misses between them.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::lookup::{self, Miss, Stray, Wanted};
use super::observation::{Grouped, Observation, Wording};
use super::view::View;
use super::{Cause, Rule, cause, twins};
use crate::model::{ObjectSet, Runtime};
use crate::{name, text};

static MISSING: Wording = Wording {
    rule: Rule::MissingKernel,
    kind: "registered",
    headline,
    at_run_time: |group| format!("the first launch {}", failure(group)),
};

static PARTIAL: Wording = Wording {
    rule: Rule::PartialKernel,
    kind: "registered",
    headline: |group| {
        format!("{} {} that other targets have", group.targets_that("lacks", "lack"), group.counted("kernel"))
    },
    at_run_time: |group| {
        format!("nothing, unless the host launches one on such a GPU; that {}", failure(group))
    },
};

pub const OPENMP_FAILURE: &str =
    "libomptarget cannot load the image, so the program aborts or stays on the host";

fn headline(group: &Grouped) -> String {
    format!("{} {} that the host registers", group.targets_that("lacks", "lack"), group.counted("kernel"))
}

fn failure(group: &Grouped) -> String {
    match group.runtime {
        Runtime::Hip => format!("aborts with \"Cannot find Symbol with name: {}\"", group.first_name()),
        Runtime::Cuda => "fails with \"named symbol not found\" or \"invalid device function\"".into(),
        Runtime::OpenMp => format!("fails: {OPENMP_FAILURE}"),
    }
}

pub fn check(view: &View, found: &mut Vec<Observation>) {
    let start = found.len();
    for family in lookup::misses(view, Wanted::Kernels) {
        let mut by_holders: BTreeMap<&ObjectSet, Vec<&Miss>> = BTreeMap::new();
        family.misses.iter().for_each(|miss| by_holders.entry(&miss.having).or_default().push(miss));
        by_holders.into_values().for_each(|misses| judge(view, &misses, &family.strays, found));
    }
    add_siblings(view, &mut found[start..]);
}

/// `misses` share a family and the targets that have them.
fn judge(view: &View, misses: &[&Miss], strays: &[Stray], found: &mut Vec<Observation>) {
    let (having, lacking) = (&misses[0].having, &misses[0].lacking);
    // A code object that could not be read may be the one that has them.
    let is_nowhere =
        having.is_empty() && view.module.device.objects.iter().all(|object| object.format.is_some());
    let stands_in = |stray: &&Stray| stray.on.and(having).is_empty() && !stray.solid.and(lacking).is_empty();
    let candidates: Vec<&Stray> = strays.iter().filter(|stray| is_nowhere || stands_in(stray)).collect();
    let replaced =
        candidates.iter().fold(ObjectSet::default(), |all, stray| all.or(&stray.solid)).and(lacking);
    let names: Vec<&str> = misses.iter().map(|miss| &*miss.name).collect();
    for (miss, twin) in misses.iter().zip(twins::pair(&names, &candidates)) {
        let faulty = match &twin {
            _ if is_nowhere => lacking.clone(),
            Some(_) => replaced.clone(),
            None => miss.hiding.and(lacking),
        };
        if !faulty.is_empty() {
            found.push(cause::observe(view, &MISSING, miss, &faulty, twin));
        }
        let rest = lacking.without(&faulty);
        if !rest.is_empty() {
            let mut symbol = view.symbol(miss.registration, &rest);
            symbol.device_targets = view.targets(having);
            found.push(view.observe(&PARTIAL, symbol));
        }
    }
}

/// When lambda numbers shift, the names that still resolve belong to their neighbours.
fn add_siblings(view: &View, found: &mut [Observation]) {
    const MOST: usize = 16;
    let mut shifted =
        found.iter_mut().filter(|observation| observation.cause == Some(Cause::LambdaNumber)).peekable();
    if shifted.peek().is_none() {
        return;
    }
    let mut resolving: HashMap<String, Vec<String>> = HashMap::default();
    for (registration, _) in
        view.registrations.iter().filter(|(registration, id)| registration.is_kernel() && id.is_some())
    {
        let name = text::lossy(registration.name);
        resolving.entry(name::without_lambda_numbers(&name)).or_default().push(name.into());
    }
    for symbol in shifted.filter_map(|observation| observation.symbol.as_mut()) {
        let alike = resolving.get(&name::without_lambda_numbers(&symbol.name)).into_iter().flatten();
        symbol.siblings = alike.filter(|name| **name != symbol.name).take(MOST).cloned().collect();
    }
}
