//! What an error line, a log or a bare name says about the failure.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex, RegexBuilder};

use super::symptom::Symptom;
use crate::gpu::{Driver, Gpu};
use crate::name::{Abi, Pattern};
use crate::text;

/// A log that repeats thousands of names has its answer in the first ones.
const MOST_OF_A_KIND: usize = 64;
/// How often one message is looked at, so that a log that repeats it costs no more than reading it.
const MOST_MATCHES: usize = 10_000;
/// The end of a log, where a kernel's last words are.
const LAST_BYTES: usize = 256 << 10;

struct Message {
    symptom: Option<Symptom>,
    pattern: Regex,
}

fn compiled(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).unicode(false).case_insensitive(true).multi_line(true).crlf(true).build().ok()
}

fn message_rows() -> impl Iterator<Item = Vec<&'static str>> {
    let rows = include_str!("messages.txt").lines().filter(|line| !line.starts_with('#') && !line.is_empty());
    rows.map(|row| row.split(" | ").map(str::trim).collect())
}

static MESSAGES: LazyLock<Vec<Message>> = LazyLock::new(|| {
    let message =
        |row: Vec<&str>| Some(Message { symptom: Symptom::named(row[0]), pattern: compiled(row.get(1)?)? });
    message_rows().filter_map(message).collect()
});

#[derive(Default)]
pub struct Clues {
    pub symptoms: BTreeSet<Symptom>,
    pub names: Vec<Pattern>,
    /// What a linker could not find.
    pub symbols: Vec<Pattern>,
    pub gpus: Vec<Gpu>,
    pub driver: Option<Driver>,
    /// The files that a library could not open.
    pub paths: Vec<String>,
    /// The size of the block that was refused.
    pub threads: Option<u32>,
    /// The parts of every path and the name of every library in it, in lower case.
    pub mentioned: BTreeSet<String>,
    pub last_words: String,
}

impl Clues {
    pub fn parse(text: &str) -> Self {
        let log = tidied(text);
        let mut clues = Self::default();
        for message in MESSAGES.iter() {
            let has_gpus = !clues.gpus.is_empty();
            for found in message.pattern.captures_iter(&log).take(MOST_MATCHES) {
                clues.symptoms.extend(message.symptom);
                clues.take_groups(&found, has_gpus);
            }
        }
        let last_words = text::lossy(&log[log.len().saturating_sub(LAST_BYTES)..]).into_owned();
        if clues.names.is_empty() && clues.symbols.is_empty() {
            clues.take_bare_names(&last_words);
        }
        let is_a_path = |word: &&str| {
            word.contains(['/', '\\']) || [".so", ".dll", ".pyd"].iter().any(|end| word.contains(end))
        };
        let paths =
            last_words.split([' ', '\n', '"', '\'', '(', ')', '[', ']', ':', ',', '+']).filter(is_a_path);
        clues.mentioned = paths.flat_map(|path| path.split(['/', '\\'])).map(str::to_lowercase).collect();
        clues.last_words = last_words;
        clues
    }

    /// Whether it holds no message that is known, and no name.
    pub fn is_unknown(&self) -> bool {
        self.names.is_empty() && self.symptoms.is_empty()
    }

    pub fn has(&self, symptom: Symptom) -> bool {
        self.symptoms.contains(&symptom)
    }

    fn take_groups(&mut self, found: &Captures, has_gpus: bool) {
        let group = |name: &str| found.name(name).map(|group| text::lossy(group.as_bytes()));
        group("name").iter().for_each(|name| add_name(&mut self.names, name));
        group("symbol").iter().for_each(|symbol| add_name(&mut self.symbols, symbol));
        if let Some(gpu) = group("gpu").filter(|_| !has_gpus).and_then(|text| gpu(&text))
            && !self.gpus.contains(&gpu)
            && self.gpus.len() < MOST_OF_A_KIND
        {
            self.gpus.push(gpu);
        }
        self.driver = self.driver.or_else(|| driver(&group("driver")?));
        if let Some(path) = group("path").map(|path| path.replace('\\', "/"))
            && !self.paths.contains(&path)
            && self.paths.len() < MOST_OF_A_KIND
        {
            self.paths.push(path);
        }
        let sides = group("threads");
        let product = |sides: &str| {
            sides.split(',').try_fold(1u32, |all, side| all.checked_mul(side.trim().parse().ok()?))
        };
        self.threads = self.threads.or_else(|| product(&sides?));
    }

    /// Mangled names anywhere in a text with no known message, or one line that is a name and nothing else.
    fn take_bare_names(&mut self, text: &str) {
        if !self.symptoms.is_empty() {
            return;
        }
        let lines: Vec<&str> = text.split('\n').map(str::trim).filter(|line| !line.is_empty()).collect();
        let words = text.split([' ', '\n', '\'', '"', ',', '(', ')', '=', ':']);
        let mangled: Vec<&str> = words.filter(|word| word.len() > 4 && Abi::of(word) != Abi::Plain).collect();
        match lines[..] {
            [line] if mangled.is_empty() && !head(line).contains(' ') && !is_an_error_code(line) => {
                add_name(&mut self.names, line)
            }
            _ => mangled.iter().for_each(|name| add_name(&mut self.names, name)),
        }
    }
}

/// Without colour codes, with one kind of line end, and with single spaces: terminals and editors change all three.
fn tidied(text: &str) -> Vec<u8> {
    let mut tidy = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match byte {
            0x1b if rest.first() == Some(&b'[') => {
                let end = rest[1..].iter().position(u8::is_ascii_alphabetic);
                rest = end.map_or(&[][..], |end| &rest[end + 2..]);
            }
            b'\r' | b'\n' if tidy.last() == Some(&b'\n') => {}
            b'\r' | b'\n' => tidy.push(b'\n'),
            b' ' | b'\t' if tidy.last() == Some(&b' ') => {}
            b' ' | b'\t' => tidy.push(b' '),
            other => tidy.push(other),
        }
    }
    tidy
}

/// `cudaErrorUnknown`, `CUDA_ERROR_INVALID_CONTEXT`, `CUBLAS_STATUS_EXECUTION_FAILED`.
fn is_an_error_code(word: &str) -> bool {
    ["cudaError", "hipError", "CUDA_ERROR_", "HIP_ERROR_"].iter().any(|start| word.starts_with(start))
        || word.contains("_STATUS_")
        || word.starts_with("rocblas_status_")
}

fn gpu(text: &str) -> Option<Gpu> {
    let id = text.trim_end_matches(':').to_lowercase();
    if id.starts_with("gfx") {
        // The runtime asks for a GPU's generic target too, which says nothing new.
        return Some(Gpu::reported(&id))
            .filter(|gpu| !gpu.target().is_generic() && gpu.target().amd_version().is_some());
    }
    // nvidia-smi cuts a long name short with dots.
    text.replace(", minor=", ".").trim_end_matches('.').parse().ok()
}

fn driver(text: &str) -> Option<Driver> {
    match text.parse::<u32>() {
        // cudaDriverGetVersion gives 12040 for 12.4.
        Ok(number @ 1000..) => format!("{}.{}", number / 1000, number % 1000 / 10).parse().ok(),
        _ => text.parse().ok(),
    }
}

fn add_name(names: &mut Vec<Pattern>, text: &str) {
    let text = text.trim_matches(['"', '\'', ' ']).trim_start_matches('`');
    let name = leading_name(text);
    if !name.is_empty() && names.len() < MOST_OF_A_KIND && names.iter().all(|known| known.text != name) {
        names.push(Pattern::new(name));
    }
}

/// A demangled name up to its first bracket, which has no spaces.
fn head(text: &str) -> String {
    let text =
        text.trim_start_matches("void ").trim_start_matches("__cdecl ").replace(crate::name::ANONYMOUS, "_");
    text.split(['<', '(']).next().unwrap_or_default().into()
}

/// The name at the start of `text`, without what the log goes on to say.
fn leading_name(text: &str) -> &str {
    let word = text.split([' ', '"', ',', ';', '\\']).next().unwrap_or(text).trim_end_matches(['`', '\'']);
    if Abi::of(word) != Abi::Plain || head(text).contains(' ') || !text.contains(['<', '(', ' ']) {
        return word.strip_suffix('.').filter(|rest| !rest.ends_with('.')).unwrap_or(word);
    }
    let mut depth = 0usize;
    for (at, character) in text.char_indices() {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if character == ')' && depth == 0 && !text[at + 1..].starts_with("::") {
            return &text[..=at];
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_has_a_symptom_a_sound_pattern_and_a_source() {
        for row in message_rows() {
            assert!(row.len() == 3 && (row[0] == "-" || Symptom::named(row[0]).is_some()), "{row:?}");
            assert!(compiled(row[1]).is_some(), "{}", row[1]);
        }
    }
}
