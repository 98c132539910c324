//! The main-code rule, named packages, drivers and releases.

use crate::run::{Output, Sandbox, fatlint, fatlint_in};
use crate::support::containers::{ar, zip};
use crate::support::synthetic::{Module, host, instantiations, sound};
use crate::support::{self, fat, find, fixture, patched, topic};

pub fn built(name: &str) -> Vec<u8> {
    support::built("packages", name)
}

/// A wheel of the topic's files.
pub fn wheel(files: &[&str]) -> Vec<u8> {
    let files: Vec<(String, Vec<u8>)> =
        files.iter().map(|name| (format!("pkg/{name}"), built(name))).collect();
    zip(&Vec::from_iter(files.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice()))))
}

const WHEEL: &str = "pkg-1.0-py3-none-any.whl";

fn check_wheel(files: &[&str], arguments: &[&str]) -> Output {
    Sandbox::with(&[(WHEEL, &wheel(files))]).run(&[arguments, &[WHEEL]].concat())
}

fn check_built(arguments: &[&str]) -> Output {
    fatlint_in(&topic("packages"), arguments)
}

#[test]
fn a_module_that_lacks_a_gpu_is_a_warning_that_can_be_denied() {
    check_built(&["forgotten.so", "--gpu", "H100"])
        .exits(0)
        .says("warning[uneven-targets]: 1 of 2 modules has no code for H100")
        .says("with ampere, is built for sm_80");
    check_built(&["forgotten.so", "--gpu", "H100", "--deny", "uneven-targets"]).exits(1);
    check_built(&["forgotten.so", "--gpu", "L4"]).exits(0).omits("uneven-targets");
    check_built(&["forgotten.so"]).exits(0).says("no code for sm_75 and sm_90");
    check_built(&["forgotten.so", "--gpu", "B200"]).exits(1).says("there is no code for B200");
}

#[test]
fn a_file_without_kernels_is_not_said_to_launch_any() {
    check_built(&["ampere.o", "--gpu", "H100"]).exits(1).says("launches fail");
    check_built(&["variable.o", "--gpu", "H100"]).exits(1).says("uses of its variables fail");
    fatlint(&["foreign_host-riscv.so", "--gpu", "gfx1031"]).exits(2).says("launches fail");
}

#[test]
fn modules_for_one_generation_each_are_a_design() {
    check_built(&["tuned.so", "--gpu", "A100,H100"]).exits(0).omits("uneven-targets");
    check_built(&["chosen.so", "--gpu", "A100,H100"]).exits(0);
    check_built(&["chosen.so", "--gpu", "T4"]).exits(1);
}

#[test]
fn a_whole_file_may_lack_a_gpu_only_as_an_optional_variant() {
    check_wheel(&["general.o", "ampere.o"], &["--gpu", "H100"]).exits(1).says("pkg/ampere.o");
    check_wheel(&["general.o", "ampere.o"], &["--gpu", "T4"]).exits(0).says("warning[uneven-targets]");
    check_wheel(&["general.o", "blackwell.o"], &["--gpu", "H100"]).exits(0).says("pkg/blackwell.o");
    check_wheel(&["general.o", "hopper.o"], &["--gpu", "A100"]).exits(0).omits("warning");
    check_wheel(&["ampere-general.o", "hopper-general.o"], &["--gpu", "A100,H100"]).exits(0).omits("warning");
    check_wheel(&["general.o", "blackwell.o"], &["--gpu", "B200"])
        .exits(1)
        .says("pkg/general.o")
        .says("install a build of pkg");
}

#[test]
fn a_file_that_no_package_owns_stands_alone() {
    check_built(&["general.o", "hopper.o", "--gpu", "A100"]).exits(1).says("hopper.o");
    let library = ar(&[("general.o", &built("general.o")), ("ampere.o", &built("ampere.o"))], false);
    Sandbox::with(&[("lib.a", &library)])
        .run(&["lib.a", "--gpu", "H100"])
        .exits(0)
        .says("warning[uneven-targets]");
}

#[test]
fn a_far_larger_file_is_the_main_code_beside_a_bundled_one() {
    let own: Vec<String> = (0..8).map(|index| format!("own{index}")).collect();
    let large = host(&[sound(&own, &["gfx90a", "gfx942"])]);
    let bundled = host(&[sound(&["theirs"], &["gfx906", "gfx90a", "gfx942"])]);
    let sandbox = Sandbox::with(&[(WHEEL, &zip(&[("pkg/own.o", &large), ("pkg.libs/bundled.o", &bundled)]))]);
    sandbox.run(&[WHEEL, "--gpu", "gfx906"]).exits(1).says("pkg/own.o");
}

#[test]
fn one_input_does_not_cover_for_another() {
    let cpu = zip(&[("cpu/notes.txt", b"none")]);
    let sandbox = Sandbox::with(&[
        (WHEEL, &wheel(&["general.o"])),
        ("cpu-1.0-py3-none-any.whl", &cpu),
        ("cut.so", &fixture("wave.so")[..900]),
    ]);
    sandbox.run(&[WHEEL, "cpu-1.0-py3-none-any.whl", "--gpu", "H100"]).exits(1).says("--> cpu-1.0");
    sandbox.run(&[".", "--gpu", "MI300X"]).exits(2).says("what could be read of the input has no HIP code");
    sandbox.run(&["cut.so", "--gpu", "MI300X"]).exits(2).omits("missing-target");
}

#[test]
fn with_several_packages_warnings_take_a_line_each() {
    let (files, other) = (wheel(&["forgotten.so"]), "other-2.0-py3-none-any.whl");
    let sandbox = Sandbox::with(&[(WHEEL, &files), (other, &files)]);
    sandbox
        .run(&["."])
        .exits(0)
        .says("warnings in other 2.0: 1 uneven-targets")
        .says("2 warnings")
        .omits("-->");
    sandbox.run(&["-v", "."]).says("is built for sm_80");
}

#[test]
fn a_driver_must_read_what_the_gpu_loads() {
    check_built(&["portable.o", "--gpu", "H100"]).exits(0).says("will compile at load, from CUDA 13.5 on");
    check_built(&["portable.o", "--gpu", "H100", "--cuda", "580.178.04"])
        .exits(1)
        .says("served only by PTX 9.5, which needs 13.5");
    check_built(&["portable.o", "--gpu", "H100", "--cuda", "13.5"]).exits(0);
    check_built(&["portable.o", "--gpu", "A100", "--cuda", "13.0"]).exits(0);
    check_built(&["portable.o", "--cuda", "13.0"]).exits(0);
    check_built(&["general.o", "--cuda", "12.9"]).exits(1).says("code from CUDA 13").says("(driver 580)");
    check_built(&["list", "portable.o"])
        .says("PTX 9.5")
        .says("needs CUDA 13.0 (driver 580) or later; its PTX needs CUDA 13.5");
    let sandbox = Sandbox::with(&[("fatlint.toml", b"cuda = 12.4"), ("a.o", &built("zstd.o"))]);
    sandbox.run(&["a.o"]).exits(1).says("a CUDA 12.4 driver");
    sandbox.run(&["a.o", "--cuda", "13"]).exits(0);
}

#[test]
fn a_release_must_know_the_gpu_and_the_header() {
    let bundle = sound(&["k"], &["gfx11-generic"]);
    let packed = |version| {
        host(&[Module { fat_binary: fat::compressed(&bundle.fat_binary, version, 1), ..bundle.clone() }])
    };
    let sandbox = Sandbox::with(&[
        ("new.o", &host(&[sound(&["k"], &["gfx1201"])])),
        ("v1.o", &packed(1)),
        ("v2.o", &packed(2)),
    ]);
    sandbox
        .run(&["new.o", "--rocm", "6.1", "--gpu", "gfx1201"])
        .exits(1)
        .says("ROCm 6.1 does not know gfx1201");
    sandbox.run(&["new.o", "--rocm", "6.2", "--gpu", "gfx1201"]).exits(0);
    sandbox.run(&["v1.o", "--rocm", "7.2"]).exits(1).says("header v1");
    sandbox.run(&["list", "v1.o"]).exits(0).says("at the least").omits("or later");
    sandbox.run(&["v2.o", "--rocm", "6.4"]).exits(1).says("a generic target in a compressed bundle");
    sandbox.run(&["v2.o", "--rocm", "7.0"]).exits(0);
    fatlint(&["styles-compressed-v3.so", "--rocm", "6.4.4"]).exits(1).says("needs 7.0 or later");
}

#[test]
fn an_override_is_advised_only_for_a_sibling() {
    let sandbox = Sandbox::with(&[("a.o", &host(&[sound(&["k"], &["gfx1030", "gfx1151", "gfx942"])]))]);
    sandbox.run(&["a.o", "--gpu", "RX 6700 XT"]).exits(1).says("HSA_OVERRIDE_GFX_VERSION=10.3.0");
    sandbox.run(&["a.o", "--gpu", "gfx1150"]).exits(1).says("HSA_OVERRIDE_GFX_VERSION=11.5.1");
    sandbox.run(&["a.o", "--gpu", "gfx1100,gfx950,gfx90a"]).exits(1).omits("HSA_OVERRIDE");
}

#[test]
fn a_baseline_accepts_only_what_it_recorded() {
    let library = |lacking: usize| {
        let module = |index: usize| {
            sound(&[format!("k{index}")], if index < lacking { &["gfx90a"] } else { &["gfx90a", "gfx942"] })
        };
        host(&[0, 1, 2].map(module))
    };
    let sandbox =
        Sandbox::with(&[("one/a.o", &library(1)), ("two/a.o", &library(2)), ("all/a.o", &library(3))]);
    let run =
        |arguments: &[&str]| sandbox.run(&[&["--gpu", "gfx942", "--deny", "warnings"], arguments].concat());
    run(&["--write-baseline", "known.json", "one"]).exits(0);
    run(&["--baseline", "known.json", "one"]).exits(0).says("1 in the baseline");
    run(&["--baseline", "known.json", "two"]).exits(1).says("2 of 3 modules");
    run(&["--baseline", "known.json", "all"]).exits(1).says("missing-target");
    for rule in ["missing-target", "uneven-targets"] {
        let entry = format!(r#"{{"path":"a.o","rule":"{rule}","name":"","targets":["gfx942"]}}"#);
        sandbox.write("plain.json", format!(r#"{{"version":1,"entries":[{entry}]}}"#));
        run(&["--baseline", "plain.json", "one"]).exits(0);
    }
}

#[test]
fn diff_compares_the_gpus_that_are_served() {
    check_built(&["diff", "hopper-general.o", "general.o"]).exits(0);
    check_built(&["diff", "general.o", "ampere-general.o"]).exits(1).says("targets lost: sm_75 and sm_90");
    check_built(&["diff", "general.o", "ampere-general.o", "--gpu", "L4"]).exits(0);
    let sound = fixture("clean.so");
    let second_elf = find(&sound[4..], b"\x7fELF") + 4;
    let sandbox = Sandbox::with(&[("old.so", &sound), ("new.so", &patched(&sound, second_elf, b"XXXX"))]);
    sandbox.run(&["diff", "old.so", "new.so"]).exits(1).says("targets lost");
}

#[test]
fn list_says_what_dropping_a_target_would_lose() {
    let sandbox = Sandbox::with(&[(WHEEL, &wheel(&["general.o", "portable.o"]))]);
    let listing = sandbox.run(&["list", WHEEL, "--format", "json"]).exits(0).json();
    let total = |target: &str| {
        listing["totals"].as_array().unwrap().iter().find(|total| total["target"] == target).unwrap()
    };
    assert_eq!(total("sm_75")["only_code_for"], serde_json::json!(["sm_75"]));
    assert_eq!(total("sm_80")["only_code_for"], serde_json::json!(["sm_80", "sm_86", "sm_88", "sm_89"]));
    assert!(total("sm_90")["stored_bytes"].as_u64() < total("sm_90")["bytes"].as_u64());
    sandbox.run(&["list", WHEEL]).says("of device code in 2 files").says("nothing for sm_90");
}

#[test]
fn every_command_fails_on_what_it_cannot_read() {
    let sound = fixture("clean.so");
    let damaged = patched(&sound, find(&sound, b"__CLANG_OFFLOAD"), b"X");
    let sandbox = Sandbox::with(&[("damaged.so", &damaged), ("sound.so", &sound), ("cut.so", &sound[..900])]);
    sandbox.run(&["list", "--uris", "damaged.so"]).exits(2);
    for command in ["check", "support", "list", "diff", "extract -o out", "why hipErrorNoBinaryForGpu"] {
        sandbox
            .run(&[Vec::from_iter(command.split(' ')), vec!["sound.so", "cut.so"]].concat())
            .exits(2)
            .says("cut.so");
    }
}

#[test]
fn a_few_kernels_for_more_gpus_do_not_speak_for_a_file() {
    let own = || sound(&instantiations(64, 100), &["gfx90a", "gfx942"]);
    let linked_in = sound(&["solve"], &["gfx906", "gfx90a", "gfx942", "gfx1100"]);
    let probe = sound(&["probe"], &["gfx906", "gfx90a"]);
    let comparable = sound(&instantiations(32, 10), &["gfx906", "gfx90a", "gfx942"]);
    for (other, status, verdict) in [(linked_in, 1, "none"), (probe, 1, "none"), (comparable, 0, "native")] {
        let sandbox = Sandbox::with(&[("a.o", &host(&[own(), other]))]);
        sandbox.run(&["support", "--gpu", "gfx906", "a.o"]).exits(status).says(verdict);
        sandbox.run(&["--gpu", "gfx906", "a.o"]).exits(status);
        sandbox.run(&["--gpu", "gfx90a", "a.o"]).exits(0);
    }
}

#[test]
fn gpus_that_lack_the_same_code_share_a_finding() {
    check_built(&["forgotten.so", "--gpu", "T4,H100"])
        .says("no code for T4 (sm_75) and H100 (sm_90)")
        .says("1 warning");
    check_built(&["general.o", "--gpu", "MI210,MI300X"]).says("1 error");
}
