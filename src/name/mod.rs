//! Symbol names: demangling them, and telling how two of them differ.
//!
//! The runtime compares bytes, and so do the rules. Everything here only explains a miss or
//! relates a host symbol to a registered name; it never turns a miss into a match.
//!
//! The demanglers keep their syntax trees private, so the ABI-neutral form is built from their
//! text: `syntax` finds the brackets, `spelling` removes the differences in spelling, `neutral` holds
//! the result, and `compare` walks two results side by side.

mod compare;
mod contrast;
mod demangle;
mod mangled;
mod neutral;
mod parameters;
mod pattern;
mod shorten;
mod spelling;
mod syntax;

pub use compare::{Difference, Place, Verdict, Way, compare, differences};
pub use contrast::Contrast;
pub use demangle::{Abi, demangle, readable};
pub use mangled::{
    ANONYMOUS, LAUNCHER_PREFIX, MD5_PREFIX, STUB_PREFIX, family, has_internal_linkage, identity, is_template,
    stem, without_lambda_numbers, without_library_versions,
};
pub use neutral::{Entity, type_key};
pub use parameters::{Closure, Parameters};
pub use pattern::{Likeness, Pattern};
pub use shorten::{shorten, shorten_apart, shorten_around, shorten_front};
