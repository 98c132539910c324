//! How a package serves one GPU, and which of its files may do without it.

use super::{Build, Fit, Group, Part, PartKind, Standing};
use crate::gpu::{Gpu, Platform, Target};
use crate::inventory::SketchIndex;

pub struct Assessment<'g> {
    pub gpu: &'g Gpu,
    /// That of the main code.
    pub fit: Fit,
    pub parts: Vec<Assessed<'g>>,
    /// The package has code for GPUs in general, and code for this GPU's generation alone.
    chooses_by_generation: bool,
}

pub struct Assessed<'g> {
    pub part: &'g Part<'g>,
    pub standing: Standing<'g>,
    pub is_main: bool,
    /// Why it is no error if it cannot be used.
    pub excuse: Option<Excuse>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Excuse {
    /// It is plainly for other GPUs, or a sibling with the same kernels serves this one.
    OnPurpose,
    /// It looks like a variant that the package can do without, but may have been forgotten.
    Optional,
}

impl<'g> Assessment<'g> {
    /// `None` if the group has no code for the GPU's vendor.
    pub fn of(group: &'g Group<'g>, gpu: &'g Gpu, platform: &Platform) -> Option<Self> {
        let main = group.main_parts(gpu.vendor());
        let main_width = main.first()?.width();
        let main: foldhash::HashSet<*const Part> = main.into_iter().map(std::ptr::from_ref).collect();
        let assess = |part: &'g Part<'g>| {
            let is_main = main.contains(&std::ptr::from_ref(part));
            Some(Assessed { part, standing: Standing::of(part, gpu, platform)?, is_main, excuse: None })
        };
        let mut parts: Vec<Assessed> =
            group.parts.iter().filter(|part| part.vendor == gpu.vendor()).filter_map(assess).collect();
        let stand_ins = stand_ins(&parts);
        let main_fits = parts.iter().zip(&stand_ins).filter(|(one, _)| one.is_main);
        let fit = main_fits.map(|(one, stand_in)| stand_in.unwrap_or(one.standing.fit)).min()?;
        let chooses_by_generation = main_width > 1
            && parts.iter().any(|one| {
                one.part.kind == PartKind::Registered && one.standing.has_code_for_one_generation()
            });
        let mut assessment = Self { gpu, fit, parts: Vec::new(), chooses_by_generation };
        for (one, stand_in) in parts.iter_mut().zip(stand_ins) {
            one.excuse =
                if stand_in.is_some() { Some(Excuse::OnPurpose) } else { assessment.excuse(one, main_width) };
        }
        assessment.parts = parts;
        Some(assessment)
    }

    pub fn is_for_others(&self, build: &Build) -> bool {
        build.is_for_others(self.chooses_by_generation)
    }

    fn excuse(&self, one: &Assessed, main_width: usize) -> Option<Excuse> {
        let part = one.part;
        if one.standing.is_usable() || (one.is_main && self.fit >= Fit::TooOld) {
            return None;
        }
        if one.standing.fit == Fit::TooOld {
            // Images that a program picks among may be there for later drivers.
            return (part.kind != PartKind::Registered).then_some(Excuse::Optional);
        }
        let targets = part.main_targets();
        let is_later = |target: &Target| target.age() > self.gpu.target().age();
        let is_optional = targets.iter().all(is_later)
            || (part.width() < main_width && targets.iter().any(Target::is_specific))
            || part.kind != PartKind::Registered
            || part.file.static_library().is_some()
            || part.family.is_some_and(|family| family.library.is_optional);
        if targets.iter().all(Target::is_specific) {
            Some(Excuse::OnPurpose)
        } else if !is_optional {
            None
        } else if self.fit == Fit::Nothing || part.builds.iter().all(|build| self.is_for_others(build)) {
            Some(Excuse::OnPurpose)
        } else {
            Some(Excuse::Optional)
        }
    }
}

/// For each part that cannot be used, the fit of a sibling with the same kernels that can.
fn stand_ins(parts: &[Assessed]) -> Vec<Option<Fit>> {
    let is_registered = |one: &Assessed| one.part.kind == PartKind::Registered;
    let usable = parts.iter().filter(|one| is_registered(one) && one.standing.is_usable());
    let usable = SketchIndex::new(usable.map(|one| (&one.part.file.sketch, one.standing.fit)));
    let stand_in = |one: &Assessed| {
        if !is_registered(one) || one.standing.is_usable() {
            return None;
        }
        usable.siblings_of(&one.part.file.sketch).min()
    };
    parts.iter().map(stand_in).collect()
}
