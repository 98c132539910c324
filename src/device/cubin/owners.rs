//! Divides a cubin's attributes among its functions, without the section headers that would say how.
//!
//! Each function's list has the API version once, and what is read of it lies all on one side of
//! that. So the versions cut the attributes into stretches, and a kernel's is one with exits.
//!
//! ```text
//! ptxas     version, parameters, exits, bank       lists in the order of the functions' code
//! nvlink    bank, exits, parameters, version       lists in any order
//!     or    exits, parameters, version, bank
//! ```
//!
//! The bank of parameters is named after its kernel. Wherever it lies in a list, the third bank
//! goes with the third exits.

use std::ops::Range;

use foldhash::HashMap;
use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use object::read::elf::Sym;

use super::attributes::{API_VERSION, Attribute, EXIT_OFFSETS, EXTERNAL_FUNCTIONS, PARAMETER_BANK};
use super::{Tables, is_kernel};

const BANK_PREFIX: &[u8] = b".nv.constant0.";

/// Each list with the section of its function's code, after the list about all functions.
type Owned<'a> = Vec<(u32, &'a [u8])>;

/// `None` unless every check holds.
pub fn of_attributes<'a>(tables: &Tables, all: &'a [u8]) -> Option<Owned<'a>> {
    let stretches = stretches(tables, all)?;
    let is_function = |symbol: &&Sym64<LE>| {
        symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LE) && symbol.st_value(LE) == 0
    };
    let mut functions: Vec<&Sym64<LE>> = tables.symbols.iter().filter(is_function).collect();
    if functions.len() + 1 != stretches.len() {
        return None;
    }
    functions.sort_unstable_by_key(|function| section_of(function));
    by_order(tables, all, &stretches, &functions).or_else(|| by_bank(tables, all, &stretches, &functions))
}

/// The attributes from one version up to the next, or those before the first.
#[derive(Default)]
struct Stretch<'a> {
    range: Range<usize>,
    /// Where it starts without the version, and the external functions that nvlink may add to that.
    after_version: usize,
    bank: Option<&'a Sym64<LE>>,
    last_exit: Option<u32>,
}

impl Stretch<'_> {
    fn exits_within(&self, function: &Sym64<LE>) -> bool {
        self.last_exit.is_some_and(|exit| u64::from(exit) < function.st_size(LE))
    }
}

fn stretches<'a>(tables: &Tables<'a>, all: &[u8]) -> Option<Vec<Stretch<'a>>> {
    let (mut stretches, mut current, mut rest) = (Vec::new(), Stretch::default(), all);
    while !rest.is_empty() {
        let start = current.range.end;
        let attribute = Attribute::take(&mut rest)?;
        let end = all.len() - rest.len();
        match attribute.kind {
            API_VERSION => {
                let next = Stretch { range: start..end, after_version: end, ..Stretch::default() };
                stretches.push(std::mem::replace(&mut current, next));
            }
            EXTERNAL_FUNCTIONS if current.after_version == start => current.after_version = end,
            PARAMETER_BANK if attribute.word(1).is_some() => {
                let earlier = current.bank.replace(tables.symbols.get(attribute.symbol()?.0)?);
                if earlier.is_some() {
                    return None;
                }
            }
            EXIT_OFFSETS => current.last_exit = attribute.words().max(),
            _ => {}
        }
        current.range.end = end;
    }
    stretches.push(current);
    Some(stretches)
}

fn section_of(symbol: &Sym64<LE>) -> u32 {
    symbol.st_shndx(LE).0.into()
}

fn by_order<'a>(
    tables: &Tables,
    all: &'a [u8],
    stretches: &[Stretch],
    functions: &[&Sym64<LE>],
) -> Option<Owned<'a>> {
    let (general, lists) = stretches.split_first().filter(|(general, _)| general.last_exit.is_none())?;
    let mut owned = vec![(0, &all[general.range.clone()])];
    let mut latest_bank = 0;
    for (function, list) in functions.iter().zip(lists) {
        let fits = if is_kernel(function) { list.exits_within(function) } else { list.last_exit.is_none() };
        if !fits {
            return None;
        }
        if let Some(bank) = list.bank {
            let is_in_order = std::mem::replace(&mut latest_bank, section_of(bank)) < section_of(bank);
            let belongs = match tables.name(bank).ok()? {
                // The latest toolkits leave section symbols without names.
                b"" => is_in_order,
                name => name.strip_prefix(BANK_PREFIX)? == tables.name(function).ok()?,
            };
            if !belongs {
                return None;
            }
        }
        owned.push((section_of(function), &all[list.range.clone()]));
    }
    Some(owned)
}

/// Nothing marks where the attributes about all functions end, so the first stretch serves as those
/// and as a function's. No kind is read from both.
fn by_bank<'a>(
    tables: &Tables,
    all: &'a [u8],
    stretches: &[Stretch],
    functions: &[&Sym64<LE>],
) -> Option<Owned<'a>> {
    let kernels = functions.iter().filter(|function| is_kernel(function));
    let named = kernels.map(|kernel| Some((tables.name(kernel).ok()?, *kernel)));
    let mut unowned: HashMap<&[u8], &Sym64<LE>> = named.collect::<Option<_>>()?;
    let mut banks = stretches.iter().filter_map(|stretch| stretch.bank);
    let mut owned = vec![(0, &all[stretches.first()?.range.clone()])];
    for (list, next) in stretches.iter().zip(&stretches[1..]).filter(|(list, _)| list.last_exit.is_some()) {
        let name = tables.name(banks.next()?).ok()?.strip_prefix(BANK_PREFIX)?;
        let kernel = unowned.remove(name).filter(|kernel| list.exits_within(kernel))?;
        owned.push((section_of(kernel), &all[list.after_version..next.after_version]));
    }
    (unowned.is_empty() && banks.next().is_none()).then_some(owned)
}
