//! `fatlint support`.

use crate::packages::{built, wheel};
use crate::run::{Output, Sandbox, command, machine};
use crate::support::containers::zip;
use crate::support::fixture;

fn environment() -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    for (name, file) in [
        ("wide", built("general.o")),
        ("narrow", built("ampere.o")),
        ("portable", built("portable.o")),
        ("wave", fixture("wave.so")),
    ] {
        sandbox.write(&format!("env/{name}/ext.so"), file);
        sandbox.write(&format!("env/{name}-1.0.dist-info/METADATA"), format!("Name: {name}\nVersion: 1.0\n"));
        sandbox.write(&format!("env/{name}-1.0.dist-info/RECORD"), format!("{name}/ext.so,,\n"));
    }
    sandbox
}

/// A line for each package.
fn verdicts(output: &Output) -> Vec<String> {
    let row = |package: &serde_json::Value| {
        let verdicts = package["gpus"].as_array().unwrap().iter().map(|gpu| gpu["verdict"].as_str().unwrap());
        format!("{} {}", package["name"].as_str().unwrap(), Vec::from_iter(verdicts).join(" "))
    };
    output.json()["packages"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn each_package_gets_a_verdict_for_each_gpu() {
    let sandbox = environment();
    let output =
        sandbox.run(&["support", "env", "--format", "json", "--gpu", "A100,H100,gfx1030,MI210"]).exits(1);
    let expected = [
        "narrow native none other-vendor other-vendor",
        "portable native jit other-vendor other-vendor",
        "wave other-vendor other-vendor broken native",
        "wide native native other-vendor other-vendor",
    ];
    assert_eq!(verdicts(&output), expected);
    let output = sandbox.run(&["support", "env", "--format", "json", "--gpu", "A100,H100", "--cuda", "13.0"]);
    assert_eq!(verdicts(&output)[1], "portable native too-old");
    sandbox.run(&["support", "env", "--gpu", "A100,MI210"]).exits(0);
}

#[test]
fn advice_names_the_package_and_what_it_needs() {
    environment()
        .run(&["support", "env", "--gpu", "H100,B200", "--cuda", "13.0"])
        .says("narrow is built for sm_80, without PTX. Install a build that has sm_90 and sm_100.")
        .says("update the driver to CUDA 13.5");
}

#[test]
fn a_gpu_that_no_package_serves_fails() {
    let sandbox = Sandbox::with(&[
        ("a-1-py3-none-any.whl", &wheel(&["general.o"])),
        ("b-1-py3-none-any.whl", &zip(&[("b.txt", b"")])),
    ]);
    sandbox
        .run(&["support", "a-1-py3-none-any.whl", "--gpu", "MI300X"])
        .exits(1)
        .says("No package has code for MI300X");
    sandbox
        .run(&["support", "b-1-py3-none-any.whl", "--gpu", "H100"])
        .exits(1)
        .says("Found no package with GPU code");
}

#[test]
fn with_nothing_named_it_takes_the_environment_and_the_machine() {
    let sandbox = environment();
    sandbox.run(&["support"]).exits(2).says("no virtualenv or conda environment is active");
    let run = |recorded: Option<&str>| {
        let mut command = command(&sandbox.path(""));
        command.env("VIRTUAL_ENV", sandbox.path("env")).envs(recorded.into_iter().flat_map(machine));
        Output::of(command.arg("support"), b"")
    };
    run(None).exits(0).says("sm_120").says("gfx942").says("each generation has a column");
    run(Some("t4-h200")).exits(1).says("Judged for this machine's").says("too-old");
}

#[test]
fn markdown_is_a_table_that_no_name_breaks() {
    let sandbox = Sandbox::with(&[("a[b]&.o", &built("general.o"))]);
    sandbox
        .run(&["support", "a[b]&.o", "--gpu", "H100", "--format", "markdown"])
        .exits(0)
        .says("| package | version | H100 |\n|---|---|---|\n| a\\[b\\]\\&.o |  | native |");
}

#[test]
fn a_package_for_both_vendors_gets_advice() {
    let both = zip(&[("demo/cuda.so", &fixture("cuda.so")), ("demo/hip.so", &fixture("wave.so"))]);
    let sandbox = Sandbox::with(&[("demo-1-py3-none-any.whl", &both)]);
    sandbox
        .run(&["support", "demo-1-py3-none-any.whl", "--gpu", "gfx1100"])
        .exits(1)
        .says("Install a build that has gfx1100.");
}
