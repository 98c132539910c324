//! What the host's symbols and debug info add to the registrations: the name and size at each
//! handle, and the sizes of the classes that kernels take by value.

mod companion;
mod dwarf;
mod inputs;
mod parameters;
mod pdb;
mod symbols;

use anyhow::Result;
use foldhash::HashSet;

use crate::gap::{Gap, GapKind};
use crate::host::Image;
use crate::inflate::Inflater;
use crate::input::Origin;
use crate::model::{Binary, Module};
use crate::settings::{Detail, Settings};
use companion::{Companion, Finder};
pub use inputs::{DebugInput, DebugInputs, Involvement, involvement};
use symbols::Handles;

pub fn annotate<'a>(
    image: &Image<'a>,
    origin: &Origin,
    settings: &Settings,
    inputs: &DebugInputs,
    binary: &mut Binary<'a>,
) {
    if settings.detail == Detail::Names {
        return;
    }
    let finder = Finder::new(origin, settings, inputs);
    let companion = finder.debug_file(image, &mut binary.notes);
    let (modules, notes) = (&mut binary.modules, &mut binary.notes);
    if let Err(error) = read(image, companion.as_ref(), &finder, modules, notes) {
        let source = companion.as_ref().map_or("its debug info", |file| &file.path);
        binary.gaps.push(Gap::new(GapKind::DebugInfo, format!("{source} cannot be read: {error:#}")));
    }
}

fn read<'a>(
    image: &Image<'a>,
    companion: Option<&Companion>,
    finder: &Finder,
    modules: &mut [Module<'a>],
    notes: &mut Vec<String>,
) -> Result<()> {
    let handles = Handles::of(modules);
    let mut found = symbols::at_handles(image, &handles);
    let (mut separate, mut database) = (None, None);
    match companion {
        Some(file) if image.is_windows() => {
            database.insert(pdb::Database::open(&file.contents)?).symbols(image, &handles, &mut found)?;
        }
        Some(file) => {
            let debug_file = separate.insert(Image::open(&file.contents)?);
            let more = symbols::at_handles(debug_file, &handles);
            found.extend(more.into_iter().map(symbols::HostSymbol::into_owned));
        }
        None => {}
    }
    let fullest = separate.as_ref().unwrap_or(image);
    symbols::attach(found, fullest, modules);
    if finder.settings.detail < Detail::Everything {
        return Ok(());
    }
    match &mut database {
        Some(database) => parameters::add_sizes(modules, |requests| database.sizes(requests)),
        None if dwarf::is_present(fullest) => read_dwarf(fullest, companion, finder, modules, notes),
        None => Ok(()),
    }
}

fn read_dwarf(
    image: &Image,
    companion: Option<&Companion>,
    finder: &Finder,
    modules: &mut [Module],
    notes: &mut Vec<String>,
) -> Result<()> {
    let kernels = modules.iter().flat_map(|module| &module.registrations).filter(|one| one.is_kernel());
    let registrars: HashSet<u64> = kernels.map(|kernel| kernel.unit).collect();
    if registrars.is_empty() {
        return Ok(());
    }
    let has_lines =
        modules.iter().flat_map(|module| &module.device.objects).any(|object| object.has_line_table);
    let inflater = Inflater::new(&finder.settings.limits);
    dwarf::with_units(image, companion, finder, &inflater, notes, |units| {
        if units.all.iter().all(|unit| unit.is_c) {
            return Ok(());
        }
        let sources = dwarf::Sources::of(image, &registrars);
        // Many files have debug info for a few host-only sources alone. Demangling every kernel to
        // look for its types there would cost more than the whole check.
        if !has_lines && !sources.may_be_among(units) {
            return Ok(());
        }
        parameters::add_sizes(modules, |requests| dwarf::sizes(units, &sources.owners(units), requests))
    })
}
