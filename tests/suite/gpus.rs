//! `--gpu` and `--rocm`.

use crate::run::{Output, Sandbox, command, fatlint};
use crate::support::synthetic::{host, sound};
use crate::support::{fixture, prebuilt};

#[test]
fn a_gpu_is_covered_as_its_runtime_would_choose() {
    fatlint(&["generic.so", "--gpu", "gfx1151;RX 7900 XTX"]).exits(0);
    fatlint(&["generic.so", "--gpu", "gfx1200"])
        .exits(1)
        .says("error[missing-target]: there is no code for gfx1200");
    fatlint(&["generic.so", "--gpu", "MI210"]).exits(0).says("not in the mode gfx90a:xnack+");
    fatlint(&["generic.so", "--gpu", "gfx90a:xnack+"]).exits(1);
    fatlint(&["spirv.so", "--gpu", "gfx1200"]).exits(0).says("served by SPIR-V");
    fatlint(&["cuda.so", "--gpu", "8.9", "--gpu", "H100"]).exits(0).omits("PTX");
    fatlint(&["cuda.so", "--gpu", "sm_120"])
        .exits(0)
        .says("served by PTX (compute_90), which the driver will compile at load");
    fatlint(&["cuda_clean-nvcc-rdc.so", "--gpu", "sm_120"]).exits(0).says("served by PTX");
    fatlint(&["cuda.so", "--gpu", "T4"]).exits(1).says("no code for T4 (sm_75)");
}

#[test]
fn each_vendors_gpus_apply_to_its_own_files() {
    fatlint(&["cuda.so", "clean.so", "--gpu", "sm_80,gfx90a"]).exits(0);
    fatlint(&["cuda.so", "--gpu", "gfx90a"]).exits(1).says("no HIP code for gfx90a");
    fatlint(&[crate::run::PROGRAM, "--gpu", "gfx90a"]).exits(1).says("no GPU code at all");
}

#[test]
fn name_findings_narrow_to_what_the_gpus_load() {
    fatlint(&["wave.so", "--gpu", "gfx90a"]).exits(0).says("No faults found");
    fatlint(&["wave.so", "--gpu", "gfx1030"]).exits(1).says("fold<32>");
    fatlint(&["var_size-linux22.so", "--gpu", "gfx90a"]).exits(0);
}

#[test]
fn a_typo_gets_a_suggestion() {
    fatlint(&["wave.so", "--gpu", "MI30X"]).exits(2).says("did you mean MI300X?");
    fatlint(&["wave.so", "--deny", "missing-kernal"]).exits(2).says("did you mean missing-kernel?");
}

#[test]
fn native_reads_the_topology() {
    let topology = Sandbox::with(&[
        ("nodes/0/properties", b"gfx_target_version 0\n"),
        ("nodes/1/properties", b"gfx_target_version 100301\n"),
    ]);
    let run = |version| {
        let mut command = command(&prebuilt());
        command.env("FATLINT_KFD_TOPOLOGY", topology.path("")).env("HSA_OVERRIDE_GFX_VERSION", version);
        Output::of(command.args(["clean.so", "--gpu", "Native"]), b"")
    };
    run("").exits(1).says("no code for gfx1031");
    run("9.0.10").exits(0);
}

#[test]
fn uneven_modules_are_a_warning_that_names_a_kernel() {
    let object = host(&[sound(&["shared"], &["gfx90a"]), sound(&["shared", "own"], &["gfx1100", "gfx90a"])]);
    let sandbox = Sandbox::with(&[("a.o", &object)]);
    sandbox
        .run(&["a.o"])
        .exits(0)
        .says("warning[uneven-targets]")
        .says("1 of 2 modules has no code for gfx1100")
        .says("module 0, with shared, is built for gfx90a");
    sandbox.run(&["a.o", "--gpu", "gfx1100"]).exits(1).says("error[interposed-kernel]");
}

#[test]
fn a_release_must_read_every_format() {
    let sandbox = Sandbox::with(&[
        ("v5.o", &host(&[sound(&["k"], &["gfx90a"])])),
        ("generic.so", &fixture("generic.so")),
    ]);
    sandbox
        .run(&["v5.o", "--rocm", "5.1.3"])
        .exits(1)
        .says("ROCm 5.1 cannot read code object v5, which needs 5.2 or later");
    sandbox.run(&["v5.o", "--rocm", "5.2"]).exits(0);
    sandbox.run(&["generic.so", "--rocm", "6.3"]).exits(1).says("a generic target");
    sandbox.run(&["generic.so", "--rocm", "6.3", "--gpu", "gfx90a"]).exits(0);
    sandbox.run(&["generic.so", "--rocm", "6.4"]).exits(0);
    fatlint(&["styles-compressed-v2.so", "--rocm", "6.1"]).says("cannot read a compressed bundle");
    fatlint(&["styles-compressed-v3.so", "--rocm", "6.2"]).says("cannot read compressed bundle header v3");
}
