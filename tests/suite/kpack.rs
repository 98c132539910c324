//! Split binaries and their archives.

use crate::run::{Output, Sandbox, command};
use crate::support::containers::zip;
use crate::support::{fat, fixture, patched, synthetic};

/// The split `wave.so`, and its archives for gfx1030 and gfx90a.
fn halves(zstd: bool) -> (Vec<u8>, Vec<Vec<u8>>) {
    let library = fixture("wave.so");
    let archives = fat::unbundle(&library)
        .remove(0)
        .into_iter()
        .map(|(target, code)| fat::kpack(&target, &[code], zstd));
    (fat::split(&library), archives.collect())
}

const ARCHIVES: [&str; 2] = [".kpack/demo_gfx1030.kpack", ".kpack/demo_gfx90a.kpack"];

#[test]
fn name_rules_run_through_archives() {
    for zstd in [false, true] {
        let (host, archives) = halves(zstd);
        let sandbox = Sandbox::with(&[("lib/a.so", &host)]);
        sandbox.run(&["."]).exits(1).says("error[missing-kpack]").says("../.kpack/demo_@GFXARCH@.kpack");
        ARCHIVES.iter().zip(&archives).for_each(|(path, archive)| sandbox.write(path, archive));
        for path in [".", "lib/a.so"] {
            sandbox.run(&[path]).exits(1).says("fold<32>").says("Checked 1 file").omits("missing-kpack");
        }
    }
}

#[test]
fn a_split_dll_is_followed_too() {
    let library = fixture("styles-windows.dll");
    let sandbox = Sandbox::with(&[("bin/a.dll", &fat::split(&library))]);
    for (path, (target, code)) in ARCHIVES.iter().zip(fat::unbundle(&library).remove(0)) {
        sandbox.write(path, fat::kpack(&target, &[code], true));
    }
    sandbox.run(&["bin"]).exits(1).says("fold<32>");
}

#[test]
fn halves_in_separate_inputs_count_as_installed_together() {
    let (host, archives) = halves(true);
    let sandbox = Sandbox::with(&[
        ("host.whl", &zip(&[("pkg/lib/a.so", &host)])),
        ("device.whl", &zip(&[("d-1.data/platlib/pkg/.kpack/demo_gfx1030.kpack", &archives[0])])),
        ("other.whl", &zip(&[("other/.kpack/demo_gfx1030.kpack", &archives[0])])),
        ("tree/pkg/.kpack/demo_gfx90a.kpack", &archives[1]),
        ("a.so", &host),
    ]);
    sandbox
        .run(&["host.whl", "device.whl", "tree"])
        .exits(1)
        .says("fold<32>")
        .says("against gfx90a and gfx1030");
    sandbox.run(&["a.so", "tree"]).exits(0).says("against gfx90a");
    sandbox.run(&["host.whl", "other.whl"]).exits(1).says("missing-kpack");
    sandbox.run(&["device.whl"]).exits(0).says("Checked 1 file");
}

#[test]
fn a_module_that_one_archive_lacks_is_a_fault() {
    let host =
        synthetic::host(&[synthetic::sound(&["a"], &["gfx90a"]), synthetic::sound(&["b"], &["gfx90a"])]);
    let archive = |target, names: &[&str]| {
        fat::kpack(
            target,
            &names.iter().map(|name| synthetic::code_object(target, &[name])).collect::<Vec<_>>(),
            false,
        )
    };
    let sandbox = Sandbox::with(&[
        ("lib/a.o", &fat::split(&host)),
        (ARCHIVES[0], &archive("gfx1030", &["a"])),
        (ARCHIVES[1], &archive("gfx90a", &["a", "b"])),
    ]);
    sandbox.run(&["."]).exits(1).says("demo_gfx1030.kpack lacks stage/lib#1");
    sandbox.write(ARCHIVES[0], &archive("gfx1030", &["a", "b"])[..100]);
    sandbox.run(&["."]).exits(1).says("damaged-device-code").says("demo_gfx1030.kpack cannot be read");
}

#[test]
fn the_runtimes_variable_replaces_the_search_paths() {
    let (host, archives) = halves(false);
    let sandbox =
        Sandbox::with(&[("lib/a.so", &host), (ARCHIVES[0], &archives[0]), ("elsewhere.kpack", &archives[1])]);
    let with =
        |variable| Output::of(command(&sandbox.path("")).env(variable, "elsewhere.kpack").arg("lib"), b"");
    with("ROCM_KPACK_PATH").exits(0).says("against gfx90a");
    with("ROCM_KPACK_PATH_PREFIX").exits(1).says("against gfx90a and gfx1030");
}

fn archive_of(target: &str, kernels: &[&str]) -> Vec<u8> {
    let processor = target.split(':').next().unwrap();
    let modules: Vec<_> = kernels.iter().map(|name| synthetic::code_object(processor, &[name])).collect();
    fat::kpack(target, &modules, false)
}

/// A split object whose two modules register the kernels `a` and `b`.
fn two_modules() -> Vec<u8> {
    let modules = ["a", "b"].map(|name| synthetic::sound(&[name], &["gfx90a"]));
    fat::split(&synthetic::host(&modules))
}

#[test]
fn the_release_decides_whether_a_partial_archive_hides_the_full_one() {
    let (partial, full) = (archive_of("gfx90a:xnack-", &["a"]), archive_of("gfx90a", &["a", "b"]));
    // In a zip, since not every file system allows a colon.
    let package = |archives: [&[u8]; 2]| {
        zip(&[
            ("lib/a.o", &two_modules()),
            (".kpack/demo_gfx90a:xnack-.kpack", archives[0]),
            (".kpack/demo_gfx90a.kpack", archives[1]),
        ])
    };
    let sandbox = Sandbox::with(&[("a.zip", &package([&partial, &full]))]);
    sandbox.run(&["a.zip", "--rocm", "7.14"]).exits(1).says("error[missing-kpack]").says("is tried before");
    sandbox.run(&["a.zip", "--rocm", "10.0"]).exits(0).omits("missing-kpack");
    sandbox.run(&["a.zip"]).exits(0).says("warning[missing-kpack]");

    // The more specific archive comes first, so a partial one behind it hides nothing.
    sandbox
        .write("a.zip", package([&archive_of("gfx90a:xnack-", &["a", "b"]), &archive_of("gfx90a", &["a"])]));
    sandbox.run(&["a.zip", "--rocm", "7.14"]).exits(0).omits("missing-kpack");
}

#[test]
fn an_archive_that_another_would_overwrite_is_no_fallback() {
    let sandbox = Sandbox::with(&[
        ("a.zip", &zip(&[("lib/a.o", &two_modules()), (ARCHIVES[1], &archive_of("gfx90a", &["a"]))])),
        ("b.zip", &zip(&[(ARCHIVES[1], &archive_of("gfx90a", &["a", "b"]))])),
    ]);
    sandbox.run(&["a.zip", "b.zip", "--rocm", "10.0"]).exits(1).says("lacks stage/lib#1");
}

#[test]
fn no_compiler_flag_is_offered_for_a_fault_of_packaging() {
    let sandbox = Sandbox::with(&[("lib/a.o", &two_modules())]);
    let check = || {
        let output = sandbox.run(&["--gpu", "MI210", "lib"]).exits(1);
        output.says("no rebuild").says("device package for gfx90a").omits("offload-arch")
    };
    check().says("no kpack archive");
    sandbox.write(ARCHIVES[1], archive_of("gfx90a", &["a"]));
    check().says("lacks stage/lib#1");
    let full = archive_of("gfx90a", &["a", "b"]);
    let foreign = memchr::memmem::find_iter(&full, "stage/lib")
        .fold(full.clone(), |foreign, at| patched(&foreign, at, b"other"));
    sandbox.write(ARCHIVES[1], foreign);
    check().says("holds nothing of stage/lib").says("overwritten");
}
