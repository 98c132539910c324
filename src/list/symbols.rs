//! Every name against every target.

use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;

use crate::gpu::Target;
use crate::inventory::names::{self, Row};
use crate::model::{Binary, CodeFormat, Kind, MANAGED_DATA, Module, NameId, Registration};
use crate::{name, text};

/// A kernel or variable in a [`Listing`](crate::Listing).
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ListedSymbol {
    /// The module that registers or defines it.
    pub module: usize,
    /// `kernel`, `variable`, `managed`, `texture` or `surface`.
    pub kind: &'static str,
    /// As the device code spells it.
    pub name: String,
    /// The name itself if it cannot be demangled.
    pub demangled: String,
    /// Whether the host registers it.
    pub registered: bool,
    /// The host's own symbol at its handle.
    pub host_symbol: Option<String>,
    /// The size that the host registers for a variable.
    pub host_size: Option<u64>,
    /// The targets that have it.
    pub targets: Vec<SymbolOnTarget>,
    /// The module's other targets.
    pub missing_on: Vec<Target>,
}

/// What one target's code says of a name. What its format does not state is `None`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SymbolOnTarget {
    /// The target.
    pub target: Target,
    /// Of a kernel's code or a variable's data.
    pub size: Option<u64>,
    /// Vector registers.
    pub registers: Option<u16>,
    /// Bytes of scratch memory.
    pub scratch: Option<u32>,
}

pub fn list(binary: &Binary, filter: &str) -> Vec<ListedSymbol> {
    let filter = filter.trim().to_lowercase();
    binary
        .modules
        .par_iter()
        .enumerate()
        .flat_map(|(index, module)| of_module(index, module, &filter))
        .collect()
}

/// By the position of the code object and the name.
fn resources(module: &Module) -> HashMap<(usize, NameId), SymbolOnTarget> {
    let mut all = HashMap::default();
    for (index, object) in module.device.objects.iter().enumerate() {
        let on =
            |size| SymbolOnTarget { target: object.target.clone(), size, registers: None, scratch: None };
        let is_compiled = matches!(object.format, Some(CodeFormat::Amdgpu { .. } | CodeFormat::Cubin { .. }));
        for kernel in &object.kernels {
            let mut found = on(None);
            if is_compiled {
                (found.size, found.registers, found.scratch) =
                    (Some(kernel.code_size.into()), Some(kernel.registers), Some(kernel.scratch));
            }
            all.insert((index, kernel.name), found);
        }
        all.extend(object.variables.iter().map(|variable| ((index, variable.name), on(variable.size))));
    }
    all
}

fn of_module(index: usize, module: &Module, filter: &str) -> Vec<ListedSymbol> {
    let (device, resources) = (&module.device, resources(module));
    let listed = |row: Row| {
        let name = text::lossy(row.name).into_owned();
        let demangled = name::demangle(&name).unwrap_or_else(|| name.clone());
        if !filter.is_empty() && ![&name, &demangled].iter().any(|text| text.to_lowercase().contains(filter))
        {
            return None;
        }
        // The symbol with a managed variable's own name is only a pointer to its data.
        let data = (row.kind == Kind::Managed)
            .then(|| device.names.find(&[row.name, MANAGED_DATA].concat()))
            .flatten();
        let id = data.or(device.names.find(row.name));
        let mut targets: Vec<SymbolOnTarget> =
            row.holders.positions().filter_map(|object| resources.get(&(object, id?)).cloned()).collect();
        targets.sort_by(|one, other| one.target.cmp(&other.target));
        Some(ListedSymbol {
            module: index,
            kind: kind_name(row.kind),
            name,
            demangled,
            registered: row.registration.is_some(),
            host_symbol: row
                .registration
                .and_then(Registration::host_symbol)
                .map(|symbol| text::lossy(symbol).into()),
            host_size: row.registration.and_then(|registration| registration.size),
            targets,
            missing_on: row.missing_on(module),
        })
    };
    names::rows(module).into_par_iter().filter_map(listed).collect()
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Kernel => "kernel",
        Kind::Variable => "variable",
        Kind::Managed => "managed",
        Kind::Texture => "texture",
        Kind::Surface => "surface",
    }
}
