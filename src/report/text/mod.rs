//! The report for people. No run prints more than a person will read: what is left out is counted,
//! so that the closing counts are the sum of what is shown.

mod finding;

use std::collections::{BTreeMap, BTreeSet};

use super::style::{ACCENT, BOLD, ERROR, GOOD, PLAIN, Page, WARNING};
use super::{FileReport, Report};
use crate::gap::Gap;
use crate::gpu::{self, Target};
use crate::rules::{Finding, PackageName, Rule, Severity};
use crate::text::{self, counted};
use finding::{SYMBOLS_SHOWN, color, condensed};
pub use finding::{finding, note, plain};

/// Of one rule and severity.
const FINDINGS_SHOWN: usize = 5;
const LINES_SHOWN: usize = 5;
const PACKAGES_SHOWN: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    /// Errors and what is unchecked.
    Quiet,
    Normal,
    /// Every finding and every name, whole.
    Verbose,
}

impl Verbosity {
    /// How many items of a list to show.
    pub fn most(self, usual: usize) -> usize {
        if self == Self::Verbose { usize::MAX } else { usual }
    }
}

pub fn write(page: &mut Page, report: &Report, verbosity: Verbosity) {
    let with_code = report.files.iter().filter(|file| file.has_gpu_code());
    let packages: BTreeSet<&PackageName> = with_code.filter_map(|file| file.package.as_ref()).collect();
    let takes_a_line = |finding: &&Finding| {
        finding.severity == Severity::Warning
            && finding.package.is_some()
            && packages.len() > 1
            && verbosity != Verbosity::Verbose
    };
    let wanted = report
        .findings
        .iter()
        .filter(|finding| verbosity != Verbosity::Quiet || finding.severity == Severity::Error);
    let (brief, full): (Vec<&Finding>, Vec<&Finding>) = wanted.partition(takes_a_line);
    findings(page, &full, verbosity);
    warnings_by_package(page, &brief);
    unchecked(page, report.files.iter().map(|file| (&*file.path, &*file.gaps)), verbosity);
    if verbosity != Verbosity::Quiet {
        page.gap();
        notes(page, report, verbosity);
        summary(page, report, verbosity);
    }
}

/// Past a few findings of one rule the rest is counted. Each package's first is shown all the same.
fn findings(page: &mut Page, findings: &[&Finding], verbosity: Verbosity) {
    let together = |one: &&Finding, other: &&Finding| {
        (&one.path, one.rule, one.severity) == (&other.path, other.rule, other.severity)
    };
    let mut shown: BTreeMap<(Severity, Rule), usize> = BTreeMap::new();
    let mut packages_shown = BTreeSet::new();
    let mut left_out: BTreeMap<(Severity, Rule), Vec<&Finding>> = BTreeMap::new();
    for run in findings.chunk_by(together) {
        let key = (run[0].severity, run[0].rule);
        let is_many = run.len() > 2 || run.iter().any(|one| one.symbols.len() > SYMBOLS_SHOWN);
        let as_table = run[0].rule == Rule::PartialKernel && is_many && verbosity != Verbosity::Verbose;
        let mut said = BTreeSet::new();
        for batch in run.chunks(if as_table { run.len() } else { 1 }) {
            let count = shown.entry(key).or_default();
            let is_news = packages_shown.insert((key, &batch[0].package)) && *count < 2 * FINDINGS_SHOWN;
            if *count >= verbosity.most(FINDINGS_SHOWN) && !is_news {
                left_out.entry(key).or_default().extend(batch);
                continue;
            }
            *count += 1;
            if as_table { condensed(page, batch) } else { finding(page, batch[0], verbosity, &mut said) }
        }
    }
    if !left_out.is_empty() {
        page.gap();
    }
    for ((severity, rule), rest) in left_out {
        let files: BTreeSet<&str> = rest.iter().map(|finding| finding.path.as_str()).collect();
        let place = match Vec::from_iter(files)[..] {
            [only] => only.to_owned(),
            ref several => counted(several.len(), "file"),
        };
        let label = format!("{}[{rule}]", severity.name());
        page.styled(&[
            (color(severity), &label),
            (PLAIN, &format!(": {} more, in {place} (-v shows all)", text::grouped(rest.len()))),
        ]);
    }
}

fn warnings_by_package(page: &mut Page, warnings: &[&Finding]) {
    let mut packages: BTreeMap<&PackageName, BTreeMap<Rule, usize>> = BTreeMap::new();
    for (warning, package) in warnings.iter().filter_map(|warning| Some((warning, warning.package.as_ref()?)))
    {
        *packages.entry(package).or_default().entry(warning.rule).or_default() += 1;
    }
    if packages.is_empty() {
        return;
    }
    page.gap();
    for (package, rules) in packages.iter().take(PACKAGES_SHOWN) {
        let counts: Vec<String> =
            rules.iter().map(|(rule, count)| format!("{} {rule}", text::grouped(*count))).collect();
        page.styled(&[
            (WARNING, "warnings"),
            (BOLD, &format!(" in {package}: ")),
            (PLAIN, &counts.join(", ")),
        ]);
    }
    let rest: usize = packages.values().skip(PACKAGES_SHOWN).flat_map(BTreeMap::values).sum();
    if rest > 0 {
        page.line(&format!(
            "and {} in {}",
            counted(rest, "warning"),
            counted(packages.len() - PACKAGES_SHOWN, "more package")
        ));
    }
    page.line("-v shows these warnings in full.");
}

/// Each file's gaps, and then what can be done about them.
pub fn unchecked<'f>(
    page: &mut Page,
    files: impl Iterator<Item = (&'f str, &'f [Gap])>,
    verbosity: Verbosity,
) {
    let files: Vec<(&str, &[Gap])> = files.filter(|(_, gaps)| !gaps.is_empty()).collect();
    if files.is_empty() {
        return;
    }
    page.gap();
    let most_files = verbosity.most(2 * LINES_SHOWN);
    for (path, gaps) in files.iter().take(most_files) {
        let most = verbosity.most(if files.len() > 2 { 2 } else { LINES_SHOWN });
        for gap in gaps.iter().take(most) {
            page.styled(&[(ERROR, "unchecked"), (BOLD, &format!(": {path}: ")), (PLAIN, &gap.to_string())]);
        }
        if gaps.len() > most {
            page.line(&format!("   and {} more", text::grouped(gaps.len() - most)));
        }
    }
    if files.len() > most_files {
        page.line(&format!("and {} (-v shows all)", counted(files.len() - most_files, "more file")));
    }
    let kinds: BTreeSet<_> = files.iter().flat_map(|(_, gaps)| gaps.iter().map(|gap| gap.kind)).collect();
    kinds.into_iter().filter_map(|kind| kind.remedy()).for_each(|remedy| note(page, Some("next"), remedy));
}

fn notes(page: &mut Page, report: &Report, verbosity: Verbosity) {
    let all: Vec<(&FileReport, &String)> =
        report.files.iter().flat_map(|file| file.notes.iter().map(move |note| (file, note))).collect();
    let most = verbosity.most(LINES_SHOWN);
    for (file, note) in all.iter().take(most) {
        page.styled(&[(ACCENT, "note"), (PLAIN, &format!(": {}: {note}", file.path))]);
    }
    if all.len() > most {
        page.line(&format!("and {} (-v shows all)", counted(all.len() - most, "more note")));
    }
    let (unused, most) = (&report.unused_allowances, verbosity.most(2 * LINES_SHOWN));
    for allowance in unused.iter().take(most) {
        page.styled(&[(WARNING, "unused allowance"), (PLAIN, &format!(": {allowance} matches nothing"))]);
    }
    if unused.len() > most {
        page.line(&format!("and {} (-v shows all)", counted(unused.len() - most, "more unused allowance")));
    }
}

fn summary(page: &mut Page, report: &Report, verbosity: Verbosity) {
    what_was_read(page, report, verbosity);
    let (errors, warnings) = (report.count(Severity::Error), report.count(Severity::Warning));
    let incomplete = report.files.iter().filter(|file| !file.gaps.is_empty()).count();
    let counts = [
        (errors, counted(errors, "error")),
        (warnings, counted(warnings, "warning")),
        (incomplete, format!("{} not fully checked", counted(incomplete, "file"))),
    ];
    let counts: Vec<String> =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(_, words)| words).collect();
    let verdict = if counts.is_empty() { "No faults found".into() } else { counts.join(", ") };
    let set_aside =
        [(report.allowed, "allowed"), (report.baselined, "in the baseline"), (report.excluded, "excluded")];
    let set_aside = set_aside.iter().filter(|(count, _)| *count > 0);
    let set_aside: String =
        set_aside.map(|(count, how)| format!("; {} {how}", text::grouped(*count))).collect();
    let style = match (report.exit_code(), warnings) {
        (0, 0) => GOOD,
        (0, _) => WARNING,
        _ => ERROR,
    };
    let worst = report.findings.iter().min_by_key(|finding| finding.severity);
    let more = worst.map(|finding| format!(" `fatlint explain {}` says more.", finding.rule));
    page.styled(&[(style, &verdict), (PLAIN, &set_aside), (PLAIN, "."), (PLAIN, &more.unwrap_or_default())]);
}

fn what_was_read(page: &mut Page, report: &Report, verbosity: Verbosity) {
    let total = |field: fn(&FileReport) -> usize| report.files.iter().map(field).sum::<usize>();
    let with_code = total(|file| usize::from(file.has_gpu_code()));
    if with_code > 0 {
        let targets = Target::sorted(report.files.iter().flat_map(|file| &file.targets));
        let (kernels, sized) = (total(|file| file.kernels), total(|file| file.kernels_with_host_layout));
        let embedded = match total(|file| file.embedded) {
            0 => String::new(),
            images => format!(", and {}", counted(images, "embedded image")),
        };
        page.line(&format!(
            "Checked {}: {} and {} in {}{embedded}, against {}.",
            counted(with_code, "file"),
            counted(kernels, "kernel"),
            counted(total(|file| file.variables), "variable"),
            counted(total(|file| file.modules), "module"),
            if (1..=3).contains(&targets.len()) {
                gpu::all_listed(&targets)
            } else {
                counted(targets.len(), "target")
            },
        ));
        if sized > 0 || (kernels > 0 && verbosity == Verbosity::Verbose) {
            page.line(&format!(
                "The host's argument sizes were known from debug info for {} of {}.",
                text::grouped(sized),
                counted(kernels, "kernel")
            ));
        }
    }
    let sycl = total(|file| usize::from(file.sycl));
    if sycl > 0 {
        page.line(&format!(
            "{} {} SYCL code, which is not judged.",
            counted(sycl, "file"),
            text::agreeing(sycl, "has", "have")
        ));
    }
    match report.without_gpu_code {
        0 if report.files.is_empty() => page.line("Found no binaries."),
        0 => {}
        plain if with_code + sycl > 0 => page.line(&format!(
            "{} {} for the host alone.",
            counted(plain, "other binary"),
            text::agreeing(plain, "is", "are")
        )),
        plain => page.line(&format!(
            "{} {} no GPU code.",
            counted(plain, "binary"),
            text::agreeing(plain, "has", "have")
        )),
    }
}
