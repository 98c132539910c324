//! The statements of PTX functions. A place is an offset in the text.

use std::ops::Range;

use foldhash::HashMap;
use memchr::memmem;

use super::{Action, Instruction, InstructionSet, Place};

pub struct Functions<'a> {
    text: &'a [u8],
    /// From each function's opening brace to the next declaration, in order.
    bodies: Vec<Range<usize>>,
    starts: HashMap<&'a [u8], usize>,
}

impl<'a> Functions<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, bodies: Vec::new(), starts: HashMap::default() }
    }

    /// They must be added in order. A kernel needs no name, since nothing calls it.
    pub fn add(&mut self, name: Option<&'a [u8]>, start: usize) {
        if let Some(previous) = self.bodies.last_mut() {
            previous.end = start;
        }
        self.bodies.push(start..self.text.len());
        self.starts.extend(name.map(|name| (name, start)));
    }

    fn body_around(&self, offset: usize) -> Option<Range<usize>> {
        let after = self.bodies.partition_point(|body| body.start <= offset);
        self.bodies.get(after.checked_sub(1)?).cloned()
    }

    /// Inline assembly may use one label many times, in scopes of its own, so only the compiler's
    /// labels are followed. Each of those has "BB" in its name.
    fn label(&self, name: &[u8], from: usize) -> Option<Place> {
        memmem::find(name, b"BB")?;
        let (body, definition) = (self.body_around(from)?, [name, b":"].concat());
        let search = |area: Range<usize>| Some(area.start + memmem::find(&self.text[area], &definition)?);
        search(from..body.end).or_else(|| search(body.start..from)).map(|offset| offset as Place)
    }

    /// `operands` are `(result), name, (arguments)`; only the name must be there.
    fn call(&self, operands: &[u8]) -> Option<Action> {
        let from_name = match operands.strip_prefix(b"(") {
            Some(rest) => &rest[memchr::memchr(b')', rest)? + 1..],
            None => operands,
        };
        let name =
            from_name.split(|byte| *byte == b',').map(<[u8]>::trim_ascii).find(|part| !part.is_empty())?;
        Some(
            self.starts
                .get(name)
                .map_or_else(|| Action::of_external(name), |start| Action::Call(*start as Place)),
        )
    }

    fn action(&self, statement: &[u8], offset: usize) -> Option<Action> {
        let name_length = statement.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let (name, rest) = statement.split_at(name_length);
        Some(match name {
            b"bra" => Action::Jump(self.label(first_word(rest).1, offset)?),
            b"brx" => return None,
            b"call" => self.call(first_word(rest).1)?,
            b"ret" => Action::Return,
            b"exit" => Action::Exit,
            b"trap" | b"brkpt" => Action::Trap,
            b"ld" | b"ldu" | b"ldmatrix" | b"st" | b"stmatrix" | b"atom" | b"red" | b"cp" | b"multimem"
            | b"tex" | b"tld4" | b"suld" | b"sust" | b"sured" | b"wmma" => access(first_word(rest).0),
            // They reach memory in some of their forms only.
            b"mbarrier" | b"tcgen05" | b"tensormap" | b"wgmma" | b"discard" | b"prefetch" | b"prefetchu" => {
                Action::Opaque
            }
            _ => Action::Nothing,
        })
    }
}

/// An instruction that reaches memory does work, unless a modifier names a space that is the thread's own.
fn access(modifiers: &[u8]) -> Action {
    let mut each = modifiers.split(|byte| matches!(byte, b'.' | b':'));
    if each.any(|modifier| matches!(modifier, b"param" | b"local" | b"const")) {
        Action::Nothing
    } else {
        Action::Work
    }
}

fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    (word, rest.trim_ascii())
}

/// Passes over spaces, braces, comments, directives and labels.
fn next_statement(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        rest = rest.trim_ascii_start();
        let length = match rest {
            [b'{' | b'}' | b';', ..] => 1,
            [b'/', b'/', ..] => memchr::memchr(b'\n', rest)?,
            [b'/', b'*', ..] => memmem::find(rest, b"*/")? + "*/".len(),
            [b'.', ..] => memchr::memchr2(b';', b'\n', rest)?,
            _ => {
                let is_in_a_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte);
                let name_length = rest.iter().position(|byte| !is_in_a_name(byte))?;
                if !rest[name_length..].trim_ascii_start().starts_with(b":") {
                    return Some(rest);
                }
                memchr::memchr(b':', rest)? + 1
            }
        };
        rest = &rest[length..];
    }
}

impl InstructionSet for Functions<'_> {
    /// Text is slow to walk and nothing tells in advance which kernels are worth it, so the walk
    /// is kept short.
    const MOST_STEPS: usize = 200;

    fn decode(&mut self, place: Place) -> Option<Instruction> {
        let end = self.body_around(place as usize)?.end;
        let rest = next_statement(self.text.get(place as usize..end)?)?;
        let (offset, length) = (end - rest.len(), memchr::memchr(b';', rest)?);
        let is_conditional = rest.starts_with(b"@");
        let statement = if is_conditional { first_word(&rest[..length]).1 } else { &rest[..length] };
        Some(Instruction {
            action: self.action(statement, offset)?,
            is_conditional,
            next: (offset + length + 1) as Place,
        })
    }
}
