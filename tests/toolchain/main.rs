//! The tests that need real compilers and packaging tools; `docs/development.md` lists them.
//! A missing tool fails its test.

#[allow(dead_code)]
#[path = "../support/run.rs"]
mod run;
#[path = "../support/mod.rs"]
mod support;

mod cmake;
mod github;
mod install;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use run::{Output, Sandbox, fatlint_in};
use support::fixture;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cases");
    Output::of(Command::new("python3").arg(format!("{ROOT}/testdata/build.py")).arg(&folder), b"").exits(0);
    folder
});

#[test]
fn every_case_in_every_style_gives_its_expected_findings() {
    assert!(run::check_answers(&BUILT) > 550);
}

#[test]
fn the_tracer_recovers_what_a_recording_cudart_is_told() {
    run::check_against_recorder(
        &BUILT,
        &[
            "cuda_two_sources-nvcc.so",
            "cuda_two_sources-nvcc-rdc.so",
            "cuda_two_sources-nvcc-O0.so",
            "cuda_clean-clang-cuda.so",
        ],
    );
}

#[test]
fn cubin_kernels_agree_with_cuobjdump() {
    for file in
        ["cuda_clean-nvcc.so", "cuda_clean-nvcc-lz4.so", "cuda_clean-nvcc-zstd.so", "cuda_clean-nvcc-rdc.so"]
    {
        let dump =
            Output::of(Command::new("cuobjdump").arg("-symbols").arg(BUILT.join(file)), b"").exits(0).stdout;
        let theirs: BTreeSet<&str> = dump
            .lines()
            .filter(|line| line.contains("ENTRY"))
            .filter_map(|line| line.split_whitespace().last())
            .collect();
        let listing = fatlint_in(&BUILT, &["list", "--symbols", "--format", "json", file]).json();
        let on_a_cubin = |symbol: &&serde_json::Value| {
            symbol["kind"] == "kernel" && symbol["targets"].to_string().contains("sm_")
        };
        let ours = listing["files"][0]["symbols"]
            .as_array()
            .unwrap()
            .iter()
            .filter(on_a_cubin)
            .map(|symbol| symbol["name"].as_str().unwrap());
        assert_eq!(ours.collect::<BTreeSet<_>>(), theirs, "{file}");
        assert!(theirs.len() >= 4);
    }
}

#[test]
fn a_cubins_line_table_gives_the_source_line() {
    fatlint_in(&BUILT, &["cuda_arch_guard-nvcc-debug.so"]).says("cuda_arch_guard.cu:6");
}

#[test]
fn extract_gives_the_bytes_that_the_bundler_gives() {
    for file in ["styles-O0.so", "styles-compressed-v2.so", "styles-compressed-v3.so"] {
        let sandbox = Sandbox::with(&[("a.so", &fixture(file))]);
        sandbox.run(&["extract", "a.so", "-o", "."]).exits(0);
        sandbox.shell("llvm-objcopy-22 --dump-section .hip_fatbin=bundle a.so /dev/null").exits(0);
        for target in ["gfx90a", "gfx1030"] {
            sandbox.shell(&format!("clang-offload-bundler-22 --unbundle --type=o --input=bundle --output=theirs --targets=hipv4-amdgcn-amd-amdhsa--{target}")).exits(0);
            assert_eq!(sandbox.read("theirs"), sandbox.read(&format!("a.so.0.{target}.hsaco")));
        }
    }
}

#[test]
fn packages_from_the_real_tools_are_read() {
    let spec = "Name: demo\nVersion: 1\nRelease: 1\nSummary: demo\nLicense: MIT\nAutoReqProv: no\n%description\ndemo\n%install\ncp -r %{tree}/usr %{buildroot}\n%files\n/usr/a.so\n";
    let control = "Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: demo\n";
    let sandbox = Sandbox::with(&[
        ("tree/usr/a.so", &fixture("wave.so")),
        ("tree/DEBIAN/control", control.as_bytes()),
        ("demo.spec", spec.as_bytes()),
    ]);
    sandbox.shell("dpkg-deb -Zzstd -b tree a.deb").exits(0);
    sandbox.shell("rpmbuild -bb -D \"tree $PWD/tree\" -D \"_topdir $PWD/top\" -D '__os_install_post %nil' -D '_build_id_links none' demo.spec && mv top/RPMS/*/*.rpm a.rpm").exits(0);
    for package in ["a.deb", "a.rpm"] {
        sandbox.run(&[package]).exits(1).says(&format!("{package}!usr/a.so"));
    }
    sandbox.write("k.obj", fixture("styles-windows.obj"));
    sandbox.shell("llvm-lib-22 /out:k.lib k.obj && llvm-ar-22 rcT thin.a k.obj && $FATLINT extract tree/usr/a.so -o . --target gfx90a && llvm-strip-22 *.hsaco").exits(0);
    ["k.lib", "thin.a"].iter().for_each(|library| drop(sandbox.run(&[library]).exits(1).says("fold<32>")));
    sandbox.run(&["a.so.0.gfx90a.hsaco"]).exits(1).says("stripped of .symtab");
}
