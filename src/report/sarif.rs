//! SARIF 2.1.0, for code scanning.

use std::io::{self, Write};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::{Report, text as human};
use crate::rules::{Finding, Rule};
use crate::text;
use crate::versionless::versionless;

pub fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let mut notifications = Vec::new();
    for file in &report.files {
        for (level, texts) in [("error", &file.unchecked), ("note", &file.notes)] {
            let notification = |said| {
                let message = message(&text::printable(&format!("{}: {said}", file.path)));
                json!({"level": level, "message": message, "locations": [binary(&file.path)]})
            };
            notifications.extend(texts.iter().map(notification));
        }
    }
    let unused =
        |allowance| json!({"level": "warning", "message": message(&format!("{allowance} matches nothing"))});
    notifications.extend(report.unused_allowances.iter().map(unused));
    let run = json!({
        "tool": {"driver": {
            "name": "fatlint",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": Rule::ALL.iter().copied().map(rule).collect::<Value>(),
        }},
        "invocations": [{
            "executionSuccessful": report.is_complete(),
            "toolExecutionNotifications": notifications,
        }],
        "results": report.findings.par_iter().map(result).collect::<Vec<Value>>(),
    });
    let schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
    super::json::write(out, &json!({"$schema": schema, "version": "2.1.0", "runs": [run]}))
}

/// In a message, braces start a placeholder and square brackets a link (3.11.5 and 3.11.6).
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "\\](")})
}

fn rule(rule: Rule) -> Value {
    json!({
        "id": rule.name(),
        "shortDescription": {"text": rule.summary()},
        "help": {"text": rule.summary(), "markdown": rule.page()},
        "defaultConfiguration": {"level": rule.default_severity().name()},
    })
}

fn uri(path: &str) -> String {
    let path = path.replace('\\', "/");
    let has_drive = path.get(1..3) == Some(":/") && path.starts_with(|c: char| c.is_ascii_alphabetic());
    match path.strip_prefix('/') {
        Some(_) => format!("file://{}", text::percent_encoded(&path)),
        None if has_drive => format!("file:///{}{}", &path[..2], text::percent_encoded(&path[2..])),
        None => text::percent_encoded(&path),
    }
}

/// A member of a package has no URI of its own, so the package stands for it.
fn binary(path: &str) -> Value {
    json!({"physicalLocation": {"artifactLocation": {"uri": uri(path.split('!').next().unwrap_or(path))}}})
}

fn result(finding: &Finding) -> Value {
    let mut location = match finding.symbols.iter().find_map(|symbol| symbol.location.as_ref()) {
        Some(source) => {
            json!({"physicalLocation": {
                "artifactLocation": {"uri": uri(&source.file)},
                "region": {"startLine": source.line},
            }})
        }
        None => binary(&finding.path),
    };
    location["logicalLocations"] =
        finding.symbols.iter().map(|symbol| json!({"decoratedName": symbol.name})).collect();
    let identity = json!([
        versionless(&finding.installed),
        finding.rule,
        finding.cause,
        finding.template,
        finding.targets
    ]);
    let fingerprint = format!("{:08x}", crc32fast::hash(identity.to_string().as_bytes()));
    json!({
        "ruleId": finding.rule,
        "ruleIndex": finding.rule as usize,
        "level": finding.severity,
        "message": message(&human::plain(finding)),
        "locations": [location],
        "partialFingerprints": {"fatlint/v1": fingerprint},
        "properties": {"path": finding.path, "cause": finding.cause, "targets": finding.targets},
    })
}
