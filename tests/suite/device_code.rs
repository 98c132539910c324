//! Bundles and code objects, sound and damaged.

mod nvcc;
mod openmp;

use goblin::elf::section_header::SHT_SYMTAB;

use crate::support::synthetic::{self, Module};
use crate::support::{fat, find, fixture, patched};
use crate::{assert_says, check, said};

fn registering(fat_binary: Vec<u8>) -> Vec<u8> {
    synthetic::host(&[Module { registered: vec!["k".into()], fat_binary, ..Module::default() }])
}

fn bundled(target: &str, code: Vec<u8>) -> Vec<u8> {
    registering(fat::bundle(&[(target.into(), code)]))
}

#[test]
fn every_compressed_header_and_codec_is_read() {
    let bundle = synthetic::sound(&["other"], &["gfx90a"]).fat_binary;
    for (version, method) in [(1, 0), (1, 1), (2, 0), (2, 1), (3, 0), (3, 1)] {
        let compressed = fat::compressed(&bundle, version, method);
        assert_says(&registering([&compressed[..], b"what follows"].concat()), 1, "gfx90a lacks 1 kernel");
        assert_says(&compressed, 0, "");
        assert_says(&compressed[..compressed.len() - 9], 1, "damaged-device-code");
    }
    assert_says(&patched(&fat::compressed(&bundle, 3, 1), 4, &[9]), 2, "header version 9 is not supported");
}

#[test]
fn a_declared_size_is_not_believed() {
    let bundle = synthetic::sound(&["k"], &["gfx90a"]).fat_binary;
    for method in [0, 1] {
        assert_says(
            &patched(&fat::compressed(&bundle, 3, method), 16, &(1u64 << 40).to_le_bytes()),
            1,
            "declares 1.1 TB",
        );
    }
    assert_says(&patched(&bundle, 24, &(1u64 << 40).to_le_bytes()), 1, "more than it has room for");
    assert_says(&patched(&bundle, 40, &(1u64 << 40).to_le_bytes()), 1, "the bundle is cut short");
}

#[test]
fn what_the_loader_refuses_is_damage() {
    let code = synthetic::code_object("gfx90a", &["k"]);
    assert_says(&bundled("gfx90a", code.clone()), 0, "");
    assert_says(&registering(code.clone()), 0, "");
    assert_says(&bundled("gfx906", code.clone()), 1, "lists it for gfx906, but its ELF header says gfx90a");
    assert_says(&bundled("gfx90a:xnack+", patched(&code, 49, &[2])), 1, "its ELF header says gfx90a:xnack-");
    assert_says(&bundled("gfx90a", code[..code.len() - 1].into()), 1, "cut short");
    assert_says(&bundled("gfx90a", patched(&code, 16, &[1])), 1, "is not linked");
    assert_says(
        &bundled("gfx90a", patched(&code, find(&code, b"k.kd"), b"j")),
        1,
        "no global descriptor in .symtab, such as j.kd",
    );
    assert_says(
        &bundled("gfx90a", synthetic::code_object("gfx90a", &["k", "k"])),
        1,
        "defines the symbol k.kd twice",
    );
    assert_says(&bundled("gfx90a", vec![]), 1, "is empty");
    assert_says(&registering(fat::bundle(&[])), 1, "holds no code for any GPU");
    assert_says(&registering(b"something else".into()), 1, "no known magic");
    let object = bundled("gfx90a", code);
    assert_says(&patched(&object, find(&object, b"FPIH") + 4, &[2]), 1, "wrong magic or version");
}

#[test]
fn a_stripped_code_object_is_damaged_on_its_own_too() {
    let (_, code) = fat::unbundle(&fixture("wave.so")).remove(0).remove(0);
    assert_says(&code, 0, "");
    let file = goblin::elf::Elf::parse(&code).unwrap();
    let table = file.section_headers.iter().position(|header| header.sh_type == SHT_SYMTAB).unwrap();
    assert_says(
        &patched(&code, file.header.e_shoff as usize + 64 * table + 4, &[0]),
        1,
        "stripped of .symtab",
    );
}

#[test]
fn an_unknown_gpu_is_data() {
    let report = check(&synthetic::host(&[synthetic::sound(&["k"], &["gfx9999:newthing+"])]));
    assert_eq!((said(&report).as_str(), report.files[0].targets[0].as_str()), ("", "gfx9999:newthing+"));
}

#[test]
fn a_linked_image_with_bitcode_skipped_the_device_link() {
    let (library, object) = (fixture("clean.so"), fixture("styles-rdc.o"));
    let file = goblin::elf::Elf::parse(&object).unwrap();
    let section = file
        .section_headers
        .iter()
        .find(|header| file.shdr_strtab[header.sh_name].ends_with("gfx90a"))
        .unwrap();
    let bundle = fat::bundle(&[("gfx90a".into(), object[section.file_range().unwrap()].into())]);
    assert_says(
        &patched(&library, find(&library, fat::MAGIC), &bundle),
        1,
        "unlinked-device-code: the fat binary holds LLVM bitcode",
    );
}

#[test]
fn every_bundle_of_a_file_is_read() {
    let sound = synthetic::sound(&["k"], &["gfx90a"]).fat_binary;
    for first in [fat::compressed(&sound, 1, 0), fat::compressed(&sound, 1, 1), sound.clone()] {
        assert_eq!(check(&[&first[..], &[0; 9], &sound, b"a signature"].concat()).files[0].modules, 2);
        assert_says(&[&first[..], &sound[1..], &sound].concat(), 1, "no known magic");
    }
}

#[test]
fn what_cannot_be_read_is_neither_a_pass_nor_a_false_error() {
    let object =
        synthetic::host(&[synthetic::module(&["k"], &[("gfx90a", &["k"]), ("gfx1030", &["other"])])]);
    for unread in [
        patched(&object, find(&object, b"hipv4"), b"hipv9"),
        patched(&object, find(&object, b"\x7fELF\x02\x01\x01@") + 8, &[0]),
    ] {
        assert_says(&unread, 2, "partial-kernel");
    }
    assert_says(
        &patched(&object, find(&object, b"RegisterFunction"), b"RegisterNovelty"),
        2,
        "registration function that is not known",
    );
    assert_says(b"BC\xc0\xde ... __hipRegisterFatBinary", 2, "link-time optimization");
    assert_says(b"BC\xc0\xde ... main", 0, "");
    for foreign in ["styles-rdc-new-driver.o", "styles-no-section-headers.so"] {
        assert_says(&patched(&fixture(foreign), 18, &[243, 0]), 2, "is not supported");
    }
}

#[test]
fn device_code_that_nothing_registers_is_unchecked_unless_it_is_empty() {
    let library = fixture("clean.so");
    let library = patched(&library, find(&library, b".hipFatBinSegment"), b".dropped");
    let library = patched(&library, find(&library, b"FPIH"), &[0; 4]);
    let library = patched(&library, find(&library, b"__hipRegisterFatBinary"), b"__gone");
    assert_says(&library, 2, "no wrapper that registers it");
    let mut empty = fat::bundle(&[]);
    let file = goblin::elf::Elf::parse(&library).unwrap();
    let section = file
        .section_headers
        .iter()
        .find(|header| &file.shdr_strtab[header.sh_name] == ".hip_fatbin")
        .unwrap();
    empty.resize(section.sh_size as usize, 0);
    assert_says(&patched(&library, section.sh_offset as usize, &empty), 0, "");
}
