//! Target IDs. They stay text, so that a GPU newer than this program is data and not an error.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// The features that an AMD target ID can switch, in the order of a canonical ID.
pub const FEATURES: [&str; 2] = ["sramecc", "xnack"];

/// What a code object is built for: `gfx90a:xnack-`, `amdgcnspirv`, `sm_90a`, `compute_80`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Target(Arc<str>);

/// Who makes a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Vendor {
    Amd,
    Nvidia,
}

impl Vendor {
    pub const ALL: [Self; 2] = [Self::Amd, Self::Nvidia];
}

/// The parts of an NVIDIA target.
#[derive(Debug, Clone, Copy)]
pub struct Capability {
    /// 90 for compute capability 9.0.
    pub number: u32,
    /// `a` for one exact GPU, `f` for one family.
    pub suffix: Option<char>,
    pub ptx: bool,
}

impl Capability {
    /// The GPU of this number: `sm_90` for `sm_90a` or `compute_90`.
    pub fn gpu(self) -> Target {
        Target::new(&format!("sm_{}", self.number))
    }

    /// Whether it is a plain target for a GPU with instructions that only an `a` target may use.
    pub fn omits_own_features(self) -> bool {
        const FIRST_WITH_OWN_FEATURES: u32 = 90;
        self.suffix.is_none() && self.number >= FIRST_WITH_OWN_FEATURES
    }

    /// CUDA 13 renamed the Jetson Thor from sm_101 to sm_110.
    pub fn current_number(self) -> u32 {
        if self.number == 101 { 110 } else { self.number }
    }

    /// The major version of its compute capability.
    pub fn generation(self) -> u32 {
        self.number / 10
    }

    pub fn is_tegra(self) -> bool {
        const JETSONS: [u32; 5] = [53, 62, 72, 87, 110];
        JETSONS.contains(&self.current_number())
    }
}

impl Target {
    pub(crate) fn new(id: &str) -> Self {
        Self(id.into())
    }

    pub(crate) fn sorted<'a>(targets: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut targets: Vec<&Self> = targets.into_iter().collect();
        targets.sort_unstable();
        targets.dedup();
        targets.into_iter().cloned().collect()
    }

    /// The ID as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// NVIDIA's targets are a kind and a number, divided by `_`, which no target of AMD's has.
    pub(crate) fn vendor(&self) -> Vendor {
        if self.0.contains('_') { Vendor::Nvidia } else { Vendor::Amd }
    }

    pub(crate) fn processor(&self) -> &str {
        self.0.split(':').next().unwrap_or_default()
    }

    /// On, off, or `None` for any.
    pub(crate) fn feature(&self, name: &str) -> Option<bool> {
        self.0.split(':').skip(1).find_map(|feature| match feature.strip_prefix(name)? {
            "+" => Some(true),
            "-" => Some(false),
            _ => None,
        })
    }

    pub(crate) fn with_feature(&self, name: &str, on: bool) -> Self {
        Self::new(&format!("{self}:{name}{}", if on { '+' } else { '-' }))
    }

    pub(crate) fn is_generic(&self) -> bool {
        self.processor().ends_with("-generic")
    }

    /// For an AMD target whose code does not state it. It is 32 from gfx1010 on.
    pub(crate) fn default_wave_size(&self) -> u8 {
        if self.0.starts_with("gfx1") { 32 } else { 64 }
    }

    pub(crate) fn is_spirv(&self) -> bool {
        self.processor() == "amdgcnspirv"
    }

    /// Whether the driver has to compile it when the program loads.
    pub(crate) fn compiles_at_load(&self) -> bool {
        self.is_spirv() || self.capability().is_some_and(|capability| capability.ptx)
    }

    /// Whether a GPU runs it as it is.
    pub(crate) fn is_machine_code(&self) -> bool {
        self.0.starts_with("gfx") || self.0.starts_with("sm_")
    }

    /// Whether it is one of NVIDIA's `a` or `f` targets, which serve one GPU or family on purpose.
    pub(crate) fn is_specific(&self) -> bool {
        self.capability().is_some_and(|capability| capability.suffix.is_some())
    }

    /// Whether it is for a Jetson, whose code no desktop GPU runs.
    pub(crate) fn is_tegra(&self) -> bool {
        self.capability().is_some_and(Capability::is_tegra)
    }

    /// Major, minor and stepping: `gfx90a` is 9.0.10.
    pub(crate) fn amd_version(&self) -> Option<[u32; 3]> {
        let digits = self.processor().strip_prefix("gfx").filter(|digits| digits.is_ascii())?;
        let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
        let hex = |digit: &str| u32::from_str_radix(digit, 16).ok();
        Some([major.parse().ok()?, hex(&rest[..1])?, hex(&rest[1..])?])
    }

    /// Orders the targets of one vendor from old GPUs to new ones.
    pub(crate) fn age(&self) -> Option<[u32; 3]> {
        match self.vendor() {
            Vendor::Amd => self.amd_version(),
            Vendor::Nvidia => self.capability().map(|capability| [capability.number, 0, 0]),
        }
    }

    /// As `sorted`, but as people expect: `sm_90` before `sm_100`, and machine code first.
    pub(crate) fn by_age(mut targets: Vec<Self>) -> Vec<Self> {
        targets.sort_by_cached_key(|one| (one.vendor(), !one.is_machine_code(), one.age(), one.clone()));
        targets.dedup();
        targets
    }

    pub(crate) fn capability(&self) -> Option<Capability> {
        let (kind, rest) = self.0.split_once('_')?;
        let digits = rest.strip_suffix(['a', 'f']).unwrap_or(rest);
        matches!(kind, "sm" | "compute").then_some(Capability {
            number: digits.parse().ok()?,
            suffix: rest[digits.len()..].chars().next(),
            ptx: kind == "compute",
        })
    }
}

impl AsRef<str> for Target {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}
