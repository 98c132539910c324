//! A check for one GPU skips most targets, and must still find what a full check finds for that
//! GPU. Reading only the front of a cubin is held against the whole beside the readers.

use fatlint::{Options, SupportVerdict};
use serde_json::{Value, json};

use crate::run::{Sandbox, fatlint_in};
use crate::support::{self, find, patched, topic};

/// The findings that concern `target`, without what narrowing the question is meant to change.
fn findings(file: &str, target: &str, options: &[&str]) -> Vec<Value> {
    let arguments = [&["check", "--format", "json", file], options].concat();
    let report = fatlint_in(&topic("shortcuts"), &arguments).json();
    let concerns_it = |finding: &&Value| finding["targets"].as_array().unwrap().contains(&json!(target));
    let summary = |finding: &Value| {
        let symbol = &finding["symbols"][0];
        // A launch's detail ends with the targets that it fails on.
        let detail = symbol["detail"].as_str().and_then(|detail| detail.split("the limit is").next());
        json!([finding["rule"], finding["severity"], symbol["name"], detail])
    };
    report["findings"].as_array().unwrap().iter().filter(concerns_it).map(summary).collect()
}

#[test]
fn one_gpu_gets_the_findings_of_a_full_check() {
    for (file, rule) in [
        ("sound-lz4.o", None),
        ("sound-zstd.o", None),
        ("layout.o", Some("argument-layout")),
        ("hollow.o", Some("hollow-kernel")),
        ("shared.so", Some("launch-limit")),
        ("partial.o", Some("partial-kernel")),
    ] {
        for target in ["sm_75", "sm_80", "sm_89", "sm_120"] {
            assert_eq!(
                findings(file, target, &["--gpu", target]),
                findings(file, target, &[]),
                "{file} on {target}"
            );
        }
        let on_ada = findings(file, "sm_89", &["--gpu", "sm_89"]);
        assert_eq!(Vec::from_iter(on_ada.iter().map(|finding| &finding[0])), Vec::from_iter(rule), "{file}");
    }
}

#[test]
fn support_reads_on_for_a_hollow_kernel_wherever_that_can_be_an_error() {
    let verdict = |file: &str, deny_warnings: bool| {
        let mut options = Options::default();
        options.gpus = vec!["sm_89".parse().unwrap()];
        options.policy.deny_warnings = deny_warnings;
        fatlint::support(&[topic("shortcuts").join(file)], &options).packages[0].gpus[0].verdict
    };
    assert_eq!(verdict("hollow.o", false), SupportVerdict::Native);
    assert_eq!(verdict("hollow.o", true), SupportVerdict::Broken);
    assert_eq!(verdict("alone.o", false), SupportVerdict::Broken);
}

#[test]
fn damage_to_what_the_gpu_loads_is_found() {
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let sound = support::built("shortcuts", "sound-zstd.o");
    let first_entry = find(&sound, &ZSTD_MAGIC);
    let sandbox = Sandbox::with(&[("a.o", &patched(&sound, first_entry + 16, &[0xff; 64]))]);
    sandbox.run(&["a.o"]).exits(1).says("damaged-device-code");
    sandbox.run(&["--gpu", "sm_75", "a.o"]).exits(1).says("damaged-device-code");
}
