//! `fatlint list --symbols`: every name against every target.

use rayon::prelude::*;

use crate::gpu;
use crate::list::{ListedSymbol, SymbolOnTarget};
use crate::name;
use crate::report::style::{ACCENT, NAME_WIDTH, PLAIN, Page, WARNING};

const SYMBOLS_PER_TASK: usize = 256;
const WIDEST_TARGET: usize = 40;

pub fn write(page: &mut Page, symbols: &[ListedSymbol], verbose: bool) {
    let batches: Vec<String> = symbols
        .par_chunks(SYMBOLS_PER_TASK)
        .map(|batch| {
            let mut part = page.fresh();
            batch.iter().for_each(|symbol| write_one(&mut part, symbol, verbose));
            part.text
        })
        .collect();
    page.text.extend(batches);
}

fn write_one(page: &mut Page, symbol: &ListedSymbol, verbose: bool) {
    let short = |text: &str| if verbose { text.into() } else { name::shorten(text, NAME_WIDTH) };
    let kind = symbol.kind;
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
    let width =
        symbol.targets.iter().map(|on| on.target.as_str().len()).max().unwrap_or(0).min(WIDEST_TARGET);
    for SymbolOnTarget { target, size, registers, scratch } in &symbol.targets {
        page.line(&match (size, registers.zip(*scratch)) {
            (Some(size), Some((registers, scratch))) => {
                format!("    {target:width$}  {size:>7} B  {registers:>3} registers  {scratch} B scratch")
            }
            (Some(size), None) => format!("    {target:width$}  {size:>7} B"),
            (None, _) => format!("    {target}"),
        });
    }
    if !symbol.missing_on.is_empty() {
        page.styled(&[(WARNING, "    missing on: "), (PLAIN, &gpu::all_listed(&symbol.missing_on))]);
    }
}
