//! Finds the archive at the end of a self-extracting program or script.

use std::io::{self, Read};

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::read::pe::{ImageNtHeaders, PeFile};
use object::{Endianness, FileKind, elf, pe};

use super::{Format, format};
use crate::bytes;

/// The longest that a script in front of an archive may be. Some hold a licence or two.
const LONGEST_SCRIPT: usize = 4 << 20;
/// How much padding, and how much text, may lie between a program and its archive.
const LONGEST_PADDING: usize = 64 << 10;
const LONGEST_TEXT: usize = 4 << 10;

pub enum Appended {
    /// A zip is read from its end, and its offsets may count the program.
    Zip,
    At(usize),
    Closed(&'static str),
}

impl Appended {
    fn at(file: &[u8], start: usize) -> Option<Self> {
        Some(match Format::of(&file[start..file.len().min(start + format::HEAD)])? {
            Format::Zip => Self::Zip,
            Format::Closed(kind) => Self::Closed(kind),
            _ => Self::At(start),
        })
    }
}

pub fn is_script(head: &[u8]) -> bool {
    head.starts_with(b"#!")
}

/// Reads a script to its end, or to well past its first zero byte.
pub fn script_text(reader: &mut dyn Read) -> io::Result<Vec<u8>> {
    const STEP: u64 = 16 << 10;
    let mut text = Vec::with_capacity(STEP as usize);
    let mut has_zero = false;
    loop {
        let start = text.len();
        let length = reader.take(STEP).read_to_end(&mut text)?;
        if has_zero || length < STEP as usize || text.len() >= LONGEST_SCRIPT {
            return Ok(text);
        }
        has_zero = text[start..].contains(&0);
    }
}

/// A script has no zero byte, and an archive has one early on. So the archive starts on one of the
/// lines just before the first zero.
pub fn to_script(script: &[u8]) -> Option<Appended> {
    let found = memchr::memchr(0, script).and_then(|zero| {
        let earliest = zero.saturating_sub(LONGEST_TEXT);
        let mut starts = memchr::memchr_iter(b'\n', &script[earliest..zero]).map(|at| earliest + at + 1);
        starts.find_map(|start| Appended::at(script, start))
    });
    let is_makeself =
        || bytes::contains(&script[..script.len().min(format::HEAD)], b"generated using Makeself");
    found.or_else(|| is_makeself().then_some(Appended::Closed("a makeself archive with an encoded payload")))
}

pub fn has_appended_archive(program: &[u8]) -> bool {
    to_program(program).is_some()
}

pub fn to_program(file: &[u8]) -> Option<Appended> {
    let end = match FileKind::parse(file).ok()? {
        FileKind::Elf32 => end_of_elf::<elf::FileHeader32<Endianness>>(file),
        FileKind::Elf64 => end_of_elf::<elf::FileHeader64<Endianness>>(file),
        FileKind::Pe32 => end_of_pe::<pe::ImageNtHeaders32>(file),
        FileKind::Pe64 => end_of_pe::<pe::ImageNtHeaders64>(file),
        _ => None,
    }?;
    if is_frozen_python(file) {
        return Some(Appended::Closed("a PyInstaller program"));
    }
    if is_iso_app_image(file) {
        return Some(Appended::Closed("an AppImage of the old format"));
    }
    let extra = bytes::tail(file, end).filter(|extra| !extra.is_empty())?;
    let padding = extra.iter().take(LONGEST_PADDING).take_while(|byte| **byte == 0).count();
    let text = length_of_text(&extra[padding..extra.len().min(padding + LONGEST_TEXT)]);
    let start = file.len() - extra.len() + padding;
    let mut starts = (start..=start + text)
        .filter(|start| Format::of(&file[*start..]).is_some_and(|format| !format.is_leaf()));
    starts.find_map(|start| Appended::at(file, start)).or_else(|| ends_as_zip(extra).then_some(Appended::Zip))
}

/// A launcher's settings may be in any language.
fn length_of_text(bytes: &[u8]) -> usize {
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    text.find(|letter: char| letter.is_ascii_control() && !letter.is_ascii_whitespace()).unwrap_or(text.len())
}

/// The first AppImages are ISO images, with the program in the 32 KiB that such an image leaves free.
fn is_iso_app_image(file: &[u8]) -> bool {
    bytes::slice(file, 8, 3) == Some(b"AI\x01") && bytes::slice(file, 32 << 10, 6) == Some(b"\x01CD001")
}

/// The record at the end of a zip without a comment is 22 bytes long.
fn ends_as_zip(data: &[u8]) -> bool {
    data.last_chunk::<22>().is_some_and(|record| record.starts_with(b"PK\x05\x06"))
}

/// PyInstaller's archive ends with its magic, its length and three more numbers, then the name of
/// the Python library. Only section headers or a signature follow.
fn is_frozen_python(file: &[u8]) -> bool {
    // A program that keeps its libraries in a folder beside it has only bytecode in its archive.
    const NATIVE_LIBRARY_ENTRY: [&[u8]; 2] = [b"\x01blibpython", b"\x01bpython"];
    const LONGEST_TRAILER: usize = 16 << 10;
    /// From the magic to the length of the table of contents, which is big-endian.
    const TABLE_LENGTH: u64 = 16;
    let last = &file[file.len().saturating_sub(LONGEST_TRAILER)..];
    let table = memchr::memmem::rfind(last, b"MEI\x0c\x0b\x0a\x0b\x0e").and_then(|at| {
        let length = bytes::u32_at(last, at as u64 + TABLE_LENGTH)?.swap_bytes() as usize;
        let end = file.len() - last.len() + at;
        file.get(end.checked_sub(length)?..end)
    });
    table.is_some_and(|table| NATIVE_LIBRARY_ENTRY.iter().any(|entry| bytes::contains(table, entry)))
}

fn end_of_elf<Header: FileHeader<Endian = Endianness>>(file: &[u8]) -> Option<u64> {
    let header = Header::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.section_headers(endian, file).ok()?;
    let table = (header.e_shoff(endian).into(), size_of_val(sections) as u64);
    let end_of = |(offset, size): (u64, u64)| offset.saturating_add(size);
    // Linkers put the section headers last.
    if end_of(table) == file.len() as u64 {
        return Some(end_of(table));
    }
    let segments =
        header.program_headers(endian, file).ok()?.iter().map(|segment| segment.file_range(endian));
    let sections = sections.iter().filter_map(|section| section.file_range(endian));
    segments.chain(sections).chain([table]).map(end_of).max()
}

fn end_of_pe<Headers: ImageNtHeaders>(file: &[u8]) -> Option<u64> {
    Some(PeFile::<Headers>::parse(file).ok()?.section_table().max_section_file_offset())
}
