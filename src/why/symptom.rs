//! The families of messages, and the rules that can explain each.

use crate::rules::Rule::{self, *};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    // The more a family says, the earlier it stands: a log often holds a cause and its consequences.
    Link,
    Load,
    Tensile,
    Kpack,
    NewPtx,
    OldDriver,
    RegisteredTwice,
    Hostcall,
    Sycl,
    OpenMp,
    LaunchLimit,
    NoVariable,
    NoName,
    ForeignCode,
    NoCode,
    InvalidImage,
    Hollow,
    Assertion,
    Trap,
    BadAccess,
    InvalidArgument,
    NoLibrary,
    CompiledAtLoad,
}

/// Each with its name in `messages.txt`.
const NAMES: [(Symptom, &str); 23] = [
    (Symptom::Link, "link"),
    (Symptom::Load, "load"),
    (Symptom::Tensile, "tensile"),
    (Symptom::Kpack, "kpack"),
    (Symptom::NewPtx, "new-ptx"),
    (Symptom::OldDriver, "old-driver"),
    (Symptom::RegisteredTwice, "registered-twice"),
    (Symptom::Hostcall, "hostcall"),
    (Symptom::Sycl, "sycl"),
    (Symptom::OpenMp, "openmp"),
    (Symptom::LaunchLimit, "launch-limit"),
    (Symptom::NoVariable, "no-variable"),
    (Symptom::NoName, "no-name"),
    (Symptom::ForeignCode, "foreign-code"),
    (Symptom::NoCode, "no-code"),
    (Symptom::InvalidImage, "invalid-image"),
    (Symptom::Hollow, "hollow"),
    (Symptom::Assertion, "assertion"),
    (Symptom::Trap, "trap"),
    (Symptom::BadAccess, "bad-access"),
    (Symptom::InvalidArgument, "invalid-argument"),
    (Symptom::NoLibrary, "no-library"),
    (Symptom::CompiledAtLoad, "compiled-at-load"),
];

/// The faults that keep a whole module from loading, which many messages can stem from.
pub const MODULE_RULES: [Rule; 6] =
    [MissingTarget, MissingKpack, RuntimeTooOld, UnlinkedDeviceCode, DamagedDeviceCode, UnevenTargets];

impl Symptom {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(_, own)| *own == name).map(|(symptom, _)| *symptom)
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// The rules whose findings can cause it, likeliest first.
    pub fn rules(self) -> Vec<Rule> {
        let or_a_module = |own: &[Rule]| [own, &MODULE_RULES].concat();
        match self {
            Self::Link | Self::Load => vec![UnlinkedDeviceCode],
            Self::Tensile => vec![MissingTarget, DamagedDeviceCode, UnevenTargets],
            Self::Kpack => vec![MissingKpack, MissingTarget, DamagedDeviceCode],
            Self::NewPtx | Self::CompiledAtLoad | Self::OldDriver => vec![RuntimeTooOld],
            Self::RegisteredTwice => vec![NameCollision, RuntimeTooOld, InterposedKernel],
            Self::Hostcall | Self::Sycl | Self::NoLibrary => Vec::new(),
            Self::OpenMp => vec![MissingTarget, MissingKernel, MissingVariable, DamagedDeviceCode],
            Self::LaunchLimit => vec![LaunchLimit],
            Self::NoVariable => or_a_module(&[MissingVariable]),
            Self::NoName => {
                [&[MissingKernel, MissingVariable][..], &MODULE_RULES, &[InterposedKernel, PartialKernel]]
                    .concat()
            }
            Self::ForeignCode => MODULE_RULES.to_vec(),
            Self::NoCode | Self::InvalidImage => [&MODULE_RULES[..], &[InterposedKernel]].concat(),
            Self::Hollow => vec![HollowKernel],
            Self::Assertion => vec![HollowKernel, ArgumentLayout],
            Self::Trap => vec![HollowKernel, ArgumentLayout, LaunchLimit],
            Self::BadAccess => {
                vec![ArgumentLayout, InterposedKernel, NameCollision, HandleMismatch, VariableSize]
            }
            Self::InvalidArgument => vec![LaunchLimit, VariableSize],
        }
    }

    /// Whether programs often print it and go on, so that it is the failure only where there is no other.
    pub fn is_often_harmless(self) -> bool {
        matches!(self, Self::NoLibrary | Self::CompiledAtLoad)
    }

    /// Whether a kernel has begun to run, and stopped itself.
    pub fn is_a_kernels_own(self) -> bool {
        matches!(self, Self::Hollow | Self::Assertion | Self::Trap)
    }

    /// What else gives it, where the files are not at fault.
    pub fn other_causes(self) -> &'static str {
        match self {
            Self::Link => "an object or a library that was not named here",
            Self::Load => "a library from elsewhere, which LD_DEBUG=libs shows",
            Self::Tensile | Self::Kpack => "another copy of the library, which LD_DEBUG=libs shows",
            Self::OldDriver => "a driver that is not loaded, as in a container without the GPU",
            Self::NoLibrary => "a library that is opened by name at run time, and is not installed here",
            Self::ForeignCode => "another GPU's code, which HSA_OVERRIDE_GFX_VERSION makes this one run",
            Self::NewPtx
            | Self::CompiledAtLoad
            | Self::RegisteredTwice
            | Self::Hostcall
            | Self::Sycl
            | Self::OpenMp
            | Self::NoVariable
            | Self::NoName
            | Self::NoCode
            | Self::InvalidImage
            | Self::Hollow => "code in a library elsewhere, or code that is compiled at run time",
            Self::LaunchLimit | Self::InvalidArgument => {
                "a wrong size or argument that is computed at run time"
            }
            Self::Assertion | Self::Trap | Self::BadAccess => {
                "wrong data in a sound kernel, such as an index out of range"
            }
        }
    }

    /// Whether a GPU without code is its commonest cause.
    pub fn suggests_a_missing_target(self) -> bool {
        self.rules().contains(&MissingTarget)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_symptom_has_its_own_name() {
        for (symptom, name) in NAMES {
            assert_eq!((symptom.name(), Symptom::named(name)), (name, Some(symptom)));
        }
    }
}
