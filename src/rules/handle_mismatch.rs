//! `handle-mismatch`.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::Rule;
use super::observation::{self, Observation, Wording};
use crate::model::{Binary, HostSymbols, Module, NameId, Registration};
use crate::name::{self, Abi, Verdict};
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
        let renamed =
            |one: &&Registration| matches!(one.host_symbols, HostSymbols::Others(_)) && one.size != Some(0);
        suspects.extend(module.registrations.iter().filter(renamed).map(|one| (index, module, one)));
    }
    let mut suspects: Vec<_> = suspects
        .into_par_iter()
        .filter(|(_, module, registration)| is_another_entity(module, registration))
        .collect();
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

fn is_another_entity(module: &Module, registration: &Registration) -> bool {
    let HostSymbols::Others(symbols) = &registration.host_symbols else { return false };
    let (names, registered) = (&module.device.names, text::lossy(registration.name));
    let is_another = |symbol: &[u8]| {
        let text = text::lossy(symbol);
        (names.find(symbol).is_some() || !is_respelling(&text, &registered, registration.is_kernel()))
            && name::compare(&text, &registered) == Verdict::Different
    };
    symbols.iter().all(|symbol| is_another(symbol)) && names.find(registration.name).is_some()
}

/// Whether the two plainly differ only as a compiler's host and device passes do. nvcc spells most
/// private names and all lambdas in two ways, and demangling those would take longer than the check.
fn is_respelling(symbol: &str, registered: &str, is_kernel: bool) -> bool {
    if name::family(symbol) != name::family(registered) {
        return false;
    }
    match symbol.split_once(name::STUB_PREFIX) {
        // A variable has nothing but its qualified name.
        _ if !is_kernel && !name::is_template(registered) => true,
        Some((_, rest)) => registered.ends_with(rest),
        None => Abi::of(symbol) != Abi::Microsoft,
    }
}
