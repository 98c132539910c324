//! `fatlint demangle`.

use std::io::{self, BufRead, BufReader, Read, Write};

use anyhow::Result;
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
            terminal.write(|out| filter(io::stdin(), out))?;
        } else {
            for name in &self.names {
                page.line(&shown(name));
            }
            terminal.print(&page)?;
        }
        Ok(0)
    }
}

/// Everything but the names passes through byte for byte.
fn filter(input: impl Read, out: &mut dyn Write) -> io::Result<()> {
    const LONGEST_LINE: u64 = 16 << 20;
    let (mut input, mut line) = (BufReader::new(input), Vec::new());
    while input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        let mut rest = &line[..];
        while let Some(first) = rest.first() {
            let in_name = |byte: &u8| {
                byte.is_ascii_alphanumeric()
                    || b"_$.".contains(byte)
                    || (*first == b'?' && b"?@<>-".contains(byte))
            };
            let word = text::lossy(&rest[..rest.iter().take_while(|byte| in_name(byte)).count()]);
            let word =
                Some(word.trim_end_matches(['.', '>', '-'])).filter(|name| !name.is_empty()).unwrap_or(&word);
            let length = word.len().max(1);
            match name::demangle(word) {
                Some(demangled) => out.write_all(demangled.as_bytes())?,
                None => out.write_all(&rest[..length])?,
            }
            rest = &rest[length..];
        }
        line.clear();
        // Someone may be watching a log that grows.
        if input.buffer().is_empty() {
            out.flush()?;
        }
    }
    Ok(())
}
