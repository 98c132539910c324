//! The declarations in PTX text. Compilers start each one outside a function at the start of a
//! line, and indent function bodies, so only lines that start with a dot are looked at.

use anyhow::{Result, ensure};
use memchr::memmem;

use super::Reader;
use crate::model::{Argument, CodeFormat, CodeObject, Kernel, Variable};
use crate::{bytes, text};

pub fn read(reader: &mut Reader, data: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
    ensure!(bytes::contains(data, b".version"), "it is listed as PTX but has no .version directive");
    let mut done = 0;
    for start in memmem::find_iter(data, b"\n.").map(|at| at + 1) {
        let rest = &data[start..];
        let starts = [".visible", ".weak", ".extern", ".common", ".entry", ".global", ".const"];
        if start < done || !starts.iter().any(|word| rest.starts_with(word.as_bytes())) {
            continue;
        }
        let end = memchr::memchr3(b';', b'{', b'=', rest).unwrap_or(rest.len());
        done = start + end;
        declaration(reader, &text::lossy(&rest[..end]), object);
    }
    Ok(CodeFormat::Ptx)
}

fn declaration(reader: &mut Reader, text: &str, object: &mut CodeObject) -> Option<()> {
    let is_extern = text.starts_with(".extern");
    let directives = || text.split_ascii_whitespace().take_while(|word| word.starts_with('.'));
    if directives().any(|word| word == ".entry") && !is_extern {
        let (_, rest) = text.split_once(".entry")?;
        let (name, parameters) = rest.split_once('(').unwrap_or((rest, ")"));
        let parameters =
            parameters.split_once(')')?.0.split(',').filter(|parameter| !parameter.trim().is_empty());
        let sizes = parameters
            .map(|parameter| Some(Argument { offset: None, size: sized(parameter)?.1?.try_into().ok()? }));
        let layout =
            sizes.collect::<Option<Vec<Argument>>>().map(|arguments| reader.code.layouts.intern(&arguments));
        let name = reader.code.names.intern(name.split_ascii_whitespace().next()?.as_bytes());
        object.kernels.push(Kernel { name, layout, ..Kernel::default() });
    } else if directives().any(|word| word == ".global" || word == ".const") {
        let (name, size) = sized(text)?;
        let name = reader.code.names.intern(name.as_bytes());
        object.variables.push(Variable { name, size: size.filter(|_| !is_extern), local: false });
    }
    Some(())
}

/// The name and size in `.align 4 .v2 .f32 name[3][2]`.
fn sized(declaration: &str) -> Option<(&str, Option<u64>)> {
    let (front, dimensions) = declaration.split_once('[').unwrap_or((declaration, ""));
    let mut words = front.split_ascii_whitespace();
    let name = words.next_back()?;
    let (mut element, mut count) = (None, Some(1));
    for word in words {
        match word.split_at_checked(2) {
            Some((".v", lanes)) => count = lanes.parse().ok().or(count),
            Some((".b" | ".u" | ".s" | ".f", bits)) => {
                element = bits.parse::<u64>().ok().map(|bits| bits / 8).or(element)
            }
            _ => {}
        }
    }
    for dimension in dimensions.split_terminator('[') {
        let length = dimension.trim().trim_end_matches(']').parse().ok();
        count = count.zip(length).and_then(|(count, length): (u64, u64)| count.checked_mul(length));
    }
    Some((name, element.zip(count).and_then(|(element, count)| element.checked_mul(count))))
}
