//! The one answer to "is this GPU served?", for a file and for a package.
//!
//! A library has general-purpose code, its **main code**, and adds modules and whole files for one
//! generation of GPUs, among which it chooses at run time. A GPU that the main code lacks cannot run
//! the library. A GPU that some other module lacks may be a forgotten source or a design, and nothing
//! in the files tells which.
//!
//! So the input is cut into a `Group` for each package, a group into a `Part` for each file or folder
//! and vendor, and a part into a `Build` for each list of targets. `Standing` says how a part serves
//! a GPU, and `Assessment` how a group does. The rules and `support` only put those into words.

mod assessment;
mod group;
mod need;
mod part;
mod standing;
mod width;

pub use assessment::{Assessed, Assessment, Excuse};
pub use group::{Group, groups};
pub use need::{Need, Requirement, requirements_of_code, requirements_of_file, unmet};
pub use part::{Build, Part, PartKind};
pub use standing::{Fit, Load, Standing};
