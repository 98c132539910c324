//! `list`, `extract` and `diff`.

use serde_json::json;

use crate::run::{Sandbox, fatlint};
use crate::support::containers::zip;
use crate::support::synthetic::{self, Module, host, sound};
use crate::support::{fat, fixture};

#[test]
fn list_shows_targets_versions_and_symbols() {
    fatlint(&["list", "styles-compressed-v2.so"])
        .exits(0)
        .says("compressed (zstd, header v2)")
        .says("needs ROCm 6.2 or later")
        .says("code object v5");
    let file = &fatlint(&["list", "--filter", "FOLD<64", "--format", "json", "wave-lines.so"])
        .exits(0)
        .json()["files"][0];
    assert_eq!((&file["code"][0]["target"], &file["code"][0]["kernels"]), (&json!("gfx1030"), &json!(1)));
    let [symbol] = &file["symbols"].as_array().unwrap()[..] else { panic!("{file}") };
    assert_eq!(
        (&symbol["host_symbol"], &symbol["missing_on"]),
        (&json!("_Z4foldILi64EEvPi"), &json!(["gfx1030"]))
    );
    assert!(
        symbol["targets"][0]["size"].as_u64() > Some(16)
            && symbol["targets"][0]["registers"].as_u64() > Some(0)
    );
    fatlint(&["list", "--symbols", "cuda.so"])
        .says("variable table  (module 0, 192 B on the host)")
        .says("compute_90");
}

#[test]
fn extract_writes_the_bundled_bytes() {
    let entries = fat::unbundle(&fixture("wave.so")).remove(0);
    let compressed =
        host(&[Module { fat_binary: fat::compressed(&fat::bundle(&entries), 3, 1), ..Module::default() }]);
    let sandbox = Sandbox::with(&[
        ("a b.so", &fixture("wave.so")),
        ("c.o", &compressed),
        ("cuda.so", &fixture("cuda.so")),
    ]);
    sandbox.run(&["extract", "a b.so", "-o", "out"]).exits(0);
    sandbox.run(&["extract", "c.o", "-o", "out", "--target", "MI210"]).exits(0).omits("gfx1030");
    assert_eq!(sandbox.read("out/a_b.so.0.gfx1030.hsaco"), entries[0].1);
    assert_eq!(sandbox.read("out/c.o.0.gfx90a.hsaco"), entries[1].1);
    sandbox.run(&["extract", "a b.so", "-o", "out"]).exits(2).says("exists; --force overwrites it");
    sandbox.run(&["extract", "a b.so", "-o", "out", "--force"]).exits(0);
    sandbox
        .run(&["extract", "c.o", "-o", "out", "--module", "4"])
        .exits(2)
        .says("the targets are gfx90a and gfx1030");
    sandbox
        .run(&["extract", "cuda.so", "-o", "out"])
        .exits(0)
        .says("cuda.so.0.sm_90a.cubin")
        .says("cuda.so.0.compute_90.ptx");
    let uris = sandbox.run(&["list", "--uris", "a b.so"]).exits(0).stdout;
    let written =
        sandbox.run(&["extract", uris.split_whitespace().nth(2).unwrap(), "-o", "out"]).exits(0).stdout;
    assert_eq!(sandbox.read(written.trim()), entries[0].1);
}

#[test]
fn extracted_names_stay_inside_the_folder() {
    let object = host(&[sound(&["k"], &["gfx9/../../up:xnack+"])]);
    let sandbox = Sandbox::with(&[("a.zip", &zip(&[("../../nul.o", &object), ("b\\..\\nul.o", &object)]))]);
    let written = sandbox.run(&["extract", "a.zip", "-o", "out"]).exits(0).stdout;
    assert_eq!((written.lines().count(), std::fs::read_dir(sandbox.path("out")).unwrap().count()), (2, 2));
    assert!(
        written.lines().all(|path| path[4..].starts_with("_nul.o-") && !path[4..].contains(['/', '\\', ':'])),
        "{written}"
    );
}

#[test]
fn diff_fails_only_when_a_gpu_loses_code() {
    let wheel = |name: &str, module| {
        zip(&[(name, &host(&[module])), ("pkg/other.o", &host(&[sound(&["z"], &["gfx906"])]))])
    };
    let (both, new) = (["gfx1100", "gfx90a"], "pkg.libs/libk-0badcafe.so.2.0");
    let sandbox = Sandbox::with(&[
        ("old", &wheel("pkg.libs/libk-1f7b8bcc.so.1.4", sound(&["_Z1aIiEvv", "b"], &both))),
        (
            "grown",
            &wheel(
                new,
                sound(&["_Z1aIiEvv", "_Z1aIfEvv", "_Z1aIdEvv"], &["gfx11-generic", "gfx90a", "gfx942"]),
            ),
        ),
        ("target", &wheel(new, sound(&["_Z1aIiEvv", "b"], &["gfx90a"]))),
        (
            "kernel",
            &wheel(
                new,
                synthetic::module(
                    &["_Z1aIiEvv", "b"],
                    &[("gfx1100", &["_Z1aIiEvv", "c"]), ("gfx90a", &["_Z1aIiEvv", "b"])],
                ),
            ),
        ),
    ]);
    sandbox.run(&["diff", "old", "old"]).exits(0).says("0 changed");
    sandbox
        .run(&["diff", "old", "grown"])
        .exits(0)
        .says("targets gained: gfx11-generic and gfx942")
        .says("2 added, 1 removed")
        .says("+2         a");
    sandbox.run(&["diff", "old", "target"]).exits(1).says("targets lost: gfx1100");
    let lost = sandbox.run(&["diff", "old", "kernel", "--format", "json"]).exits(1).json();
    assert_eq!(lost["files"][0]["lost_on_targets"], json!([{"name": "b", "targets": ["gfx1100"]}]));
    fatlint(&["diff", "cuda.so", "cuda_var_size-nvcc.so"])
        .exits(1)
        .says("targets lost: compute_90\n")
        .says("dropped that no GPU in question needs: sm_90a");
}

#[test]
fn diff_follows_a_kernel_that_its_librarys_version_renames() {
    let name = |namespace: &str| format!("_ZN3cub{}{namespace}4sortINS0_3keyEEEvT_", namespace.len());
    let old = [name("_V_300500_SM_800")];
    for namespace in
        ["_V_300500_SM_800_900", "CUB_200700_800_NS", "THRUST_300001_SM_750_NS", "ROCPRIM_400200_NS"]
    {
        let new = [name(namespace)];
        let lacking = synthetic::module(&new, &[("gfx90a", &new[..]), ("gfx942", &[])]);
        let sandbox = Sandbox::with(&[
            ("old", &host(&[sound(&old, &["gfx90a", "gfx942"])])),
            ("new", &host(&[sound(&new, &["gfx90a", "gfx942"])])),
            ("lacking", &host(&[lacking])),
        ]);
        sandbox.run(&["diff", "old", "new"]).exits(0).omits("removed");
        sandbox.run(&["diff", "old", "lacking"]).exits(1).says("cub::_V::sort");
    }
}

#[test]
fn diff_gives_no_plain_verdict_on_what_it_could_not_read() {
    fatlint(&["diff", "absent", "cuda.so"]).exits(2).says("No GPU has lost code in what could be read.");
    fatlint(&["diff", "cuda.so", "absent"]).exits(2).says("or it is in what could not be read");
}

#[test]
fn common_options_may_stand_before_the_command() {
    for options in [&["-vj1"][..], &["-vj", "1"], &["--color", "never", "-v", "--jobs=1"]] {
        fatlint(&[options, &["list", "cuda.so"]].concat()).exits(0).says("of device code");
        fatlint(&[options, &["cuda.so"]].concat()).exits(0).says("No faults found");
    }
}

#[test]
#[cfg(unix)]
fn demangle_says_when_its_input_cannot_be_read() {
    Sandbox::with(&[("folder/file", b"")])
        .shell("\"$FATLINT\" demangle < folder")
        .exits(2)
        .says("cannot read standard input");
}
