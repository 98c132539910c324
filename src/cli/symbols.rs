//! `fatlint list --symbols`: every name against every target.

use rayon::prelude::*;
use serde::Serialize;

use crate::gpu::Target;
use crate::model::{Binary, CodeFormat, Kind, Module, NameId, Registration};
use crate::report::style::{ACCENT, NAME_WIDTH, PLAIN, Page, WARNING};
use crate::{name, text};

#[derive(Serialize)]
pub struct Listed {
    module: usize,
    kind: Kind,
    name: String,
    demangled: String,
    registered: bool,
    host_symbol: Option<String>,
    host_size: Option<u64>,
    targets: Vec<OnTarget>,
    missing_on: Vec<Target>,
}

#[derive(Serialize, Clone)]
struct OnTarget {
    target: Target,
    /// Of a kernel's code or a variable's data.
    size: Option<u64>,
    registers: Option<u16>,
    scratch: Option<u32>,
}

pub fn list(binary: &Binary, filter: &str) -> Vec<Listed> {
    let filter = filter.trim().to_lowercase();
    binary
        .modules
        .par_iter()
        .enumerate()
        .flat_map(|(index, module)| of_module(index, module, &filter))
        .collect()
}

fn of_module(index: usize, module: &Module, filter: &str) -> Vec<Listed> {
    let device = &module.device;
    let mut defined: Vec<(Kind, Vec<OnTarget>)> = vec![(Kind::Kernel, Vec::new()); device.names.count()];
    for object in &device.objects {
        let on = |size| OnTarget { target: object.target.clone(), size, registers: None, scratch: None };
        for kernel in object.kernels.iter().filter(|kernel| !kernel.local) {
            let compiled =
                matches!(object.format, Some(CodeFormat::Amdgpu { .. } | CodeFormat::Cubin { .. }));
            let resources = OnTarget {
                registers: compiled.then_some(kernel.registers),
                scratch: compiled.then_some(kernel.scratch),
                ..on(compiled.then_some(kernel.code_size.into()))
            };
            defined[kernel.name as usize].1.push(resources);
        }
        for variable in object.variables.iter().filter(|variable| device.is_users(variable)) {
            let (kind, targets) = &mut defined[variable.name as usize];
            *kind = Kind::Variable;
            targets.push(on(variable.size));
        }
    }
    let mut rows = Vec::new();
    let mut seen = foldhash::HashSet::default();
    for registration in module.registrations.iter().filter(|registration| seen.insert(registration.name)) {
        let targets =
            device.names.find(registration.name).map(|id| std::mem::take(&mut defined[id as usize].1));
        rows.push((registration.kind, registration.name, Some(registration), targets.unwrap_or_default()));
    }
    let unregistered = (0..).zip(defined).filter(|(_, (_, targets)): &(NameId, _)| !targets.is_empty());
    rows.extend(unregistered.map(|(id, (kind, targets))| (kind, device.names.get(id), None, targets)));
    let all = device.targets();
    let listed = rows.into_par_iter().filter_map(|(kind, name, registration, mut targets)| {
        let name = text::lossy(name).into_owned();
        let demangled = name::demangle(&name).unwrap_or_else(|| name.clone());
        if !filter.is_empty() && ![&name, &demangled].iter().any(|text| text.to_lowercase().contains(filter))
        {
            return None;
        }
        targets.sort_by(|one, other| one.target.cmp(&other.target));
        let missing_on = all
            .iter()
            .filter(|target| targets.binary_search_by(|on| on.target.cmp(target)).is_err())
            .cloned()
            .collect();
        let host_symbol =
            registration.and_then(Registration::host_symbol).map(|symbol| text::lossy(symbol).into());
        let host_size = registration.and_then(|registration| registration.size);
        Some(Listed {
            module: index,
            kind,
            name,
            demangled,
            registered: registration.is_some(),
            host_symbol,
            host_size,
            targets,
            missing_on,
        })
    });
    listed.collect()
}

pub fn write(page: &mut Page, symbols: &[Listed], verbose: bool) {
    let batches: Vec<String> = (symbols.par_chunks(256))
        .map(|batch| {
            let mut part = page.fresh();
            batch.iter().for_each(|symbol| write_one(&mut part, symbol, verbose));
            part.text
        })
        .collect();
    page.text.extend(batches);
}

fn write_one(page: &mut Page, symbol: &Listed, verbose: bool) {
    let short = |text: &str| if verbose { text.into() } else { name::shorten(text, NAME_WIDTH) };
    let kind = format!("{:?}", symbol.kind).to_lowercase();
    let host = match symbol.host_size {
        _ if !symbol.registered => ", not registered".into(),
        Some(size) => format!(", {size} B on the host"),
        None => String::new(),
    };
    page.line("");
    let title = short(symbol.demangled.trim_start_matches("void "));
    page.styled(&[
        (ACCENT, &format!("  {kind} ")),
        (PLAIN, &title),
        (ACCENT, &format!("  (module {}{host})", symbol.module)),
    ]);
    if symbol.name != symbol.demangled {
        page.line(&format!("    name: {}", short(&symbol.name)));
    }
    if let Some(own) = &symbol.host_symbol {
        page.line(&format!(
            "    host symbol: {}",
            if *own == symbol.name { "the same".into() } else { short(own) }
        ));
    }
    let width = symbol.targets.iter().map(|on| on.target.as_str().len()).max().unwrap_or(0).min(40);
    for OnTarget { target, size, registers, scratch } in &symbol.targets {
        page.line(&match (size, registers.zip(*scratch)) {
            (Some(size), Some((registers, scratch))) => {
                format!("    {target:width$}  {size:>7} B  {registers:>3} registers  {scratch} B scratch")
            }
            (Some(size), None) => format!("    {target:width$}  {size:>7} B"),
            (None, _) => format!("    {target}"),
        });
    }
    if !symbol.missing_on.is_empty() {
        page.styled(&[(WARNING, "    missing on: "), (PLAIN, &text::all_listed(&symbol.missing_on))]);
    }
}
