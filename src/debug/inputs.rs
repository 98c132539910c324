//! The debug files that are among the inputs, such as those of a `-dbgsym` package.

use anyhow::Result;
use foldhash::HashMap;
use object::{Object, ObjectSection, SectionKind};

use super::companion::{Companion, file_name};
use super::dwarf;
use crate::host::{Image, Role};
use crate::input::{Contents, Origin};

/// One debug file or PDB.
pub struct DebugInput {
    pub origin: Origin,
    pub build_id: Option<Vec<u8>>,
    pub open: Box<dyn Fn() -> Result<Contents<'static>> + Send + Sync>,
}

#[derive(Default)]
pub struct DebugInputs {
    files: Vec<DebugInput>,
    /// Names are in lower case, as Windows ignores case; a file's contents decide in the end.
    by_name: HashMap<String, Vec<usize>>,
    by_build_id: HashMap<Vec<u8>, Vec<usize>>,
}

impl DebugInputs {
    pub fn new(mut files: Vec<DebugInput>) -> Self {
        files.sort_by(|one, other| one.origin.path.cmp(&other.origin.path));
        let mut indexed = Self::default();
        for (index, file) in files.iter().enumerate() {
            let name = file_name(file.origin.installed.as_bytes()).to_lowercase();
            indexed.by_name.entry(name).or_default().push(index);
            if let Some(id) = &file.build_id {
                indexed.by_build_id.entry(id.clone()).or_default().push(index);
            }
        }
        Self { files, ..indexed }
    }

    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = Companion> + use<'_> {
        self.opened(self.by_name.get(&name.to_lowercase()))
    }

    pub(super) fn with_build_id(&self, id: &[u8]) -> impl Iterator<Item = Companion> + use<'_> {
        self.opened(self.by_build_id.get(id))
    }

    fn opened<'s>(&'s self, indices: Option<&'s Vec<usize>>) -> impl Iterator<Item = Companion> + use<'s> {
        indices.into_iter().flatten().filter_map(|index| {
            let DebugInput { origin, open, .. } = &self.files[*index];
            Some(Companion { path: origin.path.clone(), folder: None, contents: open().ok()? })
        })
    }
}

/// What a host file has to do with them.
pub enum Involvement {
    /// It holds debug info and no code.
    DebugFile {
        build_id: Option<Vec<u8>>,
    },
    /// It has GPU code, and its debug info may be in another input.
    MayNeedDebugFile,
    Neither,
}

pub fn involvement(origin: &Origin, file: &[u8]) -> Involvement {
    let Ok(image) = Image::open(file) else { return Involvement::Neither };
    let has_any = |names: &[&str]| names.iter().any(|name| image.sections_named(name).next().is_some());
    let build_id = || image.file.build_id().ok().flatten();
    if image.has(Role::Wrappers) {
        // Split DWARF always leaves a table of addresses behind.
        let links = [".gnu_debuglink", ".gnu_debugaltlink", ".debug_sup", ".debug_addr"];
        let names_a_file = has_any(&links) || matches!(image.file.pdb_info(), Ok(Some(_)));
        // Nearly every library has a build ID, and a package's members would wait in temporary files.
        let may_need = names_a_file || (origin.on_disk.is_some() && build_id().is_some());
        return if may_need { Involvement::MayNeedDebugFile } else { Involvement::Neither };
    }
    let is_code = |section: object::Section| {
        section.kind() == SectionKind::Text && section.file_range().is_some_and(|(_, size)| size > 0)
    };
    // The file that dwz makes for several binaries may hold nothing but their strings.
    if (dwarf::is_present(&image) || has_any(&[".debug_str"])) && !image.file.sections().any(is_code) {
        return Involvement::DebugFile { build_id: build_id().map(<[u8]>::to_vec) };
    }
    Involvement::Neither
}
