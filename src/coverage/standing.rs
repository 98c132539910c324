//! How one part serves one GPU.

use super::part::is_a_trifle;
use super::{Build, Need, Part, PartKind, Requirement, requirements_of_code, requirements_of_file, unmet};
use crate::gpu::{Gpu, Platform, Target};
use crate::inventory::Code;

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Native,
    /// The driver compiles it at load.
    Jit,
    TooOld,
    Nothing,
}

/// A build, and the code that the GPU loads from it.
pub struct Load<'p> {
    pub build: &'p Build<'p>,
    pub code: &'p Code,
    /// What that code needs and the release or driver lacks.
    pub unmet: Vec<Requirement>,
}

pub struct Standing<'p> {
    /// That of the part's main code.
    pub fit: Fit,
    /// Of alternatives, only the best.
    pub loads: Vec<Load<'p>>,
    /// The builds that have nothing for the GPU. One alternative that fits leaves none.
    pub lacking: Vec<&'p Build<'p>>,
    /// What the host file needs and the release or driver lacks.
    pub unmet_by_file: Vec<Requirement>,
    /// The GPU's modes in which more is lacking.
    pub worse_modes: Vec<Target>,
}

impl Load<'_> {
    fn fit(&self) -> Fit {
        if !self.unmet.is_empty() {
            Fit::TooOld
        } else if self.code.target.compiles_at_load() {
            Fit::Jit
        } else {
            Fit::Native
        }
    }
}

impl<'p> Standing<'p> {
    /// In the GPU's best mode.
    pub fn of(part: &'p Part<'p>, gpu: &Gpu, platform: &Platform) -> Option<Self> {
        let modes = platform.modes(gpu);
        let standings: Vec<Self> = modes.iter().map(|mode| Self::in_mode(part, mode, platform)).collect();
        let best = standings.iter().map(Self::rank).min()?;
        let worse = modes.iter().zip(&standings).filter(|(_, standing)| standing.rank() > best);
        let worse_modes = worse.map(|(mode, _)| mode.clone()).collect();
        let standing = standings.into_iter().find(|standing| standing.rank() == best)?;
        Some(Self { worse_modes, ..standing })
    }

    fn rank(&self) -> (bool, usize) {
        (self.fit == Fit::Nothing, self.lacking.len())
    }

    pub fn is_usable(&self) -> bool {
        self.fit < Fit::TooOld
    }

    pub fn lacks(&self, build: &Build) -> bool {
        self.lacking.iter().any(|lacking| std::ptr::eq(*lacking, build))
    }

    /// Whether the GPU loads machine code from a build for its generation alone.
    pub fn has_code_for_one_generation(&self) -> bool {
        self.loads.iter().any(|load| load.build.width <= 1 && load.code.target.is_machine_code())
    }

    fn in_mode(part: &'p Part<'p>, mode: &Target, platform: &Platform) -> Self {
        let version = platform.runtime_version(part.vendor);
        let (mut loads, mut lacking) = (Vec::new(), Vec::new());
        for build in &part.builds {
            match build.example.chosen_by(mode) {
                Some(code) => loads.push(Load {
                    build,
                    code,
                    unmet: unmet(requirements_of_code(build.example, code), version),
                }),
                None => lacking.push(build),
            }
        }
        if part.kind != PartKind::Registered && !loads.is_empty() {
            loads.sort_by_key(|load| (load.fit(), load.unmet.iter().map(|one| one.since).max()));
            loads.truncate(1);
            lacking.clear();
        }
        let unmet_by_file = unmet(requirements_of_file(part.file, part.vendor), version);
        let mut standing = Self { fit: Fit::Nothing, loads, lacking, unmet_by_file, worse_modes: Vec::new() };
        standing.fit = standing.main_fit(part, mode);
        standing
    }

    fn main_fit(&self, part: &Part, mode: &Target) -> Fit {
        let main = part.main_builds();
        let is_main = |load: &&Load| main.iter().any(|build| std::ptr::eq(*build, load.build));
        let mut deciding: Vec<&Load> = self.loads.iter().filter(is_main).collect();
        let served = deciding.iter().map(|load| load.build.kernels).sum();
        let most = main.iter().map(|build| build.kernels).max().unwrap_or(0);
        if deciding.is_empty() || (part.kind == PartKind::Registered && is_a_trifle(served, most)) {
            // Modules that hold most of a file's kernels are no side line, however narrow they are.
            let loaded: usize = self.loads.iter().map(|load| load.build.kernels).sum();
            let is_side_line = loaded <= self.lacking.iter().map(|build| build.kernels).sum();
            if is_side_line && (loaded == 0 || !part.is_meant_for(mode)) {
                return Fit::Nothing;
            }
            deciding = self.loads.iter().collect();
        }
        // PTX that is too new stops only its own module. Any other need is the whole build's.
        let mut unmet = self.loads.iter().flat_map(|load| &load.unmet).chain(&self.unmet_by_file);
        if unmet.any(|requirement| !matches!(requirement.need, Need::Ptx(_))) {
            return Fit::TooOld;
        }
        let kernels = |fit: Fit| -> usize {
            deciding.iter().filter(|load| load.fit() == fit).map(|load| load.build.kernels).sum()
        };
        let [native, jit, too_old] = [Fit::Native, Fit::Jit, Fit::TooOld].map(kernels);
        if too_old > native + jit {
            Fit::TooOld
        } else if jit > native {
            Fit::Jit
        } else {
            Fit::Native
        }
    }
}
