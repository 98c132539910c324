//! Targets in a sentence. Their data is sorted as text, which would put `sm_100` before `sm_90`.

use super::Target;
use crate::text;

pub fn listed(targets: &[Target], most: usize) -> String {
    text::listed(&Target::by_age(targets.to_vec()), most)
}

pub fn briefly_listed(targets: &[Target]) -> String {
    listed(targets, text::ITEMS_IN_A_SENTENCE)
}

pub fn all_listed(targets: &[Target]) -> String {
    listed(targets, usize::MAX)
}
