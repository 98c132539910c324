//! A seeded sweep over cut and corrupted files.

use fatlint::{Report, Target};
use object::{Object, ObjectSection};
use rayon::prelude::*;

use crate::support::containers::every_kind;
use crate::support::{damaged, fat, fixture, patched};
use crate::{check, check_without_panic};

fn samples() -> Vec<(String, Vec<u8>)> {
    let styles = [
        "O0.o",
        "O0.so",
        "crel.o",
        "no-section-headers.so",
        "static-runtime.so",
        "compressed-v3.so",
        "rdc.o",
        "rdc-new-driver.o",
        "rdc-new-driver.so",
        "arm64.o",
        "arm64.so",
        "windows.obj",
        "windows-delay-load.dll",
    ];
    let others = [
        "wave-lines.so",
        "by_value_types-linux22.o",
        "spirv.so",
        "cuda.o",
        "cuda_clean-nvcc-lz4.so",
        "cuda_clean-nvcc-rdc.so",
    ];
    let names = styles.iter().map(|style| format!("styles-{style}")).chain(others.map(String::from));
    let mut samples: Vec<_> = names.map(|name| (name.clone(), fixture(&name))).collect();
    let (target, code) = fat::unbundle(&fixture("wave.so")).remove(0).remove(0);
    samples.extend([
        ("kpack".into(), fat::kpack(&target, std::slice::from_ref(&code), true)),
        ("hsaco".into(), code),
    ]);
    samples.extend(every_kind(&fixture("wave.o")).into_iter().map(|(kind, _, bytes)| (kind, bytes)));
    samples
}

fn what_was_read(report: &Report) -> Vec<(usize, usize, Vec<Target>)> {
    report.files.iter().map(|file| (file.kernels, file.variables, file.targets.clone())).collect()
}

#[test]
fn no_flip_panics_and_no_cut_loses_code_silently() {
    samples().par_iter().for_each(|(name, bytes)| {
        let whole = what_was_read(&check(bytes));
        for copy in damaged(bytes, 400) {
            let report = check_without_panic(&copy);
            let is_cut = copy.len() < bytes.len();
            if is_cut && report.exit_code() == 0 {
                assert_eq!(what_was_read(&report), whole, "{name} passes when cut to {}", copy.len());
            }
        }
    });
}

#[test]
fn a_cut_binary_never_passes() {
    for name in ["clean.so", "clean.o", "cuda.so", "host_names-windows22.dll"] {
        let bytes = fixture(name);
        for length in (1..bytes.len() - 512).step_by(211) {
            assert_ne!(check(&bytes[..length]).exit_code(), 0, "{name} cut to {length}");
        }
    }
}

#[test]
fn an_altered_name_never_passes() {
    let mut random = fastrand::Rng::with_seed(9);
    let stripped = [
        ("generic.so", "_Z5plainPi"),
        ("host_names-windows22.dll", "_Z5shapeI3boxEvv"),
        ("textures-linux22.so", "canvas"),
        ("spirv.so", "counter"),
    ];
    for (file, name) in stripped {
        let bytes = fixture(file);
        let places: Vec<usize> = memchr::memmem::find_iter(&bytes, name).collect();
        let parsed = object::File::parse(&*bytes).unwrap();
        let section = parsed.sections().find(|section| section.name().unwrap().starts_with(".hip_fat"));
        let (start, size) = section.unwrap().file_range().unwrap();
        let on_device = |at: &usize| (start..start + size).contains(&(*at as u64));
        // All the host's copies or all the device's, since some copies are never looked at.
        for side in [false, true] {
            for _ in 0..20 {
                let (offset, flip) = (random.usize(..name.len()), random.u8(1..));
                let altered =
                    places.iter().filter(|at| on_device(at) == side).fold(bytes.clone(), |altered, at| {
                        patched(&altered, at + offset, &[bytes[at + offset] ^ flip])
                    });
                assert_ne!(
                    check(&altered).exit_code(),
                    0,
                    "{file}: byte {offset} of {name} ^ {flip}, on the device: {side}"
                );
            }
        }
    }
}
