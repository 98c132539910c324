//! Standard input, and the pipes that a caller names.

use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// How reports show a path that the caller named.
pub fn shown(path: &Path) -> String {
    if is_standard_input(path) { "<stdin>".into() } else { path.to_string_lossy().into() }
}

/// Some shells join a pipeline with sockets.
#[cfg(unix)]
pub fn is_pipe(metadata: &Metadata) -> bool {
    use std::os::unix::fs::FileTypeExt;
    metadata.file_type().is_fifo() || metadata.file_type().is_socket()
}

#[cfg(not(unix))]
pub fn is_pipe(_: &Metadata) -> bool {
    false
}

/// Opens a pipe, a regular file or `-`, but nothing that would give bytes for ever.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if is_standard_input(path) {
        ensure!(!io::stdin().is_terminal(), "standard input is a terminal: pipe a file into it");
        return Ok(Box::new(io::stdin()));
    }
    let metadata = fs::metadata(path).context("cannot open it")?;
    ensure!(metadata.is_file() || is_pipe(&metadata), "it is not a regular file or a pipe");
    Ok(Box::new(File::open(path).context("cannot open it")?))
}
