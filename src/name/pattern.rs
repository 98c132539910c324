//! A name as a person pastes it: mangled in either ABI or demangled, whole or cut short.

use super::{Abi, Entity, Verdict, compare, family, stem};

/// How well a name fits, from worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// Another instantiation or overload.
    Relative,
    Start,
    Whole,
}

pub struct Pattern {
    pub text: String,
    /// The text between the places where it was cut.
    pieces: Vec<String>,
    /// What any name that fits must contain, which spares demangling the others.
    identifier: String,
    family: String,
    /// The neutral spelling of a demangled name, as far as it goes.
    key: Option<String>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let pieces: Vec<String> = text
            .replace('…', "...")
            .split("...")
            .map(|piece| piece.trim_matches(['.', ' ']).into())
            .collect();
        let first = pieces[0].as_str();
        let (family, key) = match Abi::of(stem(first)) {
            Abi::Plain => demangled(first).map_or((first.into(), None), |(family, key)| (family, Some(key))),
            _ => (family(first), None),
        };
        let identifier = family.rsplit("::").next().unwrap_or_default().into();
        Self { text: text.into(), pieces, identifier, family, key }
    }

    pub fn likeness(&self, name: &str) -> Option<Likeness> {
        let is_cut = self.pieces.len() > 1;
        if !is_cut && (name == self.text || name == stem(&self.text)) {
            return Some(Likeness::Whole);
        }
        if self.pieces.iter().any(|piece| !piece.is_empty()) && self.fits_raw(name) {
            return Some(Likeness::Start);
        }
        // Two writers to one log can leave no space after a name.
        if name.len() > "_Z1k".len()
            && self.text.starts_with(name)
            && Abi::of(name) != Abi::Plain
            && super::demangle(&self.text).is_none()
        {
            return Some(Likeness::Start);
        }
        if self.identifier.is_empty() || !name.contains(&self.identifier) {
            return None;
        }
        let own_family = family(name);
        if self.key.as_ref() == Some(&self.family) && is_cut {
            return own_family.contains(&self.family).then_some(Likeness::Start);
        }
        // The text may leave out the outer namespaces.
        let left_out = own_family.strip_suffix(&self.family)?;
        if !left_out.is_empty() && !left_out.ends_with("::") {
            return None;
        }
        Some(match &self.key {
            // A bare identifier asks for every instantiation and overload.
            Some(key) if *key == self.family => Likeness::Whole,
            Some(key) => likeness_to_key(key, name, left_out.len()),
            None if Abi::of(&self.text) == Abi::of(name) => Likeness::Relative,
            None => match compare(&self.text, name) {
                Verdict::Same => Likeness::Whole,
                Verdict::CannotTell => Likeness::Start,
                Verdict::Different => Likeness::Relative,
            },
        })
    }

    fn fits_raw(&self, name: &str) -> bool {
        let rest = name.strip_prefix(&self.pieces[0]);
        self.pieces[1..].iter().fold(rest, |rest, piece| Some(rest?.split_once(piece)?.1)).is_some()
    }
}

/// For a name of the key's own family, which has `left_out` more bytes of namespaces in front.
fn likeness_to_key(key: &str, name: &str, left_out: usize) -> Likeness {
    let (own, path) = Entity::parse(name).map(|entity| (entity.key(), entity.path_key())).unwrap_or_default();
    let [own, path] = [&own, &path].map(|text| text.get(left_out..).unwrap_or_default());
    match own.strip_prefix(key) {
        Some("") => Likeness::Whole,
        Some(_) => Likeness::Start,
        // Demanglers print a template's parameters in different ways.
        None if path.ends_with('>') && key.starts_with(path) => Likeness::Start,
        None => Likeness::Relative,
    }
}

/// The family and key of demangled text whose brackets may still be open.
fn demangled(text: &str) -> Option<(String, String)> {
    let mut closers = Vec::new();
    for character in text.chars() {
        match character {
            '<' => closers.push('>'),
            '(' => closers.push(')'),
            _ if closers.last() == Some(&character) => drop(closers.pop()),
            _ => {}
        }
    }
    let entity = Entity::from_text(Abi::Plain, text.chars().chain(closers.iter().rev().copied()).collect())?;
    let mut key = entity.key();
    key.truncate(key.trim_end_matches(['>', ')']).len().max(key.len().saturating_sub(closers.len())));
    Some((entity.family(), key))
}
