//! OpenMP's table of entries against its images, and SYCL, which is only recognised.

use memchr::memmem;
use object::{Object, ObjectSection};

use crate::run::{Sandbox, fatlint_in};
use crate::support::{self, damaged, find, patched, topic, without_section_headers};
use crate::{assert_says, check, check_without_panic, said};

fn sample(name: &str) -> Vec<u8> {
    support::built("openmp", name)
}

/// With the targets and the number of variables. Clang 14 has no indirect functions.
const SOUND: [(&str, &str, usize); 9] = [
    ("amd14.o", "gfx90a", 2),
    ("amd14.so", "gfx90a", 2),
    ("amd19.o", "gfx90a", 3),
    ("amd19.so", "gfx90a", 3),
    ("nvidia19.o", "sm_80", 3),
    ("nvidia19.so", "sm_80", 3),
    ("both22.o", "gfx90a sm_80", 3),
    ("both22.so", "gfx90a sm_80", 3),
    ("jit22.so", "gfx90a", 3),
];

/// The file with the host's name for one entry changed, as if the halves were of two builds.
fn with_entry_renamed(file: &[u8], old: &str, new: &str) -> Vec<u8> {
    let before = said(&check(file));
    let mut renamed = memmem::find_iter(file, &format!("{old}\0"))
        .map(|at| patched(file, at, new.as_bytes()))
        .collect::<Vec<_>>();
    let is_the_hosts = |copy: &Vec<u8>| {
        let report = check(copy);
        let mut symbols = report.findings.iter().flat_map(|finding| &finding.symbols);
        said(&report) != before && symbols.any(|symbol| symbol.name.ends_with(new))
    };
    renamed.retain(is_the_hosts);
    assert_eq!(renamed.len(), 1, "{old}");
    renamed.remove(0)
}

#[test]
fn every_entry_is_found_in_every_image() {
    for (name, targets, variables) in SOUND {
        let report = check(&sample(name));
        let file = &report.files[0];
        let found: Vec<&str> = file.targets.iter().map(|target| target.as_str()).collect();
        assert_eq!(
            (said(&report).as_str(), file.runtime, file.modules, file.kernels, file.variables),
            ("", Some(fatlint::Runtime::OpenMp), 1, 1, variables),
            "{name}"
        );
        assert_eq!(found.join(" "), targets, "{name}");
    }
}

#[test]
fn an_entry_that_an_image_lacks_is_an_error() {
    for (name, ..) in SOUND {
        let sandbox = Sandbox::with(&[("a", &with_entry_renamed(&sample(name), "_l18", "_l99"))]);
        sandbox
            .run(&["a"])
            .exits(1)
            .says("missing-kernel")
            .says("filter::scale(float*) [omp target, line 99]");
        assert_says(&with_entry_renamed(&sample(name), "weights", "heights"), 1, "missing-variable");
    }
}

#[test]
fn halves_that_number_the_source_file_differently_are_paired() {
    let library = sample("amd19.so");
    let place = "__ZN6filter5scaleEPf_l18";
    let digit = library[find(&library, place.as_bytes()) - 1] as char;
    let other = if digit == '0' { '1' } else { '0' };
    let rebuilt = with_entry_renamed(&library, &format!("{digit}{place}"), &format!("{other}{place}"));
    assert_eq!(check(&rebuilt).findings[0].cause, Some(fatlint::Cause::UnitHash));
}

#[test]
fn a_variable_of_another_size_is_an_error() {
    for name in ["amd19.so", "both22.so"] {
        let library = sample(name);
        let parsed = object::File::parse(&*library).unwrap();
        let table = parsed.sections().find(|section| section.name().unwrap().ends_with("_entries")).unwrap();
        let size = table.file_range().unwrap().0 as usize + find(table.data().unwrap(), &32u64.to_le_bytes());
        assert_says(&patched(&library, size, &[64]), 1, "variable-size");
    }
}

#[test]
fn the_images_decide_which_gpus_are_served() {
    let on = |gpus, name| fatlint_in(&topic("openmp"), &["--gpu", gpus, name]);
    on("MI210,A100", "both22.so").exits(0);
    on("gfx906", "both22.so").exits(1).says("missing-target");
    on("sm_75", "nvidia19.so").exits(1).says("missing-target");
}

#[test]
fn a_plain_linker_drops_the_images() {
    assert_says(&sample("unlinked.so"), 1, "unlinked-device-code: the file lists OpenMP target regions");
    let object = sample("both22.o");
    let host_only = patched(&object, memmem::rfind(&object, b".llvm.offloading").unwrap(), b".gone");
    assert_says(&host_only, 2, "compiled for the host only");
}

#[test]
fn images_for_a_cpu_are_no_fault() {
    let report = check(&sample("cpu22.so"));
    assert_eq!((said(&report).as_str(), report.files[0].modules), ("", 0));
    assert!(report.files[0].notes[0].contains("no AMD or NVIDIA GPU"));
}

#[test]
fn a_table_that_cannot_be_found_is_a_gap() {
    assert_says(&without_section_headers(&sample("amd19.so")), 2, "no section headers");
}

#[test]
fn a_region_is_named_by_its_function_and_line() {
    for (name, expected) in [
        ("__omp_offloading_fe00_1a2b_main_l7", Some("main [omp target, line 7]")),
        ("__omp_offloading_10_2_to_lower_l7_1", Some("to_lower [omp target 2, line 7]")),
        ("__omp_offloading_10_2__Z1fi_l30.kd", Some("f(int) [omp target, line 30] [.kd]")),
        ("__omp_offloading_10_2_main_l7_kernel_environment", None),
        ("__omp_offloading_entries", None),
    ] {
        assert_eq!(fatlint::demangle(name).as_deref(), expected);
    }
}

#[test]
#[cfg(unix)]
fn sycl_is_gpu_code_and_no_gap() {
    use object::{Architecture, BinaryFormat, Endianness, SectionKind, write};

    let intels = |section: &str| {
        let mut object = write::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
        let section = object.add_section(Vec::new(), section.into(), SectionKind::ReadOnlyData);
        object.append_section_data(section, b"\x03\x02\x23\x07", 4);
        object.write().unwrap()
    };
    let sandbox =
        Sandbox::with(&[("a.c", b"void __sycl_register_lib(); void f() { __sycl_register_lib(); }")]);
    sandbox.shell("cc -shared -fPIC -s a.c -o a.so").exits(0);
    let bundled = intels("__CLANG_OFFLOAD_BUNDLE__sycl-spir64-unknown-unknown");
    for file in [sample("sycl.o"), bundled, intels(".tgtimg"), sandbox.read("a.so")] {
        let report = check(&file);
        assert_eq!((report.exit_code(), report.without_gpu_code), (0, 0));
    }
    sandbox.shell("echo 'void __sycl_register_lib() {}' | cc -shared -fPIC -xc - -o runtime.so").exits(0);
    assert_eq!(check(&sandbox.read("runtime.so")).without_gpu_code, 1);
}

#[test]
fn no_cut_or_flip_panics() {
    for name in ["amd14.o", "amd14.so", "amd19.o", "both22.so", "sycl.o"] {
        println!("{name}");
        for copy in damaged(&sample(name), 300) {
            check_without_panic(&copy);
        }
    }
}
