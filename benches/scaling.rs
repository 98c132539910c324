//! Ten times the work should take about ten times as long: `cargo bench --bench scaling`.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::{Command, Stdio};

use divan::Bencher;
use support::containers::{ar, tar};
use support::synthetic::{Module, host, instantiations, module, sound, static_library};

fn main() {
    divan::main();
}

/// Times the whole process, with its default output, in a folder that holds `files`.
fn run(bencher: Bencher, files: &[(&str, &[u8])], arguments: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_fatlint"));
    command.current_dir(folder.path()).args(arguments).stdout(Stdio::null());
    bencher.bench_local(|| assert!(matches!(command.status().unwrap().code(), Some(0 | 1))));
}

fn check(bencher: Bencher, modules: &[Module]) {
    run(bencher, &[("a.o", &host(modules))], &["--no-config", "a.o"]);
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

#[divan::bench(args = [500, 5000], sample_count = 7)]
fn rdc_members(bencher: Bencher, count: usize) {
    let object = support::fixture("styles-rdc.o");
    let names: Vec<String> = (0..count).map(|index| format!("m{index}.o")).collect();
    let members: Vec<(&str, &[u8])> = names.iter().map(|name| (name.as_str(), &object[..])).collect();
    run(bencher, &[("lib.a", &ar(&members, false))], &["--no-config", "lib.a"]);
}

#[divan::bench(args = [500, 5000], sample_count = 7)]
fn members_that_share_a_fat_binary(bencher: Bencher, count: usize) {
    let names = instantiations(64, 10 * count);
    let fat_binary = module(&names, &[("gfx90a", &names), ("gfx942", &names)]).fat_binary;
    let member = |own: &[String]| Module { registered: own.into(), ..Module::default() };
    let library = static_library(&fat_binary, &Vec::from_iter(names.chunks(10).map(member)));
    run(bencher, &[("lib.a", &library)], &["--no-config", "lib.a"]);
}

#[divan::bench(args = [100, 1000], sample_count = 7)]
fn allowances_and_as_many_faults(bencher: Bencher, count: usize) {
    let faulty = host(&[module(&instantiations(64, count), &[("gfx1100", &["other"])])]);
    let allowance = |name: &String| {
        format!("[[allow]]\nname = '{}*'\nreason = 'known'\n", fatlint::demangle(name).unwrap())
    };
    let config: String = instantiations(64, count).iter().map(allowance).collect();
    run(bencher, &[("a.o", &faulty), ("fatlint.toml", config.as_bytes())], &["a.o"]);
}

#[divan::bench(args = [2000, 20_000], sample_count = 7)]
fn files_with_one_name_in_a_baseline(bencher: Bencher, count: usize) {
    let faulty = host(&[module(&["lost"], &[("gfx1100", &["other"])])]);
    let names: Vec<String> = (0..count).map(|index| format!("file{index}.o")).collect();
    let members: Vec<(&str, &[u8])> = names.iter().map(|name| (name.as_str(), &faulty[..])).collect();
    let (files, mut baseline) = (tar(&members), Vec::new());
    fatlint::Baseline::of(&fatlint::check_bytes("all.tar", &files, &Default::default()))
        .write(&mut baseline)
        .unwrap();
    run(
        bencher,
        &[("all.tar", &files), ("known.json", &baseline)],
        &["--no-config", "--baseline=known.json", "all.tar"],
    );
}

#[divan::bench(args = [500, 5000], sample_count = 7)]
fn support_of_faulty_files(bencher: Bencher, count: usize) {
    let faulty = host(&[module(&["lost"], &[("gfx1100", &["other"])])]);
    let names: Vec<String> = (0..count).map(|index| format!("file{index}.o")).collect();
    let files: Vec<(&str, &[u8])> = names.iter().map(|name| (name.as_str(), &faulty[..])).collect();
    run(bencher, &files, &["support", "--gpu=gfx1100,gfx90a", "."]);
}
