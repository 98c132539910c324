//! Annotations for GitHub Actions, as workflow commands.

use std::io::{self, Write};

use super::{Report, text as human};
use crate::text;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    for finding in &report.findings {
        let place = match finding.symbols.iter().find_map(|symbol| symbol.location.as_ref()) {
            Some(location) => format!("file={},line={}", property(&location.file), location.line),
            None => outer_file(&finding.path),
        };
        command(out, finding.severity.name(), &place, finding.rule.name(), &human::plain(finding))?;
    }
    for file in &report.files {
        for (level, title, texts) in
            [("error", "unchecked", &file.unchecked), ("notice", "note", &file.notes)]
        {
            for said in texts {
                command(
                    out,
                    level,
                    &outer_file(&file.path),
                    title,
                    &text::printable(&format!("{}: {said}", file.path)),
                )?;
            }
        }
    }
    for allowance in &report.unused_allowances {
        writeln!(
            out,
            "::warning title=fatlint unused allowance::{} matches nothing",
            data(&text::printable(allowance))
        )?;
    }
    Ok(())
}

fn command(out: &mut dyn Write, level: &str, place: &str, title: &str, message: &str) -> io::Result<()> {
    writeln!(out, "::{level} {place},title=fatlint {title}::{}", data(message))
}

fn outer_file(path: &str) -> String {
    format!("file={}", property(path.split('!').next().unwrap_or(path)))
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(&text::printable(text)).replace(':', "%3A").replace(',', "%2C")
}
