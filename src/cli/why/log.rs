//! Tells a log's path from an error's own text, and reads the log.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::input::{self, Format};
use crate::text;
use crate::why::{self, Clues};

const LONGEST_LOG: u64 = 1 << 30;
/// Enough to tell a file's format by.
const HEAD: u64 = 512;
const IS_NO_LOG: &str = "it is a binary or a package; the error's text or log comes first";
const ENDINGS: [&str; 10] = ["log", "txt", "out", "err", "json", "jsonl", "gz", "xz", "zst", "bz2"];

pub fn clues(argument: &str) -> Result<Clues> {
    if is_a_file(argument) {
        return read(Path::new(argument)).with_context(|| format!("cannot read the log {argument}"));
    }
    ensure!(!argument.trim().is_empty(), "the text is empty");
    let clues = Clues::parse(argument);
    ensure!(
        !clues.symptoms.is_empty() || !looks_like_a_path(argument),
        "{argument}: there is no such log file"
    );
    Ok(clues)
}

/// A kernel may well have the name of a folder, or of the program that holds it.
fn is_a_file(argument: &str) -> bool {
    let path = Path::new(argument);
    let Ok(found) = path.metadata() else { return argument == "-" };
    if argument.contains(['.', '/', '\\']) {
        return true;
    }
    let is_binary = || input::map_file(path).is_ok_and(|contents| Format::of(&contents).is_some());
    !found.is_dir() && !is_binary()
}

fn looks_like_a_path(text: &str) -> bool {
    let has_an_ending = text.to_lowercase().split('.').skip(1).any(|ending| ENDINGS.contains(&ending));
    let has_a_folder = text.contains(['/', '\\']) && !text.contains(' ');
    !text.contains(['\n', '<', '(']) && (has_an_ending || has_a_folder)
}

fn read(path: &Path) -> Result<Clues> {
    let mut source: Box<dyn Read> = if path == Path::new("-") {
        ensure!(!io::stdin().is_terminal(), "standard input is a terminal: pipe the log into it");
        Box::new(io::stdin())
    } else {
        ensure!(!path.is_dir(), "it is a folder; the error's text or log comes first");
        Box::new(File::open(path)?)
    };
    let mut head = Vec::new();
    source.by_ref().take(HEAD).read_to_end(&mut head)?;
    let mut whole = head.as_slice().chain(source).take(LONGEST_LOG + 1);
    let clues = match Format::of(&head) {
        Some(Format::Compressed(_)) => {
            // The decoders open a path, and a pipe's first bytes are gone by now.
            let mut copy = tempfile::NamedTempFile::new()?;
            io::copy(&mut whole, &mut copy)?;
            let inflated = input::read_text_source(copy.path(), LONGEST_LOG)?;
            ensure!(Format::of(&inflated).is_none(), IS_NO_LOG);
            why::log::read(inflated.as_slice())?
        }
        Some(_) => bail!(IS_NO_LOG),
        None => why::log::read(&mut whole)?,
    };
    ensure!(whole.limit() > 0, "it is longer than the limit of {}", text::byte_size(LONGEST_LOG));
    Ok(clues)
}
