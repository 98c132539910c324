//! A kernel's parameter types, cut from its demangled text. Building the neutral form of the
//! whole name would cost four times as much, and most parameters are pointers or numbers.

use super::demangle::{self, Abi};
use super::mangled;
use super::neutral::is_builtin;

pub struct Parameters {
    pub count: usize,
    /// Those whose size the two compiler passes can disagree on: each one's position and type.
    pub by_value_classes: Vec<(usize, String)>,
}

impl Parameters {
    /// `None` if the name does not give them reliably.
    pub fn of(name: &str) -> Option<Self> {
        let stem = Some(mangled::stem(name))
            .filter(|stem| Abi::of(stem) == Abi::Itanium && !mangled::has_pack_pattern(stem))?;
        let text = demangle::for_comparing(stem)?;
        let types = split_from_the_end(text.strip_suffix(')')?)?;
        let classes = types
            .iter()
            .rev()
            .enumerate()
            .filter_map(|(index, text)| Some((index, by_value_class(text)?.into())));
        Some(Self { count: types.len(), by_value_classes: classes.collect() })
    }
}

/// The items of the list that is still open at the end of `text`, last first.
fn split_from_the_end(text: &str) -> Option<Vec<&str>> {
    let (mut items, mut end, mut depth) = (Vec::new(), text.len(), 0usize);
    for (at, byte) in text.bytes().enumerate().rev() {
        match (byte, depth) {
            (b',' | b'(', 0) => {
                items.extend(Some(text[at + 1..end].trim()).filter(|item| !item.is_empty()));
                if byte == b'(' {
                    return Some(items);
                }
                end = at;
            }
            (b')' | b'>' | b'}', _) => depth += 1,
            (b'(' | b'<' | b'{', _) => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

fn by_value_class(mut text: &str) -> Option<&str> {
    while let Some(rest) =
        [" const", " volatile", " restrict"].iter().find_map(|qualifier| text.strip_suffix(qualifier))
    {
        text = rest;
    }
    // A parenthesis at the end belongs to a function pointer or a vector.
    let is_indirect = text.ends_with(['*', '&', ')']) || text.contains("(*) [");
    (!is_indirect && (text == "long double" || !text.split(' ').all(is_builtin))).then_some(text)
}
