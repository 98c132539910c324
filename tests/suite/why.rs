//! `fatlint why`.

use serde_json::{Value, json};

use crate::run::{Output, Sandbox, command, fatlint, fatlint_in, machine};
use crate::support::containers::compress;
use crate::support::synthetic::{code_object, host, sound};
use crate::support::{fat, fixture, prebuilt, topic};

const FILES: [&str; 3] = ["wave.so", "clean.so", "generic.so"];

fn why(text: &str) -> Output {
    fatlint(&[&["why", text], &FILES[..]].concat())
}

fn why_built(arguments: &[&str]) -> Output {
    fatlint_in(&topic("why"), &[&["why"], arguments].concat())
}

fn built(topic_name: &str, file: &str) -> Vec<u8> {
    std::fs::read(topic(topic_name).join(file)).unwrap()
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
const NO_SYMBOL: &str = "Cannot find Symbol with name: _Z4foldILi64EEvPi\n";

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

#[test]
fn a_log_can_be_a_file_a_pipe_or_compressed() {
    let sandbox = Sandbox::with(&[("a.so", &fixture("wave.so")), ("nohup", NO_SYMBOL.as_bytes())]);
    sandbox.run(&["why", "nohup", "a.so"]).exits(1).says("fold<32>");
    for codec in ["gz", "xz", "zst", "bz2"] {
        let log = compress(codec, NO_SYMBOL.as_bytes());
        sandbox.write("old log.1", &log);
        sandbox.run(&["why", "old log.1", "a.so"]).exits(1).says("fold<32>");
        Output::of(command(&prebuilt()).args(["why", "-", "wave.so"]), &log).exits(1).says("fold<32>");
    }
    #[cfg(unix)]
    sandbox.shell("mkfifo log && (cat nohup >log &) && $FATLINT why log a.so").exits(1).says("fold<32>");
    // The GPU is at the start, the error in the middle, and each far from the end.
    let steps = "step 1, loss 0.5\n".repeat(60_000);
    sandbox.write("long.log", ["Device 0: Radeon, gfx942\n", &steps, NO_IMAGE, "\n", &steps].concat());
    sandbox.run(&["why", "long.log", "a.so"]).exits(1).says("there is no code for gfx942");
}

#[test]
fn what_is_no_log_is_refused() {
    let sandbox =
        Sandbox::with(&[("lib/a.so", &fixture("wave.so")), ("cut.gz", &compress("gz", b"text")[..12])]);
    for (log, cause) in [
        ("logs/typo", "no such log file"),
        ("My run.LOG.1", "no such log file"),
        ("lib/a.so", "is a binary"),
        ("./lib", "is a folder"),
        ("cut.gz", "cannot read the log cut.gz"),
        (" ", "is empty"),
        ("-", "2>&1"),
    ] {
        sandbox.run(&["why", log, "lib"]).exits(2).says(cause);
    }
    sandbox.run(&["why", "-", "-"]).exits(2).says("cannot be both");
}

#[cfg(unix)]
#[test]
fn a_piped_input_is_not_opened_again_for_its_symbols() {
    let sandbox = Sandbox::with(&[("a.o", &built("why", "fill-launched.o"))]);
    let why = "$FATLINT why 'undefined reference to cudaLaunchKernel'";
    for line in [format!("cat a.o | {why} -"), format!("mkfifo pipe && (cat a.o >pipe &) && {why} pipe")] {
        sandbox.shell(&line).exits(2).says("can be read only once").omits("Found no fault");
    }
}

#[test]
fn json_follows_its_schema() {
    let schema: Value = serde_json::from_str(include_str!("../../docs/why.schema.json")).unwrap();
    let keys = |value: &Value| Vec::from_iter(value.as_object().unwrap().keys().cloned());
    let log = format!("Device 0: Radeon, gfx1030\n{NO_SYMBOL}");
    let answer = fatlint(&["why", &log, "wave.so", "expected.json", "--format", "json"]).exits(1).json();
    assert_eq!((&answer["gpus"], &answer["gpus_from"]), (&json!(["gfx1030"]), &json!("text")));
    assert_eq!(answer["causes"][0]["rule"], "missing-kernel");
    assert_eq!(keys(&answer), keys(&schema["properties"]));
    for (name, example) in
        [("cause", &answer["causes"][0]), ("sighting", &answer["names"][0]["sightings"][0])]
    {
        assert_eq!(keys(example), keys(&schema["$defs"][name]["properties"]));
    }
    let without_a_finding = why_built(&["hostcall not supported", "talks.o", "--format", "json"]).json();
    for answer in [answer, without_a_finding] {
        assert_eq!(jsonschema::validate(&schema, &answer).map_err(|error| error.to_string()), Ok(()));
    }
}

#[test]
fn the_library_reads_a_log_file_as_it_reads_the_text() {
    let sandbox = Sandbox::with(&[("run.log", NO_SYMBOL.as_bytes())]);
    let (paths, options) = ([prebuilt().join("wave.so")], fatlint::Options::default());
    let from_log = fatlint::why_from_log(sandbox.path("run.log"), &paths, &options).unwrap();
    assert_eq!(from_log.exit_code(), 1);
    assert_eq!(json!(from_log), json!(fatlint::why(NO_SYMBOL, &paths, &options)));
    let error = fatlint::why_from_log(sandbox.path("absent.log"), &paths, &options).unwrap_err();
    assert!(error.to_string().contains("absent.log"), "{error}");
}
