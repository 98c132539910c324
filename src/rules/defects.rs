//! `damaged-device-code`, `unlinked-device-code` and `missing-kpack`: the readers find these, and
//! here they get their words.

use std::collections::BTreeMap;

use super::observation::Observation;
use super::view::View;
use super::{Rule, Topic};
use crate::gpu::{Platform, Target};
use crate::model::Flaw;
use crate::text;

pub fn check(view: &View, _platform: &Platform, found: &mut Vec<Observation>) {
    let mut targets_by_flaw: BTreeMap<&Flaw, Vec<&Target>> = BTreeMap::new();
    for defect in &view.module.device.defects {
        targets_by_flaw.entry(&defect.flaw).or_default().extend(&defect.target);
    }
    for (flaw, targets) in targets_by_flaw {
        let (rule, at_run_time, fix) = consequence(flaw);
        let mut observation =
            Observation::new(rule, "defect", vec![view.index], Target::sorted(targets), describe(flaw));
        observation.defect = Some(flaw.clone());
        found.push(observation.advise(Topic::AtRunTime, at_run_time).advise(Topic::Fix, fix));
    }
}

/// The rule, what happens at run time, and the fix.
fn consequence(flaw: &Flaw) -> (Rule, &'static str, &'static str) {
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
        | Flaw::DanglingWrapper { .. } => (
            Rule::DamagedDeviceCode,
            "the loader refuses it, and none of its kernels can be launched",
            "rebuild it, and keep strip and other tools that rewrite files away from device code",
        ),
        Flaw::Bitcode | Flaw::AwaitsDeviceLink | Flaw::UndefinedFatBinary { .. } => (
            Rule::UnlinkedDeviceCode,
            "the file does not load, or none of these kernels can be launched",
            "link with the GPU compiler's driver: clang -fgpu-rdc --hip-link, or nvcc -dlink",
        ),
        Flaw::NoArchive { .. } | Flaw::ArchiveLacksModule { .. } => (
            Rule::MissingKpack,
            "launches fail with \"device kernel image is invalid\" or \"invalid kernel file\"",
            "install the device package of the same build, or name it on the command line too",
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
        Flaw::NoArchive { searched } => format!(
            "its device code was split off, and no kpack archive for it is at {}",
            text::listed(searched, 4)
        ),
        Flaw::ArchiveLacksModule { archive, key } => format!("the kpack archive {archive} lacks {key}"),
    }
}
