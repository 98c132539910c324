//! What the input has to run on.

use super::{Gpu, Release};

#[derive(Debug, Clone, Default)]
pub struct Platform {
    /// Empty if the question is about every target that the input has.
    pub gpus: Vec<Gpu>,
    pub rocm: Option<Release>,
}
