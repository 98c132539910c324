//! The ABI-neutral form of a name: its syntax, with every mere difference in spelling removed.

use std::ops::Range;

use super::demangle::{self, Abi};
use super::mangled;
use super::spelling::{is_qualifier, name_start, normalize};
use super::syntax::{self, Node, Nodes, Token, key, span_of};

/// A function or variable.
#[derive(Debug)]
pub struct Entity {
    pub abi: Abi,
    /// The demangled text that all spans point into.
    pub text: String,
    /// The qualified name with its template arguments.
    pub path: Nodes,
    /// `None` for a variable or an unmangled name.
    pub parameters: Option<Vec<Nodes>>,
    /// The unusual calling conventions inside its types, in order.
    pub conventions: Vec<Range<usize>>,
    /// The demangler may have misprinted the parameters.
    pub doubtful_parameters: bool,
    /// It may have misprinted any type.
    pub doubtful_types: bool,
}

impl Entity {
    pub fn parse(name: &str) -> Option<Self> {
        let stem = mangled::stem(name);
        let abi = Abi::of(stem);
        let text = if abi == Abi::Plain { mangled::identity(stem) } else { demangle::for_comparing(stem)? };
        let doubtful_parameters = abi == Abi::Itanium && mangled::has_pack_pattern(stem);
        let doubtful_types = abi == Abi::Microsoft && mangled::has_shifted_references(stem);
        Some(Self { doubtful_parameters, doubtful_types, ..Self::from_text(abi, text)? })
    }

    /// From text that any of the usual demanglers wrote.
    pub fn from_text(abi: Abi, text: String) -> Option<Self> {
        let mut conventions = Vec::new();
        let mut path = normalize(syntax::parse(&text)?, &mut conventions);
        while path.last().is_some_and(is_qualifier) {
            path.pop();
        }
        let mut parameters = None;
        if let Some(Token::Parentheses(list)) = path.last_mut().map(|node| &mut node.token) {
            parameters = Some(std::mem::take(list));
            path.pop();
        }
        path.drain(..name_start(&path));
        let start = path.first()?.span.start;
        conventions.retain(|span| span.start > start);
        for parameter in parameters.iter_mut().flatten() {
            while parameter.last().is_some_and(is_qualifier) {
                parameter.pop();
            }
        }
        Some(Self {
            abi,
            text,
            path,
            parameters,
            conventions,
            doubtful_parameters: false,
            doubtful_types: false,
        })
    }

    /// How much of the text is the return type, which for a kernel only spells `void`, however long.
    pub fn return_type_length(&self) -> usize {
        span_of(&self.path).start
    }

    /// The qualified name with its template arguments, as demangled.
    pub fn path_text(&self) -> &str {
        &self.text[span_of(&self.path)]
    }

    /// The qualified name with its template arguments, in one spelling.
    pub fn path_key(&self) -> String {
        key(&self.path)
    }

    /// The whole name in one spelling.
    pub fn key(&self) -> String {
        let parameters =
            self.parameters.iter().map(|list| Node { token: Token::Parentheses(list.clone()), span: 0..0 });
        self.path_key() + &key(&parameters.collect::<Nodes>())
    }

    pub fn has_the_qualified_name_of(&self, other: &Self) -> bool {
        self.path.iter().filter_map(Node::word).eq(other.path.iter().filter_map(Node::word))
    }

    pub fn family(&self) -> String {
        let head = self.path.iter().take_while(|node| !matches!(node.token, Token::Arguments(_)));
        head.filter_map(Node::word).collect::<Vec<&str>>().join("::")
    }

    pub fn template_arguments(&self) -> impl Iterator<Item = &Nodes> {
        self.path.iter().flat_map(|node| match &node.token {
            Token::Arguments(list) => list.as_slice(),
            _ => &[],
        })
    }

    /// A key for each template argument, or for each parameter if it is no template.
    pub fn argument_keys(&self) -> Vec<String> {
        let keys: Vec<String> = self.template_arguments().map(|nodes| key(nodes)).collect();
        if keys.is_empty() {
            self.parameters.iter().flatten().map(|nodes| key(nodes)).collect()
        } else {
            keys
        }
    }
}

/// One spelling for a type's name, whether a demangler, DWARF or a PDB wrote it.
pub fn type_key(text: &str) -> Option<String> {
    Some(key(&normalize(syntax::parse(text)?, &mut Vec::new())))
}
