//! SARIF 2.1.0, within the subset and the limits that GitHub's code scanning documents.

use std::io::{self, Write};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::{Report, text as human};
use crate::rules::{Finding, Rule};
use crate::text;
use crate::versionless::versionless;

/// Code scanning refuses a run with more.
const MOST_RESULTS: usize = 25_000;
/// It refuses a file above 10 MB gzipped, and one finding can have thousands of long names.
const MOST_NAMES: usize = 100;
const LONGEST_DESCRIPTION: usize = 1000;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let mut findings: Vec<&Finding> = report.findings.iter().collect();
    findings.sort_by_key(|finding| finding.severity);
    findings.truncate(MOST_RESULTS);
    let results: Vec<Value> = findings
        .par_iter()
        .zip(fingerprints(&findings))
        .map(|(finding, fingerprint)| result(finding, fingerprint))
        .collect();
    let run = json!({
        "tool": {"driver": {
            "name": "fatlint",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": Rule::ALL.iter().copied().map(rule).collect::<Value>(),
        }},
        "invocations": [{
            "executionSuccessful": report.is_complete(),
            "toolExecutionNotifications": notifications(report),
        }],
        "results": results,
    });
    let schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
    super::json::write(out, &json!({"$schema": schema, "version": "2.1.0", "runs": [run]}))
}

fn notifications(report: &Report) -> Vec<Value> {
    let mut notifications = Vec::new();
    for file in &report.files {
        let notification = |level: &str, said: &str| {
            let message = message(&text::printable(&format!("{}: {said}", file.path)));
            json!({"level": level, "message": message, "locations": [place(&file.outer_path, 1)]})
        };
        for gap in &file.gaps {
            let mut unchecked = notification("error", &gap.to_string());
            unchecked["properties"] = json!({"path": file.path, "gap": gap, "remedy": gap.kind.remedy()});
            notifications.push(unchecked);
        }
        notifications.extend(file.notes.iter().map(|note| notification("note", note)));
    }
    let warning = |said: String| json!({"level": "warning", "message": message(&said)});
    notifications.extend(
        report.unused_allowances.iter().map(|allowance| warning(format!("{allowance} matches nothing"))),
    );
    if report.findings.len() > MOST_RESULTS {
        let rest = text::counted(report.findings.len() - MOST_RESULTS, "more finding");
        notifications.push(warning(format!("{rest} did not fit; --format json gives all")));
    }
    notifications
}

/// In a message, braces start a placeholder and square brackets a link (3.11.5 and 3.11.6).
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "\\](")})
}

fn rule(rule: Rule) -> Value {
    json!({
        "id": rule.name(),
        "shortDescription": {"text": rule.summary()},
        "fullDescription": {"text": description(rule)},
        "help": {"text": rule.page(), "markdown": rule.page()},
        "defaultConfiguration": {"level": rule.default_severity().name()},
        "properties": {"problem.severity": rule.default_severity().name(), "tags": ["correctness"]},
    })
}

/// The paragraph under the title of the rule's page.
fn description(rule: Rule) -> String {
    let lines = rule.page().lines().skip(1).skip_while(|line| line.is_empty());
    let paragraph = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
    if (1..=LONGEST_DESCRIPTION).contains(&paragraph.len()) { paragraph } else { rule.summary().into() }
}

fn uri(path: &str) -> String {
    let path = path.replace('\\', "/");
    let has_drive = path.get(1..3) == Some(":/") && path.starts_with(|c: char| c.is_ascii_alphabetic());
    match path.strip_prefix('/') {
        Some(_) => format!("file://{}", text::percent_encoded(&path)),
        None if has_drive => format!("file:///{}{}", &path[..2], text::percent_encoded(&path[2..])),
        None => text::percent_encoded(path.trim_start_matches("./")),
    }
}

/// Code scanning requires a line, even of a binary.
fn place(path: &str, line: u64) -> Value {
    json!({"physicalLocation": {"artifactLocation": {"uri": uri(path)}, "region": {"startLine": line.max(1)}}})
}

/// They stay the same when the package's version changes or the source moves.
fn fingerprints(findings: &[&Finding]) -> Vec<Value> {
    let mut seen = foldhash::HashMap::<u32, usize>::default();
    let fingerprint = |finding: &&Finding| {
        let identity = json!([
            versionless(&finding.installed),
            finding.rule,
            finding.cause,
            finding.template,
            finding.targets
        ]);
        let hash = crc32fast::hash(identity.to_string().as_bytes());
        let occurrence = seen.entry(hash).or_default();
        *occurrence += 1;
        // Code scanning reads only the second, and merges the results that share it.
        json!({"fatlint/v1": format!("{hash:08x}"), "primaryLocationLineHash": format!("{hash:08x}:{occurrence}")})
    };
    findings.iter().map(fingerprint).collect()
}

fn result(finding: &Finding, fingerprints: Value) -> Value {
    let mut location = match finding.location() {
        Some(source) => place(&source.file, source.line),
        // A member of a package has no URI of its own, so the package stands for it.
        None => place(&finding.outer_path, 1),
    };
    let names = finding.symbols.iter().take(MOST_NAMES);
    location["logicalLocations"] = names.map(|symbol| json!({"decoratedName": symbol.name})).collect();
    let mut result = json!({
        "ruleId": finding.rule,
        "ruleIndex": finding.rule as usize,
        "level": finding.severity,
        "message": message(&human::plain(finding)),
        "locations": [location],
        "properties": {
            "path": finding.path,
            "package": finding.package,
            "kind": finding.kind,
            "cause": finding.cause,
            "targets": finding.targets,
            "names": finding.symbols.len(),
            "advice": finding.advice,
            "defect": finding.defect,
        },
    });
    result["partialFingerprints"] = fingerprints;
    result
}
