//! Input made to exhaust the machine, run under limits of memory and time.

use crate::run::{Output, Sandbox};
use crate::support::containers::{
    Item, compress, docker_save, pax, seven_zip_block, seven_zip_number, seven_zip_of, squashfs, tar, tar_of,
    zip,
};
use crate::support::synthetic::{self, Module, host};
use crate::support::{fat, find, fixture, patched};

fn limited(sandbox: &Sandbox, arguments: &str) -> Output {
    sandbox.shell(&format!("ulimit -v 1000000; timeout 60 $FATLINT --jobs 2 {arguments}"))
}

fn run(bytes: &[u8], arguments: &str) -> Output {
    limited(&Sandbox::with(&[("input", bytes)]), &format!("{arguments} input"))
}

/// A zstd frame of that many zeros, four bytes for each 128 KiB.
fn zeros(size: u64) -> Vec<u8> {
    [&b"\x28\xb5\x2f\xfd\0\x38"[..], &b"\x02\0\x10\0".repeat((size >> 17) as usize - 1), b"\x03\0\x10\0"]
        .concat()
}

#[test]
fn a_bundle_that_declares_or_holds_too_much_is_refused() {
    let header = |stream: &[u8], size: u64| {
        [
            &b"CCOB\x03\0\x01\0"[..],
            &(32 + stream.len() as u64).to_le_bytes(),
            &size.to_le_bytes(),
            &[0; 8],
            stream,
        ]
        .concat()
    };
    run(&header(&zeros(1 << 20), 1 << 40), "").exits(1).says("declares 1.1 TB");
    run(&header(&zeros(1 << 36), 1 << 36), "").exits(2).says("over the limit");
    run(&header(&zeros(1 << 32), 1 << 32), "").exits(2).says("no memory to inflate");
}

#[test]
fn a_member_that_declares_a_terabyte_is_refused() {
    let mut header = tar::Header::new_gnu();
    header.set_path("a.so").unwrap();
    header.set_size(1 << 40);
    header.set_cksum();
    run(&[header.as_bytes(), &fixture("clean.so")[..]].concat(), "")
        .exits(2)
        .says("input!a.so: the package unpacks to more than the limit");
    header.set_entry_type(tar::EntryType::GNULongName);
    header.set_cksum();
    run(&[compress("zst", header.as_bytes()), zeros(1 << 36)].concat(), "")
        .exits(2)
        .says("a header is longer than 4 MiB");
}

#[test]
fn a_squashfs_image_with_a_loop_or_a_vast_file_is_refused() {
    let image = squashfs(&[("one/two/three/file", &fixture("clean.so"))]);
    let (root, inode_table) =
        (&image[32..34], u32::from_le_bytes(image[64..68].try_into().unwrap()) as usize);
    // An entry starts with the offset of its inode, and the file's is the first in its table.
    run(&patched(&image, find(&image, b"three") - 8, root), "")
        .exits(2)
        .says("one/two/three is listed twice");
    let long_file = [&[9][..], &[0; 23], &u64::MAX.to_le_bytes()].concat();
    run(&patched(&image, inode_table + 2, &long_file), "").exits(2).says("unpacks to more than the limit");
    run(&patched(&image, 12, &(1_u32 << 31).to_le_bytes()), "").exits(2).says("corrupt");
}

#[test]
fn a_7z_header_that_claims_too_much_is_refused() {
    let vast = seven_zip_number(1 << 40);
    for start in [&[1, 5][..], &[1, 4, 6, 0], &[1, 4, 7, 11]] {
        run(&seven_zip_of(b"", &[start, &vast].concat()), "").exits(2).says("unpacks to more than the limit");
    }
    let with_one_file = |coder: &[u8], packed: &[u8], size| {
        let block = seven_zip_block(0..packed.len(), coder, size);
        seven_zip_of(packed, &[&[1, 4][..], &block, &[0, 5, 1, 0, 0]].concat())
    };
    run(&with_one_file(&[4, 4, 0xf7, 0x11, 1], &zeros(1 << 34), 1 << 34), "")
        .exits(2)
        .says("more than the limit");
    // LZMA2 with a window of 4 GiB, and one stored byte.
    let (coder, packed) = ([0x21, 0x21, 1, 40], [1, 0, 0, b'a', 0]);
    run(&with_one_file(&coder, &packed, 1), "").exits(0);
    run(&with_one_file(&coder, &packed, 2), "").exits(2).says("it ends within");
    run(&with_one_file(&coder, &packed, 1 << 30), "").exits(2).says("memory");
    // Two coders, one of which feeds itself and is never asked.
    let looped = [1, 4, 6, 0, 1, 9, 1, 0, 7, 11, 1, 0, 2, 1, 0, 1, 0, 0, 0, 12, 1, 1, 0, 0, 5, 1, 0, 0];
    run(&seven_zip_of(b"a", &looped), "").exits(0);
}

#[test]
fn bombs_run_out_of_budget() {
    let endless = [compress("zst", &tar(&[("a", b"text")])), zeros(1 << 34)].concat();
    run(&endless, "").exits(2).says("unpacks to more than the limit");
    let wide = |inner: Vec<u8>| zip(&["0", "1", "2", "3", "4", "5", "6", "7"].map(|name| (name, &inner[..])));
    let bomb = (0..7).fold(b"text".to_vec(), |inner, _| wide(inner));
    let output = run(&bomb, "--max-inflated 50M").exits(2).says("unpacks to more than the limit");
    assert!(output.stdout.lines().count() < 10);
    run(&(0..200).fold(fixture("clean.so"), |inner, _| compress("zst", &inner)), "")
        .exits(2)
        .says("nested more than");
}

#[test]
fn a_constructor_that_loops_is_given_up() {
    let looping = Module { detour: b"\x50\xeb\xfd".into(), ..synthetic::sound(&["k"], &["gfx90a"]) };
    run(&host(&vec![looping; 300]), "").exits(2).says("does not finish");
    // This one jumps back to register the same name for ever.
    let object = host(&[synthetic::sound(&["k"], &["gfx90a"])]);
    run(&patched(&object, find(&object, b"\x5b\xc3"), b"\xeb\xe8"), "")
        .exits(2)
        .says("registers more names than the file can hold");
}

#[test]
fn a_name_that_explodes_is_shown_raw() {
    let digit = |index| char::from_digit(index, 36).unwrap().to_ascii_uppercase();
    let itanium = (1..30)
        .fold("_Z1f1AIiiE".to_owned(), |name, level| format!("{name}S_IS{0}_S{0}_E", digit(level - 1)));
    let microsoft =
        format!("?f@@YAX{}@Z", (0..40).fold("H".to_owned(), |inner, _| format!("U?$A@{inner}U1@U1@@@")));
    let deep = [format!("_Z1f{}i", "P".repeat(100_000)), format!("?f@@YAX{}H@Z", "PEA".repeat(1300))];
    for name in [&itanium, &microsoft, &deep[0], &deep[1]] {
        let object = host(&[synthetic::module(&[name], &[("gfx90a", &[&format!("{name}i")])])]);
        for arguments in ["", "--format json"] {
            assert!(run(&object, arguments).exits(1).stdout.len() < 1 << 20);
        }
    }
}

#[test]
fn special_files_are_refused_without_waiting() {
    let sandbox = Sandbox::with(&[
        ("d/a.so", &fixture("clean.so")),
        ("d/thin.a", &crate::support::containers::ar(&[("pipe", b"")], true)),
    ]);
    sandbox.shell("mkfifo d/pipe").exits(0);
    limited(&sandbox, "/dev/zero d/a.so")
        .exits(2)
        .says("/dev/zero: it is not a regular file")
        .says("Checked 1 file");
    limited(&sandbox, "d").exits(2).says("thin archive's member").says("Checked 1 file");
    limited(&sandbox, "d/a.so --baseline d/pipe").exits(2).says("not a regular file");
    // Not even root can read this one.
    limited(&sandbox, "/proc/self/mem").exits(2).says("/proc/self/mem: cannot");
}

#[test]
fn a_full_disk_leaves_no_half_written_file() {
    let bundle = fat::bundle(&fat::unbundle(&fixture("wave.so"))[0]);
    let sandbox =
        Sandbox::with(&[("a.so", &fixture("wave.so")), ("bundle", &bundle), ("out/b.json", b"old")]);
    let full = |arguments| sandbox.shell(&format!("trap '' XFSZ; ulimit -f 0; $FATLINT {arguments}"));
    full("extract bundle -o out").exits(2).says("cannot write out/bundle.0.gfx1030.hsaco");
    full("a.so --write-baseline out/b.json").exits(2).says("cannot write the baseline out/b.json");
    assert_eq!(
        (std::fs::read_dir(sandbox.path("out")).unwrap().count(), sandbox.read("out/b.json")),
        (1, b"old".into())
    );
    sandbox.shell("$FATLINT a.so >/dev/full").exits(2).says("cannot write to standard output");
}

#[test]
fn a_stream_has_limits_though_its_size_is_unknown() {
    let endless = [compress("zst", &tar(&[("a", b"text")])), zeros(1 << 34)].concat();
    let sandbox = Sandbox::with(&[("bomb", &endless)]);
    limited(&sandbox, "- < bomb").exits(2).says("<stdin>: the package unpacks to more than the limit");
    limited(&sandbox, "- < /dev/zero").exits(2).says("<stdin>: it is not an ELF");
}

#[test]
fn the_holes_of_a_sparse_member_count_only_if_they_are_read() {
    let terabyte = |data: &[u8]| {
        let map = format!("0,{}", data.len());
        let headers = [("GNU.sparse.size", "1099511627776"), ("GNU.sparse.map", &map)];
        [pax(&headers), tar(&[("a", data), ("b.so", &fixture("clean.so"))])].concat()
    };
    run(&terabyte(b"a log"), "").exits(0).says("Checked 1 file");
    run(&terabyte(&fixture("clean.so")), "").exits(2).says("unpacks to more than the limit");
}

#[test]
fn a_window_that_memory_cannot_hold_is_a_limit() {
    // Each header asks for 1.5 GiB or more.
    let zstd = b"\x28\xb5\x2f\xfd\0\xa8\x03\0\x10\0".to_vec();
    let lzma = patched(&compress("lzma", &fixture("clean.so")), 1, &(3_u32 << 29).to_le_bytes());
    for file in [zstd, lzma] {
        let report = fatlint::check_bytes("input", &file, &fatlint::Options::default());
        assert!(!crate::said(&report).contains("memory"));
        run(&file, "").exits(2).says("memory");
    }
}

#[test]
fn an_image_that_repeats_itself_runs_out_of_budget() {
    let library = [fixture("clean.so"), vec![0; 1 << 20]].concat();
    let names: Vec<String> = (0..500).map(|number| format!("{number}.so")).collect();
    let mut items = vec![("a.so", Item::File(&library))];
    items.extend(names.iter().map(|name| (&**name, Item::HardLink("a.so"))));
    run(&docker_save(&[&tar_of(&items)]), "--max-inflated 20M").exits(2).says("more than the limit");
    let layer = tar(&[("a", b"text")]);
    run(&docker_save(&[&layer[..]; 1001]), "").exits(2).says("more than 1,000 layers");
}

#[test]
fn records_cannot_list_files_without_end() {
    let record = b"\n".repeat(10_000_001);
    run(&compress("zst", &tar(&[("a-1.dist-info/RECORD", &record)])), "")
        .exits(2)
        .says("records list more than");
}
