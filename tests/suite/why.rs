//! `fatlint why`.

mod links;
mod logs;

use serde_json::Value;

use crate::run::{Output, Sandbox, command, fatlint, fatlint_in, machine};
use crate::support::synthetic::{code_object, host, sound};
use crate::support::{built, fat, fixture, prebuilt, topic};

const FILES: [&str; 3] = ["wave.so", "clean.so", "generic.so"];

fn why(text: &str) -> Output {
    fatlint(&[&["why", text], &FILES[..]].concat())
}

fn why_built(arguments: &[&str]) -> Output {
    fatlint_in(&topic("why"), &[&["why"], arguments].concat())
}

/// Installs a file as pip would.
fn install(sandbox: &Sandbox, package: &str, path: &str, bytes: &[u8]) {
    sandbox.write(&format!("env/{path}"), bytes);
    sandbox.write(&format!("env/{package}-1.0.dist-info/RECORD"), format!("{path},,\n"));
}

/// Each cause's certainty and path.
fn causes(sandbox: &Sandbox, arguments: &[&str]) -> Vec<String> {
    let answer = sandbox.run(&[&["why", "--format", "json"], arguments].concat()).json();
    let text = |value: &Value| value.as_str().unwrap().replace('\\', "/");
    let line = |cause: &Value| format!("{} {}", text(&cause["certainty"]), text(&cause["path"]));
    answer["causes"].as_array().unwrap().iter().map(line).collect()
}

const NO_IMAGE: &str = "CUDA error: no kernel image is available for execution on the device";

#[test]
fn every_form_of_the_error_finds_the_fault() {
    for line in include_str!("../../testdata/error_lines.txt").lines() {
        let expected = if line.contains("gfx") { "error[missing-target]" } else { "fold<32>" };
        why(line).exits(1).says(expected).says("wave.so");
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
    for text in ["Segmentation fault (core dumped)", "cudaErrorUnknown", "CUBLAS_STATUS_EXECUTION_FAILED"] {
        fatlint(&["why", text, "clean.so"]).exits(0).says("holds no HIP or CUDA error");
    }
    fatlint(&["why", "an illegal memory access was encountered", "arg_layout_ifdef-linux22.so"])
        .exits(1)
        .says("argument-layout");
    fatlint(&["why", "undefined symbol: __hip_fatbin_12ab", "unlinked-no-device-link.so"])
        .exits(1)
        .says("unlinked-device-code");
    fatlint(&["why", "void tagged<void ( sysv_abi)(short)>(int*)", "msvc_callconv-windows22.dll"]).exits(1);
}

#[test]
fn unknown_text_still_has_the_input_checked() {
    why("Segmentation fault (core dumped)").exits(1).says("Possible cause, in wave.so").says("Ruled out: ");
    let log = "GPU 0: Tesla V100-SXM2-16GB\nAborted";
    fatlint(&["why", log, "cuda.so"])
        .exits(1)
        .says("no code for V100")
        .says("Judged for sm_70, from the text");
    why_built(&["row_dot", "stubs.o"]).exits(1).says("Possible cause").says("hollow-kernel");
    why_built(&["all results are zero", "stubs.o"]).exits(0).says("warns of them: hollow-kernel");
    fatlint(&["why", "Aborted (core dumped)", "cuda.so", "--gpu", "A100"]).exits(0).says("missing-target");
}

#[test]
fn ptx_that_is_too_new_names_the_driver_that_it_needs() {
    for message in [
        "the provided PTX was compiled with an unsupported toolchain.",
        "the provided PTX was compiled with an\nunsupported toolchain.",
        "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
        "a PTX JIT compilation failed",
    ] {
        why_built(&[message, "stubs-ptx.o", "stubs.o", "--gpu", "A100"])
            .exits(1)
            .says("Likely cause, in stubs-ptx.o")
            .says("needs CUDA 13.5")
            .says("Found 1 thing");
    }
    let log = |driver| format!("Driver Version: 1.0 CUDA Version: {driver}\ncudaErrorInvalidPtx");
    why_built(&[&log("14.0"), "stubs-ptx.o", "--gpu", "A100"]).exits(0);
    why_built(&[&log("13.0"), "stubs-ptx.o", "--gpu", "A100"])
        .says("error[runtime-too-old]")
        .says("Judged for a CUDA 13.0 driver, from the text");
    why_built(&[&log("13.5"), "stubs-ptx.o", "--gpu", "A100"])
        .says("Possible cause")
        .says("is new enough")
        .omits("update the driver");
}

#[test]
fn an_old_driver_is_held_against_the_toolkit() {
    for message in
        ["CUDA driver version is insufficient for CUDA runtime version", "CUDA_ERROR_INVALID_IMAGE"]
    {
        let arguments = [message, "wide.o", "--gpu", "sm_86"];
        why_built(&arguments).exits(1).says("Possible cause").says("CUDA 13.0");
        why_built(&[&arguments[..], &["--cuda", "12.4"]].concat()).exits(1).says("error[runtime-too-old]");
        why_built(&[&arguments[..], &["--cuda", "13.0"]].concat()).exits(0).says("Ruled out: ");
    }
    why_built(&["Cannot register Static Global Var, error:13", "twice.so"]).exits(1).says("ROCm 6.3");
}

#[test]
fn side_files_are_absent_elsewhere_or_damaged() {
    const CATALOGUE: &str = "TensileLibrary_lazy_gfx90a.dat";
    let sandbox = Sandbox::with(&[
        ("lib/librocblas.so", &fixture("styles-compressed-v2.so")),
        ("lib/libhipblaslt.so", &fixture("styles-compressed-v2.so")),
        ("lib/libother.so", &host(&[sound(&["other"], &["gfx1100"])])),
        ("lib/rocblas/library/Kernels.so-000-gfx90a.hsaco", &code_object("gfx90a", &["gemm"])),
        (&format!("lib/rocblas/library/{CATALOGUE}"), b"\x80"),
    ]);
    // Neither rocBLAS's catalogue of that name nor the other library has a part in it.
    let absent = format!("rocblaslt error: Could not load \"/opt/lib/hipblaslt/library/{CATALOGUE}\"");
    assert_eq!(causes(&sandbox, &[&absent, "lib"]), ["certain lib/libhipblaslt.so"]);

    let bare = format!("rocblaslt error: Cannot read \"{CATALOGUE}\": No such file or directory");
    assert_eq!(causes(&sandbox, &[&bare, "lib"]), ["certain lib/libhipblaslt.so"]);

    let elsewhere =
        format!("rocBLAS error: Cannot read C:\\Program Files\\rocblas\\v2\\{CATALOGUE}: No such file");
    sandbox.run(&["why", &elsewhere, "lib"]).exits(1).says("set ROCBLAS_TENSILE_LIBPATH to lib");

    let other_gpu =
        "Cannot read /opt/rocblas/library/TensileLibrary.dat: Illegal seek for GPU arch : gfx1030";
    sandbox.run(&["why", other_gpu, "lib"]).exits(1).says("the folder serves gfx90a").omits("libhipblaslt");

    sandbox.write("lib/rocblas/library/TensileLibrary.dat", b"\x80");
    let of_no_use = other_gpu.replace("/library/", "/v2/");
    sandbox.run(&["why", &of_no_use, "lib"]).exits(1).says("serves gfx90a").omits("file is here");

    sandbox.write(&format!("lib/rocblas/library/{CATALOGUE}"), b"\x85\xa1");
    for message in ["rocBLAS error: Could not initialize Tensile host:", &elsewhere] {
        sandbox.run(&["why", message, "lib", "--gpu", "MI210"]).exits(1).says("cut short or corrupt");
    }
}

#[test]
fn a_hollow_kernel_is_found_by_its_name_or_its_words() {
    for file in ["stubs.o", "stubs-ptx.o"] {
        let named = "ERROR: CUDA kernel row_dot has no device code compatible with CUDA arch 750";
        why_built(&[named, file, "--gpu", "T4"])
            .exits(1)
            .says("Likely cause")
            .says("row_dot<8>")
            .says("install a build")
            .omits("attend");
        why_built(&["attend: these tiles are too wide for this build", file, "--gpu", "T4"])
            .exits(1)
            .says("Likely cause")
            .says("attend(float*)")
            .omits("row_dot");
    }
    let bare = "CUDA error: unspecified launch failure";
    why_built(&[bare, "stubs.o", "--gpu", "T4"])
        .exits(1)
        .says("Possible cause")
        .says("row_dot")
        .omits("attend");
    why_built(&["device-side assert triggered", "stubs.o", "--gpu", "T4"]).exits(0);
    why_built(&[bare, "stubs.o", "--gpu", "A100"]).exits(0).says("wrong data");
}

#[test]
fn words_that_only_resemble_a_failure_blame_no_hollow_kernel() {
    for log in [
        "a.cu:9: void scale(float *): block: [0,0,0], thread: [1,0,0] Assertion `i < n` failed.\ndevice-side assert triggered",
        "CUDA error: out of memory\nCompile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",
        "nvcc --version\nCuda compilation tools, release 13.5, V13.5.79",
    ] {
        why_built(&[log, "stubs.o", "--gpu", "T4"]).exits(0);
    }
}

#[test]
fn a_refused_launch_shows_what_each_kernel_can_take() {
    why_built(&["too many resources requested for launch", "wide.o", "stubs.o", "talks.o", "--gpu", "sm_86"])
        .exits(1)
        .says("Possible cause, in wide.o")
        .says("registers per thread allow")
        .says("Found 1 thing");
    let log =
        "Launch params (32, 16, 1) are larger than launch bounds (256) for kernel _Z5quietPf please add";
    why_built(&[log, "talks.o"])
        .exits(1)
        .says("1 kernel cannot take a block of 512 threads")
        .says("allow 256");
}

#[test]
fn a_hostcall_leads_to_the_kernels_that_print() {
    why_built(&["Pcie atomics not enabled, hostcall not supported", "talks.o"])
        .exits(1)
        .says("total(float*)")
        .omits("quiet");
}

#[test]
fn embedded_code_can_lack_the_name() {
    let program = [built("embedded", "carrier.dll"), b"narrow_bf16\0".to_vec()].concat();
    let sandbox = Sandbox::with(&[("app.dll", &program)]);
    let log =
        |name| format!("DriverError(CUDA_ERROR_NOT_FOUND, \"named symbol not found\") when loading {name}");
    sandbox.run(&["why", &log("narrow_bf16"), "app.dll"]).exits(1).says("which its embedded code lacks");
    sandbox.run(&["why", &log("answer"), "app.dll", "--gpu", "H100"]).exits(0).says("The name is fine");
    sandbox.run(&["why", &log("answer"), "app.dll", "--gpu", "V100"]).exits(1).says("V100");
}

#[test]
fn an_archive_that_is_not_installed_needs_no_rebuild() {
    let sandbox = Sandbox::with(&[("lib/a.so", &fat::split(&fixture("clean.so")))]);
    for log in
        ["kpack_load_code_object failed with error: 13", "No compatible code objects found for: gfx90a"]
    {
        sandbox.run(&["why", log, "lib"]).exits(1).says("missing-kpack").omits("--offload-arch");
    }
}

#[test]
fn offload_images_explain_their_runtimes_messages() {
    let why = |arguments: &[&str]| fatlint_in(&topic("openmp"), &[&["why"], arguments].concat());
    let log = "omptarget error: No images found compatible with the installed hardware.";
    why(&[log, "amd19.so", "--gpu", "gfx906"]).exits(1).says("missing-target");
    why(&[log, "amd19.so", "--gpu", "gfx90a"]).exits(0);
    why(&["No kernel named _ZTS4Fill was found -46", "sycl.o"]).exits(1).says("-fsycl");
}

#[test]
fn a_certain_cause_and_the_tracebacks_package_come_first() {
    let sandbox = Sandbox::with(&[]);
    let lacking = |kernels: &[&str]| host(&[sound(kernels, &["gfx90a"])]);
    install(&sandbox, "alpha", "alpha/a.so", &lacking(&["a"]));
    install(&sandbox, "large", "large/b.so", &lacking(&["b", "c"]));
    install(&sandbox, "omega_gpu", "serve/c.so", &lacking(&["d"]));
    let uneven = host(&[sound(&["e", "f", "g"], &["gfx90a", "gfx942"]), sound(&["h"], &["gfx90a"])]);
    install(&sandbox, "uneven", "uneven/d.so", &uneven);
    let first = |log: &str| {
        let all = causes(&sandbox, &[&format!("{log}\nhipErrorNoBinaryForGpu"), "env", "--gpu", "gfx942"]);
        assert!(all[..3].iter().all(|cause| cause.starts_with("certain")), "{all:?}");
        all[0].clone()
    };
    assert_eq!(first("File \"/site-packages/uneven/x.py\""), "certain env/large/b.so");
    assert_eq!(first("[E:alpha] failed"), "certain env/alpha/a.so");
    assert_eq!(first("alpha==1.0\nFile \"C:\\site-packages\\serve\\x.py\""), "certain env/serve/c.so");
    assert_eq!(first("/serve/x.py\nCannot find CO in the bundle /lib/a.so"), "certain env/alpha/a.so");
}

#[test]
fn many_files_are_counted_and_not_listed() {
    let sandbox = Sandbox::with(&[]);
    for index in 0..30 {
        sandbox.write(&format!("lib/{index}.o"), host(&[sound(&[format!("k{index}")], &["gfx90a"])]));
    }
    let output = sandbox.run(&["why", NO_IMAGE, "lib", "--gpu", "gfx942"]).exits(1).says("and 24 more");
    assert!(output.stdout.lines().count() < 20, "{}", output.stdout);
    let uneven = host(&[sound(&["a", "b", "c"], &["gfx90a", "gfx942"]), sound(&["d"], &["gfx90a"])]);
    install(&sandbox, "uneven", "uneven/a.so", &uneven);
    sandbox.run(&["why", NO_IMAGE, "env"]).exits(0).says("name the GPU").omits("uneven-targets");
    sandbox.run(&["why", NO_IMAGE, "lib"]).exits(0).says("and 18 more files");
}

#[test]
fn this_machine_stands_in_only_where_the_text_names_no_gpu() {
    let here = |arguments: &[&str]| {
        Output::of(
            command(&prebuilt()).envs(machine("t4-h200")).arg("why").args(arguments).arg("cuda.so"),
            b"",
        )
    };
    here(&[NO_IMAGE])
        .exits(1)
        .says("no code for T4")
        .says("Judged for sm_75 and sm_90 and a CUDA 13.0 driver, from this machine");
    here(&[&format!("GPU 0: NVIDIA A100\n{NO_IMAGE}")]).exits(0).says("from the text").omits("this machine");
    here(&[NO_IMAGE, "--gpu", "A100"]).exits(0).omits("Judged for");
}
