//! nvcc's rarer entries, and device links that the driver redoes.

use crate::run::fatlint_in;
use crate::support::{self, damaged, find, patched, topic};
use crate::{assert_says, check, check_without_panic, said};

fn sample(name: &str) -> Vec<u8> {
    support::built("containers", name)
}

fn targets(name: &str) -> Vec<String> {
    let report = check(&sample(name));
    assert_eq!(said(&report), "", "{name}");
    report.files[0].targets.iter().map(ToString::to_string).collect()
}

#[test]
fn each_member_of_a_concatenated_entry_is_a_target() {
    assert_eq!(targets("concat.o"), ["compute_100", "compute_80", "sm_100", "sm_120f", "sm_80"]);
    let object = sample("concat.o");
    let renamed = memchr::memmem::find_iter(&object, "_Z3addPi")
        .fold(object.clone(), |renamed, at| patched(&renamed, at, b"_Z3subPi"));
    // The sm_80 cubin is not compressed, so it has been renamed along with the host.
    assert_says(&renamed, 0, "sm_100, sm_120f, compute_80 and compute_100 lack 1 kernel");
}

#[test]
fn a_concatenated_entry_must_hold_its_members() {
    let object = sample("concat.o");
    // Its kind and version, and the size of a header with two members of PTX.
    let entry = find(&object, b"\x00\x01\x01\x01\xe8\0\0\0");
    let (count, first_size) = (entry + 64, entry + 72 + 8);
    assert_says(&patched(&object, count, &[9]), 1, "is cut short");
    let alone = patched(&object, count, &[1]);
    assert_says(&patched(&alone, first_size + 3, &[1]), 1, "past the end of its concatenated entry");
}

#[test]
fn code_without_names_is_a_gap_only_where_there_is_no_other() {
    assert_eq!(targets("lto-and-cubin.o"), ["lto_80", "sm_80"]);
    for (name, gap) in [("lto-only.o", "only LTO IR"), ("tile.o", "only Tile IR")] {
        assert_says(&sample(name), 2, gap);
        assert!(!said(&check(&sample(name))).contains("lack"), "{name}");
    }
}

#[test]
fn a_gcc_lto_object_is_unchecked_if_it_registers_gpu_code() {
    let object = sample("gcc-lto.o");
    assert_says(&object, 2, "GCC's bytecode for link-time optimization");
    assert_says(&patched(&object, find(&object, b"RegisterFatBinary"), b"Whatever"), 0, "");
}

#[test]
fn the_driver_links_again_if_every_part_has_code() {
    assert_eq!(targets("cubins.so"), ["sm_80", "sm_90"]);
    assert_eq!(targets("mixed.so"), ["compute_90f", "sm_80"]);
    assert_eq!(targets("one-part.so"), ["sm_80"]);
    let on = |gpu, name| fatlint_in(&topic("containers"), &["--gpu", gpu, name]);
    on("sm_90", "cubins.so").exits(0);
    on("sm_90", "mixed.so").exits(0);
    on("sm_100", "mixed.so").exits(1).says("missing-target");
    on("sm_90", "one-part.so").exits(1).says("missing-target");
}

#[test]
fn no_cut_or_flip_panics() {
    let object = sample("concat.o");
    for bytes in [object[find(&object, b"\x50\xed\x55\xba")..].into(), sample("tile.o"), sample("mixed.so")] {
        for copy in damaged(&bytes, 400) {
            check_without_panic(&copy);
        }
    }
}
