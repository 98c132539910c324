//! The declarations in PTX text. Compilers start each one outside a function at the start of a
//! line, and indent function bodies, so only lines that start with a dot are looked at.

use anyhow::{Context, Result};
use memchr::memmem;

use super::{Reader, generated, thread_count};
use crate::gpu::Version;
use crate::model::{Argument, CodeFormat, CodeObject, Kernel, Variable};

pub fn read(reader: &mut Reader, data: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
    let directive =
        memmem::find(data, b".version").context("it is listed as PTX but has no .version directive")?;
    let version =
        words(&data[directive..]).nth(1).and_then(|word| Version::parse(str::from_utf8(word).ok()?));
    let mut done = 0;
    for start in memmem::find_iter(data, b"\n.").map(|at| at + 1) {
        let rest = &data[start..];
        let starts = [".visible", ".weak", ".extern", ".common", ".entry", ".global", ".const"];
        if start < done || !starts.iter().any(|word| rest.starts_with(word.as_bytes())) {
            continue;
        }
        let end = memchr::memchr3(b';', b'{', b'=', rest).unwrap_or(rest.len());
        done = start + end;
        declaration(reader, &rest[..end], &rest[end..], object);
    }
    Ok(CodeFormat::Ptx { version })
}

fn declaration(reader: &mut Reader, text: &[u8], after: &[u8], object: &mut CodeObject) -> Option<()> {
    let is_extern = text.starts_with(b".extern");
    let has = |directive: &[u8]| {
        words(text).take_while(|word| word.starts_with(b".")).any(|word| word == directive)
    };
    if has(b".entry") && !is_extern {
        let (head, parameters) = split_at(text, b'(');
        let (list, directives) = split_at(parameters, b')');
        let mut list = list.trim_ascii();
        let mut arguments = Some(Vec::new());
        while !list.is_empty() {
            let (parameter, rest) = split_at(list, b',');
            let size = sized(parameter).and_then(|(_, size)| size?.try_into().ok());
            arguments = arguments.filter(|_| size.is_some());
            arguments
                .iter_mut()
                .for_each(|known| known.extend(size.map(|size| Argument { offset: None, size })));
            list = rest;
        }
        let name = reader.code.names.intern(words(head).find(|word| !word.starts_with(b"."))?);
        let layout = arguments.map(|arguments| reader.code.layouts.intern(&arguments));
        let most_threads = launch_bound(directives).unwrap_or(0);
        let shared_memory = shared_memory(after).try_into().unwrap_or(u32::MAX);
        object.kernels.push(Kernel { name, layout, most_threads, shared_memory, ..Kernel::default() });
    } else if has(b".global") || has(b".const") {
        let (name, size) = sized(text)?;
        let generated = generated::by_nvcc(name);
        let name = reader.code.names.intern(name);
        object.variables.push(Variable { name, size: size.filter(|_| !is_extern), generated, local: false });
    }
    Some(())
}

/// From `.maxntid 128, 1, 1`, or from `.reqntid`.
fn launch_bound(directives: &[u8]) -> Option<u16> {
    let mut each = directives.split(|byte| *byte == b'.');
    let sizes = each.find_map(|one| one.strip_prefix(b"maxntid").or_else(|| one.strip_prefix(b"reqntid")))?;
    Some(thread_count(sizes.split(|byte| *byte == b',').map_while(|size| number(words(size).next()?))))
}

/// What the declarations at the top of a body add up to. Shared variables that several kernels
/// use are declared outside them, and are not counted.
fn shared_memory(body: &[u8]) -> u64 {
    let lines = body.split(|byte| *byte == b'\n').skip(1).map(<[u8]>::trim_ascii);
    let declarations =
        lines.filter(|line| !line.starts_with(b"//")).take_while(|line| line.starts_with(b"."));
    let shared = declarations.filter(|line| line.starts_with(b".shared"));
    shared.filter_map(|line| sized(split_at(line, b';').0)?.1).fold(0, u64::saturating_add)
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// What is before the first `divider`, and what is after it.
fn split_at(text: &[u8], divider: u8) -> (&[u8], &[u8]) {
    memchr::memchr(divider, text).map_or((text, &[]), |at| (&text[..at], &text[at + 1..]))
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The name and size in `.align 4 .v2 .f32 name[3][2]`.
fn sized(declaration: &[u8]) -> Option<(&[u8], Option<u64>)> {
    let (front, dimensions) = split_at(declaration, b'[');
    let front = front.trim_ascii_end();
    // Names are long, so the search for the last word's start is left to memchr.
    let (directives, name) = front.split_at(memchr::memrchr2(b' ', b'\t', front)? + 1);
    let (mut element, mut count) = (None, Some(1));
    for word in words(directives) {
        match word {
            [b'.', b'v', lanes @ ..] => count = number(lanes).or(count),
            [b'.', b'b' | b'u' | b's' | b'f', bits @ ..] => {
                element = number(bits).map(|bits| bits / 8).or(element)
            }
            _ => {}
        }
    }
    for dimension in dimensions.split(|byte| *byte == b'[').filter(|_| !dimensions.is_empty()) {
        count = count
            .zip(number(split_at(dimension, b']').0))
            .and_then(|(count, length)| count.checked_mul(length));
    }
    Some((name, element.zip(count).and_then(|(element, count)| element.checked_mul(count))))
}
