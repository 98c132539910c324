//! `launch-limit`.
//!
//! Libraries such as CUB give one kernel other launch bounds on each target, launch it from several
//! places with the block that fits each, and choose the place at run time. So a launch is not held
//! against a target on which another launch of the same kernel fits, unless it fits on none. For a
//! template, that other launch may be one whose kernel is not known.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::observation::{Grouped, Observation, Wording};
use super::view::View;
use super::{Rule, Severity, Symbol, Topic};
use crate::gpu::{self, Platform, Vendor};
use crate::model::{
    Binary, Bound, Excess, Extent, Kernel, LARGEST_BLOCK, Launch, Launches, Module, ObjectSet, OptedIn,
    Registration, Runtime,
};
use crate::scan::Scanned;
use crate::{name, text};

static BOUNDS: Wording = Wording {
    rule: Rule::LaunchLimit,
    kind: "block-size",
    headline: |group| headline(group, "more threads in a block than"),
    at_run_time: |group| match group.runtime {
        Runtime::Hip => "the launch fails, and the runtime may print \"larger than launch bounds\"".into(),
        Runtime::Cuda | Runtime::OpenMp => {
            "the launch fails with \"invalid argument\" or \"invalid configuration argument\"".into()
        }
    },
};

static REGISTERS: Wording = Wording {
    rule: Rule::LaunchLimit,
    kind: "registers",
    headline: |group| headline(group, "more registers in a block than"),
    at_run_time: |_| "the launch fails with \"too many resources requested for launch\"".into(),
};

static SHARED_MEMORY: Wording = Wording {
    rule: Rule::LaunchLimit,
    kind: "shared-memory",
    headline: |group| headline(group, "more shared memory than"),
    at_run_time: |_| "the launch fails with \"invalid argument\"".into(),
};

fn headline(group: &Grouped, excess: &str) -> String {
    format!(
        "the host launches {} with {excess} {}",
        group.counted("kernel"),
        group.targets_that("allows", "allow")
    )
}

impl Excess {
    fn bound(self) -> Option<Bound> {
        match self {
            Self::Threads { limit, .. } => Some(limit.bound),
            Self::SharedMemory { .. } => None,
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Threads { asked, limit } => {
                format!("has {asked} threads in a block, but {}", limit.describe())
            }
            Self::SharedMemory { asked, declared: 0, limit } => {
                format!("asks for {asked} bytes of shared memory, but the limit is {limit}")
            }
            Self::SharedMemory { asked, declared, limit } => {
                format!(
                    "asks for {asked} bytes of shared memory on top of the kernel's {declared}, but the limit is {limit}"
                )
            }
        }
    }

    fn wording_and_fix(self, vendor: Vendor) -> (&'static Wording, String) {
        let Self::Threads { asked, limit } = self else {
            let fix = match vendor {
                Vendor::Nvidia => {
                    "ask for less, or first raise cudaFuncAttributeMaxDynamicSharedMemorySize with cudaFuncSetAttribute"
                }
                Vendor::Amd => "ask for less; an AMD GPU has no more to opt in to",
            };
            return (&SHARED_MEMORY, fix.into());
        };
        let smaller = format!("launch at most {} threads in a block", limit.threads);
        let wording = if limit.bound == Bound::Registers { &REGISTERS } else { &BOUNDS };
        if asked > LARGEST_BLOCK {
            return (wording, smaller);
        }
        (wording, format!("{smaller}, or give the kernel __launch_bounds__({asked})"))
    }
}

/// A kernel that the host launches, and its code for each target that has it.
struct Launched<'m, 'a> {
    registration: &'m Registration<'a>,
    launches: Vec<&'m Launch<'a>>,
    /// With the position of each code object.
    code: Vec<(usize, &'m Kernel)>,
}

impl Launched<'_, '_> {
    fn family(&self) -> String {
        name::family(&text::lossy(self.registration.name))
    }
}

/// A launch that passes a limit somewhere.
struct Failure<'m, 'a> {
    launch: &'m Launch<'a>,
    /// By the position of the code object.
    excesses: BTreeMap<usize, Excess>,
}

pub fn check(scanned: &Scanned, platform: &Platform, found: &mut Vec<Observation>) {
    let mut observations = judge_all(&scanned.binary, &scanned.binary.launches, platform);
    // The launches that were put off pass no limit themselves, but may excuse those that do.
    if !observations.is_empty()
        && let Some(launches) = scanned.every_launch()
    {
        observations = judge_all(&scanned.binary, &launches, platform);
    }
    found.extend(observations);
}

fn judge_all(binary: &Binary, launches: &Launches, platform: &Platform) -> Vec<Observation> {
    if launches.registered.is_empty() {
        return Vec::new();
    }
    let in_module = |(index, mut launched): (usize, Vec<Launched>)| {
        let module = &binary.modules[index];
        add_code(module, &mut launched);
        let outcomes: Vec<(&Launched, Vec<Failure>)> =
            launched.iter().map(|kernel| (kernel, failures(module, kernel, &launches.opted_in))).collect();
        let mut found = Vec::new();
        if outcomes.iter().any(|(_, failures)| !failures.is_empty()) {
            let (view, tables) = (View::new(index, module, platform), tables_of_tunings(&outcomes));
            for (kernel, failures) in outcomes.iter().filter(|(_, failures)| !failures.is_empty()) {
                judge(&view, launches, kernel, failures, tables.contains(&kernel.family()), &mut found);
            }
        }
        found
    };
    launched_by_module(binary, launches).into_par_iter().enumerate().flat_map_iter(in_module).collect()
}

/// A handle belongs to the first module that registers it.
fn launched_by_module<'m, 'a>(
    binary: &'m Binary<'a>,
    launches: &'m Launches<'a>,
) -> Vec<Vec<Launched<'m, 'a>>> {
    let mut by_handle: HashMap<u64, Vec<&Launch>> = HashMap::default();
    for launch in &launches.registered {
        by_handle.entry(launch.handle).or_default().push(launch);
    }
    let mut launched = |registration: &'m Registration<'a>| {
        Some(Launched { registration, launches: by_handle.remove(&registration.handle)?, code: Vec::new() })
    };
    binary
        .modules
        .iter()
        .map(|module| module.registrations.iter().filter_map(&mut launched).collect())
        .collect()
}

fn add_code<'m>(module: &'m Module, launched: &mut [Launched<'m, '_>]) {
    if launched.is_empty() {
        return;
    }
    let device = &module.device;
    let mut by_name = vec![None; device.names.count()];
    for (index, kernel) in launched.iter().enumerate() {
        if let Some(name) = device.names.find(kernel.registration.name) {
            by_name[name as usize] = Some(index);
        }
    }
    for (position, object) in device.objects.iter().enumerate() {
        for kernel in &object.kernels {
            if let Some(index) = by_name[kernel.name as usize] {
                launched[index].code.push((position, kernel));
            }
        }
    }
}

fn failures<'m, 'a>(module: &Module, kernel: &Launched<'m, 'a>, opted_in: &OptedIn) -> Vec<Failure<'m, 'a>> {
    let failure = |launch: &&'m Launch<'a>| {
        let excess = |(position, code): &(usize, &Kernel)| {
            Some((*position, Excess::of(launch, code, &module.device.objects[*position].target, opted_in)?))
        };
        let excesses: BTreeMap<usize, Excess> = kernel.code.iter().filter_map(excess).collect();
        (!excesses.is_empty()).then_some(Failure { launch, excesses })
    };
    kernel.launches.iter().filter_map(failure).collect()
}

/// The templates that are launched in many instantiations, most of which fit. The host picks among
/// those at run time, and may well pass over the ones that do not.
fn tables_of_tunings(outcomes: &[(&Launched, Vec<Failure>)]) -> HashSet<String> {
    const FEWEST_TUNINGS: usize = 3;
    let mut families: HashMap<String, (usize, usize)> = HashMap::default();
    for (kernel, failures) in outcomes {
        let (fitting, failing) = families.entry(kernel.family()).or_default();
        if failures.is_empty() {
            *fitting += 1;
        } else {
            *failing += 1;
        }
    }
    families.retain(|_, (fitting, failing)| *fitting >= FEWEST_TUNINGS && fitting > failing);
    families.into_keys().collect()
}

fn judge(
    view: &View,
    launches: &Launches,
    kernel: &Launched,
    failures: &[Failure],
    is_one_of_many: bool,
    found: &mut Vec<Observation>,
) {
    let mut failing: BTreeMap<usize, usize> = BTreeMap::new();
    for position in failures.iter().flat_map(|failure| failure.excesses.keys()) {
        *failing.entry(*position).or_default() += 1;
    }
    let has_alternative = |position: &usize| failing[position] < kernel.launches.len();
    let is_template = name::is_template(&text::lossy(kernel.registration.name));
    let may_have_alternative = |excess: &Excess| {
        is_template && launches.has_unknown_kernels && excess.bound() == Some(Bound::LaunchBounds)
    };
    for failure in failures {
        let is_everywhere = fails_everywhere(view.module, kernel, failure);
        let mut excesses = failure.excesses.clone();
        excesses.retain(|position, _| view.judged.contains(*position));
        if !is_everywhere {
            excesses.retain(|position, excess| !has_alternative(position) && !may_have_alternative(excess));
        }
        // A template's tunings may include one for a GPU that it was not built for.
        let may_be_dead = is_template && (is_one_of_many || excesses.keys().all(has_alternative));
        let is_certain = (is_everywhere || view.is_asked_about) && !may_be_dead;
        let severity = if is_certain { Severity::Error } else { Severity::Warning };
        found.extend(observe(view, kernel, failure.launch, &excesses).map(|one| one.with_severity(severity)));
    }
}

/// PTX has no register count, so it is no evidence against what all of the machine code shows.
fn fails_everywhere(module: &Module, kernel: &Launched, Failure { excesses, .. }: &Failure) -> bool {
    let objects = &module.device.objects;
    let is_of_registers = excesses.values().any(|excess| excess.bound() == Some(Bound::Registers));
    let fails_on = |position: &usize| {
        excesses.contains_key(position) || (is_of_registers && objects[*position].target.compiles_at_load())
    };
    objects.iter().all(|object| object.extent != Extent::Skipped)
        && kernel.code.iter().all(|(position, _)| fails_on(position))
}

/// The detail gives the tightest limit, and the targets that have it.
fn observe(
    view: &View,
    kernel: &Launched,
    launch: &Launch,
    excesses: &BTreeMap<usize, Excess>,
) -> Option<Observation> {
    let (position, shown) = excesses.iter().min_by_key(|(_, excess)| **excess)?;
    let alike: ObjectSet =
        excesses.iter().filter(|(_, excess)| *excess == shown).map(|(position, _)| *position).collect();
    let detail = format!(
        "the launch at {} {} on {}",
        launch.place,
        shown.describe(),
        gpu::briefly_listed(&view.targets(&alike))
    );
    let symbol = view.symbol(kernel.registration, &excesses.keys().copied().collect());
    let (wording, fix) = shown.wording_and_fix(view.module.device.objects[*position].target.vendor());
    Some(view.observe(wording, Symbol { detail: Some(detail), ..symbol }).advise(Topic::Fix, fix))
}
