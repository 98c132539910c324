//! kpack: a split binary keeps a marker, and its code objects lie in archives beside it.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::Entry;
use crate::gap::{Gap, GapKind};
use crate::gpu::Target;
use crate::inflate::{Codec, Packed};
use crate::msgpack::{Cursor, Parsed};
use crate::{bytes, text};

/// What a split binary's wrappers point at.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Marker {
    /// The host binary's name in the archives.
    pub binary: String,
    /// Relative to the binary's folder, with `@GFXARCH@` for the target.
    pub search_paths: Vec<String>,
}

impl Marker {
    pub fn parse(data: &[u8]) -> Result<Self> {
        let mut marker = Self::default();
        let parsed = Cursor::new(data).map(|key, value| match key {
            b"kernel_name" => value.text().map(|name| marker.binary = text::lossy(name).into()),
            b"kpack_search_paths" => {
                value.array(|path| path.text().map(|path| marker.search_paths.push(text::lossy(path).into())))
            }
            _ => value.skip(),
        });
        parsed.context("the kpack marker cannot be read")?;
        ensure!(
            !marker.binary.is_empty() && !marker.search_paths.is_empty(),
            "the kpack marker lacks its name or its search paths"
        );
        Ok(marker)
    }

    pub fn key(&self, module: u32) -> String {
        format!("{}#{module}", self.binary)
    }
}

pub fn is_archive(data: &[u8]) -> bool {
    matches!(data, [b'K', b'P', b'A', b'K', _, 0, 0, 0, ..])
}

/// An archive's table of contents. It borrows nothing, so that all the binaries that use the
/// archive can share it.
pub struct Index {
    pub targets: Vec<Target>,
    /// By the key of the module.
    modules: BTreeMap<String, Vec<Place>>,
}

/// Where one code object lies in its archive.
struct Place {
    target: Target,
    extent: Range<usize>,
    packing: Option<(Codec, u64)>,
}

/// The table as it is written.
#[derive(Default)]
struct Table<'a> {
    targets: Vec<Target>,
    scheme: &'a [u8],
    /// Offset and size.
    blobs: Vec<(u64, u64)>,
    zstd: (u64, u64),
    items: Vec<Item<'a>>,
}

struct Item<'a> {
    key: &'a [u8],
    target: &'a [u8],
    number: u64,
    /// Once inflated.
    size: u64,
}

impl Index {
    pub fn parse(data: &[u8]) -> Result<Self> {
        let version =
            bytes::u32_at(data, 4).filter(|_| is_archive(data)).context("it is no kpack archive")?;
        ensure!(version == 1, Gap::new(GapKind::Format, format!("kpack version {version} is not supported")));
        let table = bytes::u64_at(data, 8).and_then(|offset| bytes::tail(data, offset));
        let contents = contents(table.context("it is cut short before its table of contents")?);
        let contents = contents.context("its table of contents cannot be read")?;
        let most = super::MOST_ENTRIES;
        ensure!(
            contents.targets.len() <= most,
            Gap::new(GapKind::Limit, format!("it lists over {most} targets, the limit"))
        );
        let (stored, codec) = match contents.scheme {
            b"none" | b"" => (
                contents.blobs.iter().map(|(offset, size)| bytes::slice(data, *offset, *size)).collect(),
                None,
            ),
            b"zstd-per-kernel" => {
                (bytes::slice(data, contents.zstd.0, contents.zstd.1).and_then(frames), Some(Codec::Zstd))
            }
            other => bail!(Gap::new(
                GapKind::Format,
                format!("kpack compression `{}` is not supported", text::lossy(other))
            )),
        };
        let stored: Vec<&[u8]> = stored.context("its code objects lie past its end")?;
        let mut modules: BTreeMap<String, Vec<Place>> = BTreeMap::new();
        for Item { key, target, number, size } in contents.items {
            let bytes = *usize::try_from(number)
                .ok()
                .and_then(|number| stored.get(number))
                .with_context(|| format!("it lists item {number} but holds {}", stored.len()))?;
            let start = bytes::offset_in(data, bytes).unwrap_or_default();
            modules.entry(text::lossy(key).into()).or_default().push(Place {
                target: Target::new(&text::lossy(target)),
                extent: start..start + bytes.len(),
                packing: codec.map(|codec| (codec, size)),
            });
        }
        ensure!(
            modules.values().all(|entries| entries.len() <= most),
            Gap::new(GapKind::Limit, format!("a module has over {most} targets, the limit"))
        );
        Ok(Self { targets: contents.targets, modules })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.modules.keys().map(String::as_str)
    }

    /// A module's code objects. `archive` is what the index was parsed from.
    pub fn entries<'a>(&self, key: &str, archive: &'a [u8]) -> Vec<Entry<'a>> {
        let entry = |place: &Place| {
            let block = Packed { bytes: &archive[place.extent.clone()], packing: place.packing };
            Entry::new(place.target.clone(), block)
        };
        self.modules.get(key).into_iter().flatten().map(entry).collect()
    }

    /// Whether it has any module of the marker's binary.
    pub fn knows(&self, marker: &Marker) -> bool {
        let start = format!("{}#", marker.binary);
        self.modules.range(start.clone()..).next().is_some_and(|(key, _)| key.starts_with(&start))
    }
}

fn contents(table: &[u8]) -> Parsed<Table<'_>> {
    let mut contents = Table::default();
    Cursor::new(table).map(|key, value| match key {
        b"gfx_arches" => {
            value.array(|id| id.text().map(|id| contents.targets.push(Target::new(&text::lossy(id)))))
        }
        b"compression_scheme" => value.text().map(|scheme| contents.scheme = scheme),
        b"zstd_offset" => value.unsigned().map(|offset| contents.zstd.0 = offset),
        b"zstd_size" => value.unsigned().map(|size| contents.zstd.1 = size),
        b"blobs" => value
            .array(|blob| two_numbers(blob, b"offset", b"size").map(|extent| contents.blobs.push(extent))),
        b"toc" => value.map(|module, targets| {
            targets.map(|target, item| {
                two_numbers(item, b"ordinal", b"original_size")
                    .map(|(number, size)| contents.items.push(Item { key: module, target, number, size }))
            })
        }),
        _ => value.skip(),
    })?;
    Ok(contents)
}

fn two_numbers(map: &mut Cursor, first: &[u8], second: &[u8]) -> Parsed<(u64, u64)> {
    let mut numbers = (u64::MAX, 0);
    map.map(|key, value| match key {
        _ if key == first => value.unsigned().map(|number| numbers.0 = number),
        _ if key == second => value.unsigned().map(|number| numbers.1 = number),
        _ => value.skip(),
    })?;
    Ok(numbers)
}

/// A count, then a length in front of each frame.
fn frames(region: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut frames, mut at) = (Vec::new(), 4);
    for _ in 0..bytes::u32_at(region, 0)? {
        let frame = bytes::slice(region, at + 4, bytes::u32_at(region, at)?.into())?;
        at += 4 + frame.len() as u64;
        frames.push(frame);
    }
    Some(frames)
}
