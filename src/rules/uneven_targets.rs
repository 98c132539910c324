//! `uneven-targets`. It compares the GPUs that are served, not the names of targets.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::whole::Observed;
use super::{Observation, Rule, Topic};
use crate::coverage::{Assessment, Build, Excuse, Fit, Part, PartKind, Standing};
use crate::gpu::{self, Gpu, Platform, Target};
use crate::{name, text};

const BUILDS_SHOWN: usize = 4;
/// A reader tells a build by so many kernels, which come from so many of its first modules.
const KERNELS_SHOWN: usize = 2;
const MODULES_SAMPLED: usize = 16;
/// The most characters that each of those kernels takes.
const KERNEL_WIDTH: usize = 48;

/// The modules of one part that some GPUs lack.
struct Shortfall<'a> {
    part: &'a Part<'a>,
    builds: Vec<&'a Build<'a>>,
    gpus: Vec<&'a Gpu>,
}

/// `assessments` are those of one package. GPUs that the same modules lack share a finding.
pub fn check(assessments: &[Assessment], observed: &mut Observed) {
    let mut shortfalls: IndexMap<Vec<*const Build>, Shortfall> = IndexMap::new();
    for assessment in assessments {
        for one in &assessment.parts {
            let mut lacking = one.standing.lacking.clone();
            if one.standing.fit != Fit::Nothing {
                lacking.retain(|build| !assessment.is_for_others(build));
            } else if one.excuse != Some(Excuse::Optional) {
                continue;
            }
            if !lacking.is_empty() {
                let key = lacking.iter().map(|build| std::ptr::from_ref(*build)).collect();
                let shortfall = Shortfall { part: one.part, builds: lacking, gpus: Vec::new() };
                shortfalls.entry(key).or_insert(shortfall).gpus.push(assessment.gpu);
            }
        }
    }
    for Shortfall { part, builds, gpus } in shortfalls.into_values() {
        let targets = Target::sorted(gpus.iter().map(|gpu| gpu.target()));
        let lacks: Vec<(&Build, Vec<Target>)> =
            builds.into_iter().map(|build| (build, targets.clone())).collect();
        let names = text::briefly_listed(&Vec::from_iter(gpus.iter().map(ToString::to_string)));
        observed.add(&part.origin, observe(part, &lacks, &names));
    }
}

/// Holds a file's modules, and a library's side files, against the GPUs that it has machine code for.
pub fn check_own_targets(part: &Part, observed: &mut Observed) {
    if part.kind != PartKind::Registered || (part.builds.len() == 1 && part.family.is_none()) {
        return;
    }
    let main = part.main_targets();
    // Code for a Jetson comes with a few sources' own lists of GPUs, in packages that no Jetson installs.
    let targets = part.targets().into_iter().filter(|target| !target.is_tegra() || main.contains(target));
    let mut gpus: Vec<Gpu> = targets.flat_map(|target| gpu::named_by(&target)).collect();
    gpus.dedup();
    let mut lacks: Vec<(&Build, Vec<Target>)> = part.builds.iter().map(|build| (build, Vec::new())).collect();
    for gpu in &gpus {
        let Some(standing) = Standing::of(part, gpu, &Platform::default()) else { continue };
        let chooses_by_generation = part.width() > 1 && standing.has_code_for_one_generation();
        for (build, lacked) in &mut lacks {
            if standing.lacks(build) && !build.is_for_others(chooses_by_generation) {
                lacked.push(gpu.target().clone());
            }
        }
    }
    lacks.retain(|(_, lacked)| !lacked.is_empty());
    if !lacks.is_empty() {
        let lacked = Vec::from_iter(lacks.iter().flat_map(|(_, lacked)| lacked.clone()));
        observed.add(&part.origin, observe(part, &lacks, &gpu::briefly_listed(&lacked)));
    }
    check_side_files(part, &gpus, observed);
}

fn check_side_files(part: &Part, gpus: &[Gpu], observed: &mut Observed) {
    let Some(family) = part.family.filter(|family| !family.targets().is_empty()) else { return };
    let lacking = gpus.iter().filter(|gpu| family.lack_for(&gpu.modes()).is_some());
    let lacking = Target::sorted(lacking.map(Gpu::target));
    if !lacking.is_empty() {
        let (library, gpus) = (family.library.name, gpu::listed(&lacking, text::TARGETS_IN_A_LINE));
        let message =
            format!("{library} is built for {gpus}, but has no files for that in {}", family.folder);
        let observation = Observation::new(Rule::UnevenTargets, "side-files", Vec::new(), lacking, message)
            .advise(Topic::AtRunTime, format!("on such a GPU, {library} aborts at its first use"))
            .advise(Topic::Fix, "ship the whole folder, unless another package adds the rest");
        observed.add(&part.origin, observation);
    }
}

fn observe(part: &Part, lacks: &[(&Build, Vec<Target>)], gpus: &str) -> Observation {
    let modules: Vec<usize> = lacks.iter().flat_map(|(build, _)| build.modules.iter().copied()).collect();
    let all: usize = part.builds.iter().map(|build| build.modules.len()).sum();
    let lack_the_same = lacks.iter().all(|(_, lacked)| *lacked == lacks[0].1);
    let is_whole_file = modules.len() >= all && lack_the_same;
    let (kind, message) = match part.kind {
        PartKind::Registered if !is_whole_file => {
            let verb = text::agreeing(modules.len(), "has", "have");
            (
                "modules",
                format!(
                    "{} of {} modules {verb} no code for {gpus}",
                    text::grouped(modules.len()),
                    text::grouped(all)
                ),
            )
        }
        PartKind::Registered => ("file", format!("this file has no code for {gpus}, though its package has")),
        PartKind::Embedded => ("embedded", format!("none of the device code in its data is for {gpus}")),
        PartKind::Folder => {
            ("folder", format!("these device files have no code for {gpus}, though their package has"))
        }
    };
    let targets = Target::sorted(lacks.iter().flat_map(|(_, lacked)| lacked));
    let mut observation = Observation::new(Rule::UnevenTargets, kind, modules, targets, message);
    if part.kind == PartKind::Registered {
        for (build, _) in lacks.iter().take(BUILDS_SHOWN) {
            observation = observation.advise(Topic::Detail, describe(part, build));
        }
        if lacks.len() > BUILDS_SHOWN {
            observation = observation.advise(
                Topic::Detail,
                format!("and {}", text::counted(lacks.len() - BUILDS_SHOWN, "more set")),
            );
        }
    } else {
        observation = observation.advise(Topic::BuiltFor, gpu::all_listed(&part.targets()));
    }
    observation
        .advise(Topic::AtRunTime, "nothing, unless the host launches one of these kernels on such a GPU")
        .advise(Topic::Fix, "build every source file for the same GPUs, unless the host chooses by GPU")
}

/// `module 3 (scan): built for sm_80`.
fn describe(part: &Part, build: &Build) -> String {
    let samples = build
        .modules
        .iter()
        .take(MODULES_SAMPLED)
        .filter_map(|index| part.file.modules[*index].sample.as_deref());
    let kernels: BTreeSet<String> =
        samples.map(|sample| name::shorten_front(&name::family(sample), KERNEL_WIDTH)).collect();
    let kernels: Vec<String> = kernels.into_iter().take(KERNELS_SHOWN).collect();
    let modules = match build.modules[..] {
        [only] => format!("module {only}"),
        ref several => text::counted(several.len(), "module"),
    };
    let holding =
        if kernels.is_empty() { String::new() } else { format!(", with {},", text::all_listed(&kernels)) };
    let verb = text::agreeing(build.modules.len(), "is", "are");
    format!(
        "{modules}{holding} {verb} built for {}",
        text::listed(&part.targets_of([build]), text::TARGETS_IN_A_LINE)
    )
}
