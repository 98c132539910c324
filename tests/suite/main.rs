//! The tests that need nothing but Rust and a C compiler.

#[path = "../support/run.rs"]
mod run;
#[path = "../support/mod.rs"]
mod support;

mod cases;
mod code_scanning;
mod containers;
mod damage;
mod debug_info;
mod device_code;
mod docs;
mod embedded;
mod gpus;
mod hollow;
#[cfg(target_os = "linux")]
mod hostile;
mod images;
mod inputs;
mod inspect;
mod interposed;
mod kpack;
mod launches;
mod machines;
mod names;
mod output;
mod packages;
mod policy;
mod schemas;
mod shortcuts;
mod side_files;
mod static_library;
mod support_command;
mod tracing;
mod why;

use fatlint::{Options, Report};

fn check(bytes: &[u8]) -> Report {
    fatlint::check_bytes("input", bytes, &Options::default())
}

/// The rule and message of each finding, then each cause of something unchecked.
fn said(report: &Report) -> String {
    let findings = report.findings.iter().map(|finding| format!("{}: {}\n", finding.rule, finding.message));
    findings
        .chain(
            report.files.iter().flat_map(|file| &file.unchecked).map(|cause| format!("unchecked: {cause}\n")),
        )
        .collect()
}

/// A panic in a reader is caught, and shows as this cause.
#[track_caller]
fn check_without_panic(bytes: &[u8]) -> Report {
    let report = check(bytes);
    assert!(!said(&report).contains("internal error"), "{}", said(&report));
    report
}

#[track_caller]
fn assert_says(bytes: &[u8], code: u8, text: &str) {
    let report = check(bytes);
    assert!(
        report.exit_code() == code && said(&report).contains(text),
        "exit {}, no `{text}` in\n{}",
        report.exit_code(),
        said(&report)
    );
}
