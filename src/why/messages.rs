//! The table of messages, from `messages.txt`.
//!
//! Compiling every pattern would take longer than checking a small file. So each message has plain
//! phrases, and its pattern is compiled only once one of them has turned up.

use std::cell::OnceCell;

use regex::bytes::{Regex, RegexBuilder};

use super::symptom::Symptom;
use crate::bytes;

/// What stands in a column that has nothing to say.
const NOTHING: &str = "-";

pub struct Message {
    pub symptom: Option<Symptom>,
    phrases: Vec<Vec<u8>>,
    pattern: &'static str,
    compiled: OnceCell<Option<Regex>>,
}

impl Message {
    pub fn all() -> Vec<Self> {
        let message = |row: Vec<&'static str>| Self {
            symptom: Symptom::named(row[0]),
            phrases: row[1].split(',').map(|phrase| squeezed(phrase.as_bytes())).collect(),
            pattern: row[2],
            compiled: OnceCell::new(),
        };
        rows().map(message).collect()
    }

    /// `text` has been [`squeezed`].
    pub fn has_a_phrase_in(&self, text: &[u8]) -> bool {
        self.phrases.iter().any(|phrase| bytes::contains(text, phrase))
    }

    pub fn pattern(&self) -> Option<&Regex> {
        if self.pattern == NOTHING {
            return None;
        }
        let compile =
            || RegexBuilder::new(self.pattern).unicode(false).case_insensitive(true).multi_line(true).build();
        self.compiled.get_or_init(|| compile().ok()).as_ref()
    }
}

fn rows() -> impl Iterator<Item = Vec<&'static str>> {
    let lines = include_str!("messages.txt").lines();
    lines.filter(|line| !line.starts_with('#') && !line.is_empty()).map(|row| row.split(" | ").collect())
}

/// Only the letters and digits, in lower case.
pub fn squeezed(text: &[u8]) -> Vec<u8> {
    let mut kept = vec![0; text.len()];
    let mut length = 0;
    // Every byte of a log passes through here, and a branch on it would be mispredicted at each word.
    for byte in text {
        kept[length] = byte.to_ascii_lowercase();
        length += usize::from(byte.is_ascii_alphanumeric());
    }
    kept.truncate(length);
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_has_a_symptom_phrases_a_sound_pattern_and_a_source() {
        for (row, message) in rows().zip(Message::all()) {
            assert_eq!(row.len(), 4, "{row:?}");
            assert_eq!(message.symptom.is_none(), row[0] == NOTHING, "{row:?}");
            assert_eq!(message.pattern().is_none(), row[2] == NOTHING, "{row:?}");
            assert!(message.phrases.iter().all(|phrase| phrase.len() >= "gfx".len()), "{row:?}");
        }
    }
}
