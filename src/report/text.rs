//! The report for people.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;

use super::style::{ACCENT, BOLD, ERROR, GOOD, NAME_WIDTH, PLAIN, Page, WARNING};
use super::{FileReport, Report};
use crate::gpu::Target;
use crate::name::{self, Abi, Contrast};
use crate::rules::{Finding, Rule, Severity, Symbol};
use crate::text::{self, counted};

const SYMBOLS_SHOWN: usize = 5;
const ROWS_SHOWN: usize = 12;
const CAUSES_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    /// Errors and what is unchecked.
    Quiet,
    Normal,
    /// Every name, whole.
    Verbose,
}

pub fn write(page: &mut Page, report: &Report, verbosity: Verbosity) {
    findings(page, &report.findings, verbosity);
    report.files.iter().for_each(|file| unchecked(page, &file.path, &file.unchecked, verbosity));
    if verbosity != Verbosity::Quiet {
        page.gap();
        notes(page, report);
        summary(page, report);
    }
}

pub fn findings(page: &mut Page, findings: &[Finding], verbosity: Verbosity) {
    let together = |one: &Finding, other: &Finding| {
        (&one.path, one.rule, one.severity) == (&other.path, other.rule, other.severity)
    };
    for run in findings
        .chunk_by(together)
        .filter(|run| verbosity != Verbosity::Quiet || run[0].severity == Severity::Error)
    {
        let is_many = run.len() > 2 || run.iter().any(|one| one.symbols.len() > SYMBOLS_SHOWN);
        if run[0].rule == Rule::PartialKernel && is_many && verbosity != Verbosity::Verbose {
            condensed(page, run);
            continue;
        }
        let mut said = BTreeSet::new();
        run.iter().for_each(|one| finding(page, one, verbosity, &mut said));
    }
}

pub fn unchecked(page: &mut Page, path: &str, causes: &[String], verbosity: Verbosity) {
    let shown = if verbosity == Verbosity::Verbose { causes.len() } else { causes.len().min(CAUSES_SHOWN) };
    if shown > 0 {
        page.gap();
    }
    for cause in &causes[..shown] {
        page.styled(&[(ERROR, "unchecked"), (BOLD, &format!(": {path}: ")), (PLAIN, cause)]);
    }
    if shown < causes.len() {
        page.line(&format!("   and {} more", text::grouped(causes.len() - shown)));
    }
}

fn color(severity: Severity) -> Style {
    if severity == Severity::Error { ERROR } else { WARNING }
}

fn heading(page: &mut Page, finding: &Finding, message: &str, modules: &[usize]) {
    page.gap();
    let label = format!("{}[{}]", finding.severity.name(), finding.rule);
    page.styled(&[(color(finding.severity), &label), (BOLD, ": "), (BOLD, message)]);
    let numbers: Vec<String> = modules.iter().take(5).map(usize::to_string).collect();
    let modules = match modules.len() {
        0 => String::new(),
        1 => format!(", module {}", numbers[0]),
        2..=4 => format!(", modules {}", text::all_listed(&numbers)),
        many => format!(", {}", counted(many, "module")),
    };
    page.styled(&[(ACCENT, "  --> "), (PLAIN, &finding.path), (PLAIN, &modules)]);
}

/// `said` holds the advice that this file's earlier findings of the same rule have given.
fn finding<'f>(page: &mut Page, finding: &'f Finding, verbosity: Verbosity, said: &mut BTreeSet<&'f str>) {
    heading(page, finding, &finding.message, &finding.modules);
    let verbose = verbosity == Verbosity::Verbose;
    if finding.targets.iter().any(|target| !finding.message.contains(target.as_str()))
        && finding.rule != Rule::UnevenTargets
    {
        note(
            page,
            &format!("targets: {}", text::listed(&finding.targets, if verbose { usize::MAX } else { 12 })),
        );
    }
    let shown = if verbose { finding.symbols.len() } else { finding.symbols.len().min(SYMBOLS_SHOWN) };
    for one in &finding.symbols[..shown] {
        symbol(page, one, color(finding.severity), if verbose { usize::MAX } else { NAME_WIDTH });
    }
    if shown < finding.symbols.len() {
        page.line(&format!(
            "   and {} more like these (-v shows all)",
            text::grouped(finding.symbols.len() - shown)
        ));
    }
    for text in &finding.notes {
        if said.insert(text) || !text.starts_with("fix:") {
            note(page, text);
        }
    }
}

fn note(page: &mut Page, note: &str) {
    match note.split_once(": ") {
        Some((label, rest)) => page.styled(&[(PLAIN, "   "), (BOLD, label), (PLAIN, ": "), (PLAIN, rest)]),
        None => page.line(&format!("   {note}")),
    }
}

fn symbol(page: &mut Page, symbol: &Symbol, color: Style, width: usize) {
    let device = match &symbol.device_targets[..] {
        [only] if symbol.device_name.is_some() => only.as_str(),
        _ => "device",
    };
    let labels = device.len().clamp(if symbol.host_symbol.is_some() { 6 } else { 4 }, 24);
    let row = |page: &mut Page, label: &str, text: &str| {
        page.styled(&[(ACCENT, &format!("   {label:labels$}  ")), (PLAIN, text)])
    };
    let short = |name: &str| name::shorten(&name::readable(name), width);
    let mut pointer = String::new();
    match &symbol.device_name {
        Some(twin) => {
            let Contrast { texts, spans } = Contrast::of(&symbol.name, twin);
            let [host, twin_text] =
                [0, 1].map(|side| name::shorten_around(&texts[side], spans[side].clone(), width));
            row(page, "host", &host.0);
            row(page, device, &twin_text.0);
            if Abi::of(&symbol.name) == Abi::of(twin) {
                let before: String = twin_text.0.chars().take(twin_text.1).collect();
                pointer = " ".repeat(text::printable(&before).chars().count()) + "^ ";
            } else {
                row(page, "both", &short(twin));
            }
        }
        None => row(page, "host", &short(&symbol.name)),
    }
    if let Some(detail) = &symbol.detail {
        page.styled(&[(PLAIN, &" ".repeat(labels + 5)), (color, &pointer), (color, detail)]);
    }
    symbol.host_symbol.iter().for_each(|own| row(page, "symbol", &short(own)));
    symbol
        .location
        .iter()
        .for_each(|location| row(page, "at", &format!("{}:{}", location.file, location.line)));
    for sibling in &symbol.siblings {
        row(page, "also", &format!("{} resolves, but may run another lambda's code", short(sibling)));
    }
}

/// Thousands of kernels that are each on some GPUs only are a design, and get one table.
fn condensed(page: &mut Page, run: &[Finding]) {
    #[derive(Default)]
    struct Row<'f> {
        names: BTreeSet<&'f str>,
        sets: BTreeSet<&'f [Target]>,
    }
    let mut rows: BTreeMap<&str, Row> = BTreeMap::new();
    for finding in run {
        let row = rows.entry(&finding.template).or_default();
        row.names.extend(finding.symbols.iter().map(|symbol| symbol.name.as_str()));
        row.sets.insert(&finding.targets);
    }
    let mut rows: Vec<(&str, Row)> = rows.into_iter().collect();
    rows.sort_by_key(|(_, row)| std::cmp::Reverse(row.names.len()));
    let total = rows.iter().map(|(_, row)| row.names.len()).sum();
    let modules: BTreeSet<usize> = run.iter().flat_map(|finding| finding.modules.iter().copied()).collect();
    let message = format!(
        "{} {} built for some targets only",
        counted(total, "kernel"),
        text::agreeing(total, "is", "are")
    );
    heading(page, &run[0], &message, &Vec::from_iter(modules));
    let mut table = vec![["kernels", "name", "missing on"].map(String::from).to_vec()];
    for (template, row) in rows.iter().take(ROWS_SHOWN) {
        let all = Target::sorted(row.sets.iter().copied().flatten());
        let lacking = match row.sets.len() {
            1 => text::listed(&all, 4),
            sets => format!("{sets} different sets, out of {}", text::listed(&all, 3)),
        };
        table.push(vec![text::grouped(row.names.len()), name::shorten_front(template, 60), lacking]);
    }
    page.table("   ", &table);
    if rows.len() > ROWS_SHOWN {
        page.line(&format!("   and {}", counted(rows.len() - ROWS_SHOWN, "more name")));
    }
    note(
        page,
        "at run time: nothing, unless the host launches one on a GPU that lacks it. Libraries that tune for each GPU do this on purpose",
    );
    note(page, "next: -v lists them, and --gpu narrows them to the GPUs that you care for");
}

pub fn notes(page: &mut Page, report: &Report) {
    for file in &report.files {
        file.notes
            .iter()
            .for_each(|note| page.styled(&[(ACCENT, "note"), (PLAIN, &format!(": {}: {note}", file.path))]));
    }
    for allowance in &report.unused_allowances {
        page.styled(&[(WARNING, "unused allowance"), (PLAIN, &format!(": {allowance} matches nothing"))]);
    }
}

fn summary(page: &mut Page, report: &Report) {
    let total = |field: fn(&FileReport) -> usize| report.files.iter().map(field).sum::<usize>();
    let with_code = total(|file| usize::from(file.modules > 0));
    let mut sentences = Vec::new();
    if with_code > 0 {
        let targets = Target::sorted(report.files.iter().flat_map(|file| &file.targets));
        let (kernels, sized) = (total(|file| file.kernels), total(|file| file.kernels_with_host_layout));
        sentences.push(format!(
            "Checked {}: {} and {} in {}, against {}.",
            counted(with_code, "file"),
            counted(kernels, "kernel"),
            counted(total(|file| file.variables), "variable"),
            counted(total(|file| file.modules), "module"),
            if (1..=3).contains(&targets.len()) {
                text::all_listed(&targets)
            } else {
                counted(targets.len(), "target")
            },
        ));
        sentences.extend((kernels > 0).then(|| {
            format!(
                "The host's argument sizes were known from debug info for {} of {}.",
                text::grouped(sized),
                counted(kernels, "kernel")
            )
        }));
    }
    match report.without_gpu_code {
        0 if report.files.is_empty() => sentences.push("Found no binaries.".into()),
        0 => {}
        plain => sentences.push(format!(
            "{} {} no GPU code.",
            counted(plain, "binary"),
            text::agreeing(plain, "has", "have")
        )),
    }
    sentences.iter().for_each(|sentence| page.line(sentence));
    let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
    let incomplete = total(|file| usize::from(!file.unchecked.is_empty()));
    let counts = [
        (errors, counted(errors, "error")),
        (warnings, counted(warnings, "warning")),
        (incomplete, format!("{} not fully checked", counted(incomplete, "file"))),
    ];
    let counts: Vec<String> =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(_, words)| words).collect();
    let verdict = if counts.is_empty() { "No faults found".into() } else { counts.join(", ") };
    let accepted = [(report.allowed, "allowed"), (report.baselined, "in the baseline")];
    let accepted: String = accepted
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, how)| format!("; {} {how}", text::grouped(*count)))
        .collect();
    let style = [GOOD, WARNING, ERROR][if report.exit_code() > 0 { 2 } else { warnings.min(1) }];
    let more =
        report.findings.first().map(|finding| format!(" `fatlint explain {}` says more.", finding.rule));
    page.styled(&[(style, &verdict), (PLAIN, &accepted), (PLAIN, "."), (PLAIN, &more.unwrap_or_default())]);
}

/// A finding without colour, for the formats that carry it as a message.
pub fn plain(one: &Finding) -> String {
    let mut page = Page::default();
    finding(&mut page, one, Verbosity::Normal, &mut BTreeSet::new());
    let body = page.text.lines().skip(2).map(|line| line.strip_prefix("   ").unwrap_or(line));
    let lines: Vec<String> = [format!("{}: {}", one.path, one.message)]
        .iter()
        .map(|line| text::printable(line).into())
        .chain(body.map(String::from))
        .collect();
    lines.join("\n")
}
