//! Writes bundles and kpack archives, and takes bundles apart without fatlint's help.

use std::io::Write;

use rmp::encode;

use super::{find, patched};

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const PREFIX: &str = "hipv4-amdgcn-amd-amdhsa--";

pub type Entries = Vec<(String, Vec<u8>)>;

pub fn bundle(entries: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut offset = 32 + entries.iter().map(|(target, _)| 24 + PREFIX.len() + target.len()).sum::<usize>();
    let mut bytes = [MAGIC, &(entries.len() as u64).to_le_bytes()].concat();
    for (target, code) in entries {
        bytes.extend(
            [offset, code.len(), PREFIX.len() + target.len()]
                .iter()
                .flat_map(|field| (*field as u64).to_le_bytes()),
        );
        bytes.extend([PREFIX, target].concat().bytes());
        offset += code.len();
    }
    entries.iter().for_each(|(_, code)| bytes.extend(code));
    bytes
}

/// The GPU entries of each plain bundle in a file.
pub fn unbundle(file: &[u8]) -> Vec<Entries> {
    let entries = |bundle: &[u8]| {
        let number = |at: usize| u64::from_le_bytes(bundle[at..at + 8].try_into().unwrap()) as usize;
        let (mut entries, mut at) = (Vec::new(), 32);
        for _ in 0..number(24) {
            let id = str::from_utf8(&bundle[at + 24..][..number(at + 16)]).unwrap();
            entries.extend(
                id.strip_prefix(PREFIX)
                    .map(|target| (target.into(), bundle[number(at)..][..number(at + 8)].into())),
            );
            at += 24 + id.len();
        }
        entries
    };
    memchr::memmem::find_iter(file, MAGIC).map(|start| entries(&file[start..])).collect()
}

/// `method` is 0 for zlib and 1 for zstd.
pub fn compressed(bundle: &[u8], version: u8, method: u8) -> Vec<u8> {
    let stream = if method == 0 {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bundle).unwrap();
        encoder.finish().unwrap()
    } else {
        zstd::encode_all(bundle, 1).unwrap()
    };
    let sizes = match version {
        1 => (bundle.len() as u32).to_le_bytes().to_vec(),
        2 => [24 + stream.len() as u32, bundle.len() as u32].map(u32::to_le_bytes).concat(),
        _ => [32 + stream.len() as u64, bundle.len() as u64].map(u64::to_le_bytes).concat(),
    };
    [b"CCOB", &[version, 0, method, 0][..], &sizes, &[0; 8], &stream].concat()
}

enum Packed<'a> {
    Text(&'a str),
    Number(usize),
    List(Vec<Packed<'a>>),
    Map(Vec<(&'a str, Packed<'a>)>),
}

impl Packed<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => encode::write_str(out, text).unwrap(),
            Self::Number(number) => drop(encode::write_uint(out, *number as u64).unwrap()),
            Self::List(items) => {
                encode::write_array_len(out, items.len() as u32).unwrap();
                items.iter().for_each(|item| item.write(out));
            }
            Self::Map(entries) => {
                encode::write_map_len(out, entries.len() as u32).unwrap();
                for (key, value) in entries {
                    Self::Text(key).write(out);
                    value.write(out);
                }
            }
        }
    }
}

/// An archive for one target, with the code object of each of the binary's modules.
pub fn kpack(target: &str, modules: &[Vec<u8>], zstd: bool) -> Vec<u8> {
    use Packed::{List, Map, Number, Text};
    let mut data = if zstd { (modules.len() as u32).to_le_bytes().to_vec() } else { Vec::new() };
    let keys: Vec<String> = (0..modules.len()).map(|index| format!("stage/lib#{index}")).collect();
    let (mut blobs, mut contents) = (Vec::new(), Vec::new());
    for (index, code) in modules.iter().enumerate() {
        blobs.push(Map(vec![("offset", Number(64 + data.len())), ("size", Number(code.len()))]));
        let item = Map(vec![("ordinal", Number(index)), ("original_size", Number(code.len()))]);
        contents.push((keys[index].as_str(), Map(vec![(target, item)])));
        let frame = zstd::encode_all(&code[..], 1).unwrap();
        data.extend(if zstd {
            [&(frame.len() as u32).to_le_bytes()[..], &frame].concat()
        } else {
            code.clone()
        });
    }
    let mut table = vec![("gfx_arches", List(vec![Text(target)])), ("toc", Map(contents))];
    table.extend(match zstd {
        true => vec![
            ("compression_scheme", Text("zstd-per-kernel")),
            ("zstd_offset", Number(64)),
            ("zstd_size", Number(data.len())),
        ],
        false => vec![("compression_scheme", Text("none")), ("blobs", List(blobs))],
    });
    let mut archive =
        [b"KPAK\x01\0\0\0", &(64 + data.len() as u64).to_le_bytes()[..], &[0; 48], &data].concat();
    Map(table).write(&mut archive);
    archive
}

/// Turns each bundle of a binary into a marker for `../.kpack/demo_@GFXARCH@.kpack`.
pub fn split(binary: &[u8]) -> Vec<u8> {
    use Packed::{List, Map, Text};
    let mut marker = Vec::new();
    let paths = List(vec![Text("../.kpack/demo_@GFXARCH@.kpack")]);
    Map(vec![("kernel_name", Text("stage/lib")), ("kpack_search_paths", paths)]).write(&mut marker);
    let mut split = binary.to_vec();
    for index in 0..unbundle(binary).len() {
        split = patched(&split, find(&split, MAGIC), &marker);
        let wrapper = find(&split, b"FPIH\x01");
        split = patched(&patched(&split, wrapper, b"HIPK"), wrapper + 16, &[index as u8]);
    }
    split
}
