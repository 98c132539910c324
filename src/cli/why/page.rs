//! The answer as text: one cause in full, a line for each of the next, and what the answer rests on.

use std::collections::BTreeSet;

use crate::gpu;
use crate::report::style::{ACCENT, BOLD, ERROR, GOOD, NAME_WIDTH, PLAIN, Page, WARNING};
use crate::report::text::{self as human, Verbosity};
use crate::rules::Rule;
use crate::why::{Answer, Certainty, Lead, SoughtName, Source};
use crate::{name, text};

const LINES_SHOWN: usize = 5;
/// Beside a cause, names only bear it out.
const NAMES_SHOWN_WITH_A_CAUSE: usize = 2;
const FILES_SHOWN: usize = 12;
const TARGETS_SHOWN: usize = 8;

pub fn write(page: &mut Page, answer: &Answer, verbosity: Verbosity) {
    let is_settled = answer.causes.first().is_some_and(|lead| lead.certainty == Certainty::Certain);
    let asks_for_gpu = answer.needs_gpu && !is_settled && !answer.files.is_empty();
    // For such a message, the GPU is more likely the answer than any lead that does without it.
    let asks_first = asks_for_gpu && !answer.symptoms.is_empty() && answer.names.is_empty();
    let others = answer.other_causes.filter(|_| !is_settled && !asks_first);
    if asks_first {
        page.styled(&[
            (WARNING, "The usual cause is a GPU without code"),
            (PLAIN, ", and the text does not say which GPU it was: name the GPU with --gpu."),
        ]);
    } else if let Some(others) = others.filter(|_| !answer.causes.is_empty()) {
        page.line(&format!("Nothing in the files is sure to be the cause. It can also be {others}."));
    }
    let in_full = verbosity.most(1).min(answer.causes.len());
    answer.causes[..in_full].iter().for_each(|lead| write_lead(page, lead, verbosity));
    write_other_leads(page, &answer.causes[in_full..]);
    write_names(page, answer, verbosity);
    let lists_targets = asks_first && answer.causes.is_empty();
    if lists_targets {
        write_targets(page, answer, verbosity);
    }
    human::unchecked(page, answer.unchecked.iter().map(|file| (&*file.path, &*file.gaps)), verbosity);
    if !lists_targets {
        page.gap();
        write_verdict(page, answer);
        write_rules(page, answer);
    }
    write_grounds(page, answer);
    if asks_for_gpu && !asks_first {
        page.line(
            "A GPU without code would explain it too, and the text names none: name the GPU with --gpu.",
        );
    } else if let Some(others) = others.filter(|_| answer.causes.is_empty()) {
        page.line(&format!("That leaves {others}."));
    }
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

/// One line stands for all the leads of a rule in a file.
fn write_other_leads(page: &mut Page, leads: &[Lead]) {
    if leads.is_empty() {
        return;
    }
    let mut seen = BTreeSet::new();
    let distinct = leads.iter().filter(|lead| lead.rule.is_none() || seen.insert((&lead.path, lead.rule)));
    let shown: Vec<&Lead> = distinct.take(LINES_SHOWN).collect();
    page.gap();
    page.line("It could also be (-v shows these in full):");
    for lead in &shown {
        let rule = lead.rule.map_or_else(String::new, |rule| format!("[{rule}] "));
        page.styled(&[
            (ACCENT, &format!("  {rule}")),
            (PLAIN, &format!("{}: {}", place(lead), lead.message)),
        ]);
    }
    if leads.len() > shown.len() {
        page.line(&format!("  and {} more", text::grouped(leads.len() - shown.len())));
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
                page.styled(&[(ACCENT, label), (PLAIN, &gpu::all_listed(targets))]);
            }
        }
    }
    if sought.sightings.len() > most {
        page.line(&format!("and {} more (-v shows all)", text::grouped(sought.sightings.len() - most)));
    }
}

fn write_names(page: &mut Page, answer: &Answer, verbosity: Verbosity) {
    let most = verbosity.most(if answer.causes.is_empty() { LINES_SHOWN } else { NAMES_SHOWN_WITH_A_CAUSE });
    let adds_something = |name: &&SoughtName| {
        let is_lacking = name.sightings.iter().any(|sighting| !sighting.missing_on.is_empty());
        answer.causes.is_empty() || (name.found && (is_lacking || verbosity == Verbosity::Verbose))
    };
    let names: Vec<&SoughtName> = answer.names.iter().filter(adds_something).collect();
    names.iter().take(most).for_each(|name| write_sightings(page, name, most, verbosity));
    if names.len() > most {
        page.line(&format!("and {} (-v shows all)", text::counted(names.len() - most, "more name")));
    }
}

/// The files with the most kernels come first.
fn write_targets(page: &mut Page, answer: &Answer, verbosity: Verbosity) {
    let mut files = Vec::from_iter(&answer.files);
    files.sort_by_key(|file| std::cmp::Reverse(file.kernels));
    let most = verbosity.most(FILES_SHOWN);
    page.gap();
    for file in files.iter().take(most) {
        let targets = gpu::listed(&file.targets, verbosity.most(TARGETS_SHOWN));
        page.line(&format!("{}: built for {targets}", file.path));
    }
    if files.len() > most {
        let rest = text::counted(files.len() - most, "more file");
        page.line(&format!("and {rest} (-v shows all; `fatlint support` has a line for each package)"));
    }
}

fn write_verdict(page: &mut Page, answer: &Answer) {
    let searched = text::counted(answer.files.len(), "file") + " with GPU code";
    if answer.symptoms.is_empty() && answer.names.is_empty() {
        page.line("The text holds no HIP or CUDA error that fatlint knows, and no kernel name, so every rule was applied.");
    }
    if !answer.causes.is_empty() {
        let count = text::counted(answer.causes.len(), "thing");
        let scope =
            if answer.files.is_empty() { String::new() } else { format!(", in a search of {searched}") };
        page.line(&format!("Found {count} that can explain it{scope}."));
    } else if !answer.unchecked.is_empty() {
        page.styled(&[(WARNING, "Found no cause"), (PLAIN, ", but not everything could be read.")]);
    } else if answer.names.iter().any(|name| name.found) {
        let scope = if answer.gpus.is_empty() { " on the targets above." } else { " on that GPU." };
        page.styled(&[(GOOD, "The name is fine"), (PLAIN, scope)]);
    } else if !answer.names.is_empty() {
        page.styled(&[(WARNING, "No file has this name"), (PLAIN, &format!(", in a search of {searched}."))]);
    } else {
        page.styled(&[(GOOD, "Found no fault"), (PLAIN, &format!(" that explains it in {searched}."))]);
    }
}

fn write_rules(page: &mut Page, answer: &Answer) {
    let listed = |rules: &[Rule]| text::all_listed(&Vec::from_iter(rules.iter().map(|rule| rule.name())));
    let is_asked = answer.names.is_empty() && (answer.causes.is_empty() || answer.symptoms.is_empty());
    if is_asked && !answer.ruled_out.is_empty() && !answer.files.is_empty() && answer.unchecked.is_empty() {
        page.line(&format!("Ruled out: {}.", listed(&answer.ruled_out)));
    }
    if !answer.not_ruled_out.is_empty() {
        page.line(&format!(
            "Not ruled out, since `fatlint check` warns of them: {}.",
            listed(&answer.not_ruled_out)
        ));
    }
}

/// The GPU and driver that the user did not type.
fn write_grounds(page: &mut Page, answer: &Answer) {
    for (source, origin) in
        [(Source::Text, "from the text"), (Source::Machine, "from this machine, since the text names no GPU")]
    {
        let gpus = (answer.gpus_from == Some(source)).then(|| text::all_listed(&answer.gpus));
        let driver = answer.cuda.filter(|_| answer.cuda_from == Some(source));
        let grounds: Vec<String> =
            gpus.into_iter().chain(driver.map(|driver| format!("a CUDA {driver} driver"))).collect();
        if !grounds.is_empty() {
            page.line(&format!("Judged for {}, {origin}.", grounds.join(" and ")));
        }
    }
}
