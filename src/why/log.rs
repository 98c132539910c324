//! Reads a log a piece at a time, so that its length costs time but no memory.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Clues;
use super::messages::{Message, squeezed};
use crate::{input, text};

const LONGEST_LOG: u64 = 1 << 30;
/// Small enough to stay in the CPU's cache while each phrase is looked for.
const PIECE: usize = 256 << 10;
/// How much of a piece is read again with the next, for a message of several lines and a traceback.
const OVERLAP: usize = 8 << 10;
/// How often one message is looked at, so that a log that repeats it costs no more than reading it.
const MOST_MATCHES: usize = 10_000;
/// A line that only gives clues can have a phrase as common as `nvidia`. Each piece that it is tried
/// on counts as this many matches, so that it is given up after 25 MiB of such pieces.
const COST_OF_A_TRY: usize = 100;
const ESCAPE: u8 = 0x1b;

/// Reads a file, a pipe or `-`, compressed or not.
pub fn open(path: &Path) -> Result<Clues> {
    let read_whole = || {
        ensure!(!path.is_dir(), "it is a folder; the error's text or log comes first");
        let source = input::open_text(path)?;
        let source = source.context("it is a binary or a package; the error's text or log comes first")?;
        let mut limited = source.take(LONGEST_LOG + 1);
        let clues = read(&mut limited)?;
        ensure!(limited.limit() > 0, "it is longer than the limit of {}", text::byte_size(LONGEST_LOG));
        let is_empty = limited.limit() > LONGEST_LOG;
        ensure!(!is_empty, "it is empty; errors go to standard error, which `2>&1` adds to a log");
        Ok(clues)
    };
    read_whole().with_context(|| format!("cannot read the log {}", path.display()))
}

/// A byte order mark picks the encoding.
pub fn read(mut source: impl Read) -> io::Result<Clues> {
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let mut reader = LogReader::new();
    let (mut bytes, mut pending) = (Vec::new(), String::new());
    loop {
        bytes.clear();
        let is_last = source.by_ref().take(PIECE as u64).read_to_end(&mut bytes)? < PIECE;
        pending.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _all_fitted = decoder.decode_to_string(&bytes, &mut pending, is_last);
        if is_last {
            return Ok(reader.finish(&pending));
        }
        let end = end_of_last_line(&pending, OVERLAP * 2..pending.len()).unwrap_or(pending.len());
        reader.look_at(&pending[..end]);
        let overlap =
            end_of_last_line(&pending, end.saturating_sub(OVERLAP * 2)..end.saturating_sub(OVERLAP));
        let within_a_line = || (end.saturating_sub(OVERLAP)..end).find(|at| pending.is_char_boundary(*at));
        pending.drain(..overlap.or_else(within_a_line).unwrap_or(end));
    }
}

fn end_of_last_line(text: &str, within: std::ops::Range<usize>) -> Option<usize> {
    let start = within.start;
    Some(start + memchr::memrchr2(b'\n', b'\r', text.as_bytes().get(within)?)? + 1)
}

struct LogReader {
    /// Each with how many more of its matches are worth a look.
    messages: Vec<(Message, usize)>,
    clues: Clues,
    /// The piece with the first error.
    first_failure: Option<String>,
}

impl LogReader {
    fn new() -> Self {
        let messages = Message::all().into_iter().map(|message| (message, MOST_MATCHES)).collect();
        Self { messages, clues: Clues::default(), first_failure: None }
    }

    fn look_at(&mut self, piece: &str) {
        let plain = without_colours(piece.as_bytes());
        let letters = squeezed(&plain);
        let mut tidy = None;
        for (rank, (message, left)) in self.messages.iter_mut().enumerate() {
            if *left == 0 || !message.has_a_phrase_in(&letters) {
                continue;
            }
            let Some(pattern) = message.pattern() else {
                self.clues.symptoms.extend(message.symptom);
                *left = 0;
                continue;
            };
            for found in pattern.captures_iter(tidy.get_or_insert_with(|| tidied(&plain))).take(*left) {
                self.clues.symptoms.extend(message.symptom);
                self.clues.take_groups(&found, rank);
                *left -= 1;
            }
            if message.symptom.is_none() {
                *left = left.saturating_sub(COST_OF_A_TRY);
            }
        }
        if self.first_failure.is_none() && self.clues.has_a_failure() {
            self.first_failure = Some(piece.into());
        }
    }

    fn finish(mut self, last_piece: &str) -> Clues {
        let earlier = self.first_failure.take().unwrap_or_default();
        self.messages.iter_mut().for_each(|(_, left)| *left = MOST_MATCHES);
        self.look_at(last_piece);
        let excerpt = tidied(&without_colours([&earlier, "\n", last_piece].concat().as_bytes()));
        self.clues.finish(text::lossy(&excerpt).into_owned());
        self.clues
    }
}

fn without_colours(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(ESCAPE, text).is_none() {
        return Cow::Borrowed(text);
    }
    let mut parts = text.split(|byte| *byte == ESCAPE);
    let mut plain = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let code_end = part.iter().position(u8::is_ascii_alphabetic).filter(|_| part.starts_with(b"["));
        plain.extend(&part[code_end.map_or(0, |end| end + 1)..]);
    }
    Cow::Owned(plain)
}

/// With one kind of line end, single spaces, and the lines that a log collector has put into JSON.
fn tidied(text: &[u8]) -> Vec<u8> {
    let mut tidy = Vec::with_capacity(text.len() + 1);
    for line in text.split(|byte| matches!(byte, b'\n' | b'\r')) {
        let record = line.starts_with(b"{\"").then(|| serde_json::from_slice(line).ok()).flatten();
        match record {
            Some(record) => add_strings(&mut tidy, &record),
            None => add_line(&mut tidy, line),
        }
    }
    tidy
}

fn add_strings(tidy: &mut Vec<u8>, value: &Value) {
    match value {
        Value::String(text) => {
            text.lines().for_each(|line| add_line(tidy, &without_colours(line.as_bytes())));
        }
        Value::Array(items) => items.iter().for_each(|item| add_strings(tidy, item)),
        Value::Object(fields) => fields.values().for_each(|field| add_strings(tidy, field)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn add_line(tidy: &mut Vec<u8>, line: &[u8]) {
    let start = tidy.len();
    for word in text::lossy(line).split_whitespace() {
        tidy.extend_from_slice(word.as_bytes());
        tidy.push(b' ');
    }
    if let Some(last) = tidy[start..].last_mut() {
        *last = b'\n';
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_found_wherever_the_pieces_are_cut() {
        let message = "ShaderName : _Z5totalPfi\nPcie atomics not enabled, hostcall not supported\n";
        for filler in ["step 1\n", "é "] {
            for before in (PIECE - message.len() - 9..PIECE + 9).step_by(7) {
                let log = [&filler.repeat(before / filler.len()), message, &filler.repeat(90_000)].concat();
                let clues = Clues::parse(&log);
                let names: Vec<&str> = clues.names.iter().map(|name| name.text.as_str()).collect();
                assert_eq!(names, ["_Z5totalPfi"], "{before}");
            }
        }
    }
}
