//! Annotations for GitHub Actions, as workflow commands.
//!
//! GitHub shows ten annotations of each level for a step and drops the rest unseen. So the worst
//! come first, and where there are too many the tenth counts what is left.

use std::cmp::Reverse;
use std::io::{self, Write};

use indexmap::IndexMap;

use super::{FileReport, Report, text as human};
use crate::rules::{Finding, Severity};
use crate::text;

const MOST_OF_A_LEVEL: usize = 10;

enum Annotation<'r> {
    Finding(&'r Finding),
    Unchecked(Remark<'r>),
    Note(Remark<'r>),
    UnusedAllowance(&'r str),
}

struct Remark<'r> {
    file: &'r FileReport,
    text: &'r str,
}

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let remarks = |texts: fn(&FileReport) -> &[String]| {
        report.files.iter().flat_map(move |file| texts(file).iter().map(move |text| Remark { file, text }))
    };
    let errors = worst_first(report, Severity::Error)
        .chain(remarks(|file| &file.unchecked).map(Annotation::Unchecked));
    let unused = report.unused_allowances.iter().map(|allowance| Annotation::UnusedAllowance(allowance));
    write_level(out, "error", errors.collect())?;
    write_level(out, "warning", worst_first(report, Severity::Warning).chain(unused).collect())?;
    write_level(out, "notice", remarks(|file| &file.notes).map(Annotation::Note).collect())
}

/// Real errors come before denied warnings, and within each those that affect more names.
fn worst_first(report: &Report, severity: Severity) -> impl Iterator<Item = Annotation<'_>> {
    let mut findings: Vec<&Finding> =
        report.findings.iter().filter(|finding| finding.severity == severity).collect();
    findings.sort_by_key(|finding| (finding.rule.default_severity(), Reverse(finding.symbols.len())));
    findings.into_iter().map(Annotation::Finding)
}

fn write_level(out: &mut dyn Write, level: &str, annotations: Vec<Annotation>) -> io::Result<()> {
    let (shown, rest) = take_turns(annotations);
    for annotation in &shown {
        let title = annotation.title();
        writeln!(
            out,
            "::{level} {}title=fatlint {title}::{}",
            annotation.place(),
            data(&annotation.message())
        )?;
    }
    if !rest.is_empty() {
        let mut counts = IndexMap::<&str, usize>::new();
        for annotation in &rest {
            *counts.entry(annotation.title()).or_default() += 1;
        }
        let each: Vec<String> =
            counts.iter().map(|(title, count)| format!("{} {title}", text::grouped(*count))).collect();
        let (total, each) = (text::grouped(rest.len()), text::all_listed(&each));
        writeln!(out, "::{level} title=fatlint::{total} more: {each}. --format sarif or json gives all.")?;
    }
    Ok(())
}

/// Divides them into those to show and those to count. Each title gets a turn before any gets a
/// second, so that one rule's many findings do not hide another's only one.
fn take_turns(annotations: Vec<Annotation>) -> (Vec<Annotation>, Vec<Annotation>) {
    let mut turns = foldhash::HashMap::<&str, usize>::default();
    let mut numbered = Vec::new();
    for annotation in annotations {
        let turn = turns.entry(annotation.title()).or_default();
        *turn += 1;
        numbered.push((*turn, annotation));
    }
    numbered.sort_by_key(|(turn, _)| *turn);
    let mut shown: Vec<Annotation> = numbered.into_iter().map(|(_, annotation)| annotation).collect();
    let rest = if shown.len() > MOST_OF_A_LEVEL { shown.split_off(MOST_OF_A_LEVEL - 1) } else { Vec::new() };
    (shown, rest)
}

impl Annotation<'_> {
    fn title(&self) -> &'static str {
        match self {
            Self::Finding(finding) => finding.rule.name(),
            Self::Unchecked(_) => "unchecked",
            Self::Note(_) => "note",
            Self::UnusedAllowance(_) => "unused allowance",
        }
    }

    /// The command's leading properties, each with a comma after it.
    fn place(&self) -> String {
        match self {
            Self::Finding(finding) => match finding.location() {
                Some(source) => format!("file={},line={},", file(&source.file), source.line),
                None => format!("file={},", file(&finding.outer_path)),
            },
            Self::Unchecked(remark) | Self::Note(remark) => {
                format!("file={},", file(&remark.file.outer_path))
            }
            Self::UnusedAllowance(_) => String::new(),
        }
    }

    fn message(&self) -> String {
        match self {
            Self::Finding(finding) => human::plain(finding),
            Self::Unchecked(remark) | Self::Note(remark) => {
                text::printable(&format!("{}: {}", remark.file.path, remark.text)).into()
            }
            Self::UnusedAllowance(allowance) => format!("{} matches nothing", text::printable(allowance)),
        }
    }
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A")
}

/// A path as a property. GitHub matches it against the repository's, which have `/` on Windows too.
fn file(path: &str) -> String {
    data(&text::printable(&path.replace(std::path::MAIN_SEPARATOR, "/")))
        .replace(':', "%3A")
        .replace(',', "%2C")
}
