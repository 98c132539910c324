//! `fatlint demangle`.

use std::io::{self, BufRead, BufReader, Read, Write};

use anyhow::{Context, Result};
use clap::Args;

use super::output::Terminal;
use crate::name::{self, Verdict};
use crate::report::text::Verbosity;
use crate::text;

const EXAMPLES: &str = "\
Examples:
  fatlint demangle _Z4foldILi64EEvPi '?axpy@@YAXMPEBMPEAM@Z'
  llvm-nm kernels.dll | fatlint demangle
  fatlint demangle --compare '?k@@YAXPEAH@Z' _Z1kPi";

/// Demangle Itanium, Microsoft and Rust names, or compare two across ABIs
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Demangle {
    /// The names; with none, those in standard input are replaced
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Exit 0 if they are the same entity, 1 if they are not, 2 if that cannot be told
    #[arg(long, num_args = 2, value_names = ["A", "B"], conflicts_with = "names")]
    #[arg(action = clap::ArgAction::Set)]
    compare: Vec<String>,
}

impl Demangle {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let shown = |name: &str| name::demangle(name.trim()).unwrap_or_else(|| name.into());
        let mut page = terminal.page();
        if let [first, second] = &self.compare[..] {
            let (words, code) = match name::compare(first.trim(), second.trim()) {
                Verdict::Same => ("same entity", 0),
                Verdict::Different => ("different entities", 1),
                Verdict::CannotTell => ("cannot tell", 2),
            };
            if terminal.verbosity != Verbosity::Quiet {
                page.line(words);
                page.line(&format!("  {}", shown(first)));
                page.line(&format!("  {}", shown(second)));
            }
            return terminal.print(&page).map(|()| code);
        }
        if self.names.is_empty() {
            filter(io::stdin(), terminal)?;
        } else {
            for name in &self.names {
                page.line(&shown(name));
            }
            terminal.print(&page)?;
        }
        Ok(0)
    }
}

fn filter(input: impl Read, terminal: &Terminal) -> Result<()> {
    /// A longer line is taken in pieces.
    const LONGEST_LINE: u64 = 16 << 20;
    let (mut input, mut line, mut last_read) = (BufReader::new(input), Vec::new(), Ok(0));
    terminal.write(|out| {
        loop {
            line.clear();
            last_read = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line);
            if line.is_empty() || last_read.is_err() {
                return Ok(());
            }
            write_demangled(&line, out)?;
            // Someone may be watching a log that grows.
            if input.buffer().is_empty() {
                out.flush()?;
            }
        }
    })?;
    last_read.context("cannot read standard input")?;
    Ok(())
}

/// Everything but the names passes through byte for byte.
fn write_demangled(mut line: &[u8], out: &mut dyn Write) -> io::Result<()> {
    while !line.is_empty() {
        let (word, rest) = line.split_at(word_length(line).max(1));
        match name::demangle(&text::lossy(word)) {
            Some(demangled) => out.write_all(demangled.as_bytes())?,
            None => out.write_all(word)?,
        }
        line = rest;
    }
    Ok(())
}

/// How many bytes at the start of `text` can be a name.
fn word_length(text: &[u8]) -> usize {
    let is_microsoft = text.starts_with(b"?");
    let in_name = |byte: &&u8| {
        byte.is_ascii_alphanumeric() || b"_$.".contains(byte) || (is_microsoft && b"?@<>-".contains(byte))
    };
    let word = &text[..text.iter().take_while(in_name).count()];
    // Punctuation at its end belongs to the text around it.
    word.iter().rposition(|byte| !b".>-".contains(byte)).map_or(word.len(), |last| last + 1)
}
