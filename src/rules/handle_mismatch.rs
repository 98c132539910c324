//! `handle-mismatch`.

use foldhash::HashSet;
use rayon::prelude::*;

use super::Rule;
use super::observation::{self, Observation, Wording};
use crate::model::{Binary, HostSymbols, Module, Registration};
use crate::name::{self, Verdict};
use crate::text;

static WORDING: Wording = Wording {
    rule: Rule::HandleMismatch,
    kind: "other-entity",
    headline: |group| {
        format!("the host registers {} for something else than it names", group.counted("name"))
    },
    at_run_time: |_| "no error: where the host means one kernel or variable, it gets the other".into(),
};

const LIKELY_CAUSE: &str = "a compiler fault, or a step that rewrote names in the host code";
const FIX: &str = "rebuild from clean sources with one compiler; report it there if it stays";

/// Runs after the other name rules, since a name with a finding of its own needs no second one.
pub fn check(binary: &Binary, found: &mut Vec<Observation>) {
    let mut suspects: Vec<(usize, &Module, &Registration)> = Vec::new();
    for (index, module) in binary.modules.iter().enumerate() {
        let renamed = module
            .registrations
            .iter()
            .filter(|one| matches!(one.host_symbols, HostSymbols::Others(_)) && one.size != Some(0));
        suspects.extend(
            renamed
                .filter(|one| module.device.names.find(one.name).is_some())
                .map(|one| (index, module, one)),
        );
    }
    let mut suspects: Vec<_> =
        suspects.into_par_iter().filter(|(.., registration)| is_another_entity(registration)).collect();
    if !suspects.is_empty() {
        let symbols = found.iter().filter_map(|observation| observation.symbol.as_ref());
        let reported: HashSet<(usize, &[u8])> =
            symbols.map(|symbol| (symbol.module, symbol.name.as_bytes())).collect();
        suspects.retain(|(index, _, registration)| !reported.contains(&(*index, registration.name)));
    }
    found.extend(suspects.into_iter().map(|(index, module, registration)| {
        let symbol = observation::symbol(index, registration, module.device.targets().into());
        Observation::of_name(&WORDING, module.runtime, symbol).explained(LIKELY_CAUSE, FIX)
    }));
}

fn is_another_entity(registration: &Registration) -> bool {
    let HostSymbols::Others(symbols) = &registration.host_symbols else { return false };
    let registered = text::lossy(registration.name);
    // A variable has nothing but its qualified name, which is cheap to compare.
    let own_name =
        (!registration.is_kernel() && !name::is_template(&registered)).then(|| name::family(&registered));
    symbols.iter().map(|symbol| text::lossy(symbol)).all(|symbol| {
        own_name.as_ref().is_none_or(|own| *own != name::family(&symbol))
            && name::compare(&symbol, &registered) == Verdict::Different
    })
}
