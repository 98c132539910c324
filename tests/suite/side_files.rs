//! The per-GPU files of rocBLAS and its relatives, and folders of device files.

use crate::run::Sandbox;
use crate::support::containers::{deb, zip};
use crate::support::fixture;
use crate::support::synthetic::code_object;

/// The library is built for gfx90a and gfx1030.
const LIBRARY: &str = "styles-compressed-v2.so";
const EMPTY_CATALOGUE: &[u8] = b"\x80";

fn install(sandbox: &Sandbox, folder: &str, gpus: &[&str]) {
    for gpu in gpus {
        sandbox.write(
            &format!("{folder}/Kernels.so-000-{}.hsaco", gpu.replace(':', "-")),
            code_object(gpu, &["gemm"]),
        );
        sandbox.write(
            &format!("{folder}/TensileLibrary_lazy_{}.dat", gpu.split(':').next().unwrap()),
            EMPTY_CATALOGUE,
        );
    }
}

#[test]
fn each_layout_that_a_library_searches_is_found() {
    for (library, folder) in [
        ("lib/librocblas.so.4", "lib/rocblas/library"),
        ("lib/librocblas-1f7b8bcc.so.4.3", "lib/library"),
        ("lib/asan/librocblas.so", "lib/rocblas/library"),
        ("lib/librocblas.so.0.1", "lib/rocblas/2.47.0/library"),
        ("lib/libhipblaslt.so.1", "lib/hipblaslt/library/gfx90a"),
        ("lib/libhipsparselt.so.0", "lib/hipsparselt/library"),
    ] {
        let sandbox = Sandbox::with(&[(library, &fixture(LIBRARY))]);
        sandbox.run(&[".", "--gpu", "MI210"]).exits(1).says("has no files for MI210").says("/library");
        install(&sandbox, folder, &["gfx90a:xnack-"]);
        for input in [".", library] {
            sandbox.run(&[input, "--gpu", "MI210"]).exits(0).omits("warning");
            sandbox.run(&[input, "--gpu", "gfx90a:xnack+"]).exits(1).says("has no code objects for");
            sandbox.run(&[input, "--gpu", "gfx1030"]).exits(1).says("the folder serves gfx90a:xnack-");
            sandbox
                .run(&[input, "--allow", "missing-kernel"])
                .exits(0)
                .says("is built for gfx1030, but has no files for that");
        }
    }
}

#[test]
fn a_library_needs_both_a_catalogue_and_code() {
    let sandbox = Sandbox::with(&[("lib/librocblas.so", &fixture(LIBRARY))]);
    sandbox.run(&["."]).exits(1).says("per-GPU files for no GPU");
    sandbox.write("lib/rocblas/library/TensileLibrary_gfx90a.co", code_object("gfx90a", &["gemm"]));
    sandbox.run(&[".", "--gpu", "MI210"]).exits(1).says("no TensileLibrary catalogue for MI210");
    sandbox.write("lib/rocblas/library/TensileLibrary.dat", EMPTY_CATALOGUE);
    sandbox.run(&[".", "--gpu", "MI210"]).exits(0);
    sandbox.run(&["support", ".", "--gpu", "MI210,gfx1030"]).exits(1).says("native  broken");
}

#[test]
fn the_files_may_come_in_another_package() {
    let data = deb(&[
        ("usr/lib/rocblas/library/Kernels.so-000-gfx90a.hsaco", &code_object("gfx90a", &["gemm"])),
        ("usr/lib/rocblas/library/TensileLibrary_lazy_gfx90a.dat", EMPTY_CATALOGUE),
    ]);
    let library = deb(&[("usr/lib/librocblas.so.4", &fixture(LIBRARY))]);
    let user = zip(&[("app/libapp.so", &fixture(LIBRARY))]);
    let sandbox = Sandbox::with(&[("data.deb", &data), ("library.deb", &library), ("app.zip", &user)]);
    sandbox.run(&["library.deb", "--gpu", "MI210"]).exits(1).says("library.deb!usr/lib/rocblas/library");
    sandbox.run(&["library.deb", "data.deb", "--gpu", "MI210"]).exits(0);
    sandbox.run(&["app.zip", "--gpu", "MI210"]).exits(0);
}

#[test]
fn diff_counts_a_lost_member_as_a_lost_gpu() {
    let sandbox = Sandbox::with(&[]);
    for tree in ["whole", "fewer", "uncatalogued", "bare"] {
        sandbox.write(&format!("{tree}/librocblas.so"), fixture(LIBRARY));
    }
    install(&sandbox, "whole/rocblas/library", &["gfx90a", "gfx1030"]);
    install(&sandbox, "fewer/rocblas/library", &["gfx1030"]);
    install(&sandbox, "uncatalogued/rocblas/library", &["gfx1030"]);
    sandbox
        .write("uncatalogued/rocblas/library/Kernels.so-000-gfx90a.hsaco", code_object("gfx90a", &["gemm"]));
    for tree in ["fewer", "uncatalogued", "bare"] {
        sandbox.run(&["diff", "whole", tree]).exits(1).says("gfx90a");
        sandbox.run(&["diff", tree, "whole"]).exits(0);
    }
}

#[test]
fn device_files_are_alternatives_within_their_folder() {
    let sandbox = Sandbox::with(&[]);
    for (path, gpu) in
        [("images/a.co", "gfx90a"), ("images/b.co", "gfx942"), ("images/gfx1100/c.co", "gfx1100")]
    {
        sandbox.write(path, code_object(gpu, &["k"]));
    }
    sandbox.run(&[".", "--gpu", "gfx90a,gfx942,gfx1100"]).exits(0);
    sandbox.run(&["images", "--gpu", "gfx1030"]).exits(1).says("--> images\n");
    sandbox.run(&["list", "images"]).exits(0).says("a family of 3 device files").omits("a.co");
    sandbox.write("more/d.co", code_object("gfx90a", &["k"]));
    sandbox.run(&[".", "--gpu", "gfx942"]).exits(1).says("d.co");
}
