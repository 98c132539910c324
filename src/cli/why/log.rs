//! Tells a log's path from an error's own text.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::input::{self, Format};
use crate::why::{self, Clues};

const ENDINGS: [&str; 10] = ["log", "txt", "out", "err", "json", "jsonl", "gz", "xz", "zst", "bz2"];

pub fn clues(argument: &str) -> Result<Clues> {
    if is_a_file(argument) {
        return why::log::open(Path::new(argument));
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
