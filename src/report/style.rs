//! The pieces that text output is made of. Every line goes through [`Page`], which is the one
//! place that keeps a binary's text from acting on the terminal.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use crate::text;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();

/// The columns that a name may take unless `--verbose` asks for all of it.
pub const NAME_WIDTH: usize = 100;

/// A longer cell sticks out, and does not widen the other rows.
const WIDEST_COLUMN: usize = 200;

#[derive(Default)]
pub struct Page {
    pub text: String,
    colored: bool,
}

impl Page {
    pub fn new(colored: bool) -> Self {
        Self { text: String::new(), colored }
    }

    /// An empty page with the same settings.
    #[cfg(feature = "cli")]
    pub fn fresh(&self) -> Self {
        Self::new(self.colored)
    }

    pub fn styled(&mut self, pieces: &[(Style, &str)]) {
        let start = self.text.len();
        for (style, piece) in pieces {
            let style = if self.colored { *style } else { PLAIN };
            let _ = write!(self.text, "{style}{}{style:#}", text::printable(piece));
        }
        self.text.truncate(start + self.text[start..].trim_end().len());
        // GitHub's runner takes a line that starts with `::` for a command.
        let line = &self.text[start..];
        if line.trim_start().starts_with("::") {
            self.text.insert(self.text.len() - line.trim_start().len(), '\\');
        }
        self.text.push('\n');
    }

    pub fn line(&mut self, line: &str) {
        self.styled(&[(PLAIN, line)]);
    }

    /// Separates what follows from what is there.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// The first row is the header. A column whose cells start with digits is set to the right.
    pub fn table(&mut self, indent: &str, rows: &[Vec<String>]) {
        let is_numeric = |column: usize| {
            rows[1..].iter().all(|row| row[column].starts_with(|c: char| c.is_ascii_digit() || c == '-'))
        };
        self.columns(indent, rows, is_numeric);
    }

    #[cfg(feature = "cli")]
    pub fn left_aligned_table(&mut self, rows: &[Vec<String>]) {
        self.columns("", rows, |_| false);
    }

    fn columns(&mut self, indent: &str, rows: &[Vec<String>], is_numeric: impl Fn(usize) -> bool) {
        let columns = 0..rows.first().map_or(0, Vec::len);
        let width = |column: usize| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN)
        };
        let layout: Vec<(usize, bool)> = columns.map(|column| (width(column), is_numeric(column))).collect();
        for (index, row) in rows.iter().enumerate() {
            let cell = |(cell, &(width, right)): (&String, &(usize, bool))| {
                if right { format!("{cell:>width$}") } else { format!("{cell:width$}") }
            };
            let cells: Vec<String> = row.iter().zip(&layout).map(cell).collect();
            self.styled(&[
                (PLAIN, indent),
                (if index == 0 { ACCENT } else { PLAIN }, cells.join("  ").trim_end()),
            ]);
        }
    }
}
