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
                _ => after_return_types(&left, &right),
            };
            let skip = [left.return_type_length(), right.return_type_length()];
            if left.text[skip[0]..] != right.text[skip[1]..] {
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

fn after_return_types(left: &Entity, right: &Entity) -> [Range<usize>; 2] {
    let skip = [left.return_type_length(), right.return_type_length()];
    let spans = common_ends(&left.text[skip[0]..], &right.text[skip[1]..]);
    [0, 1].map(|side| spans[side].start + skip[side]..spans[side].end + skip[side])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_way_to_say_void_is_left_out() {
        let name = |lanes: u8| format!("_Z4foldILi{lanes}EENSt9enable_ifIXgtT_Li0EEvE4typeEPi");
        let Contrast { texts, spans } = Contrast::of(&name(64), &name(32));
        assert_eq!(texts, ["fold<64>(int*)", "fold<32>(int*)"]);
        assert_eq!(&texts[1][spans[1].clone()], "32");
        assert_eq!(crate::name::readable(&name(64)), "fold<64>(int*)");
    }
}
