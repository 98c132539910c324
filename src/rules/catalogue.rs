//! The names of the rules and causes, and the page of each rule.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::Severity;
use crate::error::Error;
use crate::text;

macro_rules! rules {
    ($($variant:ident $name:literal $page:literal $severity:ident $summary:literal)*) => {
        /// A kind of fault.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Rule {
            $(#[doc = $summary] $variant,)*
        }

        impl Rule {
            /// Every rule, in the order of the documentation.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// As in reports, such as `missing-kernel`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// One sentence on when it fires.
            pub fn summary(self) -> &'static str {
                match self { $(Self::$variant => $summary,)* }
            }

            /// What `fatlint explain` prints, in Markdown.
            pub fn page(self) -> &'static str {
                match self { $(Self::$variant => include_str!($page),)* }
            }

            /// Its severity unless a policy says otherwise.
            pub fn default_severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity,)* }
            }
        }
    };
}

rules! {
    MissingKernel "missing-kernel" "missing_kernel.md" Error
        "A registered kernel is on no target, or a target holds a twin in its place."
    PartialKernel "partial-kernel" "partial_kernel.md" Warning
        "A registered kernel is on some targets only."
    MissingVariable "missing-variable" "missing_variable.md" Error
        "A target does not export a registered variable, texture or surface."
    VariableSize "variable-size" "variable_size.md" Error
        "A variable has different sizes on the host and on the device."
    NameCollision "name-collision" "name_collision.md" Error
        "Two handles are registered under one name, or one handle under two."
    HandleMismatch "handle-mismatch" "handle_mismatch.md" Error
        "A handle is registered under the name of another kernel or variable."
    ArgumentLayout "argument-layout" "argument_layout.md" Error
        "A kernel's arguments differ between targets, or between host and device."
    HollowKernel "hollow-kernel" "hollow_kernel.md" Warning
        "In the code that a GPU loads, a kernel only returns, prints, traps or fails an assertion."
    InterposedKernel "interposed-kernel" "interposed_kernel.md" Warning
        "Two modules of one process register one handle with different code."
    LaunchLimit "launch-limit" "launch_limit.md" Error
        "A launch asks for more threads or shared memory than its kernel can take."
    MissingTarget "missing-target" "missing_target.md" Error
        "A package's main code, or a file that it needs, has nothing for a GPU named with --gpu."
    UnevenTargets "uneven-targets" "uneven_targets.md" Warning
        "Some modules or optional files lack a GPU that the main code serves."
    RuntimeTooOld "runtime-too-old" "runtime_too_old.md" Error
        "The release named with --rocm, or the driver named with --cuda, cannot load the code."
    MissingKpack "missing-kpack" "missing_kpack.md" Error
        "A split binary has no kpack archive, or an archive lacks one of its modules."
    UnlinkedDeviceCode "unlinked-device-code" "unlinked_device_code.md" Error
        "The device link was skipped."
    DamagedDeviceCode "damaged-device-code" "damaged_device_code.md" Error
        "The loader would refuse the device code."
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let name = typed.trim().to_lowercase().replace(['_', ' '], "-");
        Self::ALL.iter().copied().find(|rule| rule.name() == name).ok_or_else(|| {
            let hint = text::suggestion(&name, Self::ALL.iter().map(|rule| rule.name()));
            let hint = if hint.is_empty() { "; `fatlint explain` lists the rules" } else { &hint };
            Error(format!("unknown rule `{}`{hint}", typed.trim()))
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Why a registered name is missing from the device code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The host registered its Microsoft name, and the device has the Itanium one.
    HostAbiName,
    /// Only the number of a lambda differs.
    LambdaNumber,
    /// Only a calling convention inside a type differs.
    CallingConvention,
    /// A template argument differs.
    TemplateArgument,
    /// A parameter's type differs.
    ParameterType,
    /// The host registered the launch stub's name.
    StubName,
    /// Only the hash of the compilation unit differs.
    UnitHash,
    /// The device has the symbol, but it is local.
    NotExported,
    /// The device has nothing like it.
    Absent,
}
