//! Explains an undefined symbol from the objects and libraries, which is all that a failed link leaves.

mod libraries;
mod mentions;

use std::path::Path;

use super::clues::Undefined;
use super::lead::shown_name;
use super::symptom::Symptom;
use super::{Certainty, Clues, Lead};
use crate::gap::{Gap, GapKind};
use crate::inventory::Unchecked;
use crate::rules::{Rule, Topic};
use crate::scan::Input;
use crate::settings::Settings;
use crate::text::path::file_name;
use crate::{input, name};
use mentions::{Collector, HostFile, Mention, Relation};

/// The symbols that only a device link defines, by their starts, and how to run that link.
const FROM_THE_DEVICE_LINK: [([&str; 2], &str); 2] = [
    (
        ["__hip_fatbin", "__hip_gpubin_handle"],
        "link with clang or hipcc, and -fgpu-rdc --hip-link; or compile without -fgpu-rdc",
    ),
    (
        ["__cudaRegisterLinkedBinary", "__fatbinwrap"],
        "link with nvcc, or add the object from nvcc -dlink; in CMake, set CUDA_RESOLVE_DEVICE_SYMBOLS",
    ),
];

/// The start of each runtime's functions, and its library's name.
const RUNTIMES: [(&str, &str); 2] = [("cuda", "cudart"), ("hip", "amdhip64")];

/// Also gives the inputs that could not be searched.
pub fn leads(input: Input, settings: &Settings, clues: &Clues) -> (Vec<Lead>, Vec<Unchecked>) {
    if clues.undefined.is_empty() && clues.needed.is_empty() {
        return Default::default();
    }
    let collector = Collector::new(&clues.undefined);
    let mut unsearched = Vec::new();
    match input {
        Input::Paths(paths) => {
            let (pipes, others): (Vec<&Path>, Vec<&Path>) = paths.iter().partition(|path| is_used_up(path));
            input::walk_paths(&others, settings, &collector);
            unsearched.extend(pipes.into_iter().map(not_searched));
        }
        Input::Bytes { name, bytes } => drop(input::walk_bytes(name, bytes, settings, &collector)),
    }
    let files = collector.into_files();
    let explain = |(index, undefined): (usize, &Undefined)| {
        let symbol = Symbol {
            index,
            text: &undefined.symbol.text,
            library: undefined.library.as_deref(),
            named_user: undefined.user.as_deref(),
            files: &files,
            is_at_load: clues.has(Symptom::Load),
            is_all_searched: unsearched.is_empty(),
        };
        symbol.explain().map(|lead| lead.named(true))
    };
    let of_symbols = clues.undefined.iter().enumerate().filter_map(explain);
    let of_libraries = clues.needed.iter().flat_map(|needed| libraries::leads(needed, &files));
    (of_symbols.chain(of_libraries).collect(), unsearched)
}

/// The check has read a pipe to its end, and opening it again could wait for ever.
fn is_used_up(path: &Path) -> bool {
    path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn not_searched(pipe: &Path) -> Unchecked {
    let cause = "a pipe can be read only once, so its symbols were not searched; save it as a file";
    Unchecked { path: pipe.to_string_lossy().into(), gaps: vec![Gap::new(GapKind::Unreadable, cause)] }
}

/// One undefined symbol, and what the files say of it.
struct Symbol<'s> {
    index: usize,
    text: &'s str,
    library: Option<&'s str>,
    /// The object that the linker says wants it, as in `a.o` or `libb.a:a.o`.
    named_user: Option<&'s str>,
    files: &'s [HostFile],
    /// The dynamic linker missed it, so the build is over.
    is_at_load: bool,
    is_all_searched: bool,
}

impl Symbol<'_> {
    fn explain(&self) -> Option<Lead> {
        if let Some((_, fix)) = FROM_THE_DEVICE_LINK
            .iter()
            .find(|(starts, _)| starts.iter().any(|start| self.text.starts_with(start)))
        {
            return self.device_link_was_skipped(fix);
        }
        self.library_is_too_old()
            .or_else(|| self.runtime_was_left_out())
            .or_else(|| self.definer_was_left_out())
            .or_else(|| self.definer_hides_it())
            .or_else(|| self.near_miss())
            .or_else(|| self.nothing_defines_it())
    }

    fn mention_in<'f>(&self, file: &'f HostFile, relation: Relation) -> Option<&'f Mention> {
        file.mentions.iter().find(|mention| mention.symbol == self.index && mention.relation == relation)
    }

    fn first(&self, relation: Relation) -> Option<(&HostFile, &Mention)> {
        self.files.iter().find_map(|file| Some((file, self.mention_in(file, relation)?)))
    }

    fn user(&self) -> Option<&str> {
        let by_name = || {
            let named = file_name(self.named_user?).rsplit(':').next()?;
            self.files.iter().find(|file| file_name(&file.path) == named)
        };
        self.first(Relation::Uses).map(|(file, _)| file).or_else(by_name).map(|file| file.path.as_str())
    }

    fn shown(&self) -> String {
        shown_name(self.first(Relation::Uses).map_or(self.text, |(_, mention)| &mention.name))
    }

    /// The library's name, if the symbol is one of a runtime's functions.
    fn runtime(&self) -> Option<&'static str> {
        let starts_with = |start: &str| {
            let rest = self.text.trim_start_matches('_').strip_prefix(start);
            rest.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
        };
        RUNTIMES.iter().find(|(start, _)| starts_with(start)).map(|(_, library)| *library)
    }

    fn device_link_was_skipped(&self, fix: &str) -> Option<Lead> {
        let message = format!(
            "it was compiled for a device link, which would define {}, and that link was skipped",
            self.shown()
        );
        Some(
            Lead::new(Certainty::Certain, Some(Rule::UnlinkedDeviceCode), self.user()?, message)
                .advise(Topic::Fix, fix),
        )
    }

    /// The shared library that should have it is among the files, and does not.
    fn library_is_too_old(&self) -> Option<Lead> {
        let start = match self.library.filter(|version| version.contains(".so")) {
            Some(library) => library.into(),
            None => format!("lib{}", self.runtime()?),
        };
        let lacks_it = |file: &&HostFile| {
            let name = file_name(&file.path);
            file.is_linked
                && name.starts_with(&start)
                && name.contains(".so")
                && self.mention_in(file, Relation::Defines).is_none()
        };
        let old = self.files.iter().find(lacks_it)?;
        let needs = self.user().map_or_else(String::new, |user| format!(", which {user} needs"));
        let lead = Lead::new(
            Certainty::Certain,
            None,
            &old.path,
            format!("this library lacks {}{needs}", self.shown()),
        );
        Some(match self.first(Relation::Defines) {
            Some((newer, _)) => lead
                .advise(
                    Topic::LikelyCause,
                    format!("it was found before {}, which has the symbol", newer.path),
                )
                .advise(Topic::Fix, "put that one first in the search path, or remove this one"),
            None => lead
                .advise(
                    Topic::LikelyCause,
                    "the code was compiled with another toolkit than the one that this library is from",
                )
                .advise(Topic::Fix, "build with the toolkit of this library's version")
                .advise(Topic::IfInstalled, "install builds of both packages for one toolkit version"),
        })
    }

    fn runtime_was_left_out(&self) -> Option<Lead> {
        let runtime = self.runtime().filter(|_| self.library.is_none())?;
        let fix = format!("link with -l{runtime}, after the objects and from the toolkit that compiled them");
        // Without the symbol's name, one lead stands for all of the runtime's functions.
        let message = format!("it calls functions of lib{runtime}, which was left out or came too early");
        Some(Lead::new(Certainty::Possible, None, self.user()?, message).advise(Topic::Fix, fix))
    }

    fn definer_was_left_out(&self) -> Option<Lead> {
        let (definer, _) = self.first(Relation::Defines)?;
        let (conclusion, topic, fix) = if self.is_at_load {
            (
                "another copy of it was loaded, or none",
                Topic::IfInstalled,
                "take other toolkits out of LD_LIBRARY_PATH, or put this file's folder first; LD_DEBUG=libs shows what is loaded",
            )
        } else {
            (
                "it was not part of the link, or came too early in it",
                Topic::Fix,
                "add it to the link, after the files that use it",
            )
        };
        let message = format!("it defines {}, so {conclusion}", self.shown());
        Some(Lead::new(Certainty::Possible, None, &definer.path, message).advise(topic, fix))
    }

    fn definer_hides_it(&self) -> Option<Lead> {
        let (definer, mention) = self.first(Relation::Hides)?;
        let fix = match (definer.is_from_nvcc, name::is_template(&mention.name)) {
            (true, true) => {
                "since CUDA 13, nvcc keeps a template kernel's stub to its own source: compile with -static-global-template-stub=false (and across libraries -device-entity-has-hidden-visibility=false), or launch it from that source"
            }
            (true, false) => {
                "since CUDA 13, nvcc hides kernels: compile with -device-entity-has-hidden-visibility=false, and without `static`"
            }
            (false, _) => "give it external linkage and default visibility",
        };
        let message = format!("it defines {}, but only for itself", self.shown());
        Some(Lead::new(Certainty::Certain, None, &definer.path, message).advise(Topic::Fix, fix))
    }

    fn near_miss(&self) -> Option<Lead> {
        let (near, mention) = self.first(Relation::DefinesAnother).filter(|_| self.is_all_searched)?;
        let message = format!("nothing defines {}", self.shown());
        let lead = Lead::new(Certainty::Certain, None, self.user().unwrap_or(&near.path), message)
            .advise(Topic::Detail, format!("{} has {}", near.path, shown_name(&mention.name)));
        Some(if self.is_at_load {
            lead.advise(
                Topic::LikelyCause,
                "the file that needs it was built against another version of the library",
            )
            .advise(Topic::Fix, "build that file again, against the version that is installed")
            .advise(Topic::IfInstalled, "install versions of the two packages that were made for each other")
        } else {
            lead.advise(Topic::Fix, "make the declaration match the definition, or instantiate the template for these arguments too")
        })
    }

    fn nothing_defines_it(&self) -> Option<Lead> {
        let user = self.user().filter(|_| self.is_all_searched)?;
        let message = format!("it uses {}, which nothing in the input defines", self.shown());
        let lead = Lead::new(Certainty::Possible, None, user, message);
        Some(if self.is_at_load {
            let library =
                self.library.filter(|version| version.contains(".so")).unwrap_or("the library that has it");
            lead.advise(
                Topic::IfInstalled,
                format!("install the version of {library} that this file was built against"),
            )
        } else {
            lead.advise(Topic::Fix, "add the source or the library that defines it to the link")
        })
    }
}
