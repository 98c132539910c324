//! Zips, wheels and conda packages. A zip has an index, so its members are read side by side.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use zip::{CompressionMethod, ZipArchive};

use super::checksum::Verified;
use super::decoder::{self, Compression};
use super::package::{Document, Identity};
use super::walk::{self, Walk};
use super::{Origin, stream};
use crate::text;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

struct Member {
    name: String,
    index: usize,
    size: u64,
}

pub fn read(walk: &Walk, origin: &Origin, data: &[u8], depth: usize) -> Result<()> {
    let mut archive =
        ZipArchive::new(Cursor::new(data)).context("the zip archive is cut short or corrupt")?;
    let mut members = Vec::new();
    for (index, name) in archive.file_names_raw().enumerate().filter(|(_, name)| !name.ends_with(b"/")) {
        members.push(Member {
            name: text::lossy(name).into(),
            index,
            size: archive.by_index_data(index)?.size(),
        });
    }
    let is_conda_part =
        |name: &str| name.ends_with(".tar.zst") && (name.starts_with("pkg-") || name.starts_with("info-"));
    let is_conda = archive.index_for_name("metadata.json").is_some()
        && members.iter().any(|member| is_conda_part(&member.name));
    if is_conda {
        walk.ledger.add_package_file(origin, Identity::of_name_with_build(&origin.path));
    } else if let Some(identity) = wheel_identity(origin, &mut archive, &members) {
        walk.ledger.add_package_file(origin, identity);
    }
    // The longest job starts first, and each thread takes the next when it is free.
    members.sort_by_key(|member| std::cmp::Reverse(member.size));
    members.iter().par_bridge().try_for_each_with(archive, |archive, member| {
        let mut read = |inner: &Origin| {
            let reader = open(archive, member).context(stream::UNPACK)?;
            stream::member(walk, inner, &mut walk.budget.meter(reader), member.size, depth)
        };
        if is_conda && is_conda_part(&member.name) {
            walk.report(origin, read(&origin.as_payload()));
            return Ok(());
        }
        walk.member(origin, &member.name, member.index, read)
    })
}

/// The zip crate decodes what only zips use. The rest goes to the decoders that every other archive
/// gets, which keep to limits of memory.
fn open<'r>(archive: &'r mut Archive, member: &Member) -> Result<Box<dyn Read + 'r>> {
    let entry = archive.by_index_data(member.index)?;
    let (method, checksum) = (entry.compression(), entry.crc32());
    ensure!(!entry.encrypted(), walk::closed("an encrypted member"));
    let compression = match method {
        CompressionMethod::STORE | CompressionMethod::DEFLATE | CompressionMethod::DEFLATE64 => {
            return Ok(Box::new(archive.by_index(member.index)?));
        }
        CompressionMethod::BZIP2 => Compression::Bzip2,
        CompressionMethod::LZMA => Compression::Lzma,
        CompressionMethod::XZ => Compression::Xz,
        CompressionMethod::ZSTD | CompressionMethod::ZSTD_DEPRECATED => Compression::Zstd,
        _ => return Err(walk::closed("a member with a rare method of compression")),
    };
    let mut raw = archive.by_index_raw(member.index)?;
    let decoder = if compression == Compression::Lzma {
        let mut start = [0; 9];
        raw.read_exact(&mut start)?;
        let [_major, _minor, _length, _, properties @ ..] = start;
        decoder::open_bare_lzma(properties, member.size, raw)?
    } else {
        decoder::open(compression, raw)?
    };
    Ok(Box::new(Verified::new(decoder, Some(checksum))))
}

/// `None` for any other zip, such as one of an installation.
fn wheel_identity(origin: &Origin, archive: &mut Archive, members: &[Member]) -> Option<Identity> {
    let folders_with = |file: &'static str| {
        let folders =
            members.iter().filter_map(move |member| Some((member.name.strip_suffix(file)?, member)));
        folders.filter(|(folder, _)| folder.ends_with(".dist-info") && !folder.contains('/'))
    };
    let is_named_so = origin.path.to_ascii_lowercase().ends_with(".whl");
    let looks_so = folders_with("/WHEEL").count() == 1 && folders_with("/INSTALLER").count() == 0;
    if !is_named_so && !looks_so {
        return None;
    }
    // Damage is reported when the member's turn comes.
    let described = folders_with("/METADATA").next().and_then(|(_, member)| {
        let mut metadata = Vec::new();
        open(archive, member)
            .ok()?
            .take(Document::PythonMetadata.longest())
            .read_to_end(&mut metadata)
            .ok()?;
        Identity::of_fields(&text::decode(&metadata), "Name")
    });
    let folder = ["/WHEEL", "/RECORD"].into_iter().flat_map(folders_with).next();
    described.or_else(|| Some(Identity::of_wheel_name(folder.map_or(&origin.path, |(folder, _)| folder))))
}
