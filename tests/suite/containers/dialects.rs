//! Archives as real tools write them: their dialects, their checksums, and what stands in front of them.

use rayon::prelude::*;

use crate::run::Sandbox;
use crate::support::{self, containers, find, fixture, patched};
use crate::{assert_says, check, check_without_panic, said};

fn built(name: &str) -> Vec<u8> {
    support::built("inputs", name)
}

#[track_caller]
fn assert_finds_the_fault_at(bytes: &[u8], path: &str) {
    let report = check(bytes);
    assert!(report.is_complete() && said(&report).starts_with("missing-kernel"), "{}", said(&report));
    assert_eq!(report.findings[0].path, path);
}

fn inflated(gzip: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(gzip), &mut bytes).unwrap();
    bytes
}

#[test]
fn each_dialect_of_tar_is_read() {
    for dialect in ["sparse-gnu", "sparse-0.0", "sparse-0.1", "sparse-1.0", "label-gnu", "label-pax", "v7"] {
        let packed = built(&format!("{dialect}.tgz"));
        assert_finds_the_fault_at(&packed, "input!lib/a.so");
        assert_finds_the_fault_at(&inflated(&packed), "input!lib/a.so");
    }
}

#[test]
fn a_damaged_sparse_map_never_passes() {
    let library = fixture("clean.so");
    let size = library.len().to_string();
    for map in ["0", "0,x", "0,5", "9,5,0,5", "18446744073709551615,2", &format!("1,{size}")] {
        let headers = containers::pax(&[("GNU.sparse.size", &size), ("GNU.sparse.map", map)]);
        assert_says(&[headers, containers::tar(&[("a.so", &library)])].concat(), 2, "map is damaged");
    }
}

#[test]
fn zeros_may_follow_a_compressed_archive_but_nothing_else() {
    let archive = containers::tar(&[("a.so", &fixture("wave.so"))]);
    for codec in containers::CODECS {
        let padded = [containers::compress(codec, &archive), vec![0; 70_000]].concat();
        assert_finds_the_fault_at(&padded, "input!a.so");
        assert!(!check(&[&padded[..], b"more bytes"].concat()).is_complete(), "{codec}");
    }
}

#[test]
fn each_common_zip_method_is_read_and_its_checksum_verified() {
    for method in ["BZip2", "Deflate64", "LZMA", "XZ", "zstd"] {
        let archive = built(&format!("{method}.zip"));
        assert_finds_the_fault_at(&archive, "input!lib/a.so");
        let checksum = memchr::memmem::rfind(&archive, b"PK\x01\x02").unwrap() + 16;
        assert_says(&patched(&archive, checksum, b"????"), 2, "checksum");
    }
}

const SEVEN_ZIPS: [&str; 8] = ["LZMA2", "LZMA", "BZip2", "Deflate", "BCJ", "BCJ2", "ARM64", "Delta"];
const SQUASHED: [&str; 7] = ["gzip", "lzo", "lz4", "xz", "zstd", "plain-tables", "long-forms"];

/// The same installed package, as 7-Zip, mksquashfs and Apptainer pack it.
fn packed_installations() -> Vec<(String, Vec<u8>)> {
    let seven_zips = SEVEN_ZIPS.map(|name| format!("{name}.7z"));
    let names = seven_zips.into_iter().chain(SQUASHED.map(|name| format!("{name}.squashfs")));
    names
        .map(|name| (name.clone(), built(&name)))
        .chain([("a.sif".into(), inflated(&built("a.sif.gz")))])
        .collect()
}

#[test]
fn each_dialect_of_7z_squashfs_and_sif_is_read_with_its_packages() {
    let expected = said(&check(&built("v7.tgz")));
    assert_finds_the_fault_at(&built("a.7z"), "input!lib/a.so");
    for (name, bytes) in packed_installations() {
        assert_eq!(said(&check(&bytes)), expected, "{name}");
        let report = Sandbox::with(&[("in", &bytes)]).run(&["--format", "json", "in"]).exits(1).json();
        let [file] = &report["files"].as_array().unwrap()[..] else { panic!("{name}: {report}") };
        assert_eq!(file["path"], "in!lib/a.so", "{name}");
        assert_eq!(file["package"]["name"], "demo", "{name}");
    }
}

#[test]
fn a_7z_archive_s_checksums_are_verified() {
    let archive = built("Delta.7z");
    assert_says(&patched(&archive, archive.len() - 20, b"?"), 2, "its header's checksum is wrong");
    // Without its filter, the block unpacks to as many bytes, but to others.
    let mut header =
        archive[32 + u64::from_le_bytes(archive[12..20].try_into().unwrap()) as usize..].to_vec();
    let packed = &archive[32..archive.len() - header.len()];
    assert_finds_the_fault_at(&containers::seven_zip_of(packed, &header), "input!lib/a.so");
    let method = find(&header, &[0x21, 3, 1, 3]) + 1;
    header[method] = 0;
    assert_says(&containers::seven_zip_of(packed, &header), 2, "its checksum is wrong");
}

#[test]
fn each_partition_of_a_sif_image_is_read_or_unchecked() {
    let [faulty, sound] =
        ["wave.so", "clean.so"].map(|name| containers::squashfs(&[("a.so", &fixture(name))]));
    assert_finds_the_fault_at(&containers::sif(&[(1, 4, &sound), (1, 2, &faulty)]), "input!a.so");
    assert_finds_the_fault_at(&containers::sif(&[(1, 2, &sound), (1, 4, &faulty)]), "input!object 2!a.so");
    for (file_system, bytes, words) in [
        (1, &b"?"[..], "cut short or corrupt"),
        (2, b"?", "ext3"),
        (4, b"?", "unknown kind"),
        (5, b"LUKS", "encrypted"),
        (6, &sound, "encrypted"),
    ] {
        assert_says(&containers::sif(&[(1, 2, &sound), (file_system, 4, bytes)]), 2, words);
    }
}

#[test]
fn changed_bytes_in_7z_squashfs_and_sif_never_cause_a_panic() {
    packed_installations().par_iter().for_each(|(name, sound)| {
        let mut random = fastrand::Rng::with_seed(13);
        let mut sound = sound.clone();
        if name.ends_with(".7z") {
            // The header's own checksum would refuse all damage to it.
            let (packed, header) =
                sound[32..].split_at(u64::from_le_bytes(sound[12..20].try_into().unwrap()) as usize);
            if header[0] == 1 {
                sound = containers::seven_zip_of(packed, header);
            }
        }
        // The tables are at the ends.
        let ends: Vec<usize> = (0..100).chain(sound.len() - 600..sound.len()).collect();
        let refused = (0..100).filter(|round| {
            let at =
                if round % 4 == 0 { random.usize(..sound.len()) } else { ends[random.usize(..ends.len())] };
            let byte = [0, 1, 0x7f, 0xff, random.u8(..)][random.usize(..5)];
            !check_without_panic(&patched(&sound, at, &[byte])).is_complete()
        });
        assert!(refused.count() > 0, "{name}");
    });
}

#[test]
fn an_archive_that_cannot_be_opened_is_unchecked_wherever_it_lies() {
    let kinds = [
        ("PPMd.7z", "rare method"),
        ("secret.7z", "it is an encrypted 7z archive"),
        ("secret-names.7z", "it is an encrypted 7z archive"),
        ("PPMd.zip", "rare method"),
        ("secret.zip", "encrypted"),
    ];
    for (name, words) in kinds {
        assert_says(&built(name), 2, words);
        assert_says(&containers::zip(&[("data", &built(name))]), 2, words);
        Sandbox::with(&[("d/data", &built(name))]).run(&["d"]).exits(2).says("d/data").says(words);
    }
}

#[test]
fn an_archive_is_found_behind_a_program_or_a_script() {
    let members: containers::Members = &[("a.so", &fixture("wave.so"))];
    let tar = containers::tar(members);
    let archives = [
        containers::zip(members),
        containers::seven_zip(members),
        built("a.squashfs"),
        containers::compress("gz", &tar),
        containers::compress("bz2", &tar),
        tar,
    ];
    let script = ["#!/bin/sh\n", &"# A line of the licence.\n".repeat(2000), "exit\n"].concat();
    let padded = [fixture("clean.so"), vec![0; 1000]].concat();
    let launcher = [&fixture("cuda_clean-clang-cuda-windows.dll")[..], b"#!python.exe\r\n"].concat();
    let settings = "\u{feff};!@Install@!UTF-8!\r\nTitle=\"Für 显卡\"\r\n;!@InstallEnd@!\r\n";
    let installer = [&fixture("cuda_clean-clang-cuda-windows.dll")[..], settings.as_bytes()].concat();
    for front in [&fixture("clean.so"), &padded, &launcher, &installer, script.as_bytes()] {
        for archive in &archives {
            let whole = [front, archive].concat();
            assert_finds_the_fault_at(&whole, "input!a.so");
            assert_finds_the_fault_at(&containers::zip(&[("setup", &whole)]), "input!setup!a.so");
        }
        assert_says(&[front, &b"Rar!\x1a\x07\0"[..]].concat(), 2, "RAR");
    }
    let mut iso = patched(&fixture("clean.o"), 8, b"AI\x01");
    iso.resize(32 << 10, 0);
    assert_says(&[&iso[..], b"\x01CD001"].concat(), 2, "AppImage of the old format");
    assert_says(&[&fixture("clean.so")[..], b"DWARFS\x02\x05"].concat(), 2, "DwarFS");
    let encoded = b"#!/bin/sh\n# This script was generated using Makeself 2.5.0\nexit\nH4sIAAAA\n";
    assert_says(&containers::zip(&[("setup.run", encoded)]), 2, "makeself");
}

#[test]
fn files_that_only_resemble_archives_are_passed_over() {
    let numbers: Vec<u8> = [93_u32, 1, 5, 0, 0, 0].iter().flat_map(|number| number.to_le_bytes()).collect();
    let signed = [
        &fixture("cuda_clean-clang-cuda-windows.dll")[..],
        &[0x10, 0x27, 0, 0, 0, 2, 2, 0],
        b"\x1f\x8b\x08 PK\x03\x04",
    ]
    .concat();
    let members: containers::Members = &[
        ("numbers", &numbers),
        ("words", b"hsqs and MSCF and Rar! are magic, as is 070707"),
        ("digits", &b"070707".repeat(100)),
        ("script", b"#!/bin/sh\necho PK\n\0\0\0"),
        ("data.lzma", &containers::compress("lzma", b"a pickle")),
        ("data.lz4", &containers::compress("lz4", b"a list of packages")),
        ("signed.dll", &signed),
    ];
    let report = check(&containers::zip(members));
    assert_eq!((report.exit_code(), said(&report)), (0, String::new()));
}

#[test]
fn changed_bytes_in_a_container_never_cause_a_panic() {
    let mut random = fastrand::Rng::with_seed(12);
    let image = containers::docker_save(&[&containers::tar(&[("a/.wh.b", b""), ("a/c", b"text")])]);
    let sparse = ["0.0", "0.1", "1.0"].map(|format| inflated(&built(&format!("sparse-{format}.tgz"))));
    for sound in
        sparse.iter().chain([&image, &built("LZMA.zip"), &built("Deflate64.zip"), &containers::rpm(&[])])
    {
        let occupied: Vec<usize> = (0..sound.len().min(8192)).filter(|at| sound[*at] != 0).collect();
        let refused = (0..150).filter(|_| {
            let byte = random.choice(*b"\0\n,/019\xff").unwrap();
            !check_without_panic(&patched(sound, *random.choice(&occupied).unwrap(), &[byte])).is_complete()
        });
        assert!(refused.count() > 0);
    }
}
