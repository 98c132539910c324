//! What can be told from a mangled name without demangling it, which costs a hundred times more.

use std::sync::LazyLock;

use regex::Regex;

use super::demangle::{self, Abi};

pub const STUB_PREFIX: &str = "__device_stub__";
/// nvcc's, in front of a template kernel's name.
pub const LAUNCHER_PREFIX: &str = "__wrapper__device_stub_";
/// In front of the MD5 that takes the place of a long Microsoft name.
pub const MD5_PREFIX: &str = "??@";
pub const ANONYMOUS: &str = "(anonymous namespace)";

/// The name without what compilers add around it: `.kd`, `.static.HASH`, `__intern__HASH`,
/// `.llvm.N`, and nvcc's `__nv_static_LENGTH_UNIT_` in front.
pub fn stem(name: &str) -> &str {
    let name = without_nvcc_unit(name).unwrap_or(name);
    // Legacy Rust names have dots inside them.
    if name.contains("17h") && Abi::of(name) == Abi::Rust {
        return name;
    }
    let end = [name.find('.'), name.find("__intern__"), name.find("__static__")];
    &name[..end.into_iter().flatten().filter(|end| *end > 0).min().unwrap_or(name.len())]
}

/// The identifier of the kernel that a launch stub stands for; any other as it is.
pub fn kernel_of(identifier: &str) -> &str {
    [STUB_PREFIX, LAUNCHER_PREFIX]
        .iter()
        .find_map(|prefix| identifier.strip_prefix(prefix))
        .unwrap_or(identifier)
}

fn without_nvcc_unit(name: &str) -> Option<&str> {
    let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse::<usize>().ok()?..)?.strip_prefix('_')
}

const REGION_PREFIX: &str = "__omp_offloading_";

/// `FUNCTION_lLINE` from OpenMP's `__omp_offloading_DEVICE_INODE_FUNCTION_lLINE`.
pub fn region_place(stem: &str) -> Option<&str> {
    let mut fields = stem.strip_prefix(REGION_PREFIX)?.splitn(3, '_');
    let has_numbers = fields.by_ref().take(2).all(|number| u64::from_str_radix(number, 16).is_ok());
    fields.next().filter(|_| has_numbers)
}

/// The leading identifiers of an Itanium name, up to its first template arguments.
struct Head<'a> {
    identifiers: Vec<&'a str>,
    internal: bool,
    template: bool,
}

fn head(stem: &str) -> Option<Head<'_>> {
    let encoding = stem.strip_prefix("_Z")?;
    let nested = encoding.strip_prefix('N');
    let mut rest = nested.unwrap_or(encoding);
    let mut head = Head { identifiers: Vec::new(), internal: false, template: false };
    if let Some(after) = rest.strip_prefix("St") {
        head.identifiers.push("std");
        rest = after;
    }
    loop {
        if let Some(after) = rest.strip_prefix('L') {
            (head.internal, rest) = (true, after);
        }
        let Some((identifier, after)) = source_name(rest) else { break };
        rest = after;
        while let Some((_abi_tag, after)) = rest.strip_prefix('B').and_then(source_name) {
            rest = after;
        }
        match identifier {
            // nvcc wraps internal names in a namespace of its own, on the device only.
            _ if identifier.starts_with("_INTERNAL_") => head.internal = true,
            _ if identifier.starts_with("_GLOBAL__N_") => head.identifiers.push(ANONYMOUS),
            _ => head.identifiers.push(kernel_of(identifier)),
        }
        if nested.is_none() {
            break;
        }
    }
    head.template = rest.starts_with('I');
    (!head.identifiers.is_empty()).then_some(head)
}

fn source_name(text: &str) -> Option<(&str, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    rest.split_at_checked(digits.parse().ok()?)
}

/// The qualified name up to the first template arguments, spelt alike for every ABI. All
/// instantiations and overloads of a kernel share it, and so does its launch stub.
pub fn family(name: &str) -> String {
    let stem = stem(name);
    if let Some(head) = head(stem).filter(|_| Abi::of(stem) == Abi::Itanium) {
        return head.identifiers.join("::");
    }
    if let Some(entity) = super::Entity::parse(stem) {
        return entity.family();
    }
    let text = demangle::microsoft_name_alone(stem).unwrap_or_else(|| stem.into());
    text.split('<').next().unwrap_or_default().into()
}

pub fn is_template(name: &str) -> bool {
    head(stem(name)).is_some_and(|head| head.template) || name.starts_with("??$")
}

/// The name without the C++20 declarations that cpp_demangle cannot read and would not print, or
/// `None` if it has none. A concept's namespace can be referred back to, so it stays behind as
/// the type of a declaration that can be read.
pub fn without_constraints(name: &str) -> Option<String> {
    let mut pieces = name.split("Tk");
    let mut kept = String::from(pieces.next()?);
    for piece in pieces {
        match without_concept(piece) {
            Some((namespace, rest)) => kept.extend([&namespace, rest]),
            None => kept.extend(["Tk", piece]),
        }
    }
    let mut lambdas = kept.split("Ul");
    let kept = lambdas
        .next()
        .into_iter()
        .chain(lambdas.map(|rest| rest.trim_start_matches("Ty")))
        .collect::<Vec<&str>>()
        .join("Ul");
    (kept != name).then_some(kept)
}

fn without_concept(text: &str) -> Option<(String, &str)> {
    let Some(nested) = text.strip_prefix('N') else {
        let (_, rest) = source_name(text.strip_prefix("St").unwrap_or(text))?;
        return (!rest.starts_with('I')).then(|| (String::new(), rest));
    };
    let known = if nested.starts_with("St") {
        2
    } else if nested.starts_with('S') {
        nested.find('_')? + 1
    } else {
        0
    };
    let (mut rest, mut last) = (&nested[known..], 0);
    while let Some((_, after)) = source_name(rest) {
        (last, rest) = (nested.len() - rest.len(), after);
    }
    Some((
        if last > known { format!("TnN{}E", &nested[..last]) } else { String::new() },
        rest.strip_prefix('E')?,
    ))
}

/// Whether a parameter pack may be expanded through a pattern, as in `T*...`. cpp_demangle then
/// applies the pattern to the last element only.
pub fn has_pack_pattern(name: &str) -> bool {
    name.matches("Dp").count() > name.matches("DpT").count()
}

/// Whether a Microsoft name may have a back-reference after an anonymous namespace. undname counts
/// that namespace among the names to refer back to and clang does not, so it prints wrong types.
pub fn has_shifted_references(name: &str) -> bool {
    let after_each = name.split("?A0x").skip(1).filter_map(|piece| piece.split_once('@'));
    after_each.into_iter().any(|(_hash, rest)| rest.contains(|c: char| c.is_ascii_digit()))
}

/// Whether it was declared `static`, or `const` at namespace scope. A name in an anonymous
/// namespace counts too.
pub fn has_internal_linkage(name: &str) -> bool {
    name.starts_with("__nv_static_")
        || head(stem(name)).is_some_and(|head| head.internal || head.identifiers.contains(&ANONYMOUS))
}

/// The name without anything that changes from one build of the same source to the next.
pub fn identity(name: &str) -> String {
    if let Some(place) = region_place(stem(name)) {
        return format!("{REGION_PREFIX}0_0_{place}");
    }
    // nvcc names a unit's private namespaces after a hash of the unit.
    let is_private = |text: &str| text.starts_with("_GLOBAL__N__") || text.starts_with("_INTERNAL_");
    let first_private =
        |text: &str| text.match_indices('_').map(|(at, _)| at).find(|at| is_private(&text[*at..]));
    with_namespaces_renamed(stem(name), first_private, "12_GLOBAL__N_1")
}

/// CUB, Thrust and AMD's versions of them put their release and the list of GPUs into the name of
/// an inline namespace, so that one more GPU renames every kernel. This calls them all `_V`.
pub fn without_library_versions(name: &str) -> String {
    static VERSIONED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[0-9](_V|CUB|THRUST|HIPCUB|ROCPRIM)_[0-9]{6}_").expect("it is valid"));
    with_namespaces_renamed(name, |text| Some(VERSIONED.find(text)?.start() + 1), "2_V")
}

/// `first` says where the next such identifier starts. Substitutions go by position, so they hold.
fn with_namespaces_renamed(name: &str, first: impl Fn(&str) -> Option<usize>, new: &str) -> String {
    const MOST_DIGITS: usize = 3;
    /// `_INTERNAL_` and a character. A shorter one means that too few digits were taken for its length.
    const SHORTEST: usize = 11;
    let (mut rest, mut kept) = (name, String::new());
    while let Some(at) = first(rest) {
        // Its length stands before it, perhaps right after digits that end another identifier.
        let digits = rest[..at].bytes().rev().take_while(u8::is_ascii_digit).count().min(MOST_DIGITS);
        let mut lengths =
            (1..=digits).rev().filter_map(|digits| Some((digits, source_name(&rest[at - digits..])?)));
        let Some((digits, (_, after))) = lengths.find(|(_, (old, _))| old.len() >= SHORTEST) else { break };
        kept.extend([&rest[..at - digits], new]);
        rest = after;
    }
    kept + rest
}

/// An Itanium name with the digits of each `E<number>_` left out, which is how lambdas end.
pub fn without_lambda_numbers(name: &str) -> String {
    let (mut pieces, has_lambda) = (name.split('E'), name.contains("Ul"));
    let mut kept = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        kept.extend(["E", if rest.starts_with('_') && has_lambda { rest } else { piece }]);
    }
    kept
}
