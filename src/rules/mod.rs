//! The rules. They judge the facts in `model` and know no file format. Each is a `.rs` file
//! beside the `.md` page that `fatlint explain` prints.

mod argument_layout;
mod catalogue;
mod cause;
mod defects;
mod handle_mismatch;
mod lookup;
mod missing_kernel;
mod missing_target;
mod missing_variable;
mod name_collision;
mod observation;
mod runtime_too_old;
mod twins;
mod uneven_targets;
mod unregistered_launch;
mod variable_size;
mod view;

use rayon::prelude::*;

use crate::model::Binary;
use crate::options::Options;
pub use catalogue::{Cause, Rule};
pub use missing_target::Coverage;
pub use observation::{Observation, group};
use view::View;

/// `notes` gets what is worth saying but is no fault.
pub fn apply(binary: &Binary, options: &Options, notes: &mut Vec<String>) -> Vec<Observation> {
    let each_module = |(index, module)| {
        let view = View::new(index, module, options);
        let mut found = Vec::new();
        defects::check(&view, &mut found);
        runtime_too_old::check(&view, options.rocm, &mut found);
        if !module.registrations.is_empty() {
            missing_kernel::check(&view, &mut found);
            missing_variable::check(&view, &mut found);
            variable_size::check(&view, &mut found);
            argument_layout::check(&view, &mut found);
        }
        found
    };
    let mut found: Vec<Observation> =
        binary.modules.par_iter().enumerate().flat_map_iter(each_module).collect();
    cause::point_at_neighbours(binary, &mut found);
    unregistered_launch::check(binary, &mut found);
    name_collision::check(binary, &mut found);
    handle_mismatch::check(binary, &mut found);
    missing_target::check(binary, options, &mut found, notes);
    uneven_targets::check(binary, &mut found);
    found
}
