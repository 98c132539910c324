//! The CMake module, in real projects.

use crate::ROOT;
use crate::run::{Output, Sandbox};

/// Without ROCm, CMake cannot enable its HIP language, so clang stands in as the C++ compiler.
const HIP_PROJECT: &str = r#"
cmake_minimum_required(VERSION 3.19)
project(demo CXX)
include(Fatlint.cmake)
add_library(kernels SHARED kernels.cpp)
fatlint_check(kernels)
set_target_properties(kernels PROPERTIES HIP_ARCHITECTURES "${ASKED}")
target_compile_options(kernels PRIVATE -xhip -O2 -nogpuinc -nogpulib --offload-arch=gfx90a --offload-arch=gfx1030)
"#;

const CUDA_PROJECT: &str = r#"
cmake_minimum_required(VERSION 3.19)
project(demo CUDA)
include(Fatlint.cmake)
add_library(sound OBJECT clean.cu)
target_compile_options(sound PRIVATE --extended-lambda)
fatlint_check(sound ARGS --deny warnings)
add_library(narrow STATIC clean.cu)
target_compile_options(narrow PRIVATE --extended-lambda)
fatlint_check(narrow GPUS ${ASKED})
"#;

fn project(text: &str, sources: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::with(&[("CMakeLists.txt", text.as_bytes())]);
    sources.iter().for_each(|(name, case)| {
        sandbox.write(name, std::fs::read(format!("{ROOT}/testdata/cases/{case}")).unwrap())
    });
    sandbox.shell("$FATLINT generate cmake > Fatlint.cmake").exits(0);
    sandbox
}

#[test]
fn the_cmake_module_fails_the_build_until_the_fault_is_gone() {
    for generator in ["Unix Makefiles", "Ninja"] {
        let sandbox =
            project(HIP_PROJECT, &[("kernels.cpp", "wave_template_arg.hip"), ("minihip.h", "minihip.h")]);
        let build = |asked: &str| {
            let configure = format!(
                "cmake -B out -G '{generator}' -DCMAKE_CXX_COMPILER=clang++-22 -DFATLINT_EXECUTABLE=$FATLINT '-DASKED={asked}'"
            );
            sandbox.shell(&format!("{configure} && (cmake --build out || exit 9)"))
        };
        build("gfx90a;gfx1030").exits(9).says("fold<32>");
        sandbox.shell("cmake --build out || exit 9").exits(9).says("fold<32>");
        build("gfx942").exits(9).says("no code for gfx942");
        build("gfx90a").exits(0).says("No faults found");
    }
}

#[test]
fn the_cmake_module_reads_cuda_architectures() {
    let sandbox = project(CUDA_PROJECT, &[("clean.cu", "cuda_clean.cu")]);
    let configure = "LIBRARY_PATH=$(dirname $(command -v nvcc))/../lib cmake -B out -DFATLINT_EXECUTABLE=$FATLINT '-DCMAKE_CUDA_ARCHITECTURES=80-real;90-virtual'";
    sandbox
        .shell(&format!("{configure} -DASKED=A100 && cmake --build out"))
        .exits(0)
        .says("sm_90 is served by PTX");
    sandbox
        .shell(&format!("{configure} -DASKED=T4 && (cmake --build out || exit 9)"))
        .exits(9)
        .says("no code for T4");
}

const CUDA_HEADER: &str =
    "cmake_minimum_required(VERSION 3.19)\nproject(demo CXX CUDA)\ninclude(Fatlint.cmake)\n";

fn cuda_project(text: &str) -> Sandbox {
    let sandbox = project(&format!("{CUDA_HEADER}{text}"), &[]);
    sandbox.write("a.cu", "__global__ void first(int *o) { *o = 1; }");
    sandbox.write("b.cu", "__global__ void second(int *o) { *o = 2; }");
    sandbox.write("main.cpp", "int main() {}");
    sandbox
}

/// Exits with 9 if the build fails, and otherwise if CMake itself does.
fn build(sandbox: &Sandbox, settings: &str) -> Output {
    sandbox.shell(&format!(
        "export LIBRARY_PATH=$(dirname $(command -v nvcc))/../lib; \
         cmake -B out -G Ninja -DFATLINT_EXECUTABLE=$FATLINT -DCMAKE_CUDA_ARCHITECTURES=80-real {settings} && \
         (cmake --build out || exit 9)"
    ))
}

#[test]
fn a_target_from_another_directory_is_checked() {
    let sandbox =
        cuda_project("add_subdirectory(lib)\nfatlint_check(demo::kernels)\nadd_subdirectory(checks)\n");
    sandbox.write(
        "lib/CMakeLists.txt",
        "add_library(kernels STATIC ../a.cu)\nadd_library(demo::kernels ALIAS kernels)\n",
    );
    sandbox.write("checks/CMakeLists.txt", "fatlint_check(kernels GPUS ${ASKED})\n");
    build(&sandbox, "-DASKED=T4").exits(9).says("T4 (sm_75)").says("--gpu=80-real");
    build(&sandbox, "-DASKED=A100").exits(0).says("No faults found");
}

#[test]
fn a_ptx_library_is_checked() {
    let sandbox = cuda_project(
        "add_library(text OBJECT a.cu)\nfatlint_check(text GPUS ${ASKED})\n\
         set_target_properties(text PROPERTIES CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES 80-virtual)\n",
    );
    build(&sandbox, "").exits(0).says("compute_80");
    build(&sandbox, "-DASKED=T4").exits(9).says("T4 (sm_75)");
}

#[test]
fn object_libraries_bring_their_gpus() {
    for use_objects in
        ["target_sources(demo PRIVATE $<TARGET_OBJECTS:parts>)", "target_link_libraries(demo parts)"]
    {
        let sandbox = cuda_project(&format!(
            "add_executable(demo main.cpp)\nfatlint_check(demo)\n{use_objects}\nadd_subdirectory(parts)\n"
        ));
        // A launcher that builds for another GPU than CMake asked for.
        sandbox.write("parts/nvcc", "#!/bin/sh\nexec $(echo \"$@\" | sed \"s/_90/_$BUILT/g\")\n");
        sandbox.write(
            "parts/CMakeLists.txt",
            "add_library(parts OBJECT ../a.cu)\nset_target_properties(parts PROPERTIES CUDA_ARCHITECTURES 90-real\n\
             CUDA_COMPILER_LAUNCHER \"env;BUILT=${BUILT};sh;${CMAKE_CURRENT_SOURCE_DIR}/nvcc\")\n",
        );
        build(&sandbox, "-DBUILT=80").exits(9).says("missing-target").says("sm_90");
        build(&sandbox, "-DBUILT=90").exits(0).says("No faults found");
    }
}

#[test]
fn a_source_that_lacks_a_gpu_fails_the_build() {
    let sandbox = cuda_project(
        "add_library(narrow OBJECT b.cu)\nadd_executable(demo main.cpp a.cu c.cu $<TARGET_OBJECTS:narrow>)\n\
         set_target_properties(demo PROPERTIES CUDA_ARCHITECTURES \"80-real;90-real\")\n\
         fatlint_check(demo ARGS ${MORE})\n",
    );
    sandbox.write("c.cu", "__global__ void third(int *o) { *o = 3; }");
    build(&sandbox, "").exits(9).says("error[uneven-targets]").says("sm_90");
    build(&sandbox, "'-DMORE=--allow;uneven-targets'").exits(0);
}
