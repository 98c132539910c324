//! `damaged-device-code`, `unlinked-device-code` and `missing-kpack`: the readers find these, and
//! here they get their words.

use std::collections::BTreeMap;

use super::Rule;
use super::observation::Observation;
use super::view::View;
use crate::gpu::Target;
use crate::model::{Defect, DefectKind};

pub fn check(view: &View, found: &mut Vec<Observation>) {
    let mut alike: BTreeMap<&str, Vec<&Defect>> = BTreeMap::new();
    view.module.device.defects.iter().for_each(|defect| alike.entry(&defect.text).or_default().push(defect));
    for (text, defects) in alike {
        let (rule, at_run_time, fix) = match defects[0].kind {
            DefectKind::Damaged => (
                Rule::DamagedDeviceCode,
                "the loader refuses it, and none of its kernels can be launched",
                "rebuild it, and keep strip and other tools that rewrite files away from device code",
            ),
            DefectKind::Unlinked => (
                Rule::UnlinkedDeviceCode,
                "the file does not load, or none of these kernels can be launched",
                "link with the GPU compiler's driver: clang -fgpu-rdc --hip-link, or nvcc -dlink",
            ),
            DefectKind::MissingArchive => (
                Rule::MissingKpack,
                "launches fail with \"device kernel image is invalid\" or \"invalid kernel file\"",
                "install the device package of the same build, or name it on the command line too",
            ),
        };
        let targets = Target::sorted(defects.iter().filter_map(|defect| defect.target.as_ref()));
        let observation = Observation::new(rule, vec![view.index], targets, text.into());
        found.push(observation.with_notes([format!("at run time: {at_run_time}"), format!("fix: {fix}")]));
    }
}
