//! The rules. They judge the facts in `model` and know no file format. Each is a `.rs` file
//! beside the `.md` page that `fatlint explain` prints.

mod advice;
mod argument_layout;
mod catalogue;
mod cause;
mod defects;
mod finding;
mod handle_mismatch;
mod hollow_kernel;
mod interposed_kernel;
mod launch_limit;
mod lookup;
mod missing_kernel;
mod missing_target;
mod missing_variable;
mod name_collision;
mod observation;
mod runtime_too_old;
mod source_lines;
mod twins;
mod uneven_targets;
mod unregistered_launch;
mod variable_size;
mod view;
pub mod whole;

use rayon::prelude::*;

use crate::gap::Gap;
use crate::gpu::Platform;
use crate::scan::Scanned;
pub use advice::{Advice, Topic};
pub use catalogue::{Cause, Rule};
pub use defects::describe as describe_flaw;
pub use finding::{Finding, PackageName, Severity, Symbol};
pub use missing_target::override_advice;
pub use observation::{Observation, group};
pub use runtime_too_old::registered_twice::check as check_variables_registered_twice;
pub use runtime_too_old::{describe as describe_need, upgrade as upgrade_advice};
pub use source_lines::add_source_lines;
use view::View;

/// What the rules make of one file.
pub struct Judged {
    pub observations: Vec<Observation>,
    /// What they needed and could not read.
    pub gaps: Vec<Gap>,
}

/// The rules that need only one file, while it is open.
pub fn apply(scanned: &Scanned, platform: &Platform) -> Judged {
    let binary = &scanned.binary;
    let each_module = |(index, module)| {
        let view = View::new(index, module, platform);
        let mut found = Vec::new();
        defects::check(&view, platform, &mut found);
        if !module.registrations.is_empty() {
            missing_kernel::check(&view, &mut found);
            missing_variable::check(&view, &mut found);
            variable_size::check(&view, &mut found);
            argument_layout::check(&view, &mut found);
            hollow_kernel::check(&view, platform, &mut found);
        }
        found
    };
    let mut found: Vec<Observation> =
        binary.modules.par_iter().enumerate().flat_map_iter(each_module).collect();
    cause::point_at_neighbours(binary, &mut found);
    hollow_kernel::weigh(binary, platform, &mut found);
    unregistered_launch::check(binary, &mut found);
    launch_limit::check(scanned, platform, &mut found);
    let gaps = interposed_kernel::check(scanned, platform, &mut found);
    name_collision::check(binary, &mut found);
    handle_mismatch::check(binary, &mut found);
    runtime_too_old::registered_twice::check(binary, platform, &mut found);
    Judged { observations: found, gaps }
}
