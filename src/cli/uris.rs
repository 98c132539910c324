//! The `file://PATH#offset=…&size=…` URIs by which ROCm's tools name a code object.

use std::path::PathBuf;

use anyhow::{Context, Result};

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
