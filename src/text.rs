//! Small helpers for the words that people read and type.

pub mod path;

use std::borrow::Cow;
use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A name from a binary as text. Names are compared as bytes; this is only for showing them.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => Cow::Borrowed(text),
        Err(_) => String::from_utf8_lossy(bytes),
    }
}

/// The text of a file that a person saved. A byte order mark picks the encoding.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Spells out whatever a terminal or a CI log would obey instead of showing.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // Nearly all text is told apart by this alone, which is quick.
    let is_plain_ascii = text.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'[');
    if is_plain_ascii || !(text.contains(acts) || text.contains("##[")) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if acts(character) {
            let _ = write!(safe, "{}", character.escape_default());
        } else {
            safe.push(character);
        }
    }
    // Azure and GitHub runners read `##[` as a command anywhere in a line.
    Cow::Owned(safe.replace("##[", "##\\["))
}

/// A path as part of a URI.
pub fn percent_encoded(path: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(path, RESERVED).to_string()
}

/// `15211` as `15,211`.
pub fn grouped(number: usize) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 kernel`, `2 kernels`.
pub fn counted(number: usize, noun: &str) -> String {
    match (number, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{} {stem}ries", grouped(number)),
        (_, None) => format!("{} {noun}s", grouped(number)),
    }
}

/// The form of a verb that agrees with `number` subjects.
pub fn agreeing(number: usize, singular: &'static str, plural: &'static str) -> &'static str {
    if number == 1 { singular } else { plural }
}

/// `a`, `a and b`, `a, b and c`; past `most` items the rest is counted.
pub fn listed(items: &[impl AsRef<str>], most: usize) -> String {
    let shown = if items.len() > most { most - 1 } else { items.len() };
    let mut words: Vec<String> = items[..shown].iter().map(|item| item.as_ref().into()).collect();
    if shown < items.len() {
        words.push(format!("{} more", grouped(items.len() - shown)));
    }
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

/// For [`listed`], where the targets are what a line is about.
pub const TARGETS_IN_A_LINE: usize = 6;
pub const ITEMS_IN_A_SENTENCE: usize = 4;

/// As many items as a sentence has room for, as [`listed`] writes them.
pub fn briefly_listed(items: &[impl AsRef<str>]) -> String {
    listed(items, ITEMS_IN_A_SENTENCE)
}

/// Every item, as [`listed`] writes them.
pub fn all_listed(items: &[impl AsRef<str>]) -> String {
    listed(items, usize::MAX)
}

pub fn byte_size(bytes: u64) -> String {
    /// From here on, one decimal would show `1000.0`.
    const ROUNDS_TO_A_THOUSAND: f64 = 999.95;
    let mut value = bytes as f64;
    for unit in ["kB", "MB", "GB", "TB"] {
        value /= 1000.0;
        if bytes >= 1000 && value < ROUNDS_TO_A_THOUSAND {
            return format!("{value:.1} {unit}");
        }
    }
    format!("{bytes} B")
}

/// `; did you mean X?` for the choice nearest to a mistyped word, or nothing if none is near.
pub fn suggestion<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let typed = typed.to_lowercase();
    let most_slips = if typed.len() <= 3 { 1 } else { (typed.len() / 3).max(2) };
    choices
        .into_iter()
        .map(|choice| (strsim::damerau_levenshtein(&typed, &choice.to_lowercase()), choice))
        .filter(|(distance, _)| *distance <= most_slips)
        .min_by_key(|(distance, choice)| (*distance, choice.len().abs_diff(typed.len())))
        .map_or_else(String::new, |(_, choice)| format!("; did you mean {choice}?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_lists_read_as_english() {
        assert_eq!(counted(15211, "kernel"), "15,211 kernels");
        assert_eq!(counted(2, "binary"), "2 binaries");
        assert_eq!(listed(&["a", "b", "c"], 3), "a, b and c");
        assert_eq!(listed(&["a", "b", "c", "d"], 3), "a, b and 2 more");
        assert_eq!(byte_size(999), "999 B");
        assert_eq!(byte_size(1_310_000_000), "1.3 GB");
    }

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}##[x"), "a\\u{1b}[2J\\n\\u{202e}##\\[x");
        assert_eq!(printable("größe[3]"), "größe[3]");
    }
}
