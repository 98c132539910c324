//! The readers against real compilers' output, for the facts that no report shows as they are.

use super::*;
use crate::gpu::Version;
use crate::inflate::Codec;
use crate::model::Kernel;
use crate::settings::Limits;

fn fixture(topic: &str, name: &str) -> Vec<u8> {
    let path = format!("{}/testdata/topics/{topic}/built/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read(&path).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn read(target: &str, block: Packed) -> Result<(DeviceCode<'static>, CodeObject)> {
    let (mut reader, mut object) =
        (Reader::new(&[], Form::DeviceOnly), CodeObject::unread(Target::new(target), 0, block));
    let format = reader.read_block(&Inflater::new(&Limits::default()), block, Extent::Tables, &mut object)?;
    Ok((reader.code, CodeObject { format: Some(format), ..object }))
}

fn kernel(code: &DeviceCode, object: &CodeObject, name: &str) -> Kernel {
    *object.kernels.iter().find(|kernel| code.names.get(kernel.name) == name.as_bytes()).unwrap()
}

const BODIES: [(&str, &str); 14] = [
    ("sm_50", ".cubin"),
    ("sm_70", ".cubin"),
    ("sm_75", ".cubin"),
    ("sm_80", "-relocatable.cubin"),
    ("sm_90", ".cubin"),
    ("sm_120", ".cubin"),
    ("compute_75", ".ptx"),
    ("gfx803", ".hsaco"),
    ("gfx90a", ".hsaco"),
    ("gfx1030", ".hsaco"),
    ("gfx1103", ".hsaco"),
    ("gfx1103", "-no-assertion.hsaco"),
    ("gfx1201", ".hsaco"),
    ("gfx1250", ".hsaco"),
];

#[test]
fn each_body_is_what_its_kernel_is_named_for() {
    let mut wrong = Vec::new();
    for (target, ending) in BODIES {
        let (code, object) =
            read(target, Packed::plain(&fixture("hollow", &format!("bodies-{target}{ending}")))).unwrap();
        assert!(object.kernels.len() >= 10, "{target}");
        for kernel in &object.kernels {
            let name = crate::text::lossy(code.names.get(kernel.name));
            let is_sound = name.starts_with("Sound_") && !kernel.body.is_hollow();
            if !is_sound && !name.starts_with(&format!("{:?}_", kernel.body)) {
                wrong.push(format!("{target}: {name} is {:?}", kernel.body));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn damaged_code_is_walked_without_a_panic() {
    let mut random = fastrand::Rng::with_seed(15);
    for (target, ending) in BODIES {
        let sound = fixture("hollow", &format!("bodies-{target}{ending}"));
        let mut readable = 0;
        for _ in 0..100 {
            let mut damaged = sound.clone();
            (0..12).for_each(|_| damaged[random.usize(..sound.len())] = random.u8(..));
            readable += usize::from(read(target, Packed::plain(&damaged)).is_ok());
        }
        assert!(readable > 0, "{target}");
    }
}

#[test]
fn every_format_gives_launch_bounds_shared_memory_and_the_users_variables() {
    for (target, ending) in
        [("sm_80", "cubin"), ("sm_90a", "cubin"), ("compute_80", "ptx"), ("gfx90a", "hsaco")]
    {
        let (code, object) =
            read(target, Packed::plain(&fixture("formats", &format!("facts-{target}.{ending}")))).unwrap();
        let bounded = kernel(&code, &object, "bounded");
        assert_eq!(
            (bounded.most_threads, bounded.shared_memory, bounded.uses_hostcall),
            (128, 400, false),
            "{target}"
        );
        let users = object.variables.iter().filter(|variable| code.is_users(variable));
        let users: Vec<_> = users.map(|variable| (code.names.get(variable.name), variable.size)).collect();
        assert_eq!(users, [(&b"_params"[..], Some(4))], "{target}");
    }
}

#[test]
fn only_a_kernel_that_prints_uses_hostcall() {
    let (code, object) = read("gfx90a", Packed::plain(&fixture("hollow", "bodies-gfx90a.hsaco"))).unwrap();
    assert!(kernel(&code, &object, "Prints_in_one_thread").uses_hostcall);
    assert!(!kernel(&code, &object, "Works_with_one_store").uses_hostcall);
}

#[test]
fn the_tools_versions_are_read() {
    let format =
        |target, name| read(target, Packed::plain(&fixture("hollow", name))).unwrap().1.format.unwrap();
    assert_eq!(
        format("sm_70", "bodies-sm_70.cubin"),
        CodeFormat::Cubin { toolkit: Some(Version::new(12, 8)) }
    );
    assert_eq!(
        format("sm_90", "bodies-sm_90.cubin"),
        CodeFormat::Cubin { toolkit: Some(Version::new(13, 5)) }
    );
    assert_eq!(
        format("compute_75", "bodies-compute_75.ptx"),
        CodeFormat::Ptx { version: Some(Version::new(9, 5)) }
    );
}

#[test]
fn a_bare_cubin_keeps_its_suffix() {
    for target in ["sm_80", "sm_90a"] {
        assert_eq!(bare(&fixture("formats", &format!("facts-{target}.cubin"))).unwrap().0.as_str(), target);
    }
}

#[test]
fn a_renamed_gpu_is_no_wrong_target() {
    const SM_NUMBER: usize = 49;
    let mut cubin = fixture("formats", "facts-sm_80.cubin");
    cubin[SM_NUMBER] = 110;
    let defects = |target| read(target, Packed::plain(&cubin)).unwrap().0.defects.len();
    assert_eq!([defects("sm_110"), defects("sm_101"), defects("sm_100")], [0, 0, 1]);
}

#[test]
fn indented_ptx_declares_the_same() {
    let flush = fixture("hollow", "bodies-compute_75.ptx");
    let indented = String::from_utf8(flush.clone()).unwrap().replace('\n', "\n  \t");
    let [flush, indented] =
        [&flush, indented.as_bytes()].map(|text| read("compute_75", Packed::plain(text)).unwrap());
    assert!(flush.1.kernels.len() > 3);
    assert_eq!(facts(&indented), facts(&flush));
}

#[test]
fn annotations_make_kernels_of_nvptx_functions() {
    let (code, object) = read("sm_80", Packed::plain(&fixture("formats", "annotated.bc"))).unwrap();
    assert_eq!(
        Vec::from_iter(object.kernels.iter().map(|kernel| code.names.get(kernel.name))),
        [b"annotated"]
    );
}

/// All that is known of a cubin, but for the one fact that its front lacks.
fn facts((code, object): &(DeviceCode, CodeObject)) -> String {
    let kernels = object.kernels.iter().map(|kernel| {
        let arguments = kernel.layout.map(|layout| code.layouts.get(layout));
        (
            code.names.get(kernel.name),
            arguments,
            Kernel { name: 0, layout: None, shared_memory: 0, ..*kernel },
        )
    });
    let variables = object.variables.iter().map(|one| (code.names.get(one.name), one.size, one.generated));
    let (kernels, variables) = (Vec::from_iter(kernels), Vec::from_iter(variables));
    format!("{kernels:?} {variables:?} {:?} {} {:?}", object.format, object.has_line_table, code.defects)
}

fn compressed(cubin: &[u8]) -> [(Codec, Vec<u8>); 2] {
    [
        (Codec::Lz4, lz4::block::compress(cubin, None, false).unwrap()),
        (Codec::Zstd, zstd::bulk::compress(cubin, 1).unwrap()),
    ]
}

#[test]
fn a_cubins_front_tells_what_the_whole_does() {
    for (topic, name, target, extent) in [
        ("shortcuts", "sm_80.cubin", "sm_80", Extent::Tables),
        ("shortcuts", "sm_120.cubin", "sm_120", Extent::Tables),
        ("shortcuts", "sm_120.cubin", "sm_121", Extent::Tables),
        ("shortcuts", "sm_100.cubin", "sm_100", Extent::Tables),
        ("shortcuts", "sm_50.cubin", "sm_50", Extent::Tables),
        ("shortcuts", "sm_70.cubin", "sm_70", Extent::Tables),
        ("shortcuts", "linked-sm_80.cubin", "sm_80", Extent::Tables),
        ("shortcuts", "linked-sm_120.cubin", "sm_120", Extent::Tables),
        // A line table lies among the tables, and stubs can be told only from their code.
        ("shortcuts", "lines.cubin", "sm_80", Extent::Whole),
        ("hollow", "bodies-sm_90.cubin", "sm_90", Extent::Whole),
    ] {
        let cubin = fixture(topic, name);
        let whole = read(target, Packed::plain(&cubin)).unwrap();
        for (codec, bytes) in compressed(&cubin) {
            let front =
                read(target, Packed { bytes: &bytes, packing: Some((codec, cubin.len() as u64)) }).unwrap();
            assert_eq!(front.1.extent, extent, "{name} in {codec:?}");
            assert_eq!(facts(&front), facts(&whole), "{name} in {codec:?}");
        }
    }
}

#[test]
fn a_cubin_whose_sections_cannot_be_read_has_no_digests() {
    let cubin = fixture("shortcuts", "sm_80.cubin");
    let names = [&b"_Z10everywherePi"[..]].into_iter().collect();
    let digests = |cubin: &[u8]| super::digest::of_kernels(cubin, &Target::new("sm_80"), &names);
    assert_eq!(digests(&cubin).unwrap().len(), 1);
    assert!(digests(&cubin[..cubin.len() / 2]).is_err());
}

#[test]
fn a_cut_cubin_or_stream_never_passes() {
    let cubin = fixture("shortcuts", "sm_80.cubin");
    for length in (0..cubin.len()).rev().step_by(97) {
        for (codec, bytes) in compressed(&cubin[..length]) {
            assert!(
                read("sm_80", Packed { bytes: &bytes, packing: Some((codec, length as u64)) }).is_err(),
                "{length}"
            );
        }
    }
    for (codec, bytes) in compressed(&cubin) {
        let packing = Some((codec, cubin.len() as u64));
        for length in 0..bytes.len() {
            assert!(
                read("sm_80", Packed { bytes: &bytes[..length], packing }).is_err(),
                "{codec:?} cut to {length}"
            );
        }
    }
}
