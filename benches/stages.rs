//! Each stage of a check: `cargo bench --bench stages`. `FATLINT_BENCH_FILE` names the binary to
//! use; the default is a made-up object with 5,000 kernels, a tenth of them missing.

#[path = "../tests/support/mod.rs"]
mod support;

use std::sync::LazyLock;

use divan::Bencher;
use fatlint::{Options, Report, stages};
use support::synthetic::{host, instantiations, module};

static FILE: LazyLock<Vec<u8>> = LazyLock::new(|| match std::env::var_os("FATLINT_BENCH_FILE") {
    Some(path) => std::fs::read(path).unwrap(),
    None => {
        let names = instantiations(64, 5000);
        let narrow = [&names[500..], &instantiations(32, 500)].concat();
        host(&[module(&names, &[("gfx90a", &names), ("gfx942", &names), ("gfx1100", &narrow)])])
    }
});

static REPORT: LazyLock<Report> = LazyLock::new(whole_check);

fn main() {
    LazyLock::force(&REPORT);
    divan::main();
}

#[divan::bench]
fn load_host() -> Option<usize> {
    stages::load_host(&FILE)
}

#[divan::bench]
fn load_and_trace() -> Option<usize> {
    stages::recover(&FILE)
}

#[divan::bench]
fn load_trace_and_read_device_code() -> usize {
    stages::read(&FILE)
}

#[divan::bench]
fn rules(bencher: Bencher) {
    stages::with_rules(&FILE, |apply| bencher.bench_local(apply));
}

#[divan::bench]
fn whole_check() -> Report {
    fatlint::check_bytes("input", &FILE, &Options::default())
}

#[divan::bench]
fn write_text() -> String {
    stages::render(&REPORT)
}

#[divan::bench]
fn write_json() {
    REPORT.write_json(std::io::sink()).unwrap();
}

#[divan::bench]
fn compare_names_across_abis() -> fatlint::Verdict {
    fatlint::compare_names("??$t@M$0CA@$00@@YAXPEAM@Z", "_Z1tIfLi32ELb1EEvPT_")
}
