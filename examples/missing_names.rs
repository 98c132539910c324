//! Prints each name that a binary registers but some GPU lacks.
//!
//! `cargo run --example missing_names testdata/prebuilt/wave.so`

use std::process::ExitCode;

use fatlint::{Options, Rule};

fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(1).collect();
    let report = fatlint::check_paths(&paths, &Options::default());
    let missing = [Rule::MissingKernel, Rule::PartialKernel, Rule::MissingVariable];
    for finding in report.findings.iter().filter(|finding| missing.contains(&finding.rule)) {
        for symbol in &finding.symbols {
            let targets: Vec<&str> = symbol.targets.iter().map(|target| target.as_str()).collect();
            println!("{:?}: {:?} is not on {targets:?}", finding.path, symbol.demangled());
        }
    }
    for file in report.files.iter().filter(|file| !file.unchecked.is_empty()) {
        eprintln!("{:?} was not fully checked: {:?}", file.path, file.unchecked);
    }
    report.exit_code().into()
}
