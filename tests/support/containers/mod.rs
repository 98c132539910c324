//! Writes each kind of archive and package.

mod seven_zip;
mod squashfs;

use std::io::{Cursor, Write};

pub use seven_zip::*;
pub use squashfs::*;

pub type Members<'a> = &'a [(&'a str, &'a [u8])];

pub const CODECS: [&str; 6] = ["gz", "xz", "zst", "bz2", "lzma", "lz4"];

pub fn zip(members: Members) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// An entry of a tar archive.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    File(&'a [u8]),
    Folder,
    HardLink(&'a str),
    SymbolicLink(&'a str),
}

pub fn tar(members: Members) -> Vec<u8> {
    tar_of(&members.iter().map(|(name, bytes)| (*name, Item::File(bytes))).collect::<Vec<_>>())
}

pub fn tar_of(items: &[(&str, Item)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, item) in items {
        let mut header = tar::Header::new_gnu();
        let (kind, bytes, target) = match *item {
            Item::File(bytes) => (tar::EntryType::Regular, bytes, None),
            Item::Folder => (tar::EntryType::Directory, &[][..], None),
            Item::HardLink(target) => (tar::EntryType::Link, &[][..], Some(target)),
            Item::SymbolicLink(target) => (tar::EntryType::Symlink, &[][..], Some(target)),
        };
        header.set_entry_type(kind);
        header.set_size(bytes.len() as u64);
        match target {
            Some(target) => builder.append_link(&mut header, name, target).unwrap(),
            None => builder.append_data(&mut header, name, bytes).unwrap(),
        }
    }
    builder.into_inner().unwrap()
}

/// Extended headers, to stand in front of a tar archive's first entry.
pub fn pax(headers: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_pax_extensions(headers.iter().map(|(key, value)| (*key, value.as_bytes()))).unwrap();
    builder.get_ref().clone()
}

/// An image in the layout of Docker before version 25, with the manifest last. A layer that
/// recurs is a link.
pub fn docker_save(layers: &[&[u8]]) -> Vec<u8> {
    let names: Vec<String> = (0..layers.len()).map(|index| format!("{:064x}/layer.tar", !index)).collect();
    let targets: Vec<String> = names.iter().map(|name| format!("../{name}")).collect();
    let manifest = format!(r#"[{{"Config": "config.json", "RepoTags": null, "Layers": {names:?}}}]"#);
    let mut items = vec![("config.json", Item::File(b"{}"))];
    for (index, layer) in layers.iter().enumerate().rev() {
        let earlier = layers[..index].iter().position(|other| other == layer);
        items.push((
            &names[index],
            earlier.map_or(Item::File(layer), |first| Item::SymbolicLink(&targets[first])),
        ));
    }
    items.extend([("manifest.json", Item::File(manifest.as_bytes())), ("repositories", Item::File(b"{}"))]);
    tar_of(&items)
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
        "lzma" => {
            let options = liblzma::stream::LzmaOptions::new_preset(0).unwrap();
            let stream = liblzma::stream::Stream::new_lzma_encoder(&options).unwrap();
            Box::new(liblzma::write::XzEncoder::new_stream(&mut out, stream))
        }
        "lz4" => {
            let mut encoder = lz4::EncoderBuilder::new().build(Vec::new()).unwrap();
            encoder.write_all(bytes).unwrap();
            return encoder.finish().0;
        }
        _ => return zstd::encode_all(bytes, 1).unwrap(),
    };
    encoder.write_all(bytes).unwrap();
    drop(encoder);
    out
}

pub fn deb(members: Members) -> Vec<u8> {
    let control = compress("gz", &tar(&[("control", b"Package: demo\nVersion: 1:2.0-3\n")]));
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
    let [info, package] = [&[("info/index.json", &br#"{"name": "demo", "version": "2.0"}"#[..])], members]
        .map(|members| compress("zst", &tar(members)));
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
    // Two tags, the name and the version. Their 9 bytes of text make the signature need padding.
    let numbers = [0x8ead_e801_u32, 0, 2, 9, 1000, 6, 0, 1, 1001, 6, 5, 1];
    let header = [&numbers.map(u32::to_be_bytes).concat()[..], b"demo\x002.0\0"].concat();
    [&b"\xed\xab\xee\xdb"[..], &[0; 92], &header, &[0; 7], &header, &compress("zst", &cpio)].concat()
}

/// Each partition has the numbers of its file system and of its role.
pub fn sif(partitions: &[(u32, u32, &[u8])]) -> Vec<u8> {
    let words = |words: [usize; 2]| words.map(|word| (word as u64).to_le_bytes()).concat();
    let mut image = b"#!/usr/bin/env run-singularity\n\0SIF_MAGIC\0".to_vec();
    image.resize(88, 0);
    image.extend(words([partitions.len(), 104]));
    let mut start = image.len() + 585 * partitions.len();
    for (number, (file_system, role, bytes)) in (1..).zip(partitions) {
        image.extend([4, 0x40, 0, 0, 1, number, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
        image.extend(words([start, bytes.len()]));
        image.extend([&[0; 168][..], &file_system.to_le_bytes(), &role.to_le_bytes(), &[0; 376]].concat());
        start += bytes.len();
    }
    image.extend(partitions.iter().flat_map(|(.., bytes)| *bytes));
    image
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
        ("image".into(), "!lib/a.so", compress("gz", &docker_save(&[&tar(members)]))),
        ("7z".into(), "!lib/a.so", seven_zip(members)),
        ("squashfs".into(), "!lib/a.so", squashfs(members)),
        ("sif".into(), "!lib/a.so", sif(&[(1, 2, &squashfs(members))])),
        ("gz".into(), "", compress("gz", file)),
        (
            "nested".into(),
            "!in.tgz!in.whl!lib/a.so",
            zip(&[("in.tgz", &compress("gz", &tar(&[("in.whl", &zip(members))])))]),
        ),
    ];
    kinds.extend(CODECS.map(|codec| (format!("tar.{codec}"), "!lib/a.so", compress(codec, &tar(members)))));
    kinds
}
