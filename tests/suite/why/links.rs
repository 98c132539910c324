//! What the linker and the loader say: symbols that are undefined, and libraries that are not found.

use super::{install, why_built};
use crate::run::Sandbox;
use crate::support::built;

#[test]
fn a_failed_link_is_explained_from_its_objects() {
    let explains = |symbol: &str, files: &[&str]| {
        why_built(&[&[format!("a.o: undefined reference to `{symbol}'").as_str()], files].concat())
    };
    let relocatable = String::from_utf8_lossy(&built("why", "rdc-a.o")).into_owned();
    let device_link_symbol = relocatable
        .split('\0')
        .find(|name| name.starts_with("__hip_fatbin_") && !name.contains("wrapper"))
        .unwrap();
    let objects = ["fill-defined.o", "fill-launched.o"];
    explains("void fill<float>(float*)", &objects).exits(1).says("-static-global-template-stub=false");
    explains("void fill<double>(double*)", &objects).exits(1).says("fill-defined.o has fill<float>");
    explains("void fill<double>(double*)", &objects[1..]).exits(1).says("nothing in the input defines");
    explains("__cudaRegisterFatBinary", &objects).exits(1).says("link with -lcudart");
    explains("start", &["extension.so"]).exits(1).says("add it to the link");
    explains(device_link_symbol, &["rdc-a.o"]).exits(1).says("--hip-link");
    explains("unheard_of", &objects).exits(0);
}

#[test]
fn each_runtime_that_a_link_left_out_is_one_cause() {
    let log = "undefined reference to `__cudaRegisterFatBinary'\nundefined reference to `__cudaUnregisterFatBinary'";
    why_built(&[log, "fill-launched.o"]).exits(1).says("-lcudart").says("Found 1 thing");
}

#[test]
fn a_failed_device_link_names_the_object_itself() {
    let log = "nvlink error   : Undefined reference to '_Z5twicei' in 'build/libk.a:wide.o'";
    why_built(&[log, "stubs.o", "wide.o"])
        .exits(1)
        .says("in wide.o")
        .says("it uses twice(int), which nothing");
}

#[test]
fn a_library_is_absent_of_another_version_or_elsewhere() {
    let sandbox = Sandbox::with(&[("env/ext.so", &built("why", "needs-runtime.so"))]);
    let run = |library: &str| {
        let log =
            format!("ImportError: {library}: cannot open shared object file: No such file or directory");
        sandbox.run(&["why", &log, "env"])
    };
    run("libcudart.so.13").exits(1).says("ext.so").says("install the package that has libcudart.so.13");
    run("libcudart.so.11.0").exits(0).says("opened by name");
    install(&sandbox, "runtime", "lib/libcudart.so.12", &built("why", "old-runtime.so"));
    run("libcudart.so.13").exits(1).says("ext.so").says("built against another version");
    run("libcudart.so.11.0").exits(1).says("Possible cause, in runtime 1.0");
    install(&sandbox, "newer", "cu13/libcudart.so.13", &built("why", "new-runtime.so"));
    run("libcudart.so.13").exits(1).says("Likely cause, in newer 1.0").says("cu13 to LD_LIBRARY_PATH");
    run("libcuda.so.1").exits(1).says("part of NVIDIA's driver");
}

#[test]
fn a_program_that_opens_a_library_itself_has_its_own_words_for_a_failure() {
    let sandbox = Sandbox::with(&[
        ("env/lib/libops.so.9", &built("why", "old-runtime.so")),
        ("env/bin/Blas64_13.DLL", &built("embedded", "carrier.dll")),
    ]);
    for (log, expected) in [
        (
            "Unable to load any of {libops.so.9.1.0, libops.so.9.1, libops.so.9, libops.so}",
            "lib to LD_LIBRARY_PATH",
        ),
        ("Could not locate blas64_13.dll. Please make sure it is in your library path!", "bin to PATH"),
        ("RuntimeError: Library Blas64_12.dll is not found or cannot be loaded", "this is another version"),
    ] {
        sandbox.run(&["why", log, "env"]).exits(1).says(expected);
    }
}

#[test]
fn a_failed_import_is_explained_from_the_libraries() {
    let sandbox = Sandbox::with(&[("env/ext.so", &built("why", "extension.so"))]);
    let log = "ImportError: /env/ext.so: undefined symbol: cudaLibraryLoadData, version libcudart.so.12";
    let run = || sandbox.run(&["why", log, "env"]).exits(1).omits("add it to the link");
    run().says("install the version of libcudart.so.12");
    install(&sandbox, "runtime", "lib/libcudart.so.12", &built("why", "old-runtime.so"));
    run().says("Likely cause, in runtime 1.0").says("lacks cudaLibraryLoadData");
    install(&sandbox, "runtime", "lib/libcudart.so.12", &built("why", "new-runtime.so"));
    run().says("LD_LIBRARY_PATH");
}
