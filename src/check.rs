//! The pipeline: input → facts → observations → policy → findings.

use foldhash::{HashMap, HashSet};

use crate::device;
use crate::gpu::Target;
use crate::input::Origin;
use crate::model::Binary;
use crate::options::Options;
use crate::policy::Sieve;
use crate::report::{FileReport, Report};
use crate::rules::{self, Coverage, Finding, Observation};
use crate::scan::{self, Input, Scan, Scanned};
use crate::settings::Detail;

/// What the rules made of one binary.
pub struct Judged {
    pub file: FileReport,
    pub findings: Vec<Finding>,
    coverage: Coverage,
}

impl Judged {
    /// The file's facts, with no rule applied.
    pub fn unjudged(scanned: &Scanned, options: &Options) -> Self {
        let (file, coverage) = (
            FileReport::of(scanned.origin, &scanned.binary),
            Coverage::of(&scanned.binary, &options.platform()),
        );
        Self { file, findings: Vec::new(), coverage }
    }
}

pub fn run(input: Input, options: &Options) -> Report {
    let sieve = Sieve::new(&options.policy);
    let settings = options.settings(Detail::Everything);
    let scan = scan::scan(input, &settings, |scanned| {
        judge(scanned, options, |observation| sieve.keeps(scanned.origin, observation))
    });
    let across = rules::interposed_across_files(&scan.linked, &settings, &options.platform());
    let mut report = assemble(scan, input, options, |origin, observation| sieve.keeps(origin, observation));
    for (origin, observation) in across {
        report.findings.extend(rules::group(&origin, vec![observation]));
    }
    sieve.account(&mut report);
    report
}

pub fn judge(scanned: &Scanned, options: &Options, keeps: impl Fn(&mut Observation) -> bool) -> Judged {
    let mut judged = Judged::unjudged(scanned, options);
    let mut observations = rules::apply(scanned, &options.platform(), &mut judged.file.notes);
    observations.retain_mut(keeps);
    add_source_lines(scanned, &mut observations);
    Judged { findings: rules::group(scanned.origin, observations), ..judged }
}

pub fn assemble(
    scan: Scan<Judged>,
    input: Input,
    options: &Options,
    keeps: impl Fn(&Origin, &mut Observation) -> bool,
) -> Report {
    let mut report = Report { without_gpu_code: scan.without_gpu_code.len(), ..Report::default() };
    let mut coverage = Coverage::default();
    for (_, judged) in scan.results {
        report.files.push(judged.file);
        report.findings.extend(judged.findings);
        coverage.merge(judged.coverage);
    }
    // What could not be read may well hold the code that was asked for.
    if scan.failures.is_empty() {
        let whole = input.as_origin();
        let mut observations = coverage.gaps(&options.platform());
        observations.retain_mut(|observation| keeps(&whole, observation));
        report.findings.extend(rules::group(&whole, observations));
    }
    report.files.extend(scan.without_gpu_code.iter().filter(|origin| origin.named).map(FileReport::empty));
    for failures in scan.failures.chunk_by(|one, other| one.0.path == other.0.path) {
        let unchecked = failures.iter().map(|(_, cause)| cause.to_string()).collect();
        report.files.push(FileReport { unchecked, ..FileReport::empty(&failures[0].0) });
    }
    report.files.sort_by(|one, other| one.path.cmp(&other.path));
    report
}

/// Line tables are read only for the kernels that findings name.
fn add_source_lines(scanned: &Scanned, observations: &mut [Observation]) {
    let mut wanted: HashMap<(usize, usize), Vec<usize>> = HashMap::default();
    for (index, observation) in observations.iter().enumerate() {
        if let Some(place) = entry_with_lines(&scanned.binary, observation) {
            wanted.entry(place).or_default().push(index);
        }
    }
    for module in wanted.keys().map(|(module, _)| *module).collect::<HashSet<usize>>() {
        // The module has been read once already, and a location is only a courtesy.
        let _ = scanned.code(
            module,
            |entry, _| wanted.contains_key(&(module, entry)),
            |entry, _, bytes| {
                let asking = &wanted[&(module, entry)];
                let names = asking.iter().filter_map(|index| observations[*index].symbol.as_ref());
                let lines = device::kernel_lines(
                    bytes,
                    &names.map(|symbol| symbol.name_on_device().as_bytes()).collect(),
                );
                for index in asking {
                    if let Some(symbol) = &mut observations[*index].symbol {
                        symbol.location = lines.get(symbol.name_on_device().as_bytes()).cloned();
                    }
                }
                Ok(())
            },
        );
    }
}

/// The module and entry of a code object that has the observation's kernel or its twin.
fn entry_with_lines(binary: &Binary, observation: &Observation) -> Option<(usize, usize)> {
    let symbol = observation.symbol.as_ref()?;
    let holders: &[Target] = &symbol.device_targets;
    let mut objects = binary.modules[symbol.module].device.objects.iter();
    Some((
        symbol.module,
        objects.find(|object| object.has_line_table && holders.contains(&object.target))?.entry,
    ))
}
