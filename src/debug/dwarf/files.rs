//! Gathers DWARF from the files that it has been spread over.
//!
//! - dwz moves what units have in common into partial units, and what binaries have in common into
//!   a shared file, which `.gnu_debugaltlink` or `.debug_sup` names.
//! - `-gsplit-dwarf` leaves a skeleton of each unit in the binary. The rest is in a `.dwo` file for
//!   each source, or in one `.dwp` package for the binary.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, bail};
use foldhash::HashMap;
use gimli::{
    DwarfFileType, DwarfPackage, DwarfPackageSections, DwarfSections, DwoId, EndianSlice, LittleEndian,
    SectionId,
};
use object::{CompressionFormat, Object, ObjectSection};

use super::units::{self, Described, Split, UnitKind, Units};
use super::{Dwarf, Slice};
use crate::debug::companion::{Companion, Finder};
use crate::host::Image;
use crate::inflate::{Codec, Inflater, Packed};
use crate::{bytes, text};

const NEEDED: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugTypes,
];

pub fn is_present(image: &Image) -> bool {
    image.sections_named(".debug_info").chain(image.sections_named(".zdebug_info")).next().is_some()
}

/// Lends all units to `read`. `image` is the binary or its debug file, `holder`. A file that cannot
/// be found gets a note.
pub fn with_units(
    image: &Image,
    holder: Option<&Companion>,
    finder: &Finder,
    inflater: &Inflater,
    notes: &mut Vec<String>,
    read: impl FnOnce(&Units) -> Result<()>,
) -> Result<()> {
    let mut shared_file = None;
    if let Some((link, id)) = shared_link(&image.file) {
        shared_file =
            finder.shared_candidates(link, id, holder).find(|file| is_shared_file(&file.contents, id));
        if shared_file.is_none() {
            // It holds the names, without which the rest says nothing.
            notes.push(not_found(&text::lossy(link)));
            return Ok(());
        }
    }
    let shared_sections =
        shared_file.as_ref().map(|file| sections_of(file, main_name, inflater)).transpose()?;
    let sections = DwarfSections::load(|id| load(&image.file, Some(image), main_name(id), inflater))?;
    let dwarf = sections.borrow_with_sup(shared_sections.as_ref(), |bytes| slice(bytes));
    let shared = dwarf.sup().map(units::describe_all).transpose()?.unwrap_or_default();
    let (skeletons, mut all): (Vec<_>, Vec<_>) =
        units::describe_all(&dwarf)?.into_iter().partition(|unit| unit.split.is_some());
    let splits: Vec<Split> = skeletons.iter().filter_map(|unit| unit.split).collect();
    let package = splits.first().and_then(|_| find_package(&splits, finder, inflater));
    let package_sections = package.as_ref().map(|file| package_sections(file, inflater)).transpose()?;
    let split_files =
        if package.is_some() { Vec::new() } else { find_split_files(&splits, finder, inflater) };
    let split_sections: Vec<_> =
        split_files.iter().map(|file| sections_of(file, split_name, inflater)).collect::<Result<_>>()?;
    let other_halves = match &package_sections {
        Some(sections) => in_package(&sections.borrow(|bytes| slice(bytes), slice(&[]))?, &splits, &dwarf)?,
        None => split_sections.iter().map(split_dwarf).collect(),
    };
    all.extend(join_halves(&skeletons, &other_halves, notes)?);
    read(&Units::new(all, shared))
}

fn not_found(file: &str) -> String {
    format!("its debug info continues in {file}, which was not found; name its folder with --debug-dir")
}

fn join_halves<'d>(
    skeletons: &[Described<'d>],
    other_halves: &'d [Dwarf<'d>],
    notes: &mut Vec<String>,
) -> Result<Vec<Described<'d>>> {
    let mut waiting: HashMap<DwoId, &Described> =
        skeletons.iter().filter_map(|unit| Some((unit.split?.id, unit))).collect();
    let mut joined = Vec::new();
    for half in other_halves {
        for mut unit in units::describe_all(half)? {
            let skeleton = unit.split.and_then(|split| waiting.remove(&split.id));
            unit.skeleton = skeleton.map(|skeleton| (skeleton.dwarf, skeleton.header));
            if skeleton.is_some() || unit.kind != UnitKind::Source {
                joined.push(unit);
            }
        }
    }
    if let Some(split) =
        skeletons.iter().filter_map(|unit| unit.split).find(|split| waiting.contains_key(&split.id))
    {
        let others = if waiting.len() > 1 { " (among others)" } else { "" };
        notes.push(not_found(&format!("{}{others}", text::lossy(split.file))));
    }
    Ok(joined)
}

fn find_split_files(splits: &[Split], finder: &Finder, inflater: &Inflater) -> Vec<Companion> {
    let find = |split: &Split| {
        let recorded = Path::new(&*text::lossy(split.folder)).join(&*text::lossy(split.file));
        finder.split_candidates(&recorded).find(|file| holds_unit(file, split.id, inflater))
    };
    splits.iter().filter_map(find).collect()
}

fn find_package(splits: &[Split], finder: &Finder, inflater: &Inflater) -> Option<Companion> {
    let holds_any = |file: &Companion| -> Result<bool> {
        let sections = package_sections(file, inflater)?;
        let package = sections.borrow(|bytes| slice(bytes), slice(&[]))?;
        Ok(splits.iter().any(|split| package.cu_index.find(split.id.0).is_some()))
    };
    finder.package_candidates().find(|file| holds_any(file).unwrap_or(false))
}

fn package_sections<'a>(
    package: &'a Companion,
    inflater: &Inflater,
) -> Result<DwarfPackageSections<Cow<'a, [u8]>>> {
    let file = object::File::parse(&package.contents[..])?;
    // Its index points into every section, needed or not.
    DwarfPackageSections::load(|id| load(&file, None, id.dwo_name(), inflater))
}

fn in_package<'d>(
    package: &DwarfPackage<Slice<'d>>,
    splits: &[Split],
    parent: &Dwarf<'d>,
) -> Result<Vec<Dwarf<'d>>> {
    let mut found = Vec::new();
    for split in splits {
        found.extend(package.find_cu(split.id, parent)?);
    }
    for row in 1..=package.tu_index.unit_count() {
        found.push(package.tu_sections(row, parent)?);
    }
    Ok(found)
}

fn holds_unit(file: &Companion, id: DwoId, inflater: &Inflater) -> bool {
    let Ok(sections) = sections_of(file, split_name, inflater) else { return false };
    let dwarf = split_dwarf(&sections);
    let mut headers = dwarf.units().map_while(Result::ok);
    headers.any(|header| dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(id)))
}

fn split_dwarf<'d>(sections: &'d DwarfSections<Cow<[u8]>>) -> Dwarf<'d> {
    let mut dwarf = sections.borrow(|bytes| slice(bytes));
    dwarf.file_type = DwarfFileType::Dwo;
    dwarf
}

/// The path and the ID of the shared file.
fn shared_link<'a>(file: &object::File<'a>) -> Option<(&'a [u8], &'a [u8])> {
    file.gnu_debugaltlink().ok().flatten().or_else(|| supplement(file).filter(|(path, _)| !path.is_empty()))
}

/// DWARF 5's `.debug_sup`: a version, a flag, a path, and the ID behind its length.
fn supplement<'a>(file: &object::File<'a>) -> Option<(&'a [u8], &'a [u8])> {
    const VERSION_AND_FLAG: usize = 3;
    const TERMINATOR_AND_LENGTH: usize = 2;
    let rest = file.section_by_name(".debug_sup")?.data().ok()?.get(VERSION_AND_FLAG..)?;
    let path = bytes::c_string(rest, 0)?;
    Some((path, rest.get(path.len() + TERMINATOR_AND_LENGTH..)?))
}

fn is_shared_file(candidate: &[u8], id: &[u8]) -> bool {
    let Ok(file) = object::File::parse(candidate) else { return false };
    file.build_id() == Ok(Some(id)) || supplement(&file) == Some((&[], id))
}

fn slice(bytes: &[u8]) -> Slice<'_> {
    EndianSlice::new(bytes, LittleEndian)
}

fn main_name(id: SectionId) -> Option<&'static str> {
    NEEDED.contains(&id).then(|| id.name())
}

fn split_name(id: SectionId) -> Option<&'static str> {
    id.dwo_name().filter(|_| NEEDED.contains(&id))
}

fn sections_of<'a>(
    companion: &'a Companion,
    name_of: fn(SectionId) -> Option<&'static str>,
    inflater: &Inflater,
) -> Result<DwarfSections<Cow<'a, [u8]>>> {
    let file = object::File::parse(&companion.contents[..])?;
    DwarfSections::load(|id| load(&file, None, name_of(id), inflater)).with_context(|| companion.path.clone())
}

/// `image` is given for a file that may be an object with relocations still to apply.
fn load<'a>(
    file: &object::File<'a>,
    image: Option<&Image>,
    name: Option<&'static str>,
    inflater: &Inflater,
) -> Result<Cow<'a, [u8]>> {
    let mut joined = Cow::Borrowed(&[][..]);
    let Some(name) = name else { return Ok(joined) };
    // GNU's older way of compressing turns `.debug_info` into `.zdebug_info`.
    let is_it = |found: &str| found == name || found.strip_prefix(".z") == name.strip_prefix('.');
    // In an object file each type unit has a section of its own.
    for section in file.sections().filter(|section| section.name().is_ok_and(is_it)) {
        let mut bytes = inflated(&section, inflater).context(name)?;
        if let Some(image) = image.filter(|image| !image.is_linked()) {
            bytes = image.relocate(section.index(), bytes.into_owned()).into();
        }
        if joined.is_empty() { joined = bytes } else { joined.to_mut().extend_from_slice(&bytes) }
    }
    Ok(joined)
}

fn inflated<'a>(section: &object::Section<'a, '_>, inflater: &Inflater) -> Result<Cow<'a, [u8]>> {
    let stored = section.compressed_data()?;
    let codec = match stored.format {
        CompressionFormat::None => return Ok(stored.data.into()),
        CompressionFormat::Zlib => Codec::Zlib,
        CompressionFormat::Zstandard => Codec::Zstd,
        _ => bail!("it is compressed in an unknown way"),
    };
    let block = Packed { bytes: stored.data, packing: Some((codec, stored.uncompressed_size)) };
    Ok(inflater.with(block, <[u8]>::to_vec)?.into())
}
