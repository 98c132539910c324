//! `fatlint why`.

pub mod clues;
mod sightings;

use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::arguments::{Platform, Reading, as_paths};
use super::output::Terminal;
use super::{TROUBLE, progress};
use crate::check::{self, Judged};
use crate::name::Likeness;
use crate::options::Options;
use crate::report::Report;
use crate::report::style::{ERROR, GOOD, PLAIN, Page, WARNING};
use crate::report::text::{self as human, Verbosity};
use crate::rules::{Observation, Rule, Severity};
use crate::scan::{self, Input, Scan, Scanned};
use crate::settings::Detail;
use crate::{input, text};
use clues::{Clues, MODULE_RULES};
use sightings::Sighting;

const EXAMPLES: &str = "\
Examples:
  fatlint why \"Cannot find Symbol with name: _Z4foldILi64EEvPi\" .venv
  fatlint why 'fold<64>' build/
  python train.py 2>&1 | fatlint why - .venv
  fatlint why \"invalid device function\" --gpu native /opt/app

Exit status: 1 if it found a fault that explains the text, 0 if it did not.";

const LONGEST_LOG: u64 = 1 << 30;

/// Explain an error line, a log or a kernel's name: which file, which GPUs, and why
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Why {
    /// An error line; a name that is mangled, demangled or cut short; a log file; or - to read a
    /// log from standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Where to look: anything that `check` reads, such as a whole virtual environment
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    platform: Platform,
    #[command(flatten)]
    reading: Reading,
}

impl Why {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let clues = Clues::parse(&self.text()?);
        let mut page = terminal.page();
        if clues.is_empty() {
            page.line("The text holds no HIP or CUDA error that fatlint knows, and no kernel name.");
            return terminal.print(&page).map(|()| 0);
        }
        let mut options = self.reading.options()?;
        (options.gpus, options.rocm) =
            (self.platform.gpus_or(clues.gpus.clone(), false)?, self.platform.rocm);
        let paths = as_paths(&self.paths);
        let input = Input::Paths(&paths);
        let examine = |scanned: &Scanned| examine(scanned, &clues, &options);
        let scan = progress::during(terminal, &options, || {
            scan::scan(input, &options.settings(Detail::Everything), examine)
        });
        let (report, sightings) = closest(scan, &clues, input, &options);
        sightings::write(&mut page, &clues.names, &sightings, terminal.is_verbose());
        human::findings(
            &mut page,
            &report.findings,
            if terminal.is_verbose() { Verbosity::Verbose } else { Verbosity::Normal },
        );
        report
            .files
            .iter()
            .for_each(|file| human::unchecked(&mut page, &file.path, &file.unchecked, terminal.verbosity));
        page.gap();
        conclude(&mut page, &report, &clues, &sightings, &options);
        terminal.print(&page)?;
        // An answer stands even if some other file could not be read; "nothing found" does not.
        Ok(if !report.findings.is_empty() {
            1
        } else if report.is_complete() {
            0
        } else {
            TROUBLE
        })
    }

    fn text(&self) -> Result<String> {
        let file = self.text.contains(['.', '/']).then(|| input::map_file(self.text.as_ref()).ok()).flatten();
        if let Some(log) =
            file.filter(|file| input::Format::of(file).is_none() && (file.len() as u64) < LONGEST_LOG)
        {
            return Ok(text::decode(&log).into());
        }
        if self.text != "-" {
            return Ok(self.text.clone());
        }
        let mut log = Vec::new();
        io::stdin().take(LONGEST_LOG).read_to_end(&mut log).context("cannot read standard input")?;
        ensure!((log.len() as u64) < LONGEST_LOG, "the log is over 1 GiB; pass its end, as from `tail`");
        Ok(text::decode(&log).into())
    }
}

/// Judges a file as far as it bears on the clues.
fn examine(scanned: &Scanned, clues: &Clues, options: &Options) -> (Judged, Vec<Sighting>) {
    let sightings = sightings::find(scanned, &clues.names);
    let sighted: Vec<&Sighting> =
        sightings.iter().filter(|sighting| sighting.likeness > Likeness::Relative).collect();
    if !clues.names.is_empty() && sighted.is_empty() && clues.suspects.is_empty() {
        return (Judged::unjudged(scanned, options), sightings);
    }
    let names: foldhash::HashSet<&str> = sighted.iter().map(|sighting| sighting.name.as_str()).collect();
    let modules: foldhash::HashSet<usize> = sighted.iter().map(|sighting| sighting.module).collect();
    let bears = |observation: &mut Observation| {
        let is_sighted = observation.symbol.as_ref().is_some_and(|symbol| {
            [&symbol.name]
                .into_iter()
                .chain(&symbol.device_name)
                .chain(&symbol.siblings)
                .any(|name| names.contains(name.as_str()))
        });
        let stops_its_module = MODULE_RULES.contains(&observation.rule)
            && modules.iter().any(|module| observation.concerns(*module));
        // Where a log names kernels, its other lines are their consequences.
        let suspected = (clues.names.is_empty() || MODULE_RULES.contains(&observation.rule))
            && observation.severity == Severity::Error
            && clues.suspects.contains(&observation.rule);
        is_sighted || stops_its_module || suspected
    };
    (check::judge(scanned, options, bears), sightings)
}

/// A name that fits one file whole is not explained by another file where it merely starts a name.
fn closest(
    scan: Scan<(Judged, Vec<Sighting>)>,
    clues: &Clues,
    input: Input,
    options: &Options,
) -> (Report, Vec<Sighting>) {
    let mut best = vec![Likeness::Relative; clues.names.len()];
    for sighting in scan.results.iter().flat_map(|(_, (_, sightings))| sightings) {
        best[sighting.pattern] = best[sighting.pattern].max(sighting.likeness);
    }
    let mut kept = Vec::new();
    let scan = scan.map(|(mut judged, mut sightings)| {
        sightings.retain(|sighting| sighting.likeness == best[sighting.pattern]);
        if sightings.is_empty() && clues.suspects.is_empty() {
            judged.findings.clear();
        }
        kept.extend(sightings);
        judged
    });
    let asks_for_code = clues.suspects.contains(&Rule::MissingTarget);
    (check::assemble(scan, input, options, |_, _| asks_for_code), kept)
}

fn conclude(page: &mut Page, report: &Report, clues: &Clues, sightings: &[Sighting], options: &Options) {
    let with_code: Vec<_> = report.files.iter().filter(|file| file.modules > 0).collect();
    let searched = text::counted(with_code.len(), "file") + " with GPU code";
    let is_found = sightings.iter().any(|sighting| sighting.likeness > Likeness::Relative);
    let may_lack_a_target =
        options.gpus.is_empty() && (is_found || clues.suspects.contains(&Rule::MissingTarget));
    let ask = "name the GPU with --gpu (on a machine with an AMD GPU, --gpu native does).";
    if !report.findings.is_empty() {
        let count = text::counted(report.findings.len(), "fault");
        page.styled(&[
            (ERROR, &format!("Found {count}")),
            (PLAIN, &format!(" that can explain it, in a search of {searched}.")),
        ]);
        if may_lack_a_target && clues.names.is_empty() {
            page.line(&format!(
                "The text does not say which GPU this was; to test for a missing target too, {ask}"
            ));
        }
        return;
    }
    if may_lack_a_target && clues.names.is_empty() {
        for file in with_code.iter().take(12) {
            page.line(&format!("built for {}: {}", text::listed(&file.targets, 8), file.path));
        }
        page.line(&format!("Most often this message means that there is no code for the GPU, and the text does not say which GPU it was: {ask}"));
    } else if is_found {
        page.styled(&[
            (GOOD, "The name is fine"),
            (PLAIN, if options.gpus.is_empty() { " on the targets above." } else { " on that GPU." }),
        ]);
        if may_lack_a_target {
            page.line(&format!("A GPU that is not among them fails in the same way: {ask}"));
        }
    } else if clues.names.is_empty() {
        page.styled(&[(GOOD, "Found no fault"), (PLAIN, &format!(" that explains it in {searched}."))]);
    } else {
        page.styled(&[
            (WARNING, "No file has this name"),
            (
                PLAIN,
                &format!(
                    ", in a search of {searched}. It may be in a library elsewhere, or compiled at run time."
                ),
            ),
        ]);
    }
    human::notes(page, report);
}
