//! `hollow-kernel`. The verdicts on single bodies are tested beside the readers.

use serde_json::{Value, json};

use crate::run::{Output, fatlint_in};
use crate::support::topic;

fn run(arguments: &[&str]) -> Output {
    fatlint_in(&topic("hollow"), arguments)
}

/// For each finding: its kind, targets, kernels, and the targets with the real body.
fn hollow(arguments: &[&str]) -> Value {
    let report = run(&[&["check", "--format", "json"], arguments].concat()).json();
    let findings = report["findings"].as_array().unwrap().iter();
    let summary = |finding: &Value| {
        let symbols = finding["symbols"].as_array().unwrap();
        let names = Vec::from_iter(symbols.iter().map(|symbol| &symbol["demangled"]));
        json!([finding["kind"], finding["targets"], names, symbols[0]["device_targets"]])
    };
    findings.filter(|finding| finding["rule"] == "hollow-kernel").map(summary).collect()
}

#[test]
fn an_empty_body_is_reported_and_a_marker_is_not() {
    let expected = json!([["returns", ["sm_75"], ["tile(int*)"], ["sm_80"]]]);
    assert_eq!(hollow(&["empty-before-80.o"]), expected);
    assert_eq!(hollow(&["--gpu", "T4", "empty-before-80.o"]), expected);
    run(&["empty-before-80.o"]).exits(0).says("the real body is on sm_80");
}

#[test]
fn only_the_code_that_a_gpu_loads_is_judged() {
    assert_eq!(hollow(&["--gpu", "A100", "empty-before-80.o"]), json!([]));
    assert_eq!(hollow(&["--gpu", "H100", "beside-a.o"]), json!([]));
    assert_eq!(hollow(&["beside-a.o"]), json!([]));
}

#[test]
fn old_ptx_is_named_as_the_cause() {
    assert_eq!(
        hollow(&["--gpu", "H100", "old-ptx.o"]),
        json!([["prints", ["compute_75"], ["tile(int*)"], ["sm_100"]]])
    );
    run(&["--gpu", "H100", "old-ptx.o"]).says("arch=compute_90,code=sm_90");
    assert_eq!(hollow(&["--gpu", "B200", "old-ptx.o"]), json!([]));
}

#[test]
fn a_trap_on_every_target_is_reported_and_a_greeting_is_not() {
    assert_eq!(hollow(&["without-a.o"]), json!([["traps", ["sm_90"], ["tile(int*)"], ["sm_90"]]]));
    run(&["without-a.o"]).says("no target has a real body").says("arch=compute_90a,code=sm_90a");
    assert_eq!(hollow(&["greeting.o"]), json!([]));
}

#[test]
fn hip_is_judged_alike() {
    assert_eq!(hollow(&["trap-on-gfx1103.o"]), json!([["traps", ["gfx1103"], ["tile(int*)"], ["gfx1100"]]]));
    assert_eq!(hollow(&["--gpu", "gfx1100", "trap-on-gfx1103.o"]), json!([]));
}

#[test]
fn a_file_with_no_other_kernel_fails() {
    run(&["alone.o"]).exits(1).says("hollow-kernel");
    run(&["--gpu", "T4", "alone.o"]).exits(1).says("hollow-kernel");
    run(&["--gpu", "A100", "alone.o"]).exits(0);
}
