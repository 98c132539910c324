//! Archives with an index, whose members can be read side by side: ar and zip.

use std::io::{Cursor, Read};

use anyhow::{Context, Result};
use object::read::archive::{ArchiveFile, ArchiveMember};
use rayon::prelude::*;

use super::package::{Document, Identity};
use super::{Contents, Origin, Walk, map_file, stream};
use crate::text;

/// Static libraries, thin or not, and Debian packages.
pub fn ar(walk: &Walk, origin: &Origin, data: &[u8], depth: usize) -> Result<()> {
    const DAMAGED: &str = "the archive is cut short or corrupt";
    let archive = ArchiveFile::parse(data).context(DAMAGED)?;
    let mut members = Vec::new();
    let listing = archive.members().try_for_each(|member| member.map(|member| members.push(member)));
    let is_deb = members.first().is_some_and(|member| member.name() == b"debian-binary");
    if is_deb {
        walk.ledger.add_package_file(origin, Identity::of_deb_name(&origin.path));
    }
    members.par_iter().enumerate().for_each(|(position, member)| {
        let name = text::lossy(member.name());
        let inner = match is_deb {
            true => origin.part(name.starts_with("data.tar")),
            false => origin.member(&name, position),
        };
        let outcome = member_contents(origin, member, data).and_then(|contents| {
            walk.budget.count_member()?;
            if let Some(format) = super::interesting(&inner, &contents)? {
                walk.enter(&inner, format, &contents, depth, Some(data));
            }
            Ok(())
        });
        walk.report(&inner, outcome);
    });
    anyhow::ensure!(!is_deb || members.iter().any(|member| member.name().starts_with(b"data.tar")), DAMAGED);
    // The symbol index shows whether the archive was cut between two members.
    let mut offsets = archive.symbols().context(DAMAGED)?.into_iter().flatten().map_while(Result::ok);
    anyhow::ensure!(offsets.all(|symbol| symbol.offset().0 < data.len() as u64), DAMAGED);
    listing.context(DAMAGED)
}

fn member_contents<'a>(archive: &Origin, member: &ArchiveMember<'a>, data: &'a [u8]) -> Result<Contents<'a>> {
    if !member.is_thin() {
        return Ok(Contents::Borrowed(member.data(data).context("the archive is cut short in this member")?));
    }
    let folder = archive.on_disk.as_deref().and_then(|path| path.parent());
    let path = folder
        .context("a thin archive's members cannot be found from inside a package")?
        .join(&*text::lossy(member.name()));
    map_file(&path).with_context(|| format!("cannot open the thin archive's member {}", path.display()))
}

/// The member of a static library that defines `symbol`, by the library's index.
pub fn member_defining<'a>(library: &'a [u8], symbol: &[u8]) -> Option<&'a [u8]> {
    let archive = ArchiveFile::parse(library).ok()?;
    let found = archive.symbols().ok()??.map_while(Result::ok).find(|entry| entry.name() == symbol)?;
    archive.member(found.offset()).ok()?.data(library).ok()
}

/// Zips, wheels and conda packages.
pub fn zip(walk: &Walk, origin: &Origin, data: &[u8], depth: usize) -> Result<()> {
    let archive =
        zip::ZipArchive::new(Cursor::new(data)).context("the zip archive is cut short or corrupt")?;
    let is_conda = archive.index_for_name("metadata.json").is_some() && archive.len() == 3;
    let mut members: Vec<(u64, usize, String)> = Vec::new();
    for (index, name) in archive.file_names_raw().enumerate().filter(|(_, name)| !name.ends_with(b"/")) {
        members.push((archive.by_index_data(index)?.size(), index, text::lossy(name).into()));
    }
    if is_conda {
        walk.ledger.add_package_file(origin, Identity::of_name_with_build(&origin.path));
    } else if let Some(identity) = wheel_identity(origin, &mut archive.clone(), &members) {
        walk.ledger.add_package_file(origin, identity);
    }
    // The longest job starts first, and each thread takes the next when it is free.
    members.sort_by(|one, other| other.cmp(one));
    members.iter().par_bridge().for_each_with(archive, |archive, (size, index, name)| {
        let is_layer = is_conda && name.ends_with(".tar.zst");
        let inner = if is_layer { origin.part(true) } else { origin.member(name, *index) };
        let member = archive.by_index(*index).context("cannot unpack it");
        walk.report(
            &inner,
            member.and_then(|mut member| {
                stream::member(walk, &inner, &mut walk.budget.meter(&mut member), *size, depth)
            }),
        );
    });
    Ok(())
}

/// `None` for any other zip, such as one of an installation.
fn wheel_identity(
    origin: &Origin,
    archive: &mut zip::ZipArchive<Cursor<&[u8]>>,
    members: &[(u64, usize, String)],
) -> Option<Identity> {
    let folders_with = |file: &'static str| {
        let folders = members.iter().filter_map(move |(.., name)| name.strip_suffix(file));
        folders.filter(|folder| folder.ends_with(".dist-info") && !folder.contains('/'))
    };
    let is_named_so = origin.path.to_ascii_lowercase().ends_with(".whl");
    let looks_so = folders_with("/WHEEL").count() == 1 && folders_with("/INSTALLER").count() == 0;
    if !is_named_so && !looks_so {
        return None;
    }
    let Some(folder) = ["/WHEEL", "/METADATA", "/RECORD"].into_iter().flat_map(folders_with).next() else {
        return Some(Identity::of_wheel_name(&origin.path));
    };
    let mut metadata = Vec::new();
    if let Ok(member) = archive.by_name(&format!("{folder}/METADATA")) {
        // Damage is reported when the member's turn comes.
        let _ = member.take(Document::PythonMetadata.longest()).read_to_end(&mut metadata);
    }
    Identity::of_fields(&text::decode(&metadata), "Name").or_else(|| Some(Identity::of_wheel_name(folder)))
}
