//! Splits demangled text into words and bracketed lists, keeping where each came from.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use super::mangled::ANONYMOUS;

/// Past this depth a name is treated as unreadable, which bounds every later recursion.
const DEEPEST: usize = 200;

#[derive(Debug, Clone)]
pub struct Node {
    pub token: Token,
    pub span: Range<usize>,
}

pub type Nodes = Vec<Node>;

#[derive(Debug, Clone)]
pub enum Token {
    Word(Cow<'static, str>),
    Number(i128),
    /// `::`
    Scope,
    Punctuation(char),
    /// `<…>`
    Arguments(Vec<Nodes>),
    /// `(…)`
    Parentheses(Vec<Nodes>),
    /// Microsoft's `` `…' `` around an enclosing function.
    Quoted(Nodes),
    /// Only Itanium names give a lambda's signature.
    Lambda {
        number: u32,
        signature: Option<Vec<Nodes>>,
    },
    /// Something that the two ABIs record too differently to compare across them.
    Opaque(String),
}

impl Node {
    pub fn word(&self) -> Option<&str> {
        if let Token::Word(word) = &self.token { Some(word) } else { None }
    }
}

/// `None` if the brackets do not balance.
pub fn parse(text: &str) -> Option<Nodes> {
    let mut parser = Parser { text, at: 0 };
    let nodes = parser.sequence(None, 0)?;
    (parser.at == text.len()).then_some(nodes)
}

pub fn span_of(nodes: &[Node]) -> Range<usize> {
    let start = nodes.iter().map(|node| node.span.start).min().unwrap_or(0);
    start..nodes.iter().map(|node| node.span.end).max().unwrap_or(0)
}

/// The nodes as text, with no spaces but between two words.
pub fn key(nodes: &[Node]) -> String {
    fn write_list(out: &mut String, open: char, list: &[Nodes], close: char) {
        out.push(open);
        for (index, item) in list.iter().enumerate() {
            out.push_str(if index > 0 { "," } else { "" });
            write_nodes(out, item);
        }
        out.push(close);
    }
    fn write_nodes(out: &mut String, nodes: &[Node]) {
        for node in nodes {
            match &node.token {
                Token::Word(word) => {
                    let touches = out.ends_with(|c: char| c.is_alphanumeric() || c == '_');
                    out.extend([if touches { " " } else { "" }, word]);
                }
                Token::Number(number) => drop(write!(out, "{number}")),
                Token::Scope => out.push_str("::"),
                Token::Punctuation(character) => out.push(*character),
                Token::Arguments(list) => write_list(out, '<', list, '>'),
                Token::Parentheses(list) => write_list(out, '(', list, ')'),
                Token::Quoted(inside) => write_nodes(out, inside),
                Token::Lambda { number, signature } => {
                    write_list(out, '{', signature.as_deref().unwrap_or_default(), '}');
                    let _ = write!(out, "{number}");
                }
                Token::Opaque(text) => out.push_str(text),
            }
        }
    }
    let mut out = String::new();
    write_nodes(&mut out, nodes);
    out
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$' | '~') || !character.is_ascii()
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let found = self.rest().starts_with(prefix);
        if found {
            self.at += prefix.len();
        }
        found
    }

    fn through(&mut self, end: char) -> Option<&'a str> {
        let (inside, _) = self.rest().split_once(end)?;
        self.at += inside.len() + 1;
        Some(inside)
    }

    fn list(&mut self, close: char, depth: usize) -> Option<Vec<Nodes>> {
        let mut items = Vec::new();
        loop {
            items.push(self.sequence(Some(close), depth + 1)?);
            if !self.eat(",") {
                if !self.rest().starts_with(close) {
                    return None;
                }
                self.at += close.len_utf8();
                items.retain(|item| !item.is_empty());
                return Some(items);
            }
        }
    }

    fn sequence(&mut self, close: Option<char>, depth: usize) -> Option<Nodes> {
        let mut nodes = Nodes::new();
        while let Some(next) = self.rest().chars().next() {
            if depth > DEEPEST {
                return None;
            }
            let is_comparison = self.rest().starts_with(">=") || self.text[..self.at].ends_with('-');
            if next == ',' || next == ')' || (Some(next) == close && !is_comparison) {
                break;
            }
            let start = self.at;
            if self.eat(" ") {
                continue;
            }
            if self.eat("[abi:") {
                self.through(']')?;
                continue;
            }
            let token = self.token(next, nodes.last(), depth)?;
            nodes.push(Node { token, span: start..self.at });
        }
        Some(nodes)
    }

    fn token(&mut self, next: char, previous: Option<&Node>, depth: usize) -> Option<Token> {
        if is_word_character(next)
            || (next == '-' && self.rest()[1..].starts_with(|c: char| c.is_ascii_digit()))
        {
            return Some(self.word());
        }
        Some(if self.eat("::") {
            Token::Scope
        } else if self.eat(ANONYMOUS) || self.eat("`anonymous namespace'") {
            Token::Word(ANONYMOUS.into())
        } else if self.eat("<lambda_") {
            // MSVC's own lambdas carry a hash where clang's carry a number.
            let id = self.through('>')?;
            id.parse()
                .map_or_else(|_| Token::Opaque(id.into()), |number| Token::Lambda { number, signature: None })
        } else if self.eat("{lambda(") {
            let signature = Some(self.list(')', depth)?);
            Token::Lambda { number: self.through('}')?.strip_prefix('#')?.parse().ok()?, signature }
        } else if self.eat("'lambda") {
            // LLVM's spelling, which people paste: 'lambda' is the first and 'lambda0' the second.
            let number = self.through('\'')?.parse().map_or(1, |index: u32| index.saturating_add(2));
            Token::Lambda { number, signature: self.eat("(").then(|| self.list(')', depth)).flatten() }
        } else if self.eat("<unnamed-") || self.eat("<auto") || self.eat("<decltype-auto") {
            Token::Opaque(self.through('>')?.into())
        } else if self.eat("{") {
            let items = self.at;
            self.list('}', depth)?;
            Token::Opaque(self.text[items..self.at].into())
        } else if self.eat("`") {
            let inside = self.sequence(Some('\''), depth + 1)?;
            self.eat("'").then_some(Token::Quoted(inside))?
        } else if self.eat("(") {
            Token::Parentheses(self.list(')', depth)?)
        } else if previous.is_some_and(|node| node.word().is_some()) && self.eat("<") {
            Token::Arguments(self.list('>', depth)?)
        } else {
            self.at += next.len_utf8();
            Token::Punctuation(next)
        })
    }

    fn word(&mut self) -> Token {
        let start = self.at;
        self.eat("-");
        self.at += self.rest().find(|c| !is_word_character(c)).unwrap_or(self.rest().len());
        if &self.text[start..self.at] == "operator" {
            const SYMBOLS: [&str; 14] =
                ["()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">", ","];
            if let Some(symbol) = SYMBOLS.iter().find(|symbol| self.rest().starts_with(**symbol)) {
                self.at += symbol.len();
            }
        }
        let word = &self.text[start..self.at];
        // Debug info writes integer arguments with a suffix for their type.
        match word.trim_end_matches(['u', 'U', 'l', 'L']).parse() {
            Ok(number) => Token::Number(number),
            Err(_) => Token::Word(word.to_owned().into()),
        }
    }
}
