//! Two names made ready to be shown one above the other.

use std::ops::Range;

use super::shorten::common_ends;
use super::{Abi, Entity, differences, stem};

pub struct Contrast {
    pub texts: [String; 2],
    /// Where the texts first differ.
    pub spans: [Range<usize>; 2],
}

impl Contrast {
    /// Demangled where that shows the difference, and raw where it would hide it.
    pub fn of(first: &str, second: &str) -> Self {
        let same_abi = Abi::of(stem(first)) == Abi::of(stem(second));
        if let Some((left, right)) = Entity::parse(first).zip(Entity::parse(second)).filter(|_| same_abi) {
            let spans = match differences(&left, &right).into_iter().next() {
                Some(difference) if difference.spans.iter().all(|span| span.end > 0) => difference.spans,
                _ => common_ends(&left.text, &right.text),
            };
            if left.text != right.text {
                let skipped =
                    |entity: &Entity| if entity.text.starts_with("void ") { "void ".len() } else { 0 };
                let skip = [skipped(&left), skipped(&right)];
                return Self {
                    texts: [left.text[skip[0]..].into(), right.text[skip[1]..].into()],
                    spans: [0, 1].map(|side| {
                        spans[side].start.saturating_sub(skip[side])
                            ..spans[side].end.saturating_sub(skip[side])
                    }),
                };
            }
        }
        Self { spans: common_ends(first, second), texts: [first.into(), second.into()] }
    }
}
