//! Launch sites: `launch-limit`, null launches, and handles that nothing registers.

use std::collections::BTreeSet;

use crate::run::{Output, fatlint_in};
use crate::support;

const BAD_EVERYWHERE: [&str; 5] =
    ["bad_by_function", "bad_in_a_loop", "bad_in_two_dimensions", "bad_plain", "bad_shared_memory"];

fn check(arguments: &str) -> Output {
    fatlint_in(&support::topic("launches"), &arguments.split(' ').collect::<Vec<_>>())
}

/// For each finding its severity and kind, and each of its names if it has any.
fn findings(output: &Output) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for finding in output.json()["findings"].as_array().unwrap() {
        let start =
            format!("{} {}", finding["severity"].as_str().unwrap(), finding["kind"].as_str().unwrap());
        match &finding["symbols"].as_array().unwrap()[..] {
            [] => _ = lines.insert(start),
            symbols => {
                lines.extend(symbols.iter().map(|one| format!("{start} {}", one["name"].as_str().unwrap())))
            }
        }
    }
    lines
}

#[track_caller]
fn assert_finds(arguments: &str, expected: &[&str]) {
    let found = findings(&check(&format!("--format json {arguments}")));
    assert_eq!(Vec::from_iter(&found), expected, "{arguments}");
}

fn limits_passed(more_shared_memory: &[&str]) -> BTreeSet<String> {
    let line = |name: &&str| {
        let is_shared = *name == "bad_shared_memory" || more_shared_memory.contains(name);
        format!("error {} {name}", if is_shared { "shared-memory" } else { "block-size" })
    };
    let launches = BAD_EVERYWHERE.iter().chain(more_shared_memory).map(line);
    launches.chain(["error unregistered-handle".into()]).collect()
}

#[test]
fn hip_launches_are_judged_on_both_cpus_and_in_both_formats() {
    for cpu in ["x86_64", "aarch64"] {
        for file in [format!("hip-{cpu}.so"), format!("hip-{cpu}.dll"), format!("hip-{cpu}-unoptimized.o")] {
            assert_eq!(findings(&check(&format!("--format json {file}"))), limits_passed(&[]), "{file}");
        }
    }
    assert_eq!(findings(&check("--format json hip-no-plt.so")), limits_passed(&[]));
}

#[test]
fn cuda_launches_are_judged_with_either_runtime_and_opting_in_counts_for_one_kernel() {
    for file in ["cuda.so", "cuda-unoptimized.so", "cuda-static.so"] {
        let found = findings(&check(&format!("--format json {file}")));
        assert_eq!(found, limits_passed(&["bad_with_another_attribute"]), "{file}");
    }
}

#[test]
fn a_finding_gives_the_block_the_bound_and_the_registers() {
    check("-v cuda.so").exits(1).says("has 384 threads in a block, but its launch bounds allow 256 (");
    check("-v tuned.so").exits(1).says("has 1024 threads in a block").says("registers per thread allow 640");
    check("-v hip-x86_64-unoptimized.o").says("asks the runtime for host_variable, which nothing registers");
}

#[test]
fn a_limit_on_some_targets_is_an_error_for_their_gpus_unless_another_launch_fits() {
    assert_finds("tuned.so", &["error registers hungry", "warning block-size only_for_the_newer"]);
    assert_finds("--gpu A100 tuned.so", &["error block-size only_for_the_newer", "error registers hungry"]);
    assert_finds("--gpu H100 tuned.so", &["error registers hungry"]);
}

#[test]
fn a_null_launch_is_a_call_to_the_runtime_and_not_any_call_with_zeros() {
    assert_finds("null.so", &["error nameless-null-launch"]);
    assert_finds("null-large-model.so", &["error nameless-null-launch"]);
    assert_finds("zeros.o", &[]);
}

#[test]
fn a_kernel_that_only_the_last_pass_skips_is_named() {
    check("--gpu A100 null-by-order.so").exits(1).says("fill<double>").says("order of the -gencode options");
    check("--gpu A100 null-other-order.o").exits(0);
}

#[test]
fn scrambled_host_code_ends_in_a_verdict() {
    use object::{Object, ObjectSection};
    let mut random = fastrand::Rng::with_seed(15);
    for file in ["hip-x86_64.so", "hip-aarch64.so", "hip-x86_64.dll", "cuda-static.so"] {
        let sound = support::built("launches", file);
        let parsed = object::File::parse(&*sound).unwrap();
        let (start, size) = parsed.section_by_name(".text").unwrap().file_range().unwrap();
        let mut with_findings = 0;
        for _ in 0..60 {
            let mut scrambled = sound.clone();
            (0..20).for_each(|_| scrambled[random.u64(start..start + size) as usize] = random.u8(..));
            let report = crate::check_without_panic(&scrambled);
            with_findings +=
                usize::from(report.findings.iter().any(|one| one.rule == fatlint::Rule::LaunchLimit));
        }
        // Most of the damage spares the constructor and some launch, so the analysis did run.
        assert!(with_findings > 10, "{file}: {with_findings}");
    }
}

/// In a large file only the instructions just before each call are carried out.
#[test]
fn much_launching_code_still_gives_what_is_certain_and_no_more() {
    let found = findings(&check("--format json hip-large.o.zst"));
    assert!(found.is_subset(&limits_passed(&[])), "{found:?}");
    for name in ["bad_plain", "bad_in_two_dimensions", "bad_by_function"] {
        assert!(found.contains(&format!("error block-size {name}")), "{found:?}");
    }
}

#[test]
fn in_much_code_too_a_launch_of_no_constant_size_excuses_another() {
    assert_finds("--gpu gfx1030 postponed.o.zst", &["error block-size has_no_other"]);
}

#[test]
fn one_tuning_of_many_that_does_not_fit_is_a_warning() {
    assert_finds("--gpu A100 table.so", &["warning shared-memory _Z4tileILi64EEvPi"]);
    assert_finds("--gpu A100 no-table.so", &["error shared-memory _Z4tileILi64EEvPi"]);
}
