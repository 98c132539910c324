//! One entry to the three demanglers, with bounds on their input and output.

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions};
use undname::Flags;

use super::mangled;

/// Deep expression templates need far more than cpp_demangle's default.
const RECURSION_LIMIT: u32 = 1024;
/// Back-references let a short name print without end.
const LONGEST_TEXT: usize = 64 << 10;
/// Microsoft's compiler and clang replace any longer name with its MD5.
const LONGEST_MICROSOFT_NAME: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    Itanium,
    Microsoft,
    Rust,
    /// Not mangled, as with `extern "C"`.
    Plain,
}

impl Abi {
    pub fn of(name: &str) -> Self {
        let legacy_rust = || {
            let hash = name.strip_suffix('E').and_then(|rest| rest.rsplit_once("17h"));
            hash.is_some_and(|(_, hash)| hash.len() == 16 && hash.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        match name.as_bytes() {
            [b'?', ..] => Self::Microsoft,
            [b'_', b'Z', b'N', ..] if legacy_rust() => Self::Rust,
            [b'_', b'Z', ..] => Self::Itanium,
            [b'_', b'R', ..] if rustc_demangle::try_demangle(name).is_ok() => Self::Rust,
            _ => Self::Plain,
        }
    }
}

/// Demangles an Itanium, Microsoft or Rust name, or that of an OpenMP target region. `None` if it
/// is not mangled, cannot be read, or would print more than 64 KiB. A suffix such as `.kd` stays
/// on the text.
///
/// ```
/// assert_eq!(fatlint::demangle("_Z4axpyfPf").as_deref(), Some("axpy(float, float*)"));
/// ```
pub fn demangle(name: &str) -> Option<String> {
    let stem = mangled::stem(name);
    let suffix = name.split_once(stem).map_or("", |(_, suffix)| suffix);
    let text = match Abi::of(stem) {
        Abi::Microsoft => microsoft(stem, Flags::empty()).or_else(|| microsoft_name_alone(stem)),
        Abi::Plain => target_region(stem),
        Abi::Itanium | Abi::Rust => for_comparing(stem),
    }?;
    Some(if suffix.is_empty() { text } else { format!("{text} [{suffix}]") })
}

/// The name as findings show it: demangled if possible, without a kernel's `void`.
pub fn readable(name: &str) -> String {
    let mut text = demangle(name).unwrap_or_else(|| name.into());
    for noise in ["void ", "__cdecl "] {
        if text.starts_with(noise) {
            text.drain(..noise.len());
        }
    }
    // A template can spell its `void` as an `enable_if` that is longer than all the rest.
    if (text.contains("enable_if") || text.starts_with("decltype"))
        && let Some(entity) = super::Entity::parse(name)
    {
        return entity.text[entity.return_type_length()..].into();
    }
    text
}

/// The text that the neutral form is built from.
pub fn for_comparing(stem: &str) -> Option<String> {
    match Abi::of(stem) {
        Abi::Itanium => itanium(stem).or_else(|| itanium(&mangled::without_constraints(stem)?)),
        Abi::Microsoft => microsoft(stem, Flags::NO_VARIABLE_TYPE),
        Abi::Rust => {
            let mut text = Capped::default();
            let symbol = rustc_demangle::try_demangle(stem).ok()?;
            fmt::write(&mut text, format_args!("{symbol:#}")).ok().map(|()| text.0)
        }
        Abi::Plain => None,
    }
}

/// Further OpenMP regions on the same line are counted after it.
fn target_region(stem: &str) -> Option<String> {
    let (function, place) = mangled::region_place(stem)?.rsplit_once("_l")?;
    let (line, earlier) = place.split_once('_').unwrap_or((place, "0"));
    let (line, earlier) = (line.parse::<u32>().ok()?, earlier.parse::<u16>().ok()?);
    let function = for_comparing(function).unwrap_or_else(|| function.into());
    Some(match earlier {
        0 => format!("{function} [omp target, line {line}]"),
        _ => format!("{function} [omp target {}, line {line}]", u32::from(earlier) + 1),
    })
}

fn itanium(stem: &str) -> Option<String> {
    let parsing = ParseOptions::default().recursion_limit(RECURSION_LIMIT);
    let symbol = cpp_demangle::Symbol::new_with_options(stem.as_bytes(), &parsing).ok()?;
    let mut text = Capped(String::with_capacity(2 * stem.len().min(1024)));
    let printing = DemangleOptions::new().recursion_limit(RECURSION_LIMIT);
    symbol.structured_demangle(&mut text, &printing).ok()?;
    // An empty parameter pack leaves its comma behind.
    Some(if text.0.contains(", )") { text.0.replace(", )", ")") } else { text.0 })
}

fn microsoft(name: &str, flags: Flags) -> Option<String> {
    if name.starts_with(mangled::MD5_PREFIX) || name.len() > LONGEST_MICROSOFT_NAME {
        return None;
    }
    undname::demangle(name, flags).ok().filter(|text| text.len() <= LONGEST_TEXT)
}

/// msvc-demangler reads some names that undname refuses, but it misreads types without saying
/// so. Only the qualified name is taken from it.
pub fn microsoft_name_alone(name: &str) -> Option<String> {
    use msvc_demangler::Name;
    fn identifier(name: &Name) -> Option<String> {
        match name {
            Name::NonTemplate(text) => Some(String::from_utf8_lossy(text).into()),
            Name::Template(name, _) => Some(format!("{}<…>", identifier(name)?)),
            Name::AnonymousNamespace(_) => Some(mangled::ANONYMOUS.into()),
            _ => None,
        }
    }
    // Its parser recurses without a limit, and each digit may be a back-reference that doubles
    // the tree.
    const LONGEST: usize = 512;
    const MOST_DIGITS: usize = 16;
    // A string literal has no name, and its parser's arithmetic overflows on a damaged one.
    let has_string_literal = name.contains("@_0") || name.contains("@_1");
    if has_string_literal
        || name.len() > LONGEST
        || name.bytes().filter(u8::is_ascii_digit).count() > MOST_DIGITS
    {
        return None;
    }
    let symbol = msvc_demangler::parse(name).ok()?.symbol;
    let parts = symbol.scope.names.iter().rev().chain([&symbol.name]);
    Some(parts.map(identifier).collect::<Option<Vec<String>>>()?.join("::"))
}

#[derive(Default)]
struct Capped(String);

impl fmt::Write for Capped {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_TEXT { Err(fmt::Error) } else { Ok(()) }
    }
}
