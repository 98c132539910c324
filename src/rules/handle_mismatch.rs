//! `handle-mismatch`.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::Rule;
use super::observation::{self, Observation, Wording};
use crate::model::{Binary, HostSymbols, Module, NameId, Registration};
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
        let known = DeviceNames::of(binary);
        suspects.retain(|(.., registration)| known.has_host_symbol_of(registration));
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

/// The names that the device code has. A host symbol that is none of them may just have been renamed,
/// as vendors do to the symbols of static libraries.
struct DeviceNames<'b> {
    exact: HashSet<&'b [u8]>,
    by_family: HashMap<String, Vec<&'b [u8]>>,
}

impl<'b> DeviceNames<'b> {
    /// Comparing demangles both names, and a template can have thousands of instances.
    const MOST_COMPARED: usize = 64;

    fn of(binary: &'b Binary) -> Self {
        let mut known = Self { exact: HashSet::default(), by_family: HashMap::default() };
        for names in binary.modules.iter().map(|module| &module.device.names) {
            for name in (0..names.count()).map(|id| names.get(id as NameId)) {
                if known.exact.insert(name) {
                    known.by_family.entry(name::family(&text::lossy(name))).or_default().push(name);
                }
            }
        }
        known
    }

    fn has_host_symbol_of(&self, registration: &Registration) -> bool {
        let HostSymbols::Others(symbols) = &registration.host_symbols else { return false };
        symbols.iter().any(|symbol| self.exact.contains(&**symbol) || self.has_entity(&text::lossy(symbol)))
    }

    fn has_entity(&self, symbol: &str) -> bool {
        let relatives = self.by_family.get(&name::family(symbol)).into_iter().flatten();
        relatives
            .take(Self::MOST_COMPARED)
            .any(|name| name::compare(symbol, &text::lossy(name)) == Verdict::Same)
    }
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
