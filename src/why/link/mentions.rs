//! Finds the files that use or define the symbols that a linker missed.

use std::sync::{Mutex, PoisonError};

use object::{Object, ObjectKind, ObjectSymbol, SymbolScope};

use crate::input::{Contents, Format, Origin, StaticLibrary, Visitor};
use crate::model::Linkage;
use crate::name::{self, Likeness};
use crate::why::clues::Undefined;
use crate::{bytes, linkage, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Uses,
    Defines,
    /// Defines it for its own object or library alone.
    Hides,
    /// Defines another instantiation or overload.
    DefinesAnother,
}

pub struct Mention {
    /// Its symbol's place among those that were looked for.
    pub symbol: usize,
    pub name: String,
    pub relation: Relation,
}

pub struct HostFile {
    pub path: String,
    pub is_linked: bool,
    pub is_from_nvcc: bool,
    pub linkage: Linkage,
    pub mentions: Vec<Mention>,
}

pub struct Collector<'c> {
    sought: &'c [Undefined],
    files: Mutex<Vec<HostFile>>,
}

impl<'c> Collector<'c> {
    pub fn new(sought: &'c [Undefined]) -> Self {
        Self { sought, files: Mutex::default() }
    }

    /// Sorted by path.
    pub fn into_files(self) -> Vec<HostFile> {
        let mut files = self.files.into_inner().unwrap_or_else(PoisonError::into_inner);
        files.sort_by(|one, other| one.path.cmp(&other.path));
        files
    }
}

impl Visitor for Collector<'_> {
    fn file(&self, origin: &Origin, format: Format, contents: &Contents, _: Option<&StaticLibrary>) {
        if format != Format::Host {
            return;
        }
        let Ok(file) = object::File::parse(&contents[..]) else { return };
        let is_linked = file.kind() != ObjectKind::Relocatable;
        let (mut mentions, mut is_from_nvcc) = (Vec::new(), false);
        for symbol in file.dynamic_symbols().chain(file.symbols()) {
            let Ok(bytes) = symbol.name_bytes() else { continue };
            is_from_nvcc |= bytes.starts_with(b"__cudaRegister");
            let name = text::lossy(bytes);
            for (index, sought) in self.sought.iter().enumerate() {
                let likeness = sought.symbol.likeness(&name);
                if let Some(relation) = likeness.and_then(|likeness| relation(&symbol, likeness, is_linked)) {
                    mentions.push(Mention { symbol: index, name: name.to_string(), relation });
                }
            }
        }
        let linkage = linkage::read(contents);
        let found = HostFile { path: origin.path.clone(), is_linked, is_from_nvcc, linkage, mentions };
        self.files.lock().unwrap_or_else(PoisonError::into_inner).push(found);
    }

    // The check that runs beside this search tells of what cannot be read.
    fn plain_file(&self, _: &Origin) {}
    fn failure(&self, _: &Origin, _: anyhow::Error) {}

    fn forget(&self, package: &Origin) {
        let inside = format!("{}!", package.path);
        self.files
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|file| !file.path.starts_with(&inside));
    }
}

fn relation(symbol: &object::Symbol, likeness: Likeness, is_linked: bool) -> Option<Relation> {
    let name = symbol.name_bytes().ok()?;
    let is_hidden = match symbol.scope() {
        SymbolScope::Compilation => true,
        SymbolScope::Linkage => is_linked,
        SymbolScope::Dynamic | SymbolScope::Unknown => false,
    };
    match likeness {
        Likeness::Whole if symbol.is_undefined() => Some(Relation::Uses),
        Likeness::Whole if is_hidden => Some(Relation::Hides),
        Likeness::Whole => Some(Relation::Defines),
        Likeness::Start => None,
        Likeness::Relative => {
            // nvcc keeps a template kernel's instantiations local, and they are still what was meant.
            let is_users = !is_hidden
                || (name::is_template(&text::lossy(name)) && !bytes::contains(name, b"device_stub"));
            (is_users && !symbol.is_undefined()).then_some(Relation::DefinesAnother)
        }
    }
}
