//! Host symbols and debug info, in the forms in which they are shipped.

use crate::run::{Sandbox, fatlint_in};
use crate::support::{self, containers, find, fixture, patched};

const WRONG_JOB: &str = "parameter 1 (queue::job) is 16 bytes on the host and 8 on gfx90a";

fn built(name: &str) -> Vec<u8> {
    support::built("debug_info", name)
}

fn check(name: &str) -> crate::run::Output {
    fatlint_in(&support::topic("debug_info"), &[name])
}

#[test]
fn every_form_of_dwarf_is_read() {
    for name in ["zdebug.so", "dwz.so", "standard.so", "stripped.so", "split4.so", "split5.so", "packed.so"] {
        check(name).exits(1).says(WRONG_JOB);
    }
}

#[test]
fn debug_files_are_found_among_the_inputs() {
    for (binary, debug_files) in [
        ("stripped.so", &["stripped.debug", "shared.debug"][..]),
        ("standard.so", &["standard.sup"]),
        ("split4.so", &["split4.dwo"]),
        ("split5.so", &["split5.dwo"]),
        ("packed.so", &["packed.so.dwp"]),
    ] {
        let paths: Vec<String> = debug_files.iter().map(|name| format!("usr/lib/debug/{name}")).collect();
        let contents: Vec<Vec<u8>> = debug_files.iter().map(|name| built(name)).collect();
        let members: Vec<(&str, &[u8])> =
            paths.iter().zip(&contents).map(|(a, b)| (&a[..], &b[..])).collect();
        let sandbox = Sandbox::with(&[
            ("demo.deb", &containers::deb(&[(&format!("usr/lib/{binary}"), &built(binary))])),
            ("demo-dbgsym.deb", &containers::deb(&members)),
        ]);
        sandbox.run(&["demo.deb"]).exits(0);
        sandbox.run(&["demo.deb", "demo-dbgsym.deb"]).exits(1).says(WRONG_JOB);
        sandbox.run(&["demo-dbgsym.deb", "demo.deb"]).exits(1).says(WRONG_JOB);
    }
}

#[test]
fn a_debug_file_is_known_by_its_build_id_whatever_its_name() {
    let sandbox = Sandbox::with(&[
        ("tree/lib/a.so", &built("stripped.so")),
        ("tree/symbols/1", &built("stripped.debug")),
        ("tree/symbols/2", &built("shared.debug")),
    ]);
    sandbox.run(&["tree"]).exits(1).says(WRONG_JOB);
}

#[test]
fn a_pdb_is_found_in_the_same_package() {
    let [dll, pdb] = ["dll", "pdb"].map(|kind| fixture(&format!("arg_layout_ifdef-windows22.{kind}")));
    crate::assert_says(
        &containers::zip(&[("bin/a.dll", &dll), ("symbols/A.PDB", &pdb)]),
        1,
        "argument-layout",
    );
    assert_eq!(crate::check(&containers::zip(&[("bin/a.dll", &dll)])).exit_code(), 0);
}

#[test]
fn a_missing_or_foreign_part_is_named() {
    let sandbox = Sandbox::with(&[
        ("split5.so", &built("split5.so")),
        ("split5.dwo", &built("split4.dwo")),
        ("standard.so", &built("standard.so")),
    ]);
    sandbox.run(&["-v", "split5.so"]).exits(0).says("continues in split5.dwo, which was not found");
    sandbox.run(&["-v", "standard.so"]).exits(0).says("continues in standard.sup, which was not found");
}

#[test]
fn damaged_debug_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(5);
    for (binary, part) in
        [("standard.so", "standard.sup"), ("split5.so", "split5.dwo"), ("packed.so", "packed.so.dwp")]
    {
        let (library, whole) = (built(binary), built(part));
        for _ in 0..60 {
            let damaged = patched(&whole, random.usize(64..whole.len()), &[random.u8(..)]);
            crate::check_without_panic(&containers::tar(&[(binary, &library), (part, &damaged)]));
        }
    }
}

#[test]
fn another_type_of_the_same_name_is_not_taken() {
    check("unrelated.so").exits(0).omits("argument-layout");
}

#[test]
fn closures_are_sized_where_they_can_be_identified() {
    let report = fatlint::check_path(support::topic("debug_info").join("closures19.so"), &Default::default());
    let symbols = report.findings.iter().flat_map(|finding| &finding.symbols);
    let details: Vec<&str> = symbols.filter_map(|symbol| symbol.detail.as_deref()).collect();
    assert_eq!(details.len(), 2, "{details:?}");
    assert!(details[0].contains("(directly(float*)::{lambda()#1}) is at least 16 bytes on the host and 8"));
    assert!(details[1].contains("::{lambda()#2}) is 16 bytes on the host and 8"));
    check("closures22.so").exits(0);
}

#[test]
fn a_variable_is_as_large_as_its_host_symbol() {
    check("variables.so")
        .exits(1)
        .says("256 bytes on the host, but 128 on sm_90")
        .omits("tally")
        .omits("sound");
}

#[test]
fn a_sanitizer_pads_host_symbols() {
    let library = built("variables.so");
    let sanitized = patched(&library, find(&library, b"__gmon_start__\0"), b"__asan_init\0");
    assert_eq!(crate::said(&crate::check(&sanitized)), "");
}

#[test]
fn a_renamed_host_symbol_is_no_other_entity() {
    find(&built("variables.so"), b"vendor_3f786850");
    check("variables.so").omits("handle-mismatch");
}
