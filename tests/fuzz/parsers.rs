//! One fuzzer for every parser. `PARSER` picks which; its seeds are written to the folder `SEEDS`.
#![no_main]

#[path = "../support/mod.rs"]
mod support;

use std::sync::LazyLock;
use std::{env, fs};

use object::{Object, ObjectSection, ObjectSymbol};
use support::{containers, fat, find, fixture, patched, synthetic};

static PARSER: LazyLock<String> = LazyLock::new(|| env::var("PARSER").expect("run this through run.sh"));

/// An object file and the place of its constructor, which the tracers' input replaces.
static HOST: LazyLock<(Vec<u8>, std::ops::Range<usize>)> = LazyLock::new(|| {
    let bytes = fixture(if *PARSER == "aarch64" { "styles-arm64.o" } else { "styles-O0.o" });
    let file = object::File::parse(&*bytes).unwrap();
    let first =
        file.symbol_by_name("__hip_register_globals").or(file.symbol_by_name("__hip_module_ctor")).unwrap();
    let (start, size) = file.section_by_index(first.section_index().unwrap()).unwrap().file_range().unwrap();
    let range = (start + first.address()) as usize..(start + size) as usize;
    (bytes, range)
});

fn section(fixture_name: &str, name: &str) -> Vec<u8> {
    let bytes = fixture(fixture_name);
    let file = object::File::parse(&*bytes).unwrap();
    let section = file.sections().find(|section| section.name().unwrap().starts_with(name));
    section.unwrap().data().unwrap().into()
}

fn seeds() -> Vec<Vec<u8>> {
    let wave = fat::unbundle(&fixture("wave.so")).remove(0);
    let small = synthetic::host(&[synthetic::sound(&["_Z1kPi"], &["gfx90a"])]);
    let lines = |text: &str| text.lines().map(|line| line.as_bytes().to_vec()).collect::<Vec<_>>();
    match PARSER.as_str() {
        "wrappers" => {
            let styles = [
                "crel.o",
                "no-section-headers.so",
                "static-runtime.so",
                "rdc.o",
                "rdc-new-driver.o",
                "rdc-new-driver.so",
                "windows.obj",
                "windows-delay-load.dll",
            ];
            let others = [
                "cuda_lambda_shift-nvcc-rdc.so",
                "arg_layout_ifdef-linux22.so",
                "wave-lines.o",
                "two_sources-rdc-static-library.a",
            ];
            styles
                .iter()
                .map(|style| fixture(&format!("styles-{style}")))
                .chain(others.map(fixture))
                .chain([small])
                .collect()
        }
        "x86" | "aarch64" => vec![HOST.0[HOST.1.clone()].into()],
        "bundles" => {
            let bitcode = section("styles-rdc.o", "__CLANG_OFFLOAD_BUNDLE__hip");
            let plain = fat::bundle(&wave);
            let compressed =
                [(1, 0), (2, 1), (3, 1)].map(|(version, method)| fat::compressed(&plain, version, method));
            let others =
                [fat::bundle(&[("gfx90a".into(), bitcode)]), section("spirv.o", ".hip_fatbin"), plain];
            compressed.into_iter().chain(others).collect()
        }
        "metadata" => wave
            .into_iter()
            .map(|(_, code)| code)
            .chain([synthetic::code_object("gfx90a", &["k", "l"])])
            .collect(),
        "kpack" => {
            let archives = [false, true]
                .map(|zstd| fat::kpack("gfx90a", &[synthetic::code_object("gfx90a", &["_Z1kPi"])], zstd));
            let installed = containers::tar(&[
                ("lib/a.o", &fat::split(&small)),
                (".kpack/demo_gfx90a.kpack", &archives[0]),
            ]);
            archives.into_iter().chain([installed]).collect()
        }
        "cuda" => {
            let containers = ["cuda.o", "cuda_clean-nvcc-lz4.o", "cuda_lambda_shift-nvcc-zstd.o"]
                .map(|name| section(name, ".nv_fatbin"));
            let ptx = b"\n.version 9.0\n.global .align 4 .b8 t[4][2];\n.visible .entry k(\n.param .u64 a,\n.param .align 8 .b8 b[16]\n)\n{\n}\n";
            let sizes = |extra: usize| ((ptx.len() + extra) as u64).to_le_bytes();
            let plain = [
                &b"\x50\xed\x55\xba\x01\0\x10\0"[..],
                &sizes(64),
                b"\x01\0\x01\x01\x40\0\0\0",
                &sizes(0),
                &[0; 48],
                ptx,
            ]
            .concat();
            let cubin = containers[0][find(&containers[0], b"\x7fELF")..].to_vec();
            containers.into_iter().chain([plain, cubin]).collect()
        }
        "packages" => containers::every_kind(&small).into_iter().map(|(.., bytes)| bytes).collect(),
        "names" => lines(include_str!("../../testdata/name_pairs.tsv")),
        "logs" => lines(include_str!("../../testdata/error_lines.txt")),
        "images" => {
            let lower = containers::tar(&[("lib/a.o", &small), ("lib/b.o", &small)]);
            let upper = containers::tar(&[("lib/.wh.a.o", b""), ("lib/.wh..wh..opq", b"")]);
            vec![containers::docker_save(&[&lower, &upper])]
        }
        topic => files_of(topic),
    }
}

/// The fixtures in `testdata/topics/TOPIC/built`.
fn files_of(topic: &str) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(support::topic(topic)).expect("no parser or topic has that name");
    entries.filter_map(|entry| fs::read(entry.ok()?.path()).ok()).collect()
}

fn check(bytes: &[u8]) {
    let mut options = fatlint::Options::default();
    options.limits.inflated = Some(4 << 20);
    // With GPUs named, the shortcuts are taken; without, every target is read.
    if bytes.len().is_multiple_of(2) {
        options.gpus = fatlint::Gpu::parse_list("gfx90a,sm_86").unwrap();
    }
    fatlint::check_bytes("input", bytes, &options).write_json(std::io::sink()).unwrap();
}

libfuzzer_sys::fuzz_target!(
    init: {
        rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
        let folder = env::var("SEEDS").unwrap();
        seeds().iter().enumerate().for_each(|(index, seed)| fs::write(format!("{folder}/seed-{index}"), seed).unwrap());
    },
    |data: &[u8]| match PARSER.as_str() {
        "x86" | "aarch64" => check(&patched(&HOST.0, HOST.1.start, &data[..data.len().min(HOST.1.len())])),
        "names" => {
            let text = String::from_utf8_lossy(data).replace('\0', "");
            if let [.., one, other] = text.split('\t').collect::<Vec<_>>()[..] {
                fatlint::compare_names(one, other);
                let bytes = synthetic::host(&[synthetic::module(&[one], &[("gfx90a", &[other])])]);
                fatlint::stages::render(&fatlint::check_bytes("input", &bytes, &fatlint::Options::default()));
            }
        }
        "logs" => drop(fatlint::stages::read_log(&String::from_utf8_lossy(data), "_ZN2ns4foldILi64EEEvPi")),
        _ => check(data),
    }
);
