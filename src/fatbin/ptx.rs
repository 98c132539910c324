//! Tells PTX from other text, and finds where it ends.
//!
//! PTX has no magic and no length. A C program ends it with a NUL, but a Rust or Go program lets
//! the next string follow at once. So it is known by its shape: comments, a `.version` and a
//! `.target`, then statements, each of which starts with a dot and ends with its line, a semicolon
//! or its closing brace. It ends with the last whole statement.

use crate::gpu::{Target, Version};

pub const VERSION: &str = ".version";
/// Further than this, comments are not followed back from `.version`.
const LONGEST_BANNER: usize = 4096;
const LONGEST_WORD: usize = 32;

/// What a walk over PTX found.
pub struct Span {
    pub length: usize,
    /// It does not stop in the middle of a statement.
    pub is_whole: bool,
    pub has_kernel: bool,
}

/// The target of the PTX that starts here, if any does.
pub fn target(data: &[u8]) -> Option<Target> {
    Scanner::new(data).header()
}

/// `None` unless PTX starts here.
pub fn extent(data: &[u8]) -> Option<Span> {
    let mut scanner = Scanner::new(data);
    scanner.header()?;
    scanner.skip_line();
    let mut extent = Span { length: scanner.at, is_whole: true, has_kernel: false };
    loop {
        scanner.skip_blanks();
        let start = scanner.at;
        match scanner.word() {
            b".address_size" | b".file" | b".loc" | b".target" => scanner.skip_line(),
            b".visible" | b".weak" | b".extern" | b".common" | b".entry" | b".func" | b".global"
            | b".const" | b".shared" | b".local" | b".tex" | b".section" | b".pragma" | b".alias" => {
                if !scanner.finish_statement() {
                    return Some(Span { length: scanner.at, is_whole: false, ..extent });
                }
                extent.has_kernel |= defines_a_kernel(&data[start..scanner.at]);
            }
            _ => break,
        }
        extent.length = scanner.at;
    }
    let rest_of_line = data[extent.length..].iter().take_while(|byte| byte.is_ascii_whitespace());
    extent.length += rest_of_line.count();
    Some(extent)
}

/// How many of the bytes in front of a `.version` are the comments with which compilers open PTX.
pub fn banner_length(before: &[u8]) -> usize {
    let before = &before[before.len().saturating_sub(LONGEST_BANNER)..];
    let (mut rest, mut length) = (before, 0);
    while let Some(lines) = rest.strip_suffix(b"\n") {
        let start = lines.iter().rposition(|byte| *byte == b'\n' || !is_text(*byte)).map_or(0, |at| at + 1);
        let line = &lines[start..];
        if line.starts_with(b"//") {
            length = before.len() - start;
        } else if !line.trim_ascii().is_empty() {
            // The first line may follow another string with nothing between them.
            return line.strip_suffix(b"//").map_or(length, |other| before.len() - start - other.len());
        }
        rest = &lines[..start];
    }
    length
}

/// A template that a program fills in has `%s` or `{}` where a kernel has its name.
fn defines_a_kernel(statement: &[u8]) -> bool {
    let mut scanner = Scanner::new(statement);
    let mut first = scanner.word();
    if matches!(first, b".visible" | b".weak") {
        scanner.skip_blanks();
        first = scanner.word();
    }
    scanner.skip_blanks();
    let name = scanner.take_while(|byte| byte.is_ascii_alphanumeric() || b"_$".contains(&byte));
    first == b".entry" && !name.is_empty() && scanner.peek() != Some(b'%') && statement.ends_with(b"}")
}

/// Comments and strings may hold UTF-8.
fn is_text(byte: u8) -> bool {
    byte >= b' ' || byte.is_ascii_whitespace()
}

struct Scanner<'a> {
    data: &'a [u8],
    at: usize,
}

impl<'a> Scanner<'a> {
    fn new(data: &'a [u8]) -> Self {
        const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
        Self { data, at: if data.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 } }
    }

    fn peek(&self) -> Option<u8> {
        self.data.get(self.at).copied()
    }

    fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = &self.data[self.at..];
        let length = rest.iter().take_while(|byte| keep(**byte)).count();
        self.at += length;
        &rest[..length]
    }

    fn word(&mut self) -> &'a [u8] {
        let rest = &self.data[self.at..];
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._".contains(byte);
        let length = rest.iter().take(LONGEST_WORD).take_while(is_part).count();
        self.at += length;
        &rest[..length]
    }

    fn skip_line(&mut self) {
        self.take_while(|byte| byte != b'\n' && is_text(byte));
    }

    /// Whether there was one.
    fn skip_comment(&mut self) -> bool {
        match self.data[self.at..] {
            [b'/', b'/', ..] => self.skip_line(),
            [b'/', b'*', ..] => {
                self.at += 2;
                while self.peek().is_some_and(is_text) && !self.data[self.at..].starts_with(b"*/") {
                    self.at += 1;
                }
                self.at += if self.peek() == Some(b'*') { 2 } else { 0 };
            }
            _ => return false,
        }
        true
    }

    fn skip_blanks(&mut self) {
        self.take_while(|byte| byte.is_ascii_whitespace());
        while self.skip_comment() {
            self.take_while(|byte| byte.is_ascii_whitespace());
        }
    }

    /// The word after the directive, which must come next.
    fn operand_of(&mut self, directive: &str) -> Option<&'a str> {
        self.skip_blanks();
        if self.word() != directive.as_bytes() {
            return None;
        }
        self.skip_blanks();
        str::from_utf8(self.word()).ok()
    }

    fn header(&mut self) -> Option<Target> {
        Version::parse(self.operand_of(VERSION)?)?;
        let stated = self.operand_of(".target")?;
        let number = stated.strip_prefix("sm_").or_else(|| stated.strip_prefix("compute_"))?;
        Some(Target::new(&format!("compute_{number}"))).filter(|target| target.capability().is_some())
    }

    /// False if the text ends first.
    fn finish_statement(&mut self) -> bool {
        let (mut depth, mut is_initializer) = (0usize, false);
        loop {
            self.take_while(|byte| !matches!(byte, b'{' | b'}' | b';' | b'=' | b'/' | b'"') && is_text(byte));
            if self.skip_comment() {
                continue;
            }
            let Some(byte) = self.peek().filter(|byte| is_text(*byte)) else { return false };
            self.at += 1;
            match byte {
                b'"' => {
                    self.take_while(|byte| byte != b'"' && byte != b'\n' && is_text(byte));
                    self.at += usize::from(self.peek() == Some(b'"'));
                }
                b'=' if depth == 0 => is_initializer = true,
                b'{' => depth += 1,
                b'}' if depth == 0 => return false,
                b'}' if depth == 1 && !is_initializer => return true,
                b'}' => depth -= 1,
                b';' if depth == 0 => return true,
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BANNER: &str = "//\n// Made by a compiler\n//\n\n";
    const CODE: &str = ".version 8.0\n.target sm_90a, debug\n.address_size 64\n\
        .global .b8 text[2] = {1, 2};\n.extern .func f(.param .b64 p);\n\
        .visible .entry k(.param .u64 p) /* { */\n{\n\t// }\n\t{ .pragma \"}\"; }\n\tret;\n}\n";

    #[test]
    fn it_ends_with_its_last_statement() {
        for line_end in ["\n", "\r\n"] {
            let text = [BANNER, CODE].concat().replace('\n', line_end);
            for after in ["", "\0.entry", "another string {", "// a comment", CODE] {
                let found = extent([&text, after].concat().as_bytes()).unwrap();
                assert_eq!((found.length, found.is_whole, found.has_kernel), (text.len(), true, true));
            }
            assert_eq!(target(text.as_bytes()).unwrap().as_str(), "compute_90a");
        }
        assert!(!extent(&CODE.as_bytes()[..CODE.len() - 2]).unwrap().is_whole);
    }

    #[test]
    fn a_template_is_no_program() {
        for (real, blank) in [("8.0", "%d.%d"), ("sm_90a", "sm_%d"), ("sm_90a", "{}"), (".target", "")] {
            assert!(extent(CODE.replace(real, blank).as_bytes()).is_none(), "{blank}");
        }
        for blank in [" %s(", " k_%d(", " {}("] {
            assert!(!extent(CODE.replace(" k(", blank).as_bytes()).unwrap().has_kernel, "{blank}");
        }
    }

    #[test]
    fn the_banner_is_told_from_what_comes_before() {
        for before in ["", "\0", "a string", "a line\n\n", "\x01\x02"] {
            assert_eq!(banner_length([before, BANNER].concat().as_bytes()), BANNER.len(), "{before:?}");
            assert_eq!(banner_length(before.as_bytes()), 0);
        }
    }
}
