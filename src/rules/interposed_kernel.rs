//! `interposed-kernel`. The runtime keeps one table of handles for the whole process, and the first
//! registration of a handle wins. This file finds who registers after whom, within a file and across
//! files; `copies` compares the two sides, and is the same for both.

mod copies;

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::observation::{self, Grouped, Observation, Wording};
use super::whole::Observed;
use super::{Rule, Severity, Symbol, Topic};
use crate::gap::Gap;
use crate::gpu::{self, Platform, Target};
use crate::model::{Binary, Registration};
use crate::scan::{LinkedFiles, Overlap, Scanned};
use crate::settings::Settings;
use crate::text;
use copies::{Compared, Contest, Discrepancy, Fault, Side};

static NO_CODE: Wording = Wording {
    rule: Rule::InterposedKernel,
    kind: "poorer-first",
    headline: |group| {
        format!("{} with no code for {}", registered_first(group), gpu::briefly_listed(group.targets))
    },
    at_run_time: |_| "a launch finds no code for the GPU, though this copy has some".into(),
};

static OTHER_ARGUMENTS: Wording = Wording {
    rule: Rule::InterposedKernel,
    kind: "other-arguments",
    headline: |group| format!("{} with other arguments", registered_first(group)),
    at_run_time: |_| "no error: the first copy runs, and reads its arguments from the wrong bytes".into(),
};

static OTHER_BODY: Wording = Wording {
    rule: Rule::InterposedKernel,
    kind: "other-body",
    headline: |group| format!("{} with other code", registered_first(group)),
    at_run_time: |_| "no error: the first copy runs, whichever of the two is launched".into(),
};

fn registered_first(group: &Grouped) -> String {
    let verb = text::agreeing(group.symbols.len(), "is", "are");
    format!("{} {verb} registered first by a module", group.counted("kernel"))
}

const FIX_TARGETS: &str = "build every source that uses the kernel for the same GPUs";
const FIX_IN_FILE: &str =
    "make the two definitions the same, or make each `static` or give it a name of its own";
const FIX_ACROSS_FILES: &str = "keep each library's kernels to itself: compile with -fvisibility=hidden, or link with -Bsymbolic or a version script";

/// Gives what it could not read.
#[must_use]
pub fn check(scanned: &Scanned, platform: &Platform, found: &mut Vec<Observation>) -> Vec<Gap> {
    if scanned.binary.modules.len() < 2 {
        return Vec::new();
    }
    let mut firsts = HashMap::default();
    let mut contests = Contests::default();
    for (module, kernel) in kernels(&scanned.binary) {
        match firsts.entry(kernel.handle) {
            Entry::Vacant(free) => drop(free.insert((module, kernel))),
            Entry::Occupied(taken) => {
                // One handle under two names is a name collision.
                let (first, winner) = *taken.get();
                if first != module && winner.name == kernel.name {
                    contests.entry((first, module)).or_default().push([winner, kernel]);
                }
            }
        }
    }
    let Compared { faults, gaps } = compare([scanned, scanned], contests, platform);
    for fault in faults {
        let sides = [fault.winner, fault.loser].map(|module| format!("module {module}"));
        let fix = if matches!(fault.discrepancy, Discrepancy::NoCode) { FIX_TARGETS } else { FIX_IN_FILE };
        let if_no_code = if is_optional_part(&scanned.binary, &fault) {
            Severity::Warning
        } else {
            severity_of_no_code(platform)
        };
        found.push(observe(&scanned.binary, fault, &sides, if_no_code).advise(Topic::Fix, fix));
    }
    gaps.into_iter().map(|(_, gap)| gap).collect()
}

/// Each observation is about the file whose copy loses.
pub fn across_files(linked: &LinkedFiles, settings: &Settings, platform: &Platform) -> Observed {
    let mut observed = Observed::default();
    let gap = |file: usize, error: anyhow::Error| {
        let error = error.context("it could not be read again, to compare the kernels that it shares");
        (linked.path_of(file).to_string(), Gap::of(&error))
    };
    for overlaps in linked.overlaps().chunk_by(|one, other| one.first == other.first) {
        let outcome = linked.read_again(overlaps[0].first, settings, |first| {
            for overlap in overlaps {
                let outcome = linked.read_again(overlap.later, settings, |later| {
                    between_files([first, later], overlap, linked, platform, &mut observed);
                    Ok(())
                });
                observed.gaps.extend(outcome.err().map(|error| gap(overlap.later, error)));
            }
            Ok(())
        });
        observed.gaps.extend(outcome.err().map(|error| gap(overlaps[0].first, error)));
    }
    observed
}

fn between_files(
    files: [&Scanned; 2],
    overlap: &Overlap,
    linked: &LinkedFiles,
    platform: &Platform,
    observed: &mut Observed,
) {
    let [first, later] = files;
    let mut winners = HashMap::default();
    for (module, kernel) in kernels(&first.binary) {
        winners.entry(kernel.handle).or_insert((module, kernel));
    }
    let in_first: HashMap<u64, u64> = overlap.handles.iter().map(|(first, later)| (*later, *first)).collect();
    let mut contests = Contests::default();
    for (module, kernel) in kernels(&later.binary) {
        if let Some((first, winner)) = in_first.get(&kernel.handle).and_then(|handle| winners.get(handle)) {
            contests.entry((*first, module)).or_default().push([*winner, kernel]);
        }
    }
    let sides = [first, later].map(|file| text::path::file_name(&file.origin.path).to_owned());
    let together = match overlap.program {
        program if program == overlap.later => format!("{} needs {}", sides[1], first.origin.path),
        program => {
            format!("{} loads both, and starts {} first", linked.origin(program).path, first.origin.path)
        }
    };
    let Compared { faults, gaps } = compare(files, contests, platform);
    for fault in faults {
        let observation = observe(&later.binary, fault, &sides, severity_of_no_code(platform));
        observed.add(
            later.origin,
            observation.advise(Topic::Detail, &together).advise(Topic::Fix, FIX_ACROSS_FILES),
        );
    }
    observed.gaps.extend(gaps);
}

/// By the winning and the losing module: the two registrations of each kernel.
type Contests<'m> = BTreeMap<(usize, usize), Vec<[&'m Registration<'m>; 2]>>;

/// In the order of their registration, each with its module.
fn kernels<'m>(binary: &'m Binary<'m>) -> impl Iterator<Item = (usize, &'m Registration<'m>)> {
    let modules = binary.modules.iter().enumerate();
    let all = modules.flat_map(|(index, module)| module.registrations.iter().map(move |one| (index, one)));
    all.filter(|(_, registration)| registration.is_kernel())
}

fn compare<'m>(files: [&'m Scanned<'m, 'm>; 2], contests: Contests<'m>, platform: &Platform) -> Compared<'m> {
    let contest = |((winner, loser), kernels)| Contest {
        sides: [Side { file: files[0], module: winner }, Side { file: files[1], module: loser }],
        kernels,
    };
    copies::compare(&Vec::from_iter(contests.into_iter().map(contest)), platform)
}

fn observe(
    binary: &Binary,
    fault: Fault,
    [winner, loser]: &[String; 2],
    if_no_code: Severity,
) -> Observation {
    let (wording, severity, detail) = match fault.discrepancy {
        Discrepancy::NoCode => {
            (&NO_CODE, if_no_code, format!("the copy in {winner} wins over that in {loser}"))
        }
        Discrepancy::Arguments([winning, losing]) => (
            &OTHER_ARGUMENTS,
            Severity::Error,
            format!(
                "the copy in {winner} wins, and takes {}; that in {loser} takes {}",
                sizes(&winning),
                sizes(&losing)
            ),
        ),
        Discrepancy::Body => {
            (&OTHER_BODY, Severity::Warning, format!("the copy in {winner} wins over that in {loser}"))
        }
    };
    let symbol = Symbol {
        detail: Some(detail),
        ..observation::symbol(fault.loser, fault.kernel, fault.targets.into())
    };
    Observation::of_name(wording, binary.modules[fault.loser].runtime, symbol).with_severity(severity)
}

/// Unless a GPU was named, nobody may care about those that the winner lacks.
fn severity_of_no_code(platform: &Platform) -> Severity {
    if platform.gpus.is_empty() { Severity::Warning } else { Severity::Error }
}

/// Whether the winner is a library's module for later GPUs than those that it lacks. Such a library
/// picks its code at run time, and nothing shows that it launches this kernel on the earlier ones.
fn is_optional_part(binary: &Binary, fault: &Fault) -> bool {
    let number = |target: &Target| target.capability().map(|capability| capability.number);
    let oldest = binary.modules[fault.winner].device.targets().iter().filter_map(number).min();
    binary.linkage.soname.is_some() && fault.targets.iter().all(|gpu| number(gpu) < oldest)
}

fn sizes(arguments: &[u32]) -> String {
    match arguments {
        [] => "no arguments".into(),
        _ => format!("{} bytes", Vec::from_iter(arguments.iter().map(u32::to_string)).join(" + ")),
    }
}
