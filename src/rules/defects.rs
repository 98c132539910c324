//! `damaged-device-code`, `unlinked-device-code` and `missing-kpack`: the readers find these, and
//! here they get their words.

use std::collections::BTreeMap;

use super::observation::Observation;
use super::view::View;
use super::{Rule, Severity, Topic};
use crate::gpu::{Platform, Release, Target, Vendor, release};
use crate::model::Flaw;
use crate::text;

/// From here on the kpack loader tries every archive that fits the GPU, not only the first.
const TRIES_EVERY_ARCHIVE: Release = release(10, 0);

pub fn check(view: &View, platform: &Platform, found: &mut Vec<Observation>) {
    let mut targets_by_flaw: BTreeMap<&Flaw, Vec<&Target>> = BTreeMap::new();
    for defect in &view.module.device.defects {
        targets_by_flaw.entry(&defect.flaw).or_default().extend(&defect.target);
    }
    for (flaw, targets) in targets_by_flaw {
        let targets = Target::sorted(targets);
        let (rule, advice) = consequence(flaw, &gpus_in_words(&targets, platform));
        let mut observation = Observation::new(rule, "defect", vec![view.index], targets, describe(flaw));
        observation.defect = Some(flaw.clone());
        for (topic, text) in advice {
            observation = observation.advise(topic, text);
        }
        match (flaw, platform.rocm) {
            (Flaw::ArchiveHidesModule { .. }, Some(release)) if release >= TRIES_EVERY_ARCHIVE => {}
            (Flaw::ArchiveHidesModule { .. }, None) => {
                found.push(observation.with_severity(Severity::Warning))
            }
            _ => found.push(observation),
        }
    }
}

/// The AMD GPUs that a flaw concerns: its own targets, or else those that were asked about.
fn gpus_in_words(targets: &[Target], platform: &Platform) -> String {
    let asked = platform.gpus.iter().filter(|gpu| gpu.vendor() == Vendor::Amd).map(|gpu| gpu.target());
    let targets = if targets.is_empty() { Target::sorted(asked) } else { targets.to_vec() };
    let mut processors: Vec<&str> = targets.iter().map(Target::processor).collect();
    processors.dedup();
    if processors.is_empty() { "your GPU".into() } else { text::briefly_listed(&processors) }
}

const KPACK_FAILURE: &str =
    "launches fail with \"device kernel image is invalid\" or \"invalid kernel file\"";

fn consequence(flaw: &Flaw, gpus: &str) -> (Rule, Vec<(Topic, String)>) {
    use Topic::{AtRunTime, Fix, IfInstalled, LikelyCause};
    let said = |rule, advice: &[(Topic, &str)]| {
        (rule, advice.iter().map(|(topic, text)| (*topic, text.to_string())).collect())
    };
    let lost_in_packaging = |likely_cause: &str, fix: &str, if_installed: &str| {
        let fix = format!("no rebuild of the sources mends it; {fix}");
        let advice = [
            (AtRunTime, KPACK_FAILURE),
            (LikelyCause, likely_cause),
            (Fix, &fix),
            (IfInstalled, if_installed),
        ];
        said(Rule::MissingKpack, &advice)
    };
    match flaw {
        Flaw::Unreadable { .. }
        | Flaw::WrongTarget { .. }
        | Flaw::NoGenericVersion
        | Flaw::NotSharedObject
        | Flaw::UnsupportedRelocation { .. }
        | Flaw::UndefinedSymbol { .. }
        | Flaw::DuplicateSymbol { .. }
        | Flaw::MissingDescriptors { .. }
        | Flaw::NoCode
        | Flaw::BrokenWrapper { .. }
        | Flaw::DanglingWrapper { .. } => said(
            Rule::DamagedDeviceCode,
            &[
                (AtRunTime, "the loader refuses it, and none of its kernels can be launched"),
                (Fix, "rebuild it, and keep strip and other tools that rewrite files away from device code"),
            ],
        ),
        Flaw::Bitcode | Flaw::AwaitsDeviceLink | Flaw::UndefinedFatBinary { .. } => said(
            Rule::UnlinkedDeviceCode,
            &[
                (AtRunTime, "the file does not load, or none of these kernels can be launched"),
                (Fix, "link with the GPU compiler's driver: clang -fgpu-rdc --hip-link, or nvcc -dlink"),
            ],
        ),
        Flaw::NoOffloadImage => said(
            Rule::UnlinkedDeviceCode,
            &[
                (AtRunTime, "its target regions run on the host, or abort if offloading is mandatory"),
                (Fix, "link with clang, and give it the -fopenmp and --offload-arch flags of the compile"),
            ],
        ),
        Flaw::NoArchive { .. } => lost_in_packaging(
            "the device package is not installed, or a copy left out the hidden folder of archives",
            &format!(
                "ship the archive for {gpus} with it, or name the device package on the command line too"
            ),
            &format!("install the device package for {gpus}, of the same version"),
        ),
        Flaw::ArchiveLacksBinary { .. } => lost_in_packaging(
            "an archive of the same name, from another package or build, has overwritten it",
            &format!(
                "ship the archive for {gpus} that was split from this very binary, under a name of its own"
            ),
            &format!("reinstall the device package for {gpus}, of the same version, and remove any other"),
        ),
        Flaw::ArchiveLacksModule { .. } => lost_in_packaging(
            "the archive is from another build, or its modules were numbered for each GPU apart",
            &format!(
                "pack the archive for {gpus} again from this very binary, with the binary's module numbers"
            ),
            &format!(
                "install the device package for {gpus} of the same version, or else another release of both"
            ),
        ),
        Flaw::ArchiveHidesModule { .. } => said(
            Rule::MissingKpack,
            &[
                (AtRunTime, &format!("before ROCm {TRIES_EVERY_ARCHIVE}, {KPACK_FAILURE}")),
                (
                    Fix,
                    &format!(
                        "no rebuild of the sources mends it; pack every module into each archive for {gpus}"
                    ),
                ),
                (
                    IfInstalled,
                    &format!("use ROCm {TRIES_EVERY_ARCHIVE} or later, which tries the next archive"),
                ),
            ],
        ),
    }
}

pub fn describe(flaw: &Flaw) -> String {
    match flaw {
        Flaw::Unreadable { cause } => cause.clone(),
        Flaw::WrongTarget { listed, stated } => {
            format!("the fat binary lists it for {listed}, but its ELF header says {stated}")
        }
        Flaw::NoGenericVersion => "it is built for a generic target but states no generic version".into(),
        Flaw::NotSharedObject => "the code object is not linked: it is no ELF shared object".into(),
        Flaw::UnsupportedRelocation { number } => {
            format!("it has a relocation of type {number}, which the loader cannot apply")
        }
        Flaw::UndefinedSymbol { name } => format!("it uses the undefined symbol {name}"),
        Flaw::DuplicateSymbol { name } => format!("it defines the symbol {name} twice"),
        Flaw::MissingDescriptors { count, first } => format!(
            "its metadata lists {} with no global descriptor in .symtab, such as {first}",
            text::counted(*count, "kernel")
        ),
        Flaw::NoCode => "the fat binary holds no code for any GPU".into(),
        Flaw::BrokenWrapper { address } => {
            format!("the fat binary wrapper at {address:#x} has a wrong magic or version")
        }
        Flaw::DanglingWrapper { address, pointer } => {
            format!("the wrapper at {address:#x} points at {pointer:#x}, where the file holds nothing")
        }
        Flaw::Bitcode => "the fat binary holds LLVM bitcode, which no runtime can load".into(),
        Flaw::AwaitsDeviceLink => {
            "the file imports __cudaRegisterLinkedBinary, which a device link supplies".into()
        }
        Flaw::UndefinedFatBinary { name } => format!(
            "the file registers names but does not define {}",
            name.as_deref().unwrap_or("its fat binary")
        ),
        Flaw::NoOffloadImage => "the file lists OpenMP target regions but holds no image for them".into(),
        Flaw::NoArchive { searched } => format!(
            "its device code was split off, and no kpack archive for it is at {}",
            text::briefly_listed(searched)
        ),
        Flaw::ArchiveLacksModule { archive, key } => format!("the kpack archive {archive} lacks {key}"),
        Flaw::ArchiveLacksBinary { archive, binary } => {
            format!("the kpack archive {archive} holds nothing of {binary}")
        }
        Flaw::ArchiveHidesModule { archive } => {
            format!("the kpack archive {archive} lacks modules, and is tried before the one that has them")
        }
    }
}
