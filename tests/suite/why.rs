//! `fatlint why`.

use crate::run::{Output, Sandbox, command, fatlint};
use crate::support::{fixture, prebuilt};

const FILES: [&str; 3] = ["wave.so", "clean.so", "generic.so"];

fn why(text: &str) -> Output {
    fatlint(&[&["why", text], &FILES[..]].concat())
}

#[test]
fn every_form_of_the_error_finds_the_fault() {
    for line in include_str!("../../testdata/error_lines.txt").lines() {
        let expected = if line.contains("gfx") { "error[missing-target]" } else { "fold<32>" };
        why(line).exits(1).says(expected).says("wave.so");
    }
}

#[test]
fn a_whole_log_is_read_however_it_was_saved() {
    let log = "loading\r\n\x1b[31mCannot find Symbol with name: _Z4foldILi64EEvPi\x1b[0m \r\nAborted\r\n";
    let wide: Vec<u8> = ["\u{feff}", log].concat().encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [log.as_bytes(), ["\u{feff}", log].concat().as_bytes(), &wide] {
        Output::of(command(&prebuilt()).args(["why", "-"]).args(FILES), bytes)
            .exits(1)
            .says("missing on     gfx1030");
    }
}

#[test]
fn a_name_that_is_fine_is_said_to_be() {
    why("Cannot find Symbol with name: _Z5plainPi")
        .exits(0)
        .says("registered by  generic.so")
        .says("The name is fine")
        .says("--gpu");
    why("void apply<go(int*)::'lambda'()>(go(int*)::'lambda'(), int*)")
        .exits(0)
        .says("registered by  clean.so");
    why("Cannot create GlobalVar Obj for symbol: table").exits(0).says("clean.so");
    why("_Z7unknownv").exits(0).says("No file has this name");
    why("fold<16>(int*)").exits(0).says("these are like it");
}

#[test]
fn a_missing_target_explains_a_missing_symbol() {
    fatlint(&[
        "why",
        "Cannot find Symbol with name: _Z5plainPi",
        "generic.so",
        "wave.so",
        "--gpu",
        "gfx1200",
    ])
    .exits(1)
    .says("missing-target")
    .omits("wave.so");
}

#[test]
fn a_message_without_a_name_needs_the_gpu() {
    for message in [
        "hipErrorNoBinaryForGpu",
        "cudaErrorInvalidDeviceFunction",
        "CUDA error: no kernel image is available for execution on the device",
    ] {
        fatlint(&["why", message, "cuda.so"]).exits(0).says("name the GPU with --gpu");
        fatlint(&["why", message, "cuda.so", "--gpu", "V100"]).exits(1).says("no code for V100");
        fatlint(&["why", message, "cuda.so", "--gpu", "A100"]).exits(0).says("Found no fault");
    }
    fatlint(&["why", "named symbol not found", "cuda_lambda_shift-nvcc-zstd.so"])
        .exits(1)
        .says("only the number of a lambda differs");
    fatlint(&[
        "why",
        "Cannot register Static Global Var, error:13",
        "msvc_local_type_template-windows22.dll",
    ])
    .exits(1)
    .says("name-collision");
}

#[test]
fn a_log_may_name_the_gpu_anywhere() {
    let sandbox = Sandbox::with(&[("a.so", &fixture("clean.so")), ("b.so", &fixture("cuda.so"))]);
    for (log, missing) in [
        (
            "Device 0: AMD Radeon RX 7900 XTX, gfx1100 (0x1100)\nROCm error: invalid device function",
            "gfx1100",
        ),
        ("RTX 2080 with CUDA capability sm_75 is not compatible\nno kernel image is available", "sm_75"),
    ] {
        sandbox.write("run.log", log);
        sandbox.run(&["why", "run.log", "."]).exits(1).says(&format!("there is no code for {missing}"));
    }
}

#[test]
fn other_messages_are_not_taken_for_names() {
    why("Segmentation fault (core dumped)").exits(0).says("holds no HIP or CUDA error");
    fatlint(&["why", "an illegal memory access was encountered", "arg_layout_ifdef-linux22.so"])
        .exits(1)
        .says("argument-layout");
    fatlint(&["why", "undefined symbol: __hip_fatbin_12ab", "unlinked-no-device-link.so"])
        .exits(1)
        .says("unlinked-device-code");
    fatlint(&["why", "void tagged<void ( sysv_abi)(short)>(int*)", "msvc_callconv-windows22.dll"]).exits(1);
}
