//! `missing-variable`.

use super::lookup::{self, Stray, Wanted};
use super::observation::{Observation, Wording};
use super::view::View;
use super::{Cause, Rule, cause, twins};
use crate::model::Runtime;
use crate::name;
use crate::report::Severity;

static WORDING: Wording = Wording {
    headline: |group| {
        format!(
            "{} {} that the host registers",
            group.targets_that("lacks", "lack"),
            group.counted("variable")
        )
    },
    at_run_time: |group| match group.runtime {
        Runtime::Hip => format!(
            "the host's first access aborts with \"Cannot create GlobalVar Obj for symbol: {}\"",
            group.first_name()
        ),
        Runtime::Cuda => {
            "the host's accesses fail with \"named symbol not found\" or \"invalid device symbol\"".into()
        }
    },
};

const FOLDED: [&str; 2] = [
    "likely cause: it is a constant that the GPU compiler folded into the code that uses it",
    "fix: none is needed unless the host reads it through the runtime; in that case give it external linkage",
];

const ABSENT: [&str; 2] = [
    "likely cause: the GPU compiler pass skips its definition, or dropped it because it is private to the file",
    "fix: define it outside any #if, and with external linkage: no `static` or anonymous namespace",
];

pub fn check(view: &View, found: &mut Vec<Observation>) {
    for family in lookup::misses(view, Wanted::Variables) {
        let names: Vec<&str> = family.misses.iter().map(|miss| &*miss.name).collect();
        let strays: Vec<&Stray> = family.strays.iter().collect();
        for (miss, twin) in family.misses.iter().zip(twins::pair(&names, &strays)) {
            let twin = twin.filter(|twin| !twin.stray.on.and(&miss.lacking).is_empty());
            let mut observation =
                cause::observe(view, Rule::MissingVariable, &WORDING, miss, &miss.lacking, twin);
            if miss.registration.read_only && name::has_internal_linkage(&miss.name) {
                (observation.severity, observation.notes) =
                    (Severity::Warning, FOLDED.map(String::from).into());
            } else if observation.cause == Some(Cause::Absent) {
                observation.notes = ABSENT.map(String::from).into();
            }
            found.push(observation);
        }
    }
}
