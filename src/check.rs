//! The pipeline: input → inventory → observations → policy → findings.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::gap::Gap;
use crate::input::Origin;
use crate::inventory::{File, Inventory};
use crate::options::Options;
use crate::policy::Sieve;
use crate::report::{FileReport, Report};
use crate::rules::{self, Advice, Finding, Judged, Observation, PackageName, Severity, Topic};
use crate::scan::{Input, Scanned};
use crate::settings::{Detail, Settings};

/// A check, with the facts that it rests on.
pub struct Examined<T> {
    pub inventory: Inventory,
    pub report: Report,
    /// What the caller took from each of the inventory's files.
    pub extras: Vec<T>,
}

pub fn run(input: Input, options: &Options) -> Report {
    examine(input, options, &options.settings(Detail::Everything), |_, _| ()).report
}

/// `while_open` sees each file with GPU code, and may change what the rules observed in it.
pub fn examine<T: Send>(
    input: Input,
    options: &Options,
    settings: &Settings,
    while_open: impl Fn(&Scanned, &mut Vec<Observation>) -> T + Sync,
) -> Examined<T> {
    let (platform, sieve) = (options.platform(), Sieve::new(&options.policy));
    let (mut inventory, judged) = Inventory::take(input, settings, |scanned| {
        let Judged { mut observations, gaps } = rules::apply(scanned, &platform);
        let extra = while_open(scanned, &mut observations);
        sieve.apply(scanned.origin, &mut observations);
        rules::add_source_lines(scanned, &mut observations);
        (rules::group(scanned.origin, observations), gaps, extra)
    });
    let (mut findings, mut extras) = (Vec::new(), Vec::new());
    for (file, (found, gaps, extra)) in inventory.files.iter_mut().zip(judged) {
        findings.extend(found);
        file.gaps.extend(gaps);
        extras.push(extra);
    }

    let whole = rules::whole::apply(&inventory, &input.as_origin(), settings, &platform);
    add_gaps(&mut inventory, whole.gaps);
    for (origin, mut observations) in by_file(whole.observations) {
        sieve.apply(&origin, &mut observations);
        findings.extend(rules::group(&origin, observations));
    }
    findings.sort_by(|one, other| {
        (&one.path, one.severity, one.rule).cmp(&(&other.path, other.severity, other.rule))
    });
    name_packages(&inventory, &mut findings);

    let mut report = Report {
        files: file_reports(&inventory, whole.notes),
        findings,
        without_gpu_code: inventory.without_gpu_code.len(),
        excluded: inventory.excluded,
        ..Report::default()
    };
    sieve.account(&mut report);
    Examined { inventory, report, extras }
}

/// `gaps` come with the paths of their files, and may repeat.
fn add_gaps(inventory: &mut Inventory, gaps: Vec<(String, Gap)>) {
    let mut by_path: HashMap<String, Vec<Gap>> = HashMap::default();
    for (path, gap) in gaps {
        by_path.entry(path).or_default().push(gap);
    }
    for file in &mut inventory.files {
        for gap in by_path.remove(&file.origin.path).unwrap_or_default() {
            if !file.gaps.contains(&gap) {
                file.gaps.push(gap);
            }
        }
    }
}

fn by_file(observations: Vec<(Origin, Observation)>) -> impl Iterator<Item = (Origin, Vec<Observation>)> {
    let mut files: BTreeMap<(String, usize), (Origin, Vec<Observation>)> = BTreeMap::new();
    for (origin, observation) in observations {
        let key = (origin.path.clone(), origin.position);
        files.entry(key).or_insert((origin, Vec::new())).1.push(observation);
    }
    files.into_values()
}

/// Someone who only installed a package cannot follow advice about its source.
fn name_packages(inventory: &Inventory, findings: &mut [Finding]) {
    if findings.is_empty() {
        return;
    }
    let mut owners = HashMap::default();
    for (file, package) in inventory.files.iter().filter_map(|file| Some((file, file.package.as_ref()?))) {
        owners.insert(file.origin.path.as_str(), package);
        owners.extend(file.loose_folder().map(|(folder, _)| (folder, package)));
    }
    owners.extend(inventory.named_packages.iter().map(|package| (package.path.as_str(), package)));
    for finding in findings {
        let Some(package) = owners.get(finding.path.as_str()) else { continue };
        let name = PackageName::of(package);
        let has_advice = finding.advice.iter().any(|advice| advice.topic == Topic::IfInstalled);
        if finding.severity == Severity::Error && !package.named && !has_advice {
            let text = format!("try another version or build than {name}, and report this to its makers");
            finding.advise(Advice { topic: Topic::IfInstalled, text });
        }
        finding.package = Some(name);
    }
}

fn file_reports(inventory: &Inventory, notes: Vec<(String, String)>) -> Vec<FileReport> {
    let named = inventory.without_gpu_code.iter().filter(|file| file.origin.named);
    let all: Vec<&File> = inventory.files.iter().chain(named).chain(&inventory.unreadable).collect();
    let mut files: Vec<FileReport> = all.into_iter().map(FileReport::of).collect();
    files.sort_by(|one, other| one.path.cmp(&other.path));
    for (path, note) in notes {
        if let Ok(index) = files.binary_search_by(|file| file.path.cmp(&path)) {
            files[index].notes.push(note);
        }
    }
    files
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_library_that_is_spoilt_before_its_second_reading_is_unchecked() {
        let folder = tempfile::tempdir().unwrap();
        let built = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/topics/interposed/built");
        let link = format!(
            "cc -shared '{built}/cuda.o' -o liba.so && \
             cc -shared '{built}/cuda_plus_1.o' -Wl,--no-as-needed,-rpath,'$ORIGIN' -L. -la -o libb.so"
        );
        assert!(Command::new("sh").args(["-c", &link]).current_dir(&folder).status().unwrap().success());
        let (paths, options) = ([folder.path()], Options::default());
        assert!(run(Input::Paths(&paths), &options).is_complete());

        let spoil = |scanned: &Scanned, _: &mut Vec<Observation>| {
            fs::remove_file(&scanned.origin.path).unwrap();
            fs::write(&scanned.origin.path, vec![0; scanned.file.len()]).unwrap();
        };
        let report =
            examine(Input::Paths(&paths), &options, &options.settings(Detail::Everything), spoil).report;
        assert!(
            report.files.iter().flat_map(|file| &file.unchecked).any(|cause| cause.contains("read again"))
        );
    }
}
