//! Ten times the work should take about ten times as long: `cargo bench --bench scaling`.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::{Command, Stdio};

use divan::Bencher;
use support::synthetic::{Module, host, instantiations, module, sound};

fn main() {
    divan::main();
}

/// Times the whole process, with its default output.
fn check(bencher: Bencher, modules: &[Module]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, host(modules)).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_fatlint"));
    command.arg("--no-config").arg(file.path()).stdout(Stdio::null());
    bencher.bench_local(|| assert!(matches!(command.status().unwrap().code(), Some(0 | 1))));
}

#[divan::bench(args = [10_000, 100_000], sample_count = 11)]
fn kernels(bencher: Bencher, count: usize) {
    check(bencher, &[sound(&instantiations(64, count), &["gfx90a", "gfx1100"])]);
}

#[divan::bench(args = [500, 5000], sample_count = 11)]
fn modules(bencher: Bencher, count: usize) {
    check(
        bencher,
        &(0..count)
            .map(|index| sound(&instantiations(index, 20), &["gfx90a", "gfx1100"]))
            .collect::<Vec<_>>(),
    );
}

#[divan::bench(args = [20, 200], sample_count = 11)]
fn targets(bencher: Bencher, count: usize) {
    let names: Vec<String> = (0..count).map(|index| format!("gfx{}", 2000 + index)).collect();
    check(
        bencher,
        &[sound(&instantiations(64, 2000), &names.iter().map(String::as_str).collect::<Vec<_>>())],
    );
}

#[divan::bench(args = [10_000, 100_000], sample_count = 7)]
fn missing_instantiations_with_twins(bencher: Bencher, count: usize) {
    check(bencher, &[module(&instantiations(64, count), &[("gfx1100", &instantiations(32, count))])]);
}

#[divan::bench(args = [10_000, 100_000], sample_count = 7)]
fn missing_unrelated_names(bencher: Bencher, count: usize) {
    check(
        bencher,
        &[module(
            &(0..count).map(|index| format!("kernel{index}")).collect::<Vec<_>>(),
            &[("gfx1100", &["other"])],
        )],
    );
}
