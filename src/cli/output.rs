//! Standard output, and files that appear whole or not at all.

use std::fs;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use anstream::AutoStream;
use anyhow::{Context, Result};
use clap::ColorChoice;
use serde::Serialize;

use super::TROUBLE;
use super::arguments::{Common, Format};
use crate::inventory::Unchecked;
use crate::report::json;
use crate::report::style::Page;
use crate::report::text::{self, Verbosity};

pub struct Terminal {
    pub verbosity: Verbosity,
    color: ColorChoice,
}

impl Terminal {
    pub fn new(common: &Common) -> Self {
        let verbosity = if common.quiet {
            Verbosity::Quiet
        } else if common.verbose {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        };
        Self { verbosity, color: common.color }
    }

    pub fn is_verbose(&self) -> bool {
        self.verbosity == Verbosity::Verbose
    }

    fn page_for(&self, automatic: anstream::ColorChoice) -> Page {
        Page::new(match self.color {
            ColorChoice::Auto => automatic != anstream::ColorChoice::Never,
            chosen => chosen == ColorChoice::Always,
        })
    }

    pub fn page(&self) -> Page {
        self.page_for(AutoStream::choice(&io::stdout()))
    }

    pub fn error_page(&self) -> Page {
        self.page_for(AutoStream::choice(&io::stderr()))
    }

    /// A reader that has seen enough and closed the pipe is no error.
    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, AutoStream::always(io::stdout().lock()));
        match write(&mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome.context("cannot write to standard output"),
        }
    }

    pub fn print(&self, page: &Page) -> Result<()> {
        self.write(|out| out.write_all(page.text.as_bytes()))
    }

    /// Prints a command's result as JSON, or as the text that `in_words` writes.
    pub fn print_result(
        &self,
        format: Format,
        result: &impl Serialize,
        in_words: impl FnOnce(&mut Page),
    ) -> Result<()> {
        match format {
            Format::Json => self.write(|out| json::write(out, result)),
            Format::Text => {
                let mut page = self.page();
                in_words(&mut page);
                self.print(&page)
            }
        }
    }

    /// For remarks that must stay out of what another program reads.
    pub fn print_aside(&self, page: &Page) {
        let _ = AutoStream::always(io::stderr()).write_all(page.text.as_bytes());
    }

    /// Tells what could not be read, and gives the exit code for that.
    pub fn report_unchecked(&self, unchecked: &[Unchecked]) -> u8 {
        let mut page = self.error_page();
        text::unchecked(&mut page, unchecked.iter().map(|file| (&*file.path, &*file.gaps)), self.verbosity);
        self.print_aside(&page);
        if unchecked.is_empty() { 0 } else { TROUBLE }
    }
}

/// Writes beside `path` and renames, so that a full disk leaves the old file or none.
pub fn write_whole(
    path: &Path,
    overwrite: bool,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Asked first, because tempfile's own message would name its temporary file.
    fs::metadata(folder)?;
    let file = builder.prefix(".fatlint").tempfile_in(folder)?;
    let mut out = BufWriter::new(file.as_file());
    write(&mut out)?;
    out.into_inner()?;
    let persisted = if overwrite { file.persist(path) } else { file.persist_noclobber(path) };
    persisted.map(drop).map_err(|error| error.error)
}
