//! The pipeline's stages one by one, for benchmarks and fuzzing. Not part of the public API.

use crate::host::Image;
use crate::options::Options;
use crate::scan::{self, Input};
use crate::settings::Detail;
use crate::{register, rules};

/// Lays out the host file, and gives the number of its initializers.
pub fn load_host(bytes: &[u8]) -> Option<usize> {
    loaded(bytes).map(|image| image.initializers.len())
}

/// Also traces them, and gives the number of registrations.
pub fn recover(bytes: &[u8]) -> Option<usize> {
    let image = loaded(bytes)?;
    Some(
        register::recover(&image, &register::Wrappers::find(&image))
            .modules
            .iter()
            .map(|module| module.registrations.len())
            .sum(),
    )
}

/// Also reads the device code, and gives the number of modules.
pub fn read(bytes: &[u8]) -> usize {
    let scan =
        scan::scan(Input::Bytes { name: "", bytes }, &Options::default().settings(Detail::Names), |one| {
            one.binary.modules.len()
        });
    scan.results.iter().map(|(_, modules)| modules).sum()
}

/// Reads a binary once, and hands `measure` a function that applies the rules to it.
pub fn with_rules(bytes: &[u8], measure: impl FnOnce(&dyn Fn() -> usize)) {
    let options = Options::default();
    scan::with_binary(bytes, &options.settings(Detail::Everything), |binary| {
        measure(&|| rules::apply(binary, &options.platform()).observations.len())
    });
}

/// Reads a log as `fatlint why` does, and counts the names in it that fit `name`.
pub fn read_log(log: &str, name: &str) -> usize {
    crate::why::Clues::parse(log).names.iter().filter_map(|pattern| pattern.likeness(name)).count()
}

fn loaded(bytes: &[u8]) -> Option<Image<'_>> {
    let mut image = Image::open(bytes).ok()?;
    image.load().ok().map(|()| image)
}

/// The text report.
#[cfg(feature = "cli")]
pub fn render(report: &crate::Report) -> String {
    let mut page = crate::report::style::Page::default();
    crate::report::text::write(&mut page, report, crate::report::text::Verbosity::Normal);
    page.text
}
