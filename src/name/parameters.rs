//! A kernel's parameter types, cut from its demangled text. Building the neutral form of the
//! whole name would cost four times as much, and most parameters are pointers or numbers.

use super::demangle::{self, Abi};
use super::mangled;
use super::spelling::is_builtin;

pub struct Parameters {
    pub count: usize,
    /// Those whose size the two compiler passes can disagree on: each one's position and type.
    pub by_value_classes: Vec<(usize, String)>,
}

impl Parameters {
    /// `None` if the name does not give them reliably.
    pub fn of(name: &str) -> Option<Self> {
        let stem = mangled::stem(name);
        if Abi::of(stem) != Abi::Itanium || mangled::has_pack_pattern(stem) {
            return None;
        }
        let text = demangle::for_comparing(stem)?;
        let (head, types) = split_from_the_end(text.strip_suffix(')')?)?;
        if !text[head.len()..].starts_with('(') {
            return None;
        }
        let classes = types
            .iter()
            .rev()
            .enumerate()
            .filter_map(|(index, text)| Some((index, by_value_class(text)?.into())));
        Some(Self { count: types.len(), by_value_classes: classes.collect() })
    }
}

/// A lambda's type in demangled text, such as `f(int)::{lambda(float)#2}`.
#[derive(Debug, PartialEq, Eq)]
pub struct Closure<'t> {
    pub text: &'t str,
    /// The function that it is in.
    pub function: &'t str,
    /// It is the first of its signature there.
    pub is_first: bool,
}

impl<'t> Closure<'t> {
    /// `None` for any other type.
    pub fn of(text: &'t str) -> Option<Self> {
        let (front, own) = split_from_the_end(text.strip_suffix('}')?)?;
        let function =
            front.strip_suffix("::").filter(|_| own.last().is_some_and(|own| own.starts_with("lambda(")))?;
        Some(Self { text, function, is_first: text.ends_with("#1}") })
    }

    /// The type itself if it is a closure, else those among its template arguments at any depth.
    pub fn all_within(text: &'t str) -> Vec<Self> {
        const DEEPEST: usize = 16;
        let (mut found, mut pending) = (Vec::new(), vec![(text, 0)]);
        while let Some((text, depth)) = pending.pop() {
            let text = without_qualifiers(text.trim_end_matches(['*', '&']));
            if let Some(closure) = Self::of(text) {
                found.push(closure);
            } else if depth < DEEPEST && text.contains('{') {
                pending.extend(template_arguments(text).into_iter().map(|argument| (argument, depth + 1)));
            }
        }
        found
    }

    /// Those that are template arguments of a demangled function, in order.
    pub fn among_template_arguments(function: &'t str) -> Vec<Self> {
        let head = without_qualifiers(function).strip_suffix(')').and_then(split_from_the_end);
        let arguments = head.map_or_else(Vec::new, |(head, _)| template_arguments(head));
        arguments.into_iter().rev().filter_map(Self::of).collect()
    }
}

/// Last first.
fn template_arguments(text: &str) -> Vec<&str> {
    text.strip_suffix('>').and_then(split_from_the_end).unwrap_or_default().1
}

/// What comes before the list that is still open at the end of `text`, and its items, last first.
fn split_from_the_end(text: &str) -> Option<(&str, Vec<&str>)> {
    let (mut items, mut end, mut depth) = (Vec::new(), text.len(), 0usize);
    for (at, byte) in text.bytes().enumerate().rev() {
        match (byte, depth) {
            (b',' | b'(' | b'<' | b'{', 0) => {
                items.extend(Some(text[at + 1..end].trim()).filter(|item| !item.is_empty()));
                if byte != b',' {
                    return Some((&text[..at], items));
                }
                end = at;
            }
            (b')' | b'>' | b'}', _) => depth += 1,
            (b'(' | b'<' | b'{', _) => depth -= 1,
            _ => {}
        }
    }
    None
}

fn without_qualifiers(mut text: &str) -> &str {
    while let Some(rest) =
        [" const", " volatile", " restrict"].iter().find_map(|qualifier| text.strip_suffix(qualifier))
    {
        text = rest;
    }
    text
}

fn by_value_class(text: &str) -> Option<&str> {
    let text = without_qualifiers(text);
    // A parenthesis at the end belongs to a function pointer or a vector.
    let is_indirect = text.ends_with(['*', '&', ')']) || text.contains("(*) [");
    (!is_indirect && (text == "long double" || !text.split(' ').all(is_builtin))).then_some(text)
}
