//! Writes each kind of archive and package.

use std::io::{Cursor, Write};

pub type Members<'a> = &'a [(&'a str, &'a [u8])];

pub fn zip(members: Members) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

pub fn tar(members: Members) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        builder.append_data(&mut header, name, *bytes).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn ar(members: Members, thin: bool) -> Vec<u8> {
    let mut archive = if thin { b"!<thin>\n" } else { b"!<arch>\n" }.to_vec();
    for (name, bytes) in members {
        writeln!(archive, "{:16}{:<12}{:<6}{:<6}{:<8}{:<10}`", format!("{name}/"), 0, 0, 0, 644, bytes.len())
            .unwrap();
        if !thin {
            archive.extend(*bytes);
            archive.resize(archive.len().next_multiple_of(2), b'\n');
        }
    }
    archive
}

pub fn compress(codec: &str, bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut encoder: Box<dyn Write> = match codec {
        "gz" => Box::new(flate2::write::GzEncoder::new(&mut out, flate2::Compression::fast())),
        "bz2" => Box::new(bzip2::write::BzEncoder::new(&mut out, bzip2::Compression::fast())),
        "xz" => return liblzma::encode_all(bytes, 0).unwrap(),
        _ => return zstd::encode_all(bytes, 1).unwrap(),
    };
    encoder.write_all(bytes).unwrap();
    drop(encoder);
    out
}

pub fn deb(members: Members) -> Vec<u8> {
    let control = compress("gz", &tar(&[("control", b"Package: demo\n")]));
    ar(
        &[
            ("debian-binary", b"2.0\n"),
            ("control.tar.gz", &control),
            ("data.tar.xz", &compress("xz", &tar(members))),
        ],
        false,
    )
}

pub fn conda(members: Members) -> Vec<u8> {
    let [info, package] =
        [&[("info/index.json", &b"{}"[..])], members].map(|members| compress("zst", &tar(members)));
    zip(&[("metadata.json", b"{}"), ("info-demo.tar.zst", &info), ("pkg-demo.tar.zst", &package)])
}

pub fn rpm(members: Members) -> Vec<u8> {
    let mut cpio = Vec::new();
    for (name, bytes) in members.iter().chain([&("TRAILER!!!", &[][..])]) {
        cpio.extend(b"070701");
        [1, 0o100_644, 0, 0, 1, 0, bytes.len(), 0, 0, 0, 0, name.len() + 1, 0]
            .iter()
            .for_each(|field| write!(cpio, "{field:08x}").unwrap());
        for part in [&[name.as_bytes(), b"\0"].concat()[..], bytes] {
            cpio.extend(part);
            cpio.resize(cpio.len().next_multiple_of(4), 0);
        }
    }
    // One index entry and four bytes of data, so that the signature needs padding.
    let header = [&b"\x8e\xad\xe8\x01\0\0\0\0\0\0\0\x01\0\0\0\x04"[..], &[0; 20]].concat();
    [&b"\xed\xab\xee\xdb"[..], &[0; 92], &header, &[0; 4], &header, &compress("zst", &cpio)].concat()
}

/// The file as `lib/a.so` in every kind of container, with the path at which it then shows.
pub fn every_kind(file: &[u8]) -> Vec<(String, &'static str, Vec<u8>)> {
    let members: Members = &[("README", b"text"), ("lib/a.so", file), ("lib/empty", b"")];
    let mut kinds = vec![
        ("whl".into(), "!lib/a.so", zip(members)),
        ("tar".into(), "!lib/a.so", tar(members)),
        ("deb".into(), "!lib/a.so", deb(members)),
        ("rpm".into(), "!lib/a.so", rpm(members)),
        ("conda".into(), "!lib/a.so", conda(members)),
        ("a".into(), "!a.so", ar(&[("a.so", file)], false)),
        ("gz".into(), "", compress("gz", file)),
        (
            "nested".into(),
            "!in.tgz!in.whl!lib/a.so",
            zip(&[("in.tgz", &compress("gz", &tar(&[("in.whl", &zip(members))])))]),
        ),
    ];
    kinds.extend(
        ["gz", "xz", "zst", "bz2"]
            .map(|codec| (format!("tar.{codec}"), "!lib/a.so", compress(codec, &tar(members)))),
    );
    kinds
}
