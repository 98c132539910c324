//! The declarations in PTX text.

use anyhow::{Context, Result};
use memchr::memmem;

use super::body::ptx::Functions;
use super::body::{Place, Walker};
use super::{Reader, generated, thread_count};
use crate::gpu::Version;
use crate::model::{Argument, CodeFormat, CodeObject, Kernel, Variable};

pub fn read(reader: &mut Reader, data: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
    let directive =
        memmem::find(data, b".version").context("it is listed as PTX but has no .version directive")?;
    let version =
        words(&data[directive..]).nth(1).and_then(|word| Version::parse(str::from_utf8(word).ok()?));
    let (mut functions, mut kernel_starts) = (Functions::new(data), Vec::new());
    let mut done = 0;
    for start in directive_starts(data) {
        let rest = &data[start..];
        let starts = [".visible", ".weak", ".extern", ".common", ".entry", ".func", ".global", ".const"];
        if start < done || !starts.iter().any(|word| rest.starts_with(word.as_bytes())) {
            continue;
        }
        let (text, after) = rest.split_at(memchr::memchr3(b';', b'{', b'=', rest).unwrap_or(rest.len()));
        done = start + text.len();
        let has = |directive: &[u8]| {
            words(text).take_while(|word| word.starts_with(b".")).any(|word| word == directive)
        };
        if has(b".entry") {
            if let Some(kernel) = kernel(reader, text, after) {
                object.kernels.push(kernel);
                functions.add(None, done);
                kernel_starts.push(done);
            }
        } else if has(b".func") {
            if after.starts_with(b"{") {
                functions.add(function_name(text), done);
            }
        } else if has(b".global") || has(b".const") {
            object.variables.extend(variable(reader, text));
        }
    }
    let mut walker = Walker::new(functions, data.len());
    for (kernel, start) in object.kernels.iter_mut().zip(kernel_starts) {
        kernel.body = walker.body(start as Place);
    }
    Ok(CodeFormat::Ptx { version })
}

/// Compilers indent only what is inside a function, so there the search can leap from one
/// declaration to the next. PTX that a person wrote may indent everything.
fn directive_starts(data: &[u8]) -> Vec<usize> {
    let is_indented = |at: usize| {
        let before = &data[..at];
        let leads: [&[u8]; 4] = [b"\n", b"\n.visible ", b"\n.weak ", b"\n.extern "];
        !leads.iter().any(|lead| before.ends_with(lead))
    };
    if !memmem::find_iter(data, b".entry").any(is_indented) {
        return memmem::find_iter(data, b"\n.").map(|at| at + 1).collect();
    }
    let after_blanks =
        |at: usize| at + data[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    let starts = memchr::memchr_iter(b'\n', data).map(|at| after_blanks(at + 1));
    starts.filter(|start| data.get(*start) == Some(&b'.')).collect()
}

/// From `.func (.param .b32 result) name(.param .b32 argument)`, where both lists are optional.
fn function_name(text: &[u8]) -> Option<&[u8]> {
    let (head, rest) = split_at(text, b'(');
    let name_in = |text| words(split_at(text, b'(').0).find(|word| !word.starts_with(b"."));
    name_in(head).or_else(|| name_in(split_at(rest, b')').1))
}

/// `None` if it is only declared here.
fn kernel(reader: &mut Reader, text: &[u8], body: &[u8]) -> Option<Kernel> {
    if text.starts_with(b".extern") {
        return None;
    }
    let (head, parameters) = split_at(text, b'(');
    let (list, directives) = split_at(parameters, b')');
    let parameters = list.split(|byte| *byte == b',').filter(|parameter| !parameter.trim_ascii().is_empty());
    let argument = |parameter| Some(Argument { offset: None, size: sized(parameter)?.1?.try_into().ok()? });
    let arguments: Option<Vec<Argument>> = parameters.map(argument).collect();
    Some(Kernel {
        name: reader.code.names.intern(words(head).find(|word| !word.starts_with(b"."))?),
        layout: arguments.map(|arguments| reader.code.layouts.intern(&arguments)),
        most_threads: launch_bound(directives).unwrap_or(0),
        shared_memory: shared_memory(body).try_into().unwrap_or(u32::MAX),
        ..Kernel::default()
    })
}

fn variable(reader: &mut Reader, text: &[u8]) -> Option<Variable> {
    let (name, size) = sized(text)?;
    Some(Variable {
        name: reader.code.names.intern(name),
        size: size.filter(|_| !text.starts_with(b".extern")),
        generated: generated::by_nvcc(name),
        local: false,
    })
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
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(b"//"));
    let is_declaration =
        |line: &&[u8]| [".reg", ".local", ".shared"].iter().any(|word| line.starts_with(word.as_bytes()));
    let shared = lines.take_while(is_declaration).filter(|line| line.starts_with(b".shared"));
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
