//! Device code that a host file keeps as plain data, and PTX files.

use fatlint::Report;
use object::{Architecture, BinaryFormat, Endianness, SectionKind, write};

use crate::run::Sandbox;
use crate::support::{self, damaged, fat, find, fixture, patched, synthetic};
use crate::{assert_says, check, check_without_panic, said};

fn sample(name: &str) -> Vec<u8> {
    support::built("embedded", name)
}

fn object_with(format: BinaryFormat, kind: SectionKind, data: &[u8]) -> Vec<u8> {
    let mut object = write::Object::new(format, Architecture::X86_64, Endianness::Little);
    let section = object.add_section(Vec::new(), b".blob".into(), kind);
    object.append_section_data(section, data, 1);
    object.write().unwrap()
}

fn carrying(data: &[u8]) -> Vec<u8> {
    object_with(BinaryFormat::Elf, SectionKind::ReadOnlyData, data)
}

/// The number of modules, and their targets.
fn found(report: &Report) -> (usize, String) {
    let targets = report.files.iter().flat_map(|file| &file.targets).map(|target| target.as_str());
    (
        report.files.iter().map(|file| file.modules + file.embedded).sum(),
        targets.collect::<Vec<_>>().join(" "),
    )
}

/// With the targets of each.
fn every_form() -> Vec<(Vec<u8>, &'static str)> {
    let bundle = synthetic::sound(&["k"], &["gfx90a", "gfx942"]).fat_binary;
    vec![
        (sample("plain.fatbin"), "sm_80 sm_90"),
        (sample("packed.fatbin"), "sm_80 sm_90"),
        (sample("lto.fatbin"), "lto_80"),
        (sample("image.cubin"), "sm_86"),
        (sample("image.ptx"), "compute_75"),
        (synthetic::code_object("gfx90a", &["k"]), "gfx90a"),
        (fat::compressed(&bundle, 1, 0), "gfx90a gfx942"),
        (fat::compressed(&bundle, 3, 1), "gfx90a gfx942"),
        (bundle, "gfx90a gfx942"),
    ]
}

#[test]
fn each_form_is_found_in_any_data_section() {
    for (code, targets) in every_form() {
        // No NUL on either side, as a Rust program has it.
        let data = [b"a string", &code[..], b"another string"].concat();
        for format in [BinaryFormat::Elf, BinaryFormat::Coff] {
            for kind in [SectionKind::ReadOnlyData, SectionKind::Data] {
                let report = check(&object_with(format, kind, &data));
                assert_eq!((found(&report), said(&report)), ((1, targets.into()), String::new()));
            }
        }
        assert_eq!(found(&check(&carrying(&code))), (1, targets.into()));
    }
}

#[test]
#[cfg(unix)]
fn it_is_found_in_linked_files() {
    assert_eq!(found(&check(&sample("carrier.dll"))), (2, "compute_75 sm_80 sm_90".into()));
    let sandbox = Sandbox::with(&[("a.o", &carrying(&sample("packed.fatbin")))]);
    sandbox.shell("cc -shared -s a.o -o a.so").exits(0);
    let library = sandbox.read("a.so");
    for file in [support::without_section_headers(&library), library] {
        assert_eq!(found(&check(&file)), (1, "sm_80 sm_90".into()));
    }
}

#[test]
#[cfg(unix)]
fn it_stands_beside_registered_modules_and_defines_none_of_their_names() {
    let host = synthetic::host(&[synthetic::module(&["k"], &[("gfx90a", &["other"])])]);
    let sandbox =
        Sandbox::with(&[("a.o", &host), ("b.o", &carrying(&synthetic::code_object("gfx90a", &["k"])))]);
    sandbox.shell("cc -r -nostdlib b.o a.o -o both.o").exits(0);
    let report = check(&sandbox.read("both.o"));
    assert_eq!(found(&report), (2, "gfx90a".into()));
    assert_eq!(said(&report), "missing-kernel: gfx90a lacks 1 kernel that the host registers\n");
    assert_eq!(report.findings[0].modules, [0]);
}

#[test]
fn extracting_it_gives_the_bytes_that_went_in() {
    let (ptx, cubin) = (sample("image.ptx"), sample("image.cubin"));
    let sandbox = Sandbox::with(&[("a.o", &carrying(&[b"text", &ptx[..], &cubin, b"text"].concat()))]);
    sandbox.run(&["extract", "a.o", "-o", "out"]).exits(0);
    let files = std::fs::read_dir(sandbox.path("out")).unwrap();
    let mut files: Vec<Vec<u8>> = files.map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    files.sort();
    assert_eq!(files, [ptx, cubin]);
}

#[test]
fn no_boundary_between_threads_hides_or_doubles_a_find() {
    const SHARE: usize = 2 << 20;
    for (code, targets) in every_form() {
        for before in [0, 1, 3, 20, 100, code.len() / 2] {
            let data = [&vec![0; SHARE - before][..], &code, &code].concat();
            assert_eq!(found(&check(&carrying(&data))), (2, targets.into()), "{before} bytes before it");
        }
    }
}

#[test]
fn a_near_miss_is_neither_code_nor_damage_nor_a_gap() {
    let ptx = String::from_utf8(sample("image.ptx")).unwrap();
    let mut misses: Vec<Vec<u8>> = vec![
        [fat::MAGIC, b"\0hip-amdgcn-amd-amdhsa\0CCOB\0\0\x7fELF\0\x50\xed\x55\xba\0.version %d.%d\n"]
            .concat(),
        ptx.replace("answer", "%s").into(),
        ptx.replace("sm_75", "sm_%d").into(),
        ptx[..ptx.rfind('}').unwrap()].into(),
        fat::bundle(&[("gfx90a".into(), b"\0 no code object".into())]),
        fat::bundle(&[]),
    ];
    let inner_code_stays_hidden = ["packed.fatbin", "lto.fatbin", "image.cubin"].map(sample);
    misses.extend(inner_code_stays_hidden.map(|code| code[..code.len() - 100].into()));
    for miss in misses {
        let report = check(&carrying(&miss));
        assert_eq!((found(&report).0, said(&report)), (0, String::new()), "{}", miss.escape_ascii());
    }
    assert_eq!(found(&check(&std::fs::read(crate::run::PROGRAM).unwrap())).0, 0);
}

#[test]
fn damage_inside_code_that_holds_together_is_reported() {
    let bundle = fat::bundle(&[
        ("gfx90a".into(), synthetic::code_object("gfx90a", &["k"])),
        ("gfx942".into(), b"\0 no code object".into()),
    ]);
    assert_says(&carrying(&bundle), 1, "damaged-device-code");
}

#[test]
fn a_code_object_too_old_to_read_is_listed_and_is_no_gap() {
    let version_2 = patched(&synthetic::code_object("gfx90a", &["k"]), 8, &[0]);
    assert_says(&version_2, 2, "v2 is not supported");
    let report = check(&carrying(&version_2));
    assert_eq!((found(&report), said(&report)), ((1, "gfx90a".into()), String::new()));
}

#[test]
fn endless_false_headers_are_refused() {
    let header = &sample("image.cubin")[..64];
    assert_says(&carrying(&patched(header, 40, &[0xff; 4]).repeat(1000)), 2, "false headers");
}

#[test]
fn a_static_runtime_with_renamed_sections_is_still_traced() {
    let library = fixture("styles-static-runtime.so");
    let renamed = [".hip_fatbin", ".hipFatBinSegment"]
        .iter()
        .fold(library.clone(), |renamed, name| patched(&renamed, find(&renamed, name.as_bytes()), b".own"));
    let (before, after) = (check(&library), check(&renamed));
    assert!(before.files[0].kernels > 0);
    assert_eq!(
        (after.files[0].kernels, found(&after), said(&after)),
        (before.files[0].kernels, found(&before), said(&before))
    );
}

#[test]
fn a_ptx_file_is_device_code_however_it_was_saved() {
    let ptx = String::from_utf8(sample("image.ptx")).unwrap();
    for saved in [ptx.clone(), ptx.replace('\n', "\r\n"), format!("\u{feff}{ptx}"), format!("{ptx}\0")] {
        let sandbox = Sandbox::with(&[("a.ptx", saved.as_bytes())]);
        sandbox.run(&["list", "--symbols", "."]).exits(0).says("compute_75").says("answer");
    }
    assert_says(&ptx.as_bytes()[..ptx.rfind('}').unwrap()], 1, "the PTX is cut short");
}

#[test]
fn no_cut_or_flip_panics() {
    let data: Vec<u8> = every_form().into_iter().flat_map(|(code, _)| code).collect();
    for bytes in [carrying(&data), sample("carrier.dll"), sample("image.ptx")] {
        for copy in damaged(&bytes, 400) {
            check_without_panic(&copy);
        }
    }
}

#[test]
fn bitcode_for_a_gpu_is_never_said_to_have_no_gpu_code() {
    let bitcode = support::built("formats", "annotated.bc");
    let sound = synthetic::host(&[synthetic::sound(&["k"], &["gfx90a"])]);
    let sandbox = Sandbox::with(&[("lib/a.bc", &bitcode), ("lib/b.o", &sound)]);
    sandbox.run(&["lib/a.bc"]).exits(2).says("LLVM bitcode for a GPU").omits("no GPU code");
    sandbox.run(&["lib"]).exits(0).omits("host alone");
}
