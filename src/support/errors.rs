//! Which of a check's errors are a package's, and which of those show on a GPU.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::coverage::{Assessed, Assessment, Fit, Group};
use crate::gpu::{Gpu, Platform, Target};
use crate::inventory::File;
use crate::rules::{Finding, Rule, Severity};

pub struct Errors<'r> {
    by_path: HashMap<&'r str, Vec<&'r Finding>>,
}

/// An error about one of a package's files or folders.
pub struct OwnError<'r> {
    finding: &'r Finding,
    /// `None` for a folder.
    file: Option<&'r File>,
}

impl<'r> Errors<'r> {
    pub fn among(findings: &'r [Finding]) -> Self {
        let mut by_path: HashMap<&str, Vec<&Finding>> = HashMap::default();
        for error in findings.iter().filter(|finding| finding.severity == Severity::Error) {
            by_path.entry(&error.path).or_default().push(error);
        }
        Self { by_path }
    }

    /// In the report's order.
    pub fn of(&self, group: &Group<'r>) -> Vec<OwnError<'r>> {
        let mut places: BTreeMap<&str, Option<&File>> =
            group.parts.iter().map(|part| (part.origin.path.as_str(), None)).collect();
        places.extend(group.files.iter().map(|file| (file.origin.path.as_str(), Some(*file))));
        let mut own = Vec::new();
        for (path, file) in places {
            own.extend(
                self.by_path.get(path).into_iter().flatten().map(|finding| OwnError { finding, file }),
            );
        }
        own
    }
}

pub fn on_gpu<'r>(
    errors: &[OwnError<'r>],
    gpu: &Gpu,
    assessment: Option<&Assessment>,
    platform: &Platform,
) -> Vec<&'r Finding> {
    if errors.is_empty() {
        return Vec::new();
    }
    let mut parts: HashMap<&str, Vec<&Assessed>> = HashMap::default();
    for one in assessment.iter().flat_map(|assessment| &assessment.parts) {
        parts.entry(&one.part.origin.path).or_default().push(one);
    }
    let shows = |OwnError { finding, file }: &&OwnError| {
        let assessed = parts.get(finding.path.as_str()).map_or(&[][..], Vec::as_slice);
        match (finding.rule, finding.kind) {
            (Rule::MissingTarget | Rule::UnevenTargets, _) | (Rule::RuntimeTooOld, "gpu") => {
                finding.targets.contains(gpu.target()) && !assessed.is_empty()
            }
            (Rule::RuntimeTooOld, _) if finding.symbols.is_empty() => {
                assessed.iter().any(|one| one.standing.fit == Fit::TooOld && one.excuse.is_none())
            }
            _ => file.is_some_and(|file| loads_the_fault(finding, file, gpu, platform)),
        }
    };
    errors.iter().filter(shows).map(|error| error.finding).collect()
}

fn loads_the_fault(error: &Finding, file: &File, gpu: &Gpu, platform: &Platform) -> bool {
    let modules = file.modules.iter().enumerate();
    let mut affected = modules.filter(|(index, module)| {
        module.is_for(gpu.vendor())
            && (error.modules.is_empty() || error.modules.binary_search(index).is_ok())
    });
    affected.any(|(_, module)| {
        let strikes_in = |mode: &Target| match module.chosen_by(mode) {
            Some(code) if error.targets.contains(&code.target) => true,
            // A kpack archive can lack a module that this GPU would load, and an interposed kernel its GPU.
            chosen => {
                (chosen.is_none() || error.defect.is_some())
                    && error.targets.iter().any(|target| target.processor() == mode.processor())
            }
        };
        error.targets.is_empty() || platform.modes(gpu).iter().any(strikes_in)
    })
}
