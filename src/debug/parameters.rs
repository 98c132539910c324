//! Which types to ask the debug info for. Clang describes no launch stub, so a kernel's parameter
//! types are taken from its name.

use anyhow::Result;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use rayon::prelude::*;

use crate::model::{HostParameter, HostParameters, Module, Registration};
use crate::name::{self, Closure, Parameters};
use crate::text;

/// A type to look up.
pub struct Request {
    /// As in `Registration::unit`.
    pub unit: u64,
    pub sought: Sought,
}

pub enum Sought {
    /// As `name::type_key` writes it.
    Named(String),
    Closure {
        /// As the demangler prints it.
        text: String,
        /// No kernel of the unit mentions another closure of the same function.
        is_alone: bool,
    },
}

impl Sought {
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Named(key) => Some(key),
            Self::Closure { .. } => None,
        }
    }
}

/// The sizes that the definitions of one name have.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Sizes {
    #[default]
    None,
    One(u64),
    /// The type is either one of this size, or has such a one as a member.
    AtLeast(u64),
    Ambiguous,
}

impl Sizes {
    pub fn merged(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, sizes) | (sizes, Self::None) => sizes,
            (one, other) if one == other => one,
            _ => Self::Ambiguous,
        }
    }
}

/// Whether another unit's type of this name is certainly another type.
pub fn is_private(key: &str) -> bool {
    key.contains(name::ANONYMOUS)
}

/// A type's last identifier before any template arguments. Comparing these spares building and
/// parsing the qualified names of all the types that nobody asked for.
pub fn leading_name(name: &[u8]) -> &[u8] {
    let head = &name[..memchr::memchr(b'<', name).unwrap_or(name.len())];
    &head[memchr::memrchr(b':', head).map_or(0, |colon| colon + 1)..]
}

/// `look_up` answers each request, in order.
pub fn add_sizes(
    modules: &mut [Module],
    look_up: impl FnOnce(&[Request]) -> Result<Vec<Sizes>>,
) -> Result<()> {
    let registrations = modules.iter_mut().flat_map(|module| &mut module.registrations);
    let kernels: Vec<&mut Registration> = registrations.filter(|one| one.is_kernel()).collect();
    let parse = |kernel: &&mut Registration| Some((kernel.unit, Parameters::of(&text::lossy(kernel.name))?));
    let parsed: Vec<Option<(u64, Parameters)>> = kernels.par_iter().map(parse).collect();
    let mut types: IndexSet<(u64, &str), RandomState> = IndexSet::default();
    for (unit, parameters) in parsed.iter().flatten() {
        types.extend(parameters.by_value_classes.iter().map(|(_, text)| (*unit, text.as_str())));
    }
    let closures = closures_by_function(&types);
    types.retain(|(_, text)| has_a_name(text) || Closure::of(text).is_some());
    let request = |index: usize| {
        let (unit, text) = types[index];
        let sought = match Closure::of(text) {
            Some(closure) => {
                let is_alone = closure.is_first && closures[&(unit, closure.function)].len() == 1;
                Sought::Closure { text: text.into(), is_alone }
            }
            None => Sought::Named(name::type_key(text).unwrap_or_default()),
        };
        Request { unit, sought }
    };
    let requests: Vec<Request> = (0..types.len()).into_par_iter().map(request).collect();
    let sizes = if requests.is_empty() { Vec::new() } else { look_up(&requests)? };
    for (kernel, parsed) in kernels.into_iter().zip(&parsed) {
        let Some((unit, parameters)) = parsed else { continue };
        let sizes_of = |text: &str| types.get_index_of(&(*unit, text)).map_or(Sizes::None, |at| sizes[at]);
        kernel.host_parameters = Some(Box::new(host_parameters(parameters, sizes_of)));
    }
    Ok(())
}

/// A local class, or a template of one, has no name that debug info would repeat.
fn has_a_name(text: &str) -> bool {
    !text.contains('{') && !text.replace(name::ANONYMOUS, "").contains(")::")
}

/// The closures that the types are or have as template arguments, by unit and function.
fn closures_by_function<'t>(
    types: &IndexSet<(u64, &'t str), RandomState>,
) -> HashMap<(u64, &'t str), HashSet<&'t str>> {
    let mut found: HashMap<_, HashSet<_>> = HashMap::default();
    for (unit, text) in types {
        for closure in Closure::all_within(text) {
            found.entry((*unit, closure.function)).or_default().insert(closure.text);
        }
    }
    found
}

fn host_parameters(parameters: &Parameters, sizes_of: impl Fn(&str) -> Sizes) -> HostParameters {
    let sized = parameters.by_value_classes.iter().filter_map(|(index, text)| {
        let (size, is_lower_bound) = match sizes_of(text) {
            Sizes::One(size) => (size, false),
            Sizes::AtLeast(size) => (size, true),
            Sizes::None | Sizes::Ambiguous => return None,
        };
        Some(HostParameter { index: *index, type_name: text.clone(), size, is_lower_bound })
    });
    let sized: Vec<HostParameter> = sized.collect();
    let exact = sized.iter().filter(|parameter| !parameter.is_lower_bound).count();
    HostParameters { count: parameters.count, complete: exact == parameters.by_value_classes.len(), sized }
}
