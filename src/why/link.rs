//! Explains an undefined symbol from the objects and libraries, which is all that a failed link leaves.

use std::sync::{Mutex, PoisonError};

use object::{Object, ObjectSymbol, SymbolScope};

use super::{Certainty, Lead};
use crate::input::{self, Contents, Format, Origin, Visitor};
use crate::name::{self, Likeness, Pattern};
use crate::rules::{Rule, Topic};
use crate::scan::Input;
use crate::settings::Settings;
use crate::{bytes, text};

/// The symbols that only a device link defines, by their starts.
const FROM_THE_DEVICE_LINK: [&str; 4] =
    ["__hip_fatbin", "__hip_gpubin_handle", "__cudaRegisterLinkedBinary", "__fatbinwrap"];

/// The starts of a runtime's functions, the starts of its file's names, and how to link it.
const RUNTIMES: [(&[&str], &[&str], &str); 2] = [
    (&["__cuda", "cuda"], &["libcudart", "cudart"], "-lcudart"),
    (&["__hip", "hip"], &["libamdhip64", "amdhip64"], "-lamdhip64"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Relation {
    Uses,
    Defines,
    /// Defines it for its own object alone.
    KeepsLocal,
    /// A linked file defines it without exporting it.
    Hides,
    /// Defines another instantiation or overload.
    DefinesAnother,
}

struct Mention {
    pattern: usize,
    path: String,
    name: String,
    relation: Relation,
    is_from_nvcc: bool,
}

struct Collector<'c> {
    patterns: &'c [Pattern],
    mentions: Mutex<Vec<Mention>>,
    /// The path of each file that is named like a runtime.
    runtimes: Mutex<Vec<String>>,
}

impl Visitor for Collector<'_> {
    fn file(&self, origin: &Origin, format: Format, contents: &Contents, _: Option<&[u8]>) {
        let Some(file) = object::File::parse(&contents[..]).ok().filter(|_| format == Format::Host) else {
            return;
        };
        if RUNTIMES.iter().any(|(_, files, _)| is_named_like(&origin.path, files)) {
            self.runtimes.lock().unwrap_or_else(PoisonError::into_inner).push(origin.path.clone());
        }
        let mut found = self.mentions_in(&file, &origin.path);
        let is_from_nvcc = !found.is_empty() && bytes::contains(contents, b"__cudaRegister");
        found.iter_mut().for_each(|mention| mention.is_from_nvcc = is_from_nvcc);
        self.mentions.lock().unwrap_or_else(PoisonError::into_inner).extend(found);
    }

    // The check that runs beside this search tells of what cannot be read.
    fn plain_file(&self, _: &Origin) {}
    fn failure(&self, _: &Origin, _: anyhow::Error) {}
    fn forget(&self, _: &Origin) {}
}

impl Collector<'_> {
    fn mentions_in(&self, file: &object::File, path: &str) -> Vec<Mention> {
        let is_linked = file.kind() != object::ObjectKind::Relocatable;
        let mut found = Vec::new();
        for symbol in file.dynamic_symbols().chain(file.symbols()) {
            let Ok(name) = symbol.name_bytes().map(text::lossy) else { continue };
            for (pattern, likeness) in
                self.patterns.iter().enumerate().filter_map(|(at, one)| Some((at, one.likeness(&name)?)))
            {
                let is_whole = likeness == Likeness::Whole && !name.contains(name::LAUNCH_WRAPPER_PREFIX);
                let relation = match (is_whole, symbol.is_undefined(), symbol.scope()) {
                    (true, true, _) => Relation::Uses,
                    (true, false, SymbolScope::Compilation | SymbolScope::Linkage) if is_linked => {
                        Relation::Hides
                    }
                    (true, false, SymbolScope::Compilation) => Relation::KeepsLocal,
                    (true, false, _) => Relation::Defines,
                    (false, false, SymbolScope::Linkage | SymbolScope::Dynamic)
                        if likeness == Likeness::Relative =>
                    {
                        Relation::DefinesAnother
                    }
                    (false, false, _)
                        if likeness == Likeness::Relative
                            && name::is_template(&name)
                            && !name.contains("device_stub") =>
                    {
                        Relation::DefinesAnother
                    }
                    (false, ..) => continue,
                };
                found.push(Mention {
                    pattern,
                    path: path.into(),
                    name: name.to_string(),
                    relation,
                    is_from_nvcc: false,
                });
            }
        }
        found
    }
}

fn is_named_like(path: &str, starts: &[&str]) -> bool {
    path.split(['/', '\\', '!'])
        .rev()
        .take(2)
        .any(|name| name.contains('.') && starts.iter().any(|start| name.starts_with(start)))
}

pub fn leads(input: Input, settings: &Settings, patterns: &[Pattern]) -> Vec<Lead> {
    let collector = Collector { patterns, mentions: Mutex::default(), runtimes: Mutex::default() };
    match input {
        Input::Paths(paths) => input::walk_paths(paths, settings, &collector),
        Input::Bytes { name, bytes } => input::walk_bytes(name, bytes, settings, &collector),
    };
    let mut mentions = collector.mentions.into_inner().unwrap_or_else(PoisonError::into_inner);
    mentions.sort_by(|one, other| (&one.path, &one.name).cmp(&(&other.path, &other.name)));
    let mut runtimes = collector.runtimes.into_inner().unwrap_or_else(PoisonError::into_inner);
    runtimes.sort();
    let explained = patterns.iter().enumerate().filter_map(|(index, pattern)| {
        let own: Vec<&Mention> = mentions.iter().filter(|mention| mention.pattern == index).collect();
        explain(&pattern.text, &own, &runtimes)
    });
    explained.map(|lead| lead.named(true)).collect()
}

fn explain(symbol: &str, mentions: &[&Mention], runtimes: &[String]) -> Option<Lead> {
    let first = |relation| mentions.iter().copied().find(|mention| mention.relation == relation);
    let user = first(Relation::Uses);
    let shown = name::shorten(&name::readable(user.map_or(symbol, |user| &user.name)), 80);
    let certain = |rule, path: &str, message| Lead::new(Certainty::Certain, rule, path, message);
    if FROM_THE_DEVICE_LINK.iter().any(|start| symbol.starts_with(start)) {
        let fix = match symbol.starts_with("__hip") {
            true => "link with clang or hipcc, and -fgpu-rdc --hip-link; or compile without -fgpu-rdc",
            false => {
                "link with nvcc, or add the object from nvcc -dlink; in CMake, set CUDA_RESOLVE_DEVICE_SYMBOLS"
            }
        };
        let message = format!(
            "it was compiled for a device link, which would define {shown}, and that link was skipped"
        );
        return Some(certain(Some(Rule::UnlinkedDeviceCode), &user?.path, message).advise(Topic::Fix, fix));
    }
    let is_a_runtimes = |starts: &[&str]| {
        starts.iter().any(|start| {
            symbol.strip_prefix(start).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
        })
    };
    if let Some((_, files, flag)) = RUNTIMES.iter().find(|(starts, ..)| is_a_runtimes(starts)) {
        let defines_it = |path: &&String| {
            mentions.iter().any(|mention| mention.relation == Relation::Defines && mention.path == **path)
        };
        let is_shared = |path: &&String| is_named_like(path, files) && path.contains(".so");
        return Some(match runtimes.iter().filter(is_shared).find(|path| !defines_it(path)) {
            Some(old) => {
                let needs = user.map_or_else(String::new, |user| format!(", which {} needs", user.path));
                certain(None, old, format!("this runtime lacks {shown}{needs}"))
                    .advise(
                        Topic::LikelyCause,
                        "the code was compiled with another toolkit than the one that this runtime is from",
                    )
                    .advise(Topic::Fix, "build with the toolkit of this runtime's version")
                    .advise(Topic::IfInstalled, "install builds of both packages for one toolkit version")
            }
            None => {
                Lead::new(Certainty::Possible, None, &user?.path, format!("it uses the runtime's {shown}"))
                    .advise(
                        Topic::Fix,
                        format!(
                            "link with {flag}, after the objects and from the toolkit that compiled them"
                        ),
                    )
            }
        });
    }
    if let Some(definer) = first(Relation::Defines) {
        let message = format!("it defines {shown}, so it was not part of the link, or came too early in it");
        return Some(
            Lead::new(Certainty::Possible, None, &definer.path, message)
                .advise(Topic::Fix, "add it to the link, after the files that use it"),
        );
    }
    if let Some(definer) = first(Relation::KeepsLocal).or(first(Relation::Hides)) {
        let fix = match (definer.is_from_nvcc, name::is_template(&definer.name)) {
            (true, true) => {
                "since CUDA 13, nvcc keeps a template kernel's stub to its own source: compile with -static-global-template-stub=false (and across libraries -device-entity-has-hidden-visibility=false), or launch it from that source"
            }
            (true, false) => {
                "since CUDA 13, nvcc hides kernels: compile with -device-entity-has-hidden-visibility=false, and without `static`"
            }
            (false, _) => "give it external linkage and default visibility",
        };
        return Some(
            certain(None, &definer.path, format!("it defines {shown}, but only for itself"))
                .advise(Topic::Fix, fix),
        );
    }
    let near = first(Relation::DefinesAnother)?;
    Some(
        certain(None, &near.path, format!("nothing defines {shown}"))
            .advise(Topic::Detail, format!("this file has {}", name::shorten(&name::readable(&near.name), 100)))
            .advise(Topic::Fix, "make the declaration match the definition, or instantiate the template for these arguments too"),
    )
}
