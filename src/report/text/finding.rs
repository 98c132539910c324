//! One finding, or one table for many that are alike.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;

use super::Verbosity;
use crate::gpu::{self, Target};
use crate::name::{self, Abi, Contrast};
use crate::report::style::{ACCENT, BOLD, ERROR, NAME_WIDTH, PLAIN, Page, WARNING};
use crate::rules::{Advice, Finding, Rule, Severity, Symbol, Topic};
use crate::text::{self, counted};

pub const SYMBOLS_SHOWN: usize = 5;
const ROWS_SHOWN: usize = 12;
const TARGETS_SHOWN: usize = 12;
const MODULES_NUMBERED: usize = 4;
/// The most characters that a template takes in a table, and a label before a name.
const TEMPLATE_WIDTH: usize = 60;
const LABEL_WIDTH: usize = 24;

pub fn color(severity: Severity) -> Style {
    if severity == Severity::Error { ERROR } else { WARNING }
}

fn heading(page: &mut Page, finding: &Finding, message: &str, modules: &[usize]) {
    page.gap();
    let label = format!("{}[{}]", finding.severity.name(), finding.rule);
    page.styled(&[(color(finding.severity), &label), (BOLD, ": "), (BOLD, message)]);
    let numbers: Vec<String> = modules.iter().take(MODULES_NUMBERED).map(usize::to_string).collect();
    let modules = match modules.len() {
        0 => String::new(),
        1 => format!(", module {}", numbers[0]),
        2..=MODULES_NUMBERED => format!(", modules {}", text::all_listed(&numbers)),
        many => format!(", {}", counted(many, "module")),
    };
    let package = finding.package.as_ref().filter(|_| finding.outer_path == finding.path);
    let package = package.map_or_else(String::new, |package| format!(" ({package})"));
    page.styled(&[(ACCENT, "  --> "), (PLAIN, &finding.path), (PLAIN, &modules), (PLAIN, &package)]);
}

/// `said` holds the advice that this file's earlier findings of the same rule have given.
pub fn finding<'f>(
    page: &mut Page,
    finding: &'f Finding,
    verbosity: Verbosity,
    said: &mut BTreeSet<&'f Advice>,
) {
    heading(page, finding, &finding.message, &finding.modules);
    body(page, finding, verbosity, said);
}

fn body<'f>(page: &mut Page, finding: &'f Finding, verbosity: Verbosity, said: &mut BTreeSet<&'f Advice>) {
    if finding.targets.iter().any(|target| !finding.message.contains(target.as_str()))
        && !matches!(finding.rule, Rule::UnevenTargets | Rule::MissingTarget)
    {
        note(page, Some("targets"), &gpu::listed(&finding.targets, verbosity.most(TARGETS_SHOWN)));
    }
    let shown = finding.symbols.len().min(verbosity.most(SYMBOLS_SHOWN));
    let (symbols, width) = (&finding.symbols[..shown], verbosity.most(NAME_WIDTH));
    let names: Vec<String> = symbols.iter().map(|one| name::readable(&one.name)).collect();
    for (one, short_name) in symbols.iter().zip(name::shorten_apart(&names, width)) {
        symbol(page, one, &short_name, color(finding.severity), width);
    }
    if shown < finding.symbols.len() {
        page.line(&format!(
            "   and {} more like these (-v shows all)",
            text::grouped(finding.symbols.len() - shown)
        ));
    }
    for one in &finding.advice {
        if said.insert(one) || one.topic < Topic::Fix {
            note(page, one.topic.label(), &one.text);
        }
    }
}

pub fn note(page: &mut Page, label: Option<&str>, note: &str) {
    match label {
        Some(label) => page.styled(&[(PLAIN, "   "), (BOLD, label), (PLAIN, ": "), (PLAIN, note)]),
        None => page.line(&format!("   {note}")),
    }
}

fn symbol(page: &mut Page, symbol: &Symbol, short_name: &str, color: Style, width: usize) {
    let device = match &symbol.device_targets[..] {
        [only] if symbol.device_name.is_some() => only.as_str(),
        _ => "device",
    };
    let longest_other = if symbol.host_symbol.is_some() { "symbol" } else { "host" };
    let labels = device.len().clamp(longest_other.len(), LABEL_WIDTH);
    let row = |page: &mut Page, label: &str, text: &str| {
        page.styled(&[(ACCENT, &format!("   {label:labels$}  ")), (PLAIN, text)])
    };
    let short = |name: &str| name::shorten(&name::readable(name), width);
    let mut pointer = String::new();
    match &symbol.device_name {
        Some(twin) => {
            let Contrast { texts, spans } = Contrast::of(&symbol.name, twin);
            let [(host, _), (twin_text, column)] =
                [0, 1].map(|side| name::shorten_around(&texts[side], spans[side].clone(), width));
            row(page, "host", &host);
            row(page, device, &twin_text);
            if Abi::of(&symbol.name) == Abi::of(twin) {
                let before: String = twin_text.chars().take(column).collect();
                pointer = " ".repeat(text::printable(&before).chars().count()) + "^ ";
            } else {
                row(page, "both", &short(twin));
            }
        }
        None => row(page, "host", short_name),
    }
    if let Some(detail) = &symbol.detail {
        page.styled(&[(PLAIN, &format!("   {:labels$}  ", "")), (color, &pointer), (color, detail)]);
    }
    if let Some(own) = symbol.host_symbol.as_deref().map(short).filter(|own| *own != short(&symbol.name)) {
        row(page, "symbol", &own);
    }
    if let Some(location) = &symbol.location {
        row(page, "at", &format!("{}:{}", location.file, location.line));
    }
    for sibling in &symbol.siblings {
        row(page, "also", &format!("{} resolves, but may run another lambda's code", short(sibling)));
    }
}

/// Thousands of kernels that are each on some GPUs only are a design, and get one table.
pub fn condensed(page: &mut Page, run: &[&Finding]) {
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
        "{} {} built for some targets only ({})",
        counted(total, "kernel"),
        text::agreeing(total, "is", "are"),
        counted(run.len(), run[0].severity.name())
    );
    heading(page, run[0], &message, &Vec::from_iter(modules));
    let mut table = vec![["kernels", "name", "missing on"].map(String::from).to_vec()];
    for (template, row) in rows.iter().take(ROWS_SHOWN) {
        let all = Target::sorted(row.sets.iter().copied().flatten());
        let lacking = match row.sets.len() {
            1 => gpu::briefly_listed(&all),
            sets => format!("{sets} different sets, out of {}", gpu::listed(&all, 3)),
        };
        table.push(vec![
            text::grouped(row.names.len()),
            name::shorten_front(template, TEMPLATE_WIDTH),
            lacking,
        ]);
    }
    page.table("   ", &table);
    if rows.len() > ROWS_SHOWN {
        page.line(&format!("   and {}", counted(rows.len() - ROWS_SHOWN, "more name")));
    }
    note(
        page,
        Topic::AtRunTime.label(),
        "nothing, unless the host launches one on a GPU that lacks it. Libraries that tune for each GPU do this on purpose",
    );
    note(page, Some("next"), "-v lists them, and --gpu narrows them to the GPUs that you care for");
}

/// A finding without colour, for the formats that carry it as a message.
pub fn plain(one: &Finding) -> String {
    let mut page = Page::default();
    body(&mut page, one, Verbosity::Normal, &mut BTreeSet::new());
    let mut message = text::printable(&format!("{}: {}", one.path, one.message)).into_owned();
    for line in page.text.lines() {
        message.extend(["\n", line.strip_prefix("   ").unwrap_or(line)]);
    }
    message
}
