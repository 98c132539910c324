//! Whether a log holds words that a code object prints.

use object::{Object, ObjectSection};

use crate::bytes;
use crate::scan::Scanned;

/// Shorter texts turn up in a log by chance.
const SHORTEST_MESSAGE: usize = 16;
const LONGEST_MESSAGE: usize = 1024;
/// Where compilers put strings. Their notes have texts too, which `nvcc --version` prints as well.
const DATA_SECTIONS: [&str; 3] = [".nv.global", ".nv.constant", ".rodata"];

pub fn is_echoed(scanned: &Scanned, module: usize, entry: usize, log: &str) -> bool {
    let mut is_echoed = false;
    // The check has told of whatever keeps the module from being read.
    let _ = scanned.code(
        module,
        |index, _| index == entry,
        |_, _, code| {
            is_echoed = strings(code).iter().any(|format| is_printed_in(format, log));
            Ok(())
        },
    );
    is_echoed
}

/// `printf` fills in each `%s` and its like, so the words between them are looked for.
fn is_printed_in(format: &[u8], log: &str) -> bool {
    let mut pieces = format.split(|byte| b"%\n\0".contains(byte));
    pieces.any(|piece| {
        // A piece may start with the rest of a conversion, such as `%lu`.
        let words = piece.get("lu".len()..).unwrap_or_default().trim_ascii();
        words.len() >= SHORTEST_MESSAGE && words.contains(&b' ') && bytes::contains(log.as_bytes(), words)
    })
}

fn strings(code: &[u8]) -> Vec<Vec<u8>> {
    let Ok(file) = object::File::parse(code) else { return ptx_strings(code) };
    let holds_data = |name: &str| DATA_SECTIONS.iter().any(|start| name.starts_with(start));
    let sections = file.sections().filter(|section| section.name().is_ok_and(holds_data));
    let texts = sections.flat_map(|section| section.data().unwrap_or_default().split(|byte| *byte == 0));
    texts.filter(|text| (SHORTEST_MESSAGE..LONGEST_MESSAGE).contains(&text.len())).map(Vec::from).collect()
}

/// PTX writes a string as `[4] = {69, 82, 82};`.
fn ptx_strings(code: &[u8]) -> Vec<Vec<u8>> {
    const START: &[u8] = b"] = {";
    let string = |start: usize| {
        let list = &code[start..code.len().min(start + LONGEST_MESSAGE * "100, ".len())];
        let numbers = str::from_utf8(&list[..memchr::memchr(b'}', list)?]).ok()?.split(',');
        numbers.map(|number| number.trim().parse().ok()).collect()
    };
    memchr::memmem::find_iter(code, START).filter_map(|at| string(at + START.len())).collect()
}
