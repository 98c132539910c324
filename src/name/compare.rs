//! Where two names differ, and whether that makes them certainly different entities.

use std::ops::Range;

use super::demangle::Abi;
use super::mangled;
use super::neutral::Entity;
use super::syntax::{Node, Nodes, Token, span_of};

/// Whether two names stand for one function or variable.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// They agree in everything that both ABIs record.
    Same,
    /// They are certainly different entities.
    Different,
    /// One cannot be read, or they differ only in what the ABIs record differently.
    CannotTell,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The qualified name itself.
    Name,
    /// Counted from 1.
    TemplateArgument(usize),
    Parameter(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    LambdaNumber,
    Convention,
    Numbers(i128, i128),
    /// One list is longer than the other.
    Count(usize, usize),
    Other,
}

impl Way {
    /// Whether one number is twice the other.
    pub fn is_a_factor_of_two(self) -> bool {
        let Self::Numbers(one, other) = self else { return false };
        one.checked_mul(2) == Some(other) || other.checked_mul(2) == Some(one)
    }
}

#[derive(Debug, Clone)]
pub struct Difference {
    pub place: Place,
    pub way: Way,
    pub certain: bool,
    /// The spans cover the whole argument or parameter, not just a part of it.
    pub whole: bool,
    /// The smallest pieces of the two texts that differ.
    pub spans: [Range<usize>; 2],
}

/// Compares two symbol names, each Itanium, Microsoft, Rust or unmangled. A launch stub counts as
/// its kernel, and suffixes such as `.kd` are ignored.
///
/// ```
/// use fatlint::{Verdict, compare_names};
/// assert_eq!(compare_names("?k@@YAXPEAH@Z", "_Z1kPi"), Verdict::Same);
/// assert_eq!(compare_names("?k@@YAXPEAH@Z", "_Z1kPj"), Verdict::Different);
/// ```
pub fn compare(first: &str, second: &str) -> Verdict {
    let stems = [mangled::stem(first), mangled::stem(second)];
    if stems[0] == stems[1] {
        return Verdict::Same;
    }
    let (Some(left), Some(right)) = (Entity::parse(first), Entity::parse(second)) else {
        return Verdict::CannotTell;
    };
    let found = differences(&left, &right);
    if found.iter().any(|difference| difference.certain) {
        return Verdict::Different;
    }
    // Two local types of one name, or values of two types, differ only before demangling.
    let hidden = left.abi == right.abi
        && left.text == right.text
        && stems.iter().all(|stem| !mangled::has_internal_linkage(stem))
        && left.text.contains(")::");
    if !found.is_empty() {
        Verdict::CannotTell
    } else if hidden {
        Verdict::Different
    } else {
        Verdict::Same
    }
}

/// In reading order. Parameters are left out where they only repeat a template argument's change.
pub fn differences(left: &Entity, right: &Entity) -> Vec<Difference> {
    let across = left.abi != right.abi;
    let mut walk = Walk { across, place: Place::Name, doubt: false, nesting: 0, found: Vec::new() };
    walk.path(&left.path, &right.path);
    let is_template = left.template_arguments().next().is_some();
    let ends = [left, right].map(|entity| span_of(&entity.path).end..entity.text.len());
    match (&left.parameters, &right.parameters) {
        _ if is_template && !walk.found.is_empty() => {}
        (Some(ours), Some(theirs)) => {
            // Itanium keeps a template's parameters as written, Microsoft as they turn out.
            let unresolved = across && is_template;
            let misprinted = across && (left.doubtful_parameters || right.doubtful_parameters);
            for (index, (one, other)) in ours.iter().zip(theirs).enumerate() {
                walk.place = Place::Parameter(index + 1);
                walk.doubt = misprinted || (unresolved && !(is_simple(one) && is_simple(other)));
                walk.sequence(one, other);
            }
            if ours.len() != theirs.len() {
                (walk.place, walk.doubt) = (Place::Parameter(ours.len().min(theirs.len()) + 1), misprinted);
                walk.report(Way::Count(ours.len(), theirs.len()), true, ends);
            }
        }
        (None, None) => {}
        // An unmangled name does not say whether it is a function.
        _ => walk.report(Way::Other, left.abi != Abi::Plain && right.abi != Abi::Plain, ends),
    }
    let convention =
        |entity: &'_ Entity, index: usize| entity.conventions.get(index).cloned().unwrap_or(0..0);
    for index in 0..left.conventions.len().max(right.conventions.len()) {
        let spans = [convention(left, index), convention(right, index)];
        let [one, other] = [&left.text[spans[0].clone()], &right.text[spans[1].clone()]];
        if one.trim_start_matches('_') != other.trim_start_matches('_') {
            (walk.place, walk.doubt) = (Place::Name, false);
            walk.report(Way::Convention, !across, spans);
            break;
        }
    }
    if left.doubtful_types || right.doubtful_types {
        walk.found.iter_mut().for_each(|difference| difference.certain &= difference.place == Place::Name);
    }
    walk.found
}

/// A type that no alias, reference or array could have turned into another.
fn is_simple(nodes: &Nodes) -> bool {
    nodes.iter().all(|node| matches!(node.token, Token::Word(_) | Token::Punctuation('*')))
        && nodes.iter().all(|node| !matches!(node.word(), Some("const" | "volatile")))
}

fn is_local(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| matches!(node.token, Token::Lambda { .. }))
        || nodes
            .windows(2)
            .any(|pair| matches!((&pair[0].token, &pair[1].token), (Token::Parentheses(_), Token::Scope)))
}

fn has_opaque(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| match &node.token {
        Token::Opaque(_) => true,
        // nvcc's host pass swaps a lambda for a class of its own, and no ABI can spell `decltype` resolved.
        Token::Word(word) => word.starts_with("__nv_") && word.ends_with("_wrapper_t") || word == "decltype",
        _ => false,
    })
}

struct Walk {
    /// The names are of different ABIs.
    across: bool,
    place: Place,
    /// Whatever differs here may be an artefact.
    doubt: bool,
    /// How many lists lie between the place and what is being compared.
    nesting: usize,
    found: Vec<Difference>,
}

impl Walk {
    fn report(&mut self, way: Way, certain: bool, spans: [Range<usize>; 2]) {
        self.found.push(Difference {
            place: self.place,
            way,
            certain: certain && !self.doubt,
            whole: self.nesting == 0,
            spans,
        });
    }

    fn path(&mut self, left: &[Node], right: &[Node]) {
        if !same_shape(left, right) {
            return self.sequence(left, right);
        }
        let mut counted = 0;
        for (one, other) in left.iter().zip(right) {
            let (Token::Arguments(ours), Token::Arguments(theirs)) = (&one.token, &other.token) else {
                self.place = Place::Name;
                self.node(one, other, false);
                continue;
            };
            for (our, their) in ours.iter().zip(theirs) {
                counted += 1;
                self.place = Place::TemplateArgument(counted);
                self.sequence(our, their);
            }
            if ours.len() != theirs.len() {
                self.place = Place::TemplateArgument(counted + 1);
                self.report(
                    Way::Count(ours.len(), theirs.len()),
                    true,
                    [one.span.clone(), other.span.clone()],
                );
            }
        }
    }

    fn sequence(&mut self, left: &[Node], right: &[Node]) {
        let whole = [span_of(left), span_of(right)];
        let local = is_local(left) && is_local(right);
        if !same_shape(left, right) {
            // The ABIs disagree on what encloses a lambda in an initializer or default argument.
            let unsure = has_opaque(left) || has_opaque(right) || (self.across && local);
            return self.report(Way::Other, !unsure, whole);
        }
        let differs = |(one, other): (&Node, &Node)| match (&one.token, &other.token) {
            (Token::Word(one), Token::Word(other)) => one != other,
            (Token::Punctuation(one), Token::Punctuation(other)) => one != other,
            _ => false,
        };
        if left.iter().zip(right).any(differs) {
            return self.report(Way::Other, !(has_opaque(left) || has_opaque(right)), whole);
        }
        let in_template = left.iter().any(|node| matches!(node.token, Token::Arguments(_)));
        for (one, other) in left.iter().zip(right) {
            self.node(one, other, self.across && local && in_template);
        }
    }

    /// `unresolved`: a parameter list here belongs to a template, so each ABI has its own.
    fn node(&mut self, left: &Node, right: &Node, unresolved: bool) {
        let spans = || [left.span.clone(), right.span.clone()];
        match (&left.token, &right.token) {
            (Token::Word(one), Token::Word(other)) if one != other => self.report(Way::Other, true, spans()),
            (Token::Number(one), Token::Number(other)) if one != other => {
                // Microsoft names keep no signedness, and take most enumerations for `int`.
                let alike = |bits: u32| {
                    self.across && (one ^ other) << (i128::BITS - bits) == 0 && (*one < 0) != (*other < 0)
                };
                if !alike(64) {
                    self.report(Way::Numbers(*one, *other), !alike(32), spans());
                }
            }
            (Token::Arguments(ours), Token::Arguments(theirs)) => self.list(ours, theirs, spans()),
            (Token::Parentheses(ours), Token::Parentheses(theirs)) => {
                let outer = self.doubt;
                self.doubt |= unresolved;
                self.list(ours, theirs, spans());
                self.doubt = outer;
            }
            (
                Token::Lambda { number: one, signature: ours },
                Token::Lambda { number: other, signature: theirs },
            ) => {
                let before = self.found.len();
                if let (Some(ours), Some(theirs)) = (ours, theirs) {
                    self.list(ours, theirs, spans());
                }
                // Microsoft counts the lambdas of a scope, Itanium those of one signature.
                if one != other && self.found.len() == before {
                    self.report(Way::LambdaNumber, !self.across, spans());
                }
            }
            (Token::Opaque(one), Token::Opaque(other)) if self.across || one != other => {
                let numbered = one.starts_with("$_") && other.starts_with("$_");
                self.report(
                    if numbered { Way::LambdaNumber } else { Way::Other },
                    !self.across && !numbered,
                    spans(),
                );
            }
            _ => {}
        }
    }

    fn list(&mut self, left: &[Nodes], right: &[Nodes], spans: [Range<usize>; 2]) {
        self.nesting += 1;
        if left.len() == right.len() {
            left.iter().zip(right).for_each(|(one, other)| self.sequence(one, other));
        } else {
            self.report(Way::Other, true, spans);
        }
        self.nesting -= 1;
    }
}

fn same_shape(left: &[Node], right: &[Node]) -> bool {
    let kind = |node: &Node| std::mem::discriminant(&node.token);
    left.iter().map(kind).eq(right.iter().map(kind))
}
