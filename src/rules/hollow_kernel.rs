//! `hollow-kernel`.

use foldhash::{HashMap, HashSet};

use super::observation::{Grouped, Observation, Wording};
use super::view::View;
use super::{Rule, Severity, Symbol, Topic};
use crate::gpu::{self, Gpu, Platform, Processor, Target};
use crate::model::{Binary, Body, CodeObject, ObjectSet, Runtime};
use crate::text;

static RETURNS: Wording = Wording {
    rule: Rule::HollowKernel,
    kind: "returns",
    headline: |group| headline(group, "only returns", "only return"),
    at_run_time: |_| "no error: the launch succeeds and computes nothing".into(),
};

static PRINTS: Wording = Wording {
    rule: Rule::HollowKernel,
    kind: "prints",
    headline: |group| headline(group, "only prints", "only print"),
    at_run_time: |_| "the launch prints a message and computes nothing".into(),
};

static TRAPS: Wording = Wording {
    rule: Rule::HollowKernel,
    kind: "traps",
    headline: |group| headline(group, "always traps", "always trap"),
    at_run_time: |group| failure(group, "unspecified launch failure"),
};

static FAILS_ASSERTION: Wording = Wording {
    rule: Rule::HollowKernel,
    kind: "fails-assertion",
    headline: |group| headline(group, "always fails an assertion", "always fail an assertion"),
    at_run_time: |group| failure(group, "device-side assert triggered"),
};

fn headline(group: &Grouped, singular: &'static str, plural: &'static str) -> String {
    let verb = text::agreeing(group.symbols.len(), singular, plural);
    format!("{} {verb} on {}", group.counted("kernel"), gpu::briefly_listed(group.targets))
}

fn failure(group: &Grouped, on_cuda: &str) -> String {
    match group.runtime {
        Runtime::Hip => "a launch aborts the program with HSA_STATUS_ERROR_EXCEPTION".into(),
        Runtime::Cuda => format!("a launch fails with \"{on_cuda}\""),
        Runtime::OpenMp => "the target region aborts the program".into(),
    }
}

fn wording(body: Body) -> Option<&'static Wording> {
    match body {
        Body::Works | Body::Unknown | Body::Unreachable => None,
        Body::Returns => Some(&RETURNS),
        Body::Prints => Some(&PRINTS),
        Body::Traps => Some(&TRAPS),
        Body::FailsAssertion => Some(&FAILS_ASSERTION),
    }
}

pub fn check(view: &View, platform: &Platform, found: &mut Vec<Observation>) {
    let device = &view.module.device;
    let hollow_kernels = view.objects(&view.judged).flat_map(|(_, object)| &object.kernels);
    let hollow: HashSet<_> =
        hollow_kernels.filter(|kernel| kernel.body.is_hollow()).map(|kernel| kernel.name).collect();
    if hollow.is_empty() {
        return;
    }
    let bodies = view.tabulate(&(0..device.objects.len()).collect(), |object| {
        object
            .kernels
            .iter()
            .filter(|kernel| hollow.contains(&kernel.name))
            .map(|kernel| (kernel.name, kernel.body))
    });
    let mut in_use = None;
    for (registration, id) in
        view.registrations.iter().filter(|(one, _)| one.is_kernel() && !one.unreferenced)
    {
        let bodies = id.map_or(&[][..], |id| &bodies[id as usize]);
        let real = real_bodies(view, bodies);
        for (body, having) in bodies {
            // A kernel that only returns or prints on every target is meant to: a marker, or a greeting.
            let is_fault = !real.is_empty() || matches!(body, Body::Traps | Body::FailsAssertion);
            let Some(wording) = wording(*body).filter(|_| is_fault) else { continue };
            let affected = having.and(in_use.get_or_insert_with(|| loaded_by_some_gpu(view)));
            if affected.is_empty() {
                continue;
            }
            let (hollow_on, real_on) = (view.targets(&affected), view.targets(&real));
            let mut symbol = view.symbol(registration, &affected);
            if real.is_empty() {
                symbol.detail = Some("no target has a real body".into());
            } else {
                let detail = Some(format!("the real body is on {}", gpu::listed(&real_on, TARGETS_SHOWN)));
                symbol = Symbol { detail, device_targets: real_on.clone(), ..symbol };
            }
            let (likely_cause, fix) = explanation(&hollow_on, &view.targets(having), &real_on, platform);
            found.push(
                view.observe(wording, symbol)
                    .explained(likely_cause, fix)
                    .advise(Topic::IfInstalled, IF_INSTALLED),
            );
        }
    }
}

const TARGETS_SHOWN: usize = 8;
const IF_INSTALLED: &str =
    "nothing, unless a launch fails or its results are wrong: libraries choose kernels at run time";

/// The code objects in which a kernel does work.
fn real_bodies(view: &View, bodies: &[(Body, ObjectSet)]) -> ObjectSet {
    // PTX and the machine code for the same target have one source. If they differ, ptxas has
    // merely found that the work has no effect.
    let source_of =
        |object: &CodeObject| object.target.capability().map(|target| (target.number, target.suffix));
    let objects = |wanted: fn(Body) -> bool| {
        bodies.iter().filter(move |(body, _)| wanted(*body)).flat_map(|(_, set)| view.objects(set))
    };
    let hollow: Vec<_> = objects(Body::is_hollow).filter_map(|(_, object)| source_of(object)).collect();
    let is_own_source = |object| source_of(object).is_none_or(|source| !hollow.contains(&source));
    objects(|body| body == Body::Works)
        .filter(|(_, object)| is_own_source(object))
        .map(|(index, _)| index)
        .collect()
}

/// sm_90 beside sm_90a is dead weight: no GPU ever runs it.
fn loaded_by_some_gpu(view: &View) -> ObjectSet {
    let device = &view.module.device;
    if view.is_asked_about {
        return view.judged.clone();
    }
    let is_loaded = |(index, object): &(usize, &CodeObject)| {
        gpus_to_try(&object.target).any(|gpu| device.chosen_by(&gpu) == Some(*index))
    };
    view.objects(&view.judged).filter(is_loaded).map(|(index, _)| index).collect()
}

/// The GPU that a target names, which may be newer than this program, and its vendor's known ones.
fn gpus_to_try(target: &Target) -> impl Iterator<Item = Target> {
    let own = match target.capability() {
        Some(capability) => capability.gpu(),
        None => target.clone(),
    };
    let known = Processor::all().iter().map(|processor| Target::new(processor.name));
    std::iter::once(own).chain(known).filter(|gpu| gpu.vendor() == target.vendor())
}

/// The likely cause and the fix. `alike_on` adds the targets that no GPU in question loads.
fn explanation(
    hollow_on: &[Target],
    alike_on: &[Target],
    real_on: &[Target],
    platform: &Platform,
) -> (String, String) {
    let capabilities = |targets: &[Target]| Vec::from_iter(targets.iter().filter_map(Target::capability));
    let (hollow, real) = (capabilities(hollow_on), capabilities(real_on));
    let newest = hollow.iter().map(|target| target.number).max();
    let gpus = platform
        .gpus
        .iter()
        .filter_map(|gpu| gpu.target().capability().map(|one| (one.number, gpu.target())));
    let gpu = gpus.filter(|(_, gpu)| gpu::choose(gpu, hollow_on).is_some()).map(|(number, _)| number).max();
    let build = |target: String| format!("build it with -gencode arch=compute_{target},code=sm_{target}");

    let is_real_only_later = real.iter().all(|target| Some(target.number) > newest);
    let newest_alike = capabilities(alike_on).iter().map(|target| target.number).max();
    if let Some(gpu) = gpu.filter(|gpu| Some(*gpu) > newest_alike && is_real_only_later) {
        let cause = format!(
            "sm_{gpu} runs code that was compiled for an older GPU, so an #if on __CUDA_ARCH__ left the body out"
        );
        return (cause, build(gpu.to_string()));
    }
    let plain = hollow.iter().filter(|target| target.omits_own_features()).map(|target| target.number);
    let wants_suffix = |number: &u32| {
        real.is_empty() || real.iter().any(|target| target.number == *number && target.suffix.is_some())
    };
    if let Some(number) = plain.filter(wants_suffix).min() {
        let lacks = format!("the features of sm_{number}a, which a build for sm_{number} lacks");
        let fix = build(format!("{number}a"));
        if real.is_empty() {
            let cause = format!("it is never meant to be launched, or its body needs {lacks}");
            return (cause, format!("if it is meant to run, {fix}"));
        }
        return (format!("its body needs {lacks}"), fix);
    }
    if real_on.is_empty() {
        let fix = "build it for a target that its source supports, or do not launch it";
        return ("an #if leaves its body out on every target that was built".into(), fix.into());
    }
    let fix = "extend the #if to these targets, or have the host choose another kernel on such a GPU";
    ("an #if on the GPU's architecture leaves its body out".into(), fix.into())
}

/// Makes an error of each finding about a GPU for which the file has no other kernel. With others
/// to choose from, a library may well never launch the hollow one there.
pub fn weigh(binary: &Binary, platform: &Platform, found: &mut [Observation]) {
    let mut verdicts: HashMap<Target, bool> = HashMap::default();
    for observation in found.iter_mut().filter(|observation| observation.rule == Rule::HollowKernel) {
        let is_stranded = |target: &Target| {
            *verdicts.entry(target.clone()).or_insert_with(|| strands_a_gpu(binary, platform, target))
        };
        if observation.targets.iter().any(is_stranded) {
            observation.severity = Severity::Error;
            observation.advice.retain(|advice| advice.topic != Topic::IfInstalled);
        }
    }
}

/// Whether a GPU that loads this target's code finds nothing but hollow kernels in the whole file.
fn strands_a_gpu(binary: &Binary, platform: &Platform, target: &Target) -> bool {
    let asked = platform.gpus.iter().filter(|gpu| gpu.vendor() == target.vendor());
    let mut gpus: Vec<Target> = asked.flat_map(Gpu::modes).collect();
    if gpus.is_empty() {
        gpus = gpus_to_try(target).collect();
    }
    gpus.retain(|gpu| gpu::choose(gpu, [target]).is_some());
    gpus.iter().any(|gpu| {
        let mut loaded = binary.loaded_by(gpu);
        let is_hollow = |object: &CodeObject| {
            object.has_names() && object.kernels.iter().all(|kernel| kernel.body.is_hollow())
        };
        loaded.clone().all(is_hollow) && loaded.any(|object| object.target == *target)
    })
}
