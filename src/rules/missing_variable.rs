//! `missing-variable`.

use super::Severity;
use super::lookup::{self, Stray, Wanted};
use super::missing_kernel::OPENMP_FAILURE;
use super::observation::{Observation, Wording};
use super::view::View;
use super::{Cause, Rule, cause, twins};
use crate::model::Runtime;
use crate::name;

static WORDING: Wording = Wording {
    rule: Rule::MissingVariable,
    kind: "registered",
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
        Runtime::OpenMp => OPENMP_FAILURE.into(),
    },
};

const FOLDED: [&str; 2] = [
    "it is a constant that the GPU compiler folded into the code that uses it",
    "none is needed unless the host reads it through the runtime; in that case give it external linkage",
];

const ABSENT: [&str; 2] = [
    "the GPU compiler pass skips its definition, or dropped it because it is private to the file",
    "define it outside any #if, and with external linkage: no `static` or anonymous namespace",
];

pub fn check(view: &View, found: &mut Vec<Observation>) {
    for family in lookup::misses(view, Wanted::Variables) {
        let names: Vec<&str> = family.misses.iter().map(|miss| &*miss.name).collect();
        let strays: Vec<&Stray> = family.strays.iter().collect();
        for (miss, twin) in family.misses.iter().zip(twins::pair(&names, &strays)) {
            let twin = twin.filter(|twin| !twin.stray.on.and(&miss.lacking).is_empty());
            let mut observation = cause::observe(view, &WORDING, miss, &miss.lacking, twin);
            if miss.registration.read_only && name::has_internal_linkage(&miss.name) {
                let [likely_cause, fix] = FOLDED;
                observation = observation.with_severity(Severity::Warning).explained(likely_cause, fix);
            } else if observation.cause == Some(Cause::Absent) {
                let [likely_cause, fix] = ABSENT;
                observation = observation.explained(likely_cause, fix);
            }
            found.push(observation);
        }
    }
}
