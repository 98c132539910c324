//! The `file://PATH#offset=…&size=…` URIs by which ROCm's tools name a code object.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::output::Terminal;
use crate::bytes;
use crate::input::Origin;
use crate::scan::{self, Scanned};
use crate::text::{self, counted};

pub struct Uri {
    pub path: PathBuf,
    pub offset: u64,
    /// `None` reaches to the end of the file.
    pub size: Option<u64>,
}

impl Uri {
    /// `None` if the text is no URI at all.
    pub fn parse(text: &str) -> Option<Result<Self>> {
        let rest = text.strip_prefix("file://")?;
        let (path, range) = rest.split_once(['#', '?']).unwrap_or((rest, ""));
        let number = |key: &str| {
            let value = range.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))?;
            let parsed = value
                .strip_prefix("0x")
                .map_or_else(|| value.parse(), |digits| u64::from_str_radix(digits, 16));
            Some(parsed.with_context(|| format!("{text}: its {key} is no number")))
        };
        let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned().into();
        let range =
            number("offset").unwrap_or(Ok(0)).and_then(|offset| Ok((offset, number("size").transpose()?)));
        Some(range.map(|(offset, size)| Self { path, offset, size }))
    }
}

/// A line for each code object that lies in the file as it is, and the number of those that do not.
pub fn lines(scanned: &Scanned) -> (Vec<String>, usize) {
    let path = scanned.origin.on_disk.as_ref().and_then(|path| std::path::absolute(path).ok());
    let path = path.map(|path| text::percent_encoded(&path.to_string_lossy()));
    let mut lines = Vec::new();
    for (index, _) in scanned
        .binary
        .modules
        .iter()
        .enumerate()
        .filter(|(_, module)| module.device.container.compressed_version.is_none())
    {
        // `list` and `check` tell of a module that cannot be opened.
        let _ = scanned.code(
            index,
            |_, entry| entry.block.packing.is_none(),
            |_, entry, code| {
                if let Some((path, offset)) = path.as_ref().zip(bytes::offset_in(scanned.file, code)) {
                    let id = if entry.id.is_empty() {
                        entry.target.as_str().into()
                    } else {
                        text::lossy(entry.id)
                    };
                    lines.push(format!(
                        "{:<8}{:<67} file://{path}#offset={offset}&size={}",
                        index + 1,
                        id.trim_end_matches('\0'),
                        code.len()
                    ));
                }
                Ok(())
            },
        );
    }
    let objects: usize = scanned.binary.modules.iter().map(|module| module.device.objects.len()).sum();
    let without = objects.saturating_sub(lines.len());
    (lines, without)
}

pub fn print(terminal: &Terminal, scan: scan::Scan<(Vec<String>, usize)>) -> Result<u8> {
    let (mut page, mut aside) = (terminal.page(), terminal.error_page());
    for (Origin { path, .. }, (lines, without)) in &scan.results {
        lines.iter().for_each(|line| page.line(line));
        if *without > 0 {
            aside.line(&format!(
                "note: {path}: {} compressed or packaged, without a URI; `fatlint extract` gets them",
                counted(*without, "code object")
            ));
        }
    }
    terminal.print(&page)?;
    terminal.print_aside(&aside);
    Ok(terminal.report_gaps(&scan.failure_texts()))
}
