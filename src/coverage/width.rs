//! How wide a list of GPUs some code is built for, and which width is that of the main code.

use std::collections::BTreeMap;

use crate::gpu::Target;

/// How wide a list of GPUs the targets are for: NVIDIA's generations, or AMD's targets, that have
/// machine code. PTX is no GPU, so alone it counts as one. Code with only the `a` or `f` targets of
/// one generation is plainly special, and counts as none.
pub fn width<'t>(targets: impl Iterator<Item = &'t Target>) -> usize {
    let (mut generations, mut has_general_code) = (Vec::new(), false);
    for target in targets {
        has_general_code |= !target.is_specific();
        let generation = match target.capability() {
            _ if !target.is_machine_code() => continue,
            Some(capability) => (capability.generation(), ""),
            None => (0, target.processor()),
        };
        if !generations.contains(&generation) {
            generations.push(generation);
        }
    }
    match generations.len() {
        0 | 1 => usize::from(has_general_code),
        several => several,
    }
}

/// Code of one width that may be the main code in place of the widest.
pub struct Contender {
    pub width: usize,
    pub kernels: usize,
    pub widest: usize,
    /// Those of all wider code.
    pub wider_kernels: usize,
}

/// The narrowest width that `prevails`, or else the widest. `code` gives widths with their kernels.
pub fn main_width(
    code: impl Iterator<Item = (usize, usize)>,
    prevails: impl Fn(&Contender) -> bool,
) -> usize {
    let mut kernels_by_width: BTreeMap<usize, usize> = BTreeMap::new();
    for (width, kernels) in code {
        *kernels_by_width.entry(width).or_default() += kernels;
    }
    let widest = kernels_by_width.keys().last().copied().unwrap_or(0);
    let (mut main, mut wider_kernels) = (widest, 0);
    for (width, kernels) in kernels_by_width.into_iter().rev() {
        if prevails(&Contender { width, kernels, widest, wider_kernels }) {
            main = width;
        }
        wider_kernels += kernels;
    }
    main
}
