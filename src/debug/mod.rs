//! What the host's symbols and debug info add to the registrations: the name at each handle, and
//! the sizes of the classes that kernels take by value.

mod companion;
mod dwarf;
mod pdb;

use std::borrow::Cow;

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use rayon::prelude::*;

use crate::host::Image;
use crate::inflate::Inflater;
use crate::input::Origin;
use crate::model::{HostParameter, HostParameters, HostSymbols, Registration};
use crate::name::Entity;
use crate::options::Options;
use crate::register::HostModule;
use crate::scan::Detail;
use crate::text;

#[derive(Default)]
pub struct Remarks {
    pub notes: Vec<String>,
    pub unchecked: Vec<String>,
}

/// A type to look up.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Request {
    /// The constructor of the module that asks, which tells its compilation unit.
    initializer: u64,
    /// As `name::type_key` writes it.
    key: String,
}

impl Request {
    /// Another unit's type of this name is another type.
    fn is_private(&self) -> bool {
        self.key.contains("(anonymous namespace)")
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
    options: &Options,
    detail: Detail,
    modules: &mut [HostModule<'a>],
) -> Remarks {
    let mut remarks = Remarks::default();
    let mut registrations: Vec<&mut Registration> =
        modules.iter_mut().flat_map(|module| &mut module.registrations).collect();
    if detail > Detail::Names && !registrations.is_empty() {
        let companion = companion::find(image, origin, options, &mut remarks.notes);
        if let Err(error) = read(image, companion.as_ref(), options, detail, &mut registrations) {
            remarks.unchecked.push(format!("{error:#}"));
        }
    }
    remarks
}

fn read<'a>(
    image: &Image<'a>,
    companion: Option<&companion::Companion>,
    options: &Options,
    detail: Detail,
    registrations: &mut [&mut Registration<'a>],
) -> Result<()> {
    let handles: HashSet<u64> = registrations.iter().map(|registration| registration.handle).collect();
    let is_handle = |address| handles.contains(&address);
    let mut found = Vec::new();
    image.symbols(is_handle, |address, name| found.push((address, name.into())));
    let failed = || {
        companion.map_or_else(
            || "its debug info cannot be read".into(),
            |file| format!("{} cannot be read", file.path),
        )
    };
    let (mut separate, mut program_database) = (None, None);
    match companion {
        Some(file) if image.is_windows() => {
            let database = program_database.insert(pdb::Database::open(&file.contents).with_context(failed)?);
            database.symbols(image, is_handle, &mut found).with_context(failed)?;
        }
        Some(file) => {
            let debug = separate.insert(Image::open(&file.contents).with_context(failed)?);
            debug.symbols(is_handle, |address, name| found.push((address, name.to_vec().into())));
        }
        None => {}
    }
    name_handles(found, registrations);
    let with_dwarf = separate.as_ref().unwrap_or(image);
    if detail < Detail::HostTypes || (program_database.is_none() && !dwarf::is_present(with_dwarf)) {
        return Ok(());
    }
    size_parameters(registrations, |requests| match &mut program_database {
        Some(database) => database.sizes(requests),
        None => dwarf::sizes(with_dwarf, requests, &Inflater::new(&options.limits)),
    })
    .with_context(failed)
}

fn name_handles<'a>(mut found: Vec<(u64, Cow<'a, [u8]>)>, registrations: &mut [&mut Registration<'a>]) {
    // Identical code folding can put thousands of names at one address.
    const MOST_ALIASES: usize = 16;
    found.sort_by_key(|(address, _)| *address);
    for registration in registrations {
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
    registrations: &mut [&mut Registration],
    look_up: impl FnOnce(&[Request]) -> Result<Vec<Sizes>>,
) -> Result<()> {
    type Classes = Vec<(usize, String, Option<String>)>;
    let parse = |registration: &&mut Registration| -> Option<(usize, Classes)> {
        let entity = Entity::parse(&text::lossy(registration.is_kernel().then_some(registration.name)?))?;
        let count = entity.parameters.as_ref().filter(|_| !entity.doubtful_parameters)?.len();
        Some((count, entity.by_value_classes().map(|(index, text, key)| (index, text.into(), key)).collect()))
    };
    let parsed: Vec<Option<(usize, Classes)>> = registrations.par_iter().map(parse).collect();
    let mut requests: IndexSet<Request> = IndexSet::new();
    for (registration, parsed) in registrations.iter().zip(&parsed) {
        let keys = parsed.iter().flat_map(|(_, classes)| classes).filter_map(|(.., key)| key.clone());
        requests.extend(keys.map(|key| Request { initializer: registration.initializer, key }));
    }
    let requests: Vec<Request> = requests.into_iter().collect();
    let sizes = if requests.is_empty() { Vec::new() } else { look_up(&requests)? };
    let sizes: HashMap<Request, Sizes> = requests.into_iter().zip(sizes).collect();
    for (registration, (count, classes)) in
        registrations.iter_mut().zip(parsed).filter_map(|(one, parsed)| Some((one, parsed?)))
    {
        let wanted = classes.len();
        let sized = classes.into_iter().filter_map(|(index, type_name, key)| {
            match sizes.get(&Request { initializer: registration.initializer, key: key? })? {
                Sizes::One(size) => Some(HostParameter { index, type_name, size: *size }),
                _ => None,
            }
        });
        let sized: Vec<HostParameter> = sized.collect();
        registration.host_parameters =
            Some(Box::new(HostParameters { count, complete: sized.len() == wanted, sized }));
    }
    Ok(())
}
