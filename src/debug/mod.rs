//! What the host's symbols and debug info add to the registrations: the name at each handle, and
//! the sizes of the classes that kernels take by value.

mod companion;
mod dwarf;
mod dwarf_search;
mod pdb;

use std::borrow::Cow;

use anyhow::Result;
use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use rayon::prelude::*;

use crate::gap::{Gap, GapKind};
use crate::host::Image;
use crate::inflate::Inflater;
use crate::input::Origin;
use crate::model::{Binary, HostParameter, HostParameters, HostSymbols, Module, Registration};
use crate::name::{self, Parameters};
use crate::settings::{Detail, Settings};
use crate::text;

/// The debug files that are among the inputs.
#[derive(Default)]
pub struct Shelf;

/// A type to look up.
struct Request {
    /// As in `Registration::unit`.
    unit: u64,
    /// As `name::type_key` writes it.
    key: String,
}

impl Request {
    /// Another unit's type of this name is another type.
    fn is_private(&self) -> bool {
        self.key.contains(name::ANONYMOUS)
    }
}

/// The sizes that the definitions of one name have.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Sizes {
    #[default]
    None,
    One(u64),
    Ambiguous,
}

impl Sizes {
    fn merge(&mut self, other: Self) {
        *self = match (*self, other) {
            (Self::None, sizes) | (sizes, Self::None) => sizes,
            (one, other) if one == other => one,
            _ => Self::Ambiguous,
        };
    }
}

/// A type's last identifier before any template arguments. Comparing these spares building and
/// parsing the qualified names of all the types that nobody asked for.
fn leading_name(name: &[u8]) -> &[u8] {
    let head = &name[..memchr::memchr(b'<', name).unwrap_or(name.len())];
    &head[memchr::memrchr(b':', head).map_or(0, |colon| colon + 1)..]
}

pub fn annotate<'a>(
    image: &Image<'a>,
    origin: &Origin,
    settings: &Settings,
    _shelf: &Shelf,
    binary: &mut Binary<'a>,
) {
    let detail = settings.detail;
    if detail > Detail::Names {
        let companion = companion::find(image, origin, settings, &mut binary.notes);
        if let Err(error) = read(image, companion.as_ref(), settings, detail, &mut binary.modules) {
            let source = companion.as_ref().map_or("its debug info", |file| &file.path);
            binary.gaps.push(Gap::new(GapKind::DebugInfo, format!("{source} cannot be read: {error:#}")));
        }
    }
}

fn read<'a>(
    image: &Image<'a>,
    companion: Option<&companion::Companion>,
    settings: &Settings,
    detail: Detail,
    modules: &mut [Module<'a>],
) -> Result<()> {
    let registrations = modules.iter().flat_map(|module| &module.registrations);
    let handles: HashSet<u64> = registrations.clone().map(|registration| registration.handle).collect();
    let units: HashSet<u64> = registrations.map(|registration| registration.unit).collect();
    let is_handle = |address| handles.contains(&address);
    let mut found = Vec::new();
    image.symbols(is_handle, |address, name| found.push((address, name.into())));
    let (mut separate, mut database) = (None, None);
    match companion {
        Some(file) if image.is_windows() => {
            database.insert(pdb::Database::open(&file.contents)?).symbols(image, is_handle, &mut found)?
        }
        Some(file) => {
            let debug = separate.insert(Image::open(&file.contents)?);
            debug.symbols(is_handle, |address, name| found.push((address, name.to_vec().into())));
        }
        None => {}
    }
    name_handles(found, modules);
    let with_dwarf = separate.as_ref().unwrap_or(image);
    let inflater = Inflater::new(&settings.limits);
    // Many files have debug info for a few host-only sources alone. Demangling every kernel to
    // look for its types there would cost more than the whole check.
    let has_lines =
        modules.iter().flat_map(|module| &module.device.objects).any(|object| object.has_line_table);
    let kernels =
        modules.iter_mut().flat_map(|module| &mut module.registrations).filter(|one| one.is_kernel());
    match &mut database {
        _ if detail < Detail::Everything => Ok(()),
        Some(database) => size_parameters(&mut Vec::from_iter(kernels), |requests| database.sizes(requests)),
        None if dwarf::is_present(with_dwarf)
            && (has_lines || dwarf::may_cover(with_dwarf, &units, &inflater)?) =>
        {
            size_parameters(&mut Vec::from_iter(kernels), |requests| {
                dwarf::sizes(with_dwarf, requests, &inflater)
            })
        }
        None => Ok(()),
    }
}

fn name_handles<'a>(mut found: Vec<(u64, Cow<'a, [u8]>)>, modules: &mut [Module<'a>]) {
    // Identical code folding can put thousands of names at one address.
    const MOST_ALIASES: usize = 16;
    found.sort_by_key(|(address, _)| *address);
    for registration in modules.iter_mut().flat_map(|module| &mut module.registrations) {
        let start = found.partition_point(|(address, _)| *address < registration.handle);
        let names = found[start..]
            .iter()
            .take_while(|(address, _)| *address == registration.handle)
            .take(MOST_ALIASES);
        let names = names.map(|(_, name)| name);
        registration.host_symbols = match names.clone().count() {
            0 | MOST_ALIASES => HostSymbols::Unknown,
            _ if names.clone().any(|name| **name == *registration.name) => HostSymbols::AsRegistered,
            _ => HostSymbols::Others(names.cloned().collect()),
        };
    }
}

/// Clang describes no launch stub, so a kernel's parameter types are taken from its name.
fn size_parameters(
    kernels: &mut [&mut Registration],
    look_up: impl FnOnce(&[Request]) -> Result<Vec<Sizes>>,
) -> Result<()> {
    let parsed: Vec<Option<Parameters>> =
        kernels.par_iter().map(|kernel| Parameters::of(&text::lossy(kernel.name))).collect();
    let mut types: IndexSet<(u64, &str), RandomState> = IndexSet::default();
    for (kernel, parameters) in kernels.iter().zip(&parsed) {
        types.extend(
            parameters
                .iter()
                .flat_map(|found| &found.by_value_classes)
                .map(|(_, text)| (kernel.unit, text.as_str())),
        );
    }
    // A lambda or a local class has no name that debug info would repeat.
    types.retain(|(_, text)| !text.contains('{') && !text.replace(name::ANONYMOUS, "").contains(")::"));
    let request = |index: usize| Request {
        unit: types[index].0,
        key: name::type_key(types[index].1).unwrap_or_default(),
    };
    let requests: Vec<Request> = (0..types.len()).into_par_iter().map(request).collect();
    let sizes = if requests.is_empty() { Vec::new() } else { look_up(&requests)? };
    for (kernel, parameters) in
        kernels.iter_mut().zip(&parsed).filter_map(|(kernel, parsed)| Some((kernel, parsed.as_ref()?)))
    {
        let sized = parameters.by_value_classes.iter().filter_map(|(index, text)| {
            match sizes[types.get_index_of(&(kernel.unit, text.as_str()))?] {
                Sizes::One(size) => Some(HostParameter { index: *index, type_name: text.clone(), size }),
                _ => None,
            }
        });
        let sized: Vec<HostParameter> = sized.collect();
        let complete = sized.len() == parameters.by_value_classes.len();
        kernel.host_parameters = Some(Box::new(HostParameters { count: parameters.count, complete, sized }));
    }
    Ok(())
}
