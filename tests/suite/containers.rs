//! Folders, archives and packages.

mod dialects;

use crate::run::Sandbox;
use crate::support::containers::{self, every_kind};
use crate::support::{find, fixture, patched};
use crate::{assert_says, check, said};

#[test]
fn every_container_gives_the_findings_of_the_bare_file() {
    let bare = check(&fixture("wave.so"));
    for (kind, member, bytes) in every_kind(&fixture("wave.so")) {
        let report = check(&bytes);
        assert_eq!(said(&report), said(&bare), "{kind}");
        assert_eq!(report.findings[0].path, format!("input{member}"));
    }
}

#[test]
fn a_container_that_is_cut_short_never_passes() {
    for (kind, _, bytes) in every_kind(&fixture("clean.so")) {
        assert_eq!(check(&bytes).exit_code(), 0, "{kind}");
        // A tar file's last block is padding.
        let end = bytes.len() - if kind == "tar" { 512 } else { 2 };
        for length in (16..end).step_by(end / 40).chain([end, end / 512 * 512]) {
            assert_eq!(check(&bytes[..length]).exit_code(), 2, "{kind} cut to {length} of {}", bytes.len());
        }
    }
}

#[test]
fn compressed_streams_that_follow_each_other_are_one_file() {
    let archive = containers::tar(&[("a.so", &fixture("wave.so"))]);
    for codec in containers::CODECS {
        let pieces: Vec<u8> =
            archive.chunks(5000).flat_map(|piece| containers::compress(codec, piece)).collect();
        assert_eq!(said(&check(&pieces)), said(&check(&archive)), "{codec}");
    }
}

#[test]
fn damage_that_hides_a_member_never_passes() {
    let library = fixture("wave.so");
    let archive = containers::tar(&[("README", b"text"), ("a.so", &library)]);
    assert_says(&patched(&archive, 1024, &[0; 512]), 2, "data follows an empty header");
    assert_says(
        &containers::zip(&[("metadata.json", b"{}"), ("info-a.tar.zst", b"?"), ("pkg-a.tar.zst", b"?")]),
        2,
        "its payload is damaged",
    );
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    writer
        .start_file(
            "a.so",
            zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored),
        )
        .unwrap();
    std::io::Write::write_all(&mut writer, &library).unwrap();
    let stored = writer.finish().unwrap().into_inner();
    assert_says(&patched(&stored, find(&stored, b"\x7fELF"), b"?"), 2, "cannot unpack it");
}

#[test]
fn a_large_member_goes_through_a_temporary_file_that_is_removed() {
    let padded = [fixture("wave.so"), vec![0; 12 << 20]].concat();
    let sandbox = Sandbox::with(&[("a.whl", &containers::zip(&[("a.so", &padded)])), ("tmp/.keep", b"")]);
    let run = |folder| {
        crate::run::Output::of(
            crate::run::command(&sandbox.path("")).env("TMPDIR", folder).env("TMP", folder).arg("a.whl"),
            b"",
        )
    };
    run("tmp").exits(1).says("a.whl!a.so");
    assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 1);
    run("absent").exits(2).says("cannot unpack it into");
}

#[test]
fn a_thin_archive_is_read_through_its_members_files() {
    let object = fixture("wave.o");
    let sandbox = Sandbox::with(&[("lib/a.a", &containers::ar(&[("wave.o", &object)], true))]);
    sandbox.run(&["lib/a.a"]).exits(2).says("cannot open the thin archive's member");
    sandbox.write("lib/wave.o", &object);
    sandbox.run(&["lib/a.a"]).exits(1).says("lib/a.a!wave.o");
}

#[test]
#[cfg(unix)]
fn a_folder_is_walked_whole_and_each_file_is_checked_once() {
    let sandbox = Sandbox::with(&[
        ("top/.hidden/liba.so.1", &fixture("wave.so")),
        ("top/.gitignore", b"*"),
        ("outside/b", &fixture("clean.so")),
    ]);
    for (target, link) in [
        (".hidden/liba.so.1", "top/liba.so"),
        (".", "top/loop"),
        ("../outside", "top/x"),
        ("../outside/b", "top/y"),
        ("gone", "top/dangling"),
        ("circle", "top/circle"),
        (".gitignore/within", "top/through-a-file"),
        ("/dev/null", "top/device"),
    ] {
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
    }
    let paths = sandbox.run(&["--format", "json", "top", "top/liba.so"]).exits(1).paths();
    assert_eq!(paths, ["top/.hidden/liba.so.1", "top/x/b"]);
}

#[test]
#[cfg(unix)]
fn a_link_whose_target_may_not_be_reached_is_unchecked() {
    use std::os::unix::fs::{MetadataExt, symlink};
    use std::os::unix::process::CommandExt;
    const NOBODY: u32 = 65534;

    let sandbox =
        Sandbox::with(&[("top/a.so", &fixture("clean.so")), ("locked/in/b.so", &fixture("wave.so"))]);
    symlink("../locked/in/b.so", sandbox.path("top/file")).unwrap();
    symlink("../locked/in", sandbox.path("top/folder")).unwrap();
    // Nothing is locked to root, so root runs a copy of the program as another user.
    sandbox.shell(r#"cp "$FATLINT" program && chmod -R a+rX .. && chmod 0 locked"#).exits(0);
    let mut command = crate::run::isolated(sandbox.path("program"), &sandbox.path(""));
    if sandbox.path("program").metadata().unwrap().uid() == 0 {
        command.uid(NOBODY).gid(NOBODY);
    }
    let output = crate::run::Output::of(command.arg("top"), b"");
    sandbox.shell("chmod 700 locked").exits(0);
    output.exits(2).says("top/file").says("top/folder").says("cannot follow the link").says("3 kernels");
}

#[test]
fn only_a_named_file_must_be_a_binary() {
    let sandbox = Sandbox::with(&[
        ("d/notes.txt", b"MZ is a word"),
        ("d/empty", b""),
        ("d/wave.so", &fixture("wave.so")),
    ]);
    sandbox.run(&["d"]).exits(1).omits("unchecked");
    sandbox
        .run(&["d/notes.txt", "d/wave.so"])
        .exits(2)
        .says("d/notes.txt: it is not an ELF")
        .says("error[missing-kernel]");
    sandbox.run(&["d/empty"]).exits(2).says("d/empty: it is empty");
    sandbox.run(&["absent"]).exits(2).says("absent: cannot open it");
    sandbox.run(&[crate::run::PROGRAM]).exits(0).says("1 binary has no GPU code");
}

#[test]
fn limits_refuse_and_can_be_raised() {
    let nested = (0..13).fold(fixture("clean.so"), |inner, _| containers::zip(&[("in", &inner)]));
    let sandbox = Sandbox::with(&[
        ("deep.zip", &nested),
        ("a.whl", &containers::zip(&[("a.so", &fixture("clean.so"))])),
    ]);
    sandbox.run(&["deep.zip"]).exits(2).says("nested more than 12 deep");
    sandbox.run(&["deep.zip", "--max-nesting", "13"]).exits(0).says("Checked 1 file");
    sandbox.run(&["a.whl", "--max-inflated", "8k"]).exits(2).says("raise it with --max-inflated");
    sandbox.run(&["a.whl", "--max-inflated", "1 MiB"]).exits(0);
}
