//! `fatlint diff`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use foldhash::HashMap;

use super::arguments::{self, Format, Reading};
use super::output::Terminal;
use super::progress;
use crate::diff::{Changes, Comparison};
use crate::gpu;
use crate::name;
use crate::report::style::{BOLD, ERROR, GOOD, NAME_WIDTH, PLAIN, Page};
use crate::text::{self, counted};

const FILES_SHOWN: usize = 10;
const PATHS_SHOWN: usize = 8;
const TEMPLATES_SHOWN: usize = 8;

/// Show the targets, kernels and variables that a release has lost or gained
#[derive(Args)]
#[command(after_help = "Examples:\n  fatlint diff kernels-1.0.whl kernels-1.1.whl\n\n\
    Exit status: 1 if a target is lost, or a kernel that is still registered is lost on a target.")]
pub struct Diff {
    /// The earlier binary, folder or package
    old: PathBuf,
    /// The later one
    new: PathBuf,
    /// Count only what these GPUs lose
    #[arg(long, value_name = "GPU")]
    gpu: Vec<String>,
    /// How to write the differences
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

impl Diff {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let mut options = self.reading.options()?;
        arguments::apply_gpus(&self.gpu, &mut options, false)?;
        let comparison = progress::during(terminal, &options, || crate::diff(&self.old, &self.new, &options));
        terminal
            .print_result(self.format, &comparison, |page| write(page, &comparison, terminal.is_verbose()))?;
        terminal.report_unchecked(&comparison.unchecked);
        Ok(comparison.exit_code())
    }
}

fn write(page: &mut Page, comparison: &Comparison, verbose: bool) {
    // The first file for which each text about names was written.
    let mut described: HashMap<String, &str> = HashMap::default();
    let mut changed: Vec<&Changes> = comparison.files.iter().filter(|changes| !changes.is_empty()).collect();
    let shown = if verbose { changed.len() } else { changed.len().min(FILES_SHOWN) };
    if shown < changed.len() {
        changed.sort_by_key(|changes| changes.targets_lost.is_empty() && changes.lost_on_targets.is_empty());
    }
    for changes in &changed[..shown] {
        page.gap();
        write_targets(page, changes);
        // The builds of one library for several toolkits tend to change alike.
        let mut names = page.fresh();
        write_names(&mut names, changes, verbose);
        match described.get(&names.text).filter(|_| names.text.lines().count() > 1) {
            Some(path) => page.line(&format!("  kernels and variables: as in {path}")),
            None => page.text.push_str(&names.text),
        }
        described.entry(names.text).or_insert(&changes.new);
    }
    page.gap();
    if shown < changed.len() {
        page.line(&format!("and {} (-v shows all)", counted(changed.len() - shown, "more changed file")));
    }
    for (label, files) in
        [("files removed", &comparison.files_removed), ("files added", &comparison.files_added)]
    {
        if !files.is_empty() {
            page.styled(&[
                (BOLD, label),
                (PLAIN, ": "),
                (PLAIN, &text::listed(files, if verbose { usize::MAX } else { PATHS_SHOWN })),
            ]);
        }
    }
    if !comparison.targets_lost_with_files.is_empty() {
        page.styled(&[
            (ERROR, "targets lost with them"),
            (PLAIN, ": "),
            (PLAIN, &gpu::all_listed(&comparison.targets_lost_with_files)),
        ]);
    }
    let changed = changed.len();
    let verdict = match (comparison.has_losses(), comparison.unchecked.is_empty()) {
        (true, true) => (ERROR, "Some GPUs have lost code."),
        (true, false) => (ERROR, "Some GPUs have lost code, or it is in what could not be read."),
        (false, true) => (GOOD, "No GPU has lost code."),
        (false, false) => (ERROR, "No GPU has lost code in what could be read."),
    };
    page.styled(&[
        (PLAIN, &format!("Compared {}; {changed} changed. ", counted(comparison.files.len(), "file"))),
        verdict,
    ]);
}

fn write_targets(page: &mut Page, changes: &Changes) {
    let title = if changes.old == changes.new {
        changes.new.clone()
    } else {
        format!("{} -> {}", changes.old, changes.new)
    };
    let growth = 100.0 * (changes.new_stored_bytes as f64 / changes.old_stored_bytes.max(1) as f64 - 1.0);
    let [old, new] = [changes.old_stored_bytes, changes.new_stored_bytes].map(text::byte_size);
    let inflated = match (changes.old_bytes, changes.new_bytes) {
        sizes if sizes == (changes.old_stored_bytes, changes.new_stored_bytes) => String::new(),
        (old, new) => format!("; inflated {} -> {}", text::byte_size(old), text::byte_size(new)),
    };
    page.styled(&[
        (BOLD, &title),
        (PLAIN, &format!("  (device code {old} -> {new}, {growth:+.0}%{inflated})")),
    ]);
    for (style, label, targets) in [
        (ERROR, "  targets lost", &changes.targets_lost),
        (PLAIN, "  targets dropped that no GPU in question needs", &changes.targets_replaced),
        (GOOD, "  targets gained", &changes.targets_gained),
    ] {
        if !targets.is_empty() {
            page.styled(&[(style, label), (PLAIN, ": "), (PLAIN, &gpu::all_listed(targets))]);
        }
    }
}

fn write_names(page: &mut Page, changes: &Changes, verbose: bool) {
    let mut lost: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for one in &changes.lost_on_targets {
        lost.entry(gpu::briefly_listed(&one.targets)).or_default().push(one.name.clone());
    }
    for (targets, names) in &lost {
        page.styled(&[
            (ERROR, &format!("  still registered, but lost on {targets}")),
            (PLAIN, &format!(": {}", counted(names.len(), "name"))),
        ]);
        by_template(page, &[(names, '-')], verbose);
    }
    for (noun, added, removed) in [
        ("kernels", &changes.kernels_added, &changes.kernels_removed),
        ("variables", &changes.variables_added, &changes.variables_removed),
    ] {
        if !added.is_empty() || !removed.is_empty() {
            page.line(&format!(
                "  {noun}: {} added, {} removed",
                text::grouped(added.len()),
                text::grouped(removed.len())
            ));
            by_template(page, &[(added, '+'), (removed, '-')], verbose);
        }
    }
}

fn by_template(page: &mut Page, lists: &[(&Vec<String>, char)], verbose: bool) {
    let mut templates: BTreeMap<String, Vec<(char, &str)>> = BTreeMap::new();
    for (names, sign) in lists {
        names.iter().for_each(|name| templates.entry(name::family(name)).or_default().push((*sign, name)));
    }
    let mut templates: Vec<(String, Vec<(char, &str)>)> = templates.into_iter().collect();
    templates.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
    let shown =
        if verbose || templates.len() <= TEMPLATES_SHOWN + 1 { templates.len() } else { TEMPLATES_SHOWN };
    for (template, names) in &templates[..shown] {
        let count =
            |(_, sign): &(&Vec<String>, char)| match names.iter().filter(|(own, _)| own == sign).count() {
                0 => format!("{:7}", ""),
                count => format!("{:>7}", format!("{sign}{}", text::grouped(count))),
            };
        page.line(&format!(
            "  {}  {}",
            lists.iter().map(count).collect::<String>(),
            name::shorten_front(template, NAME_WIDTH)
        ));
        if verbose {
            for (sign, name) in names {
                page.line(&format!("{sign:>20} {}", name::readable(name)));
            }
        }
    }
    if shown < templates.len() {
        page.line(&format!("    and {} (-v shows all)", counted(templates.len() - shown, "more template")));
    }
}
