//! `fatlint why`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::arguments::{Format, Platform, Reading};
use super::output::Terminal;
use super::{environment, progress};
use crate::gpu::Target;
use crate::report::json;
use crate::report::style::{ACCENT, BOLD, ERROR, GOOD, NAME_WIDTH, PLAIN, Page, WARNING};
use crate::report::text::{self as human, Verbosity};
use crate::scan::Input;
use crate::why::{self, Answer, Certainty, Clues, Lead, SoughtName};
use crate::{input, name, text};

const EXAMPLES: &str = "\
Examples:
  fatlint why \"no kernel image is available for execution on the device\"
  fatlint why \"Cannot find Symbol with name: _Z4foldILi64EEvPi\" .venv
  fatlint why 'fold<64>' build/
  python train.py 2>&1 | fatlint why - .venv
  fatlint why link.log build/*.o

Exit status: 1 if it found something that can explain the text, 0 if it did not.";

const LONGEST_LOG: u64 = 1 << 30;
const LINES_SHOWN: usize = 5;
const FILES_SHOWN: usize = 12;

/// Explain an error line, a log or a kernel's name: which package or file, and what to do
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Why {
    /// An error line; a name that is mangled, demangled or cut short; a log file, which may be
    /// compressed or a pipe; or - to read a log from standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Where to look: anything that `check` reads [default: the active virtualenv or conda environment]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to write the answer
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    platform: Platform,
    #[command(flatten)]
    reading: Reading,
}

impl Why {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let clues = self.clues()?;
        let paths = environment::paths_or_active(&self.paths)?;
        let mut options = self.reading.options()?;
        self.platform.apply(&mut options, false)?;
        options.cuda = options.cuda.or(clues.driver);
        let source = match (options.gpus.is_empty(), clues.gpus.is_empty()) {
            (false, _) => None,
            (true, false) => Some("from the text"),
            (true, true) => environment::take_this_machine(&mut options)?
                .then_some("from this machine, since the text names no GPU"),
        };
        let paths: Vec<&Path> = paths.iter().map(PathBuf::as_path).collect();
        let answer =
            progress::during(terminal, &options, || why::run(&clues, Input::Paths(&paths), &options));
        if self.format == Format::Json {
            terminal.write(|out| json::write(out, &answer))?;
        } else {
            let mut page = terminal.page();
            write(&mut page, &answer, source, terminal.verbosity);
            terminal.print(&page)?;
        }
        Ok(answer.exit_code())
    }

    fn clues(&self) -> Result<Clues> {
        let path = Path::new(&self.text);
        // A kernel may well have the name of the program that holds it, but not one with a dot or a slash.
        let is_a_file = self.text == "-"
            || (self.text.contains(['.', '/', '\\']) && path.exists())
            || is_a_plain_text_file(path);
        if !is_a_file {
            let clues = Clues::parse(&self.text);
            ensure!(
                !clues.symptoms.is_empty() || !looks_like_a_path(&self.text),
                "{}: there is no such log file",
                self.text
            );
            return Ok(clues);
        }
        let log = input::read_text_source(path, LONGEST_LOG)
            .with_context(|| format!("cannot read the log {}", self.text))?;
        ensure!(
            input::Format::of(&log).is_none(),
            "{} is a binary or a package; the error's text or log comes first",
            self.text
        );
        Ok(Clues::parse(&text::decode(&log)))
    }
}

fn is_a_plain_text_file(path: &Path) -> bool {
    input::map_file(path).is_ok_and(|contents| input::Format::of(&contents).is_none())
}

fn looks_like_a_path(text: &str) -> bool {
    let has_an_ending = [".log", ".txt", ".out", ".err", ".gz", ".xz", ".zst", ".bz2"]
        .iter()
        .any(|end| text.to_lowercase().ends_with(end));
    !text.contains(['\n', '<', '(']) && (has_an_ending || (text.contains(['/', '\\']) && !text.contains(' ')))
}

fn write(page: &mut Page, answer: &Answer, source: Option<&str>, verbosity: Verbosity) {
    let in_full =
        if verbosity == Verbosity::Verbose { answer.causes.len() } else { answer.causes.len().min(1) };
    answer.causes[..in_full].iter().for_each(|lead| write_lead(page, lead, verbosity));
    write_other_leads(page, &answer.causes[in_full..]);
    let most = verbosity.most(if answer.causes.is_empty() { LINES_SHOWN } else { 2 });
    let worth_telling = answer.names.iter().filter(|name| name.found || answer.causes.is_empty());
    let names: Vec<&SoughtName> = worth_telling.collect();
    names.iter().take(most).for_each(|name| write_sightings(page, name, most, verbosity));
    if names.len() > most {
        page.line(&format!("and {} (-v shows all)", text::counted(names.len() - most, "more name")));
    }
    human::unchecked(page, answer.unchecked.iter().map(|file| (&*file.path, &*file.gaps)), verbosity);
    page.gap();
    if let Some(source) = source {
        let driver = answer.cuda.map_or_else(String::new, |driver| format!(" and a CUDA {driver} driver"));
        page.line(&format!("Judged for {}{driver}, {source}.", text::all_listed(&answer.gpus)));
    }
    conclude(page, answer, verbosity);
}

fn place(lead: &Lead) -> String {
    match &lead.package {
        Some(package) => format!("{} ({package})", lead.path),
        None => lead.path.clone(),
    }
}

fn write_lead(page: &mut Page, lead: &Lead, verbosity: Verbosity) {
    let (style, heading) = match lead.certainty {
        Certainty::Certain => (ERROR, "Likely cause"),
        Certainty::Possible => (WARNING, "Possible cause"),
    };
    page.gap();
    let culprit = lead.package.as_ref().map_or_else(|| lead.path.clone(), ToString::to_string);
    page.styled(&[(style, heading), (BOLD, &format!(", in {culprit}:"))]);
    if let Some(finding) = &lead.finding {
        let mut part = page.fresh();
        let verbosity = if verbosity == Verbosity::Quiet { Verbosity::Normal } else { verbosity };
        human::finding(&mut part, finding, verbosity, &mut BTreeSet::new());
        return page.text.push_str(&part.text);
    }
    let label = lead.rule.map_or_else(|| "cause".into(), |rule| format!("cause[{rule}]"));
    page.styled(&[(style, &label), (BOLD, ": "), (BOLD, &lead.message)]);
    page.styled(&[(ACCENT, "  --> "), (PLAIN, &place(lead))]);
    lead.advice.iter().for_each(|advice| human::note(page, advice.topic.label(), &advice.text));
}

fn write_other_leads(page: &mut Page, leads: &[Lead]) {
    if leads.is_empty() {
        return;
    }
    page.gap();
    page.line("It could also be (-v shows these in full):");
    for lead in leads.iter().take(LINES_SHOWN) {
        let rule = lead.rule.map_or_else(String::new, |rule| format!("[{rule}] "));
        page.styled(&[
            (ACCENT, &format!("  {rule}")),
            (PLAIN, &format!("{}: {}", place(lead), lead.message)),
        ]);
    }
    if leads.len() > LINES_SHOWN {
        page.line(&format!("  and {} more", text::grouped(leads.len() - LINES_SHOWN)));
    }
}

fn write_sightings(page: &mut Page, sought: &SoughtName, most: usize, verbosity: Verbosity) {
    let short = |name: &str| name::shorten(&name::readable(name), verbosity.most(NAME_WIDTH));
    page.gap();
    if !sought.found {
        let others = if sought.sightings.is_empty() { "" } else { ", but these are like it:" };
        page.line(&format!("Nothing is named {}{others}", short(&sought.text)));
    }
    for sighting in sought.sightings.iter().take(most) {
        page.styled(&[(BOLD, &short(&sighting.name))]);
        let how = if sighting.registered { "  registered by  " } else { "  unregistered in " };
        page.styled(&[(ACCENT, how), (PLAIN, &format!("{}, module {}", sighting.path, sighting.module))]);
        for (label, targets) in
            [("  present on     ", &sighting.present_on), ("  missing on     ", &sighting.missing_on)]
        {
            if !targets.is_empty() {
                page.styled(&[(ACCENT, label), (PLAIN, &text::all_listed(targets))]);
            }
        }
    }
    if sought.sightings.len() > most {
        page.line(&format!("and {} more (-v shows all)", text::grouped(sought.sightings.len() - most)));
    }
}

fn conclude(page: &mut Page, answer: &Answer, verbosity: Verbosity) {
    const ASK: &str = "name the GPU with --gpu.";
    let searched = text::counted(answer.files.len(), "file") + " with GPU code";
    let is_unknown = answer.symptoms.is_empty() && answer.names.is_empty();
    let is_found = answer.names.iter().any(|name| name.found);
    if is_unknown {
        page.line("The text holds no HIP or CUDA error that fatlint knows, and no kernel name, so every rule was applied.");
    }
    if !answer.causes.is_empty() {
        let count = text::counted(answer.causes.len(), "thing");
        page.line(&format!("Found {count} that can explain it, in a search of {searched}."));
    } else if is_found {
        let scope = if answer.gpus.is_empty() { " on the targets above." } else { " on that GPU." };
        page.styled(&[(GOOD, "The name is fine"), (PLAIN, scope)]);
    } else if !answer.names.is_empty() {
        let rest = format!(
            ", in a search of {searched}. It may be in a library elsewhere, or compiled at run time."
        );
        page.styled(&[(WARNING, "No file has this name"), (PLAIN, &rest)]);
    } else if answer.needs_gpu && !is_unknown {
        let most = verbosity.most(FILES_SHOWN);
        for file in answer.files.iter().take(most) {
            page.line(&format!(
                "built for {}: {}",
                text::listed(&Target::by_age(file.targets.clone()), 8),
                file.path
            ));
        }
        if answer.files.len() > most {
            page.line(&format!(
                "and {} (-v shows all)",
                text::counted(answer.files.len() - most, "more file")
            ));
        }
    } else {
        page.styled(&[(GOOD, "Found no fault"), (PLAIN, &format!(" that explains it in {searched}."))]);
    }
    if (answer.causes.is_empty() || is_unknown)
        && !answer.ruled_out.is_empty()
        && !answer.files.is_empty()
        && answer.unchecked.is_empty()
        && answer.names.is_empty()
    {
        page.line(&format!(
            "Ruled out: {}.",
            text::all_listed(&Vec::from_iter(answer.ruled_out.iter().map(|rule| rule.name())))
        ));
    }
    let is_settled =
        answer.causes.first().is_some_and(|lead| lead.certainty == Certainty::Certain) && is_found;
    if answer.needs_gpu && !is_settled {
        page.line(&format!(
            "A GPU without code can fail in this way too, and the text does not say which GPU it was: {ASK}"
        ));
    }
}
