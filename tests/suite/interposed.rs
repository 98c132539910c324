//! One handle that several modules register. The fixtures are objects with the same template
//! kernel, and the tests link them with the machine's own linker.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::collections::{BTreeSet, HashMap};

use crate::run::Sandbox;
use crate::support::{self, containers};

struct Project(Sandbox);

impl Project {
    fn new() -> Self {
        Self(Sandbox::with(&[("main.c", b"int main(void) { return 0; }"), ("out/lib/.keep", b"")]))
    }

    /// In `arguments`, `@` stands for the folder of the fixtures.
    fn link(&self, output: &str, arguments: &str) -> &Self {
        let arguments = arguments.replace('@', &format!("'{}'/", support::topic("interposed").display()));
        let flags = "-fPIC -Lout/lib -Wl,--no-as-needed,-z,lazy,--allow-shlib-undefined";
        self.0.shell(&format!("cc {flags} -o out/{output} {arguments}")).exits(0);
        self
    }

    fn library(&self, name: &str, arguments: &str) -> &Self {
        self.link(&format!("lib/lib{name}.so"), &format!("-shared '-Wl,-rpath,$ORIGIN' {arguments}"))
    }

    fn program(&self, arguments: &str) -> &Self {
        self.link("main", &format!("main.c '-Wl,-rpath,$ORIGIN/lib' {arguments}"))
    }

    /// Each finding of the rule: its severity, kind, file and what it says of the kernel.
    fn findings(&self, arguments: &[&str]) -> Vec<String> {
        let report = self.0.run(&[&["--format", "json"], arguments].concat()).json();
        let findings = report["findings"].as_array().unwrap().iter();
        let line = |finding: &serde_json::Value| {
            let parts =
                [&finding["severity"], &finding["kind"], &finding["path"], &finding["symbols"][0]["detail"]];
            parts.map(|part| part.as_str().unwrap()).join(" ")
        };
        findings.filter(|finding| finding["rule"] == "interposed-kernel").map(line).collect()
    }

    #[track_caller]
    fn gives(&self, arguments: &[&str], starts: &[&str]) {
        let found = self.findings(arguments);
        let is_expected = found.len() == starts.len()
            && found.iter().zip(starts).all(|(line, start)| line.starts_with(start));
        assert!(is_expected, "expected {starts:?}, found {found:?}");
    }
}

#[test]
fn copies_are_compared_alike_within_a_file_and_across_files() {
    for (first, later, expected) in [
        ("cuda", "cuda_alike", None),
        ("cuda", "cuda_plus_1", Some("warning other-body")),
        ("cuda_plus_1", "cuda_plus_2", Some("warning other-body")),
        ("cuda", "cuda_wide", Some("error other-arguments")),
        ("ptx", "cuda_wide", Some("error other-arguments")),
        ("cuda_80", "cuda", Some("warning poorer-first")),
        ("cuda", "cuda_80", None),
        ("ptx", "cuda", None),
        ("ptx", "ptx_alike", None),
        ("ptx", "ptx_plus_1", Some("warning other-body")),
        ("hip", "hip_alike", None),
        ("hip", "hip_plus_1", Some("warning other-body")),
        ("hip", "hip_wide", Some("error other-arguments")),
        ("hip_gfx90a", "hip", Some("warning poorer-first")),
        ("hip", "hip_gfx90a", None),
    ] {
        println!("{first} before {later}");
        let project = Project::new();
        project.link("one.so", &format!("-shared @{first}.o @{later}.o"));
        project.library("a", &format!("@{first}.o")).library("b", &format!("@{later}.o -la"));
        project.gives(&["out/one.so"], expected.as_slice());
        project.gives(&["out/lib"], expected.as_slice());
    }
}

#[test]
fn a_program_is_compared_with_the_libraries_that_are_appended_to_it() {
    let project = Project::new();
    project.library("a", "@cuda.o").library("b", "@cuda_wide.o -la");
    let appendix = containers::tar(&[("liba.so", &project.0.read("out/lib/liba.so"))]);
    project.0.write("both.so", [project.0.read("out/lib/libb.so"), appendix].concat());
    project.gives(&["both.so"], &["error other-arguments"]);
    project.gives(&["out/lib/libb.so"], &[]);
}

#[test]
fn a_copy_that_is_corrupt_past_its_tables_is_unchecked() {
    const FATBIN_MAGIC: [u8; 4] = [0x50, 0xed, 0x55, 0xba];
    let sound = support::built("interposed", "cuda_lz4.o");
    let number = |at: usize| u32::from_le_bytes(sound[at..at + 4].try_into().unwrap()) as usize;
    let entry = support::find(&sound, &FATBIN_MAGIC) + 16;
    let (header_size, compressed_size) = (number(entry + 4), number(entry + 16));
    let end = entry + header_size + compressed_size;
    // Both lie among the section headers, which end a cubin.
    for (object, cause) in [
        (support::patched(&sound, end - 200, &[0xff; 64]), "the lz4 data is corrupt"),
        (support::patched(&sound, end - 391, &[0xff]), "the code object is cut short or corrupt"),
    ] {
        let project = Project::new();
        project.0.write("corrupt.o", object);
        project.link("one.so", "-shared corrupt.o @cuda_90.o");
        project.library("a", "corrupt.o").library("b", "@cuda_90.o -la");
        for (input, file) in [("out/one.so", "one.so"), ("out/lib", "liba.so")] {
            let gap = format!(
                "{file}: module 0: the kernels that it shares could not be compared on sm_90: {cause}"
            );
            project.0.run(&[input]).exits(2).says(&gap);
        }
    }
    let project = Project::new();
    project
        .link("one.so", "-shared @cuda_lz4.o @cuda_90.o")
        .0
        .run(&["out/one.so"])
        .exits(0)
        .says("with other code");
}

#[test]
fn a_poorer_winner_is_an_error_for_a_named_gpu() {
    let project = Project::new();
    project.link("one.so", "-shared @cuda_80.o @cuda.o").link("amd.so", "-shared @hip_gfx90a.o @hip.o");
    project.gives(
        &["--gpu", "H100", "out/one.so"],
        &["error poorer-first out/one.so the copy in module 0 wins"],
    );
    project.gives(&["--gpu", "A100", "out/one.so"], &[]);
    project.gives(&["--gpu", "gfx1200", "out/amd.so"], &["error poorer-first"]);
}

#[test]
fn a_librarys_module_for_later_gpus_is_only_a_warning() {
    let project = Project::new();
    project.library("a", "-Wl,-soname,liba.so @cuda_90.o @cuda.o").link("one", "-shared @cuda_90.o @cuda.o");
    project.gives(&["--gpu", "A100", "out/lib"], &["warning poorer-first"]);
    project.gives(&["--gpu", "A100", "out/one"], &["error poorer-first"]);
}

#[test]
fn a_finding_names_both_files_the_program_and_the_fix() {
    let project = Project::new();
    project.library("a", "@cuda.o").library("b", "@cuda_wide.o").program("-la -lb");
    (project.0.run(&["out"]).exits(1))
        .says("--> out/lib/liba.so")
        .says("scale<job>")
        .says("the copy in libb.so wins, and takes 24 bytes; that in liba.so takes 16 bytes")
        .says("out/main loads both")
        .says("-Bsymbolic");
    project.gives(&["out/lib"], &[]);
}

#[test]
fn libraries_can_keep_their_handles_apart() {
    let with = |first: &str, later: &str| {
        let project = Project::new();
        project.0.write("local.map", "{ global: cuda*; local: *; };");
        project.0.write("a.map", "A { global: *; };");
        project.0.write("b.map", "B { global: *; };");
        project.library("a", &format!("@cuda.o {first}")).library("b", &format!("@cuda_wide.o -la {later}"));
        project.findings(&["out"]).len()
    };
    assert_eq!(with("", ""), 1);
    assert_eq!(with("-Wl,--hash-style=sysv", ""), 1);
    assert_eq!(with("-Wl,-Bsymbolic", ""), 0);
    assert_eq!(with("", "-Wl,-Bsymbolic"), 1);
    assert_eq!(with("", "-Wl,--version-script=local.map"), 0);
    assert_eq!(with("-Wl,--version-script=a.map", "-Wl,--version-script=b.map"), 0);
    assert_eq!(with("-fvisibility=hidden @../runtime.c", ""), 0);
}

#[test]
fn two_versions_of_the_runtime_keep_their_own_handles() {
    let project = Project::new();
    for version in [12, 13] {
        project.0.write("runtime.map", format!("libcudart.so.{version} {{ global: *; }};"));
        project.library(&format!("cudart{version}"), "@../runtime.c -Wl,--version-script=runtime.map");
    }
    project
        .library("a", "@cuda.o -lcudart12")
        .library("b", "@cuda_wide.o -la -lcudart13")
        .gives(&["out"], &[]);
    project.library("b", "@cuda_wide.o -la -lcudart12").gives(&["out"], &["error other-arguments"]);
}

#[test]
fn libraries_are_found_through_links_sonames_and_packages() {
    let project = Project::new();
    project.link("real-1.2.so", "-shared @cuda.o");
    std::os::unix::fs::symlink("../real-1.2.so", project.0.path("out/lib/liba.so")).unwrap();
    project.library("b", "@cuda_wide.o -la");
    project.gives(&["out"], &["error other-arguments out/lib/libb.so the copy in real-1.2.so wins"]);

    project.library("a", "-Wl,-soname,liba.so.1 @cuda.o").library("b", "@cuda_wide.o -la");
    project.0.write("a.whl", containers::zip(&[("a/liba.so.1.2", &project.0.read("out/lib/liba.so"))]));
    project.0.write("b.whl", containers::zip(&[("b/libb.so", &project.0.read("out/lib/libb.so"))]));
    project.gives(&["a.whl", "b.whl"], &["error other-arguments b.whl!b/libb.so"]);
    project.gives(&["b.whl"], &[]);
}

/// The stand-in runtime prints who registers which handle, in order.
#[test]
fn winners_are_those_of_the_real_dynamic_linker() {
    let mut random = fastrand::Rng::with_seed(15);
    let mut losers = 0;
    for _ in 0..10 {
        let project = Project::new();
        project.library("runtime", "@../runtime.c -ldl");
        let mut names: Vec<&str> = Vec::new();
        let needs = |random: &mut fastrand::Rng, names: &[&str]| -> String {
            names.iter().filter(|_| random.u8(..3) == 0).map(|name| format!(" -l{name}")).collect()
        };
        for name in ["cuda", "cuda_plus_1", "cuda_plus_2"] {
            let symbolic = if random.u8(..4) == 0 { "-Wl,-Bsymbolic" } else { "" };
            project.library(name, &format!("@{name}.o {symbolic}{} -lruntime", needs(&mut random, &names)));
            names.push(name);
            random.shuffle(&mut names);
        }
        let own = if random.bool() { "@cuda_wide.o" } else { "" };
        let all: String = names.iter().map(|name| format!(" -l{name}")).collect();
        project.program(&format!("{own}{all} -lruntime"));
        let printed = project.0.shell("out/main").exits(0).stdout;
        let (mut winners, mut expected) = (HashMap::new(), BTreeSet::new());
        for (handle, file) in printed.lines().filter_map(|line| line.split_once(' ')) {
            let winner = *winners.entry(handle).or_insert(file);
            expected.extend((winner != file).then(|| (file.to_owned(), winner.to_owned())));
        }
        let pair = |line: &String| {
            let words: Vec<&str> = line.split(' ').collect();
            (words[2].rsplit('/').next().unwrap().to_owned(), words[6].to_owned())
        };
        assert_eq!(
            project.findings(&["out"]).iter().map(pair).collect::<BTreeSet<_>>(),
            expected,
            "{printed}"
        );
        losers += expected.len();
    }
    assert!(losers > 10);
}
