//! Where a file came from.

use std::path::PathBuf;

/// Where a file came from.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    /// As shown: `pkg.whl!lib/a.so`.
    pub path: String,
    /// The length of the start of `path` that names a file on disk; `None` if all of it does.
    pub outer_length: Option<usize>,
    /// Where it would lie once installed: relative to its package or to the folder that was named.
    pub installed: String,
    /// `None` inside a package, and for a pipe.
    pub on_disk: Option<PathBuf>,
    /// Which of the caller's paths it came from.
    pub input: usize,
    /// Its place in the archive that holds it.
    pub position: usize,
    /// The caller named this very file.
    pub named: bool,
    /// It is a package's payload, which must be readable as a named file must be.
    pub payload: bool,
}

impl Origin {
    pub(super) fn member(&self, name: &str, position: usize) -> Self {
        let name = name.trim_start_matches("./").trim_start_matches('/');
        // A wheel's `NAME.data/purelib` and `platlib` are installed beside its other files.
        let relocated = name
            .split_once('/')
            .filter(|(top, _)| top.ends_with(".data"))
            .and_then(|(_, rest)| rest.strip_prefix("purelib/").or_else(|| rest.strip_prefix("platlib/")));
        Self {
            path: [&self.path, "!", name].concat(),
            outer_length: self.outer_length.or(Some(self.path.len())),
            installed: relocated.unwrap_or(name).into(),
            input: self.input,
            position,
            ..Self::default()
        }
    }

    /// The file on disk that it is, or lies in.
    pub fn outer_path(&self) -> &str {
        &self.path[..self.outer_length.unwrap_or(self.path.len())]
    }

    /// Its own path, then that of each archive around it.
    pub(super) fn paths_outwards(&self) -> impl Iterator<Item = &str> {
        let outer_length = self.outer_path().len();
        let marks = self.path[outer_length..].rmatch_indices('!').map(move |(at, _)| outer_length + at);
        [self.path.len()].into_iter().chain(marks).map(|end| &self.path[..end])
    }

    pub fn is_within(&self, package: &Self) -> bool {
        self.input == package.input && self.paths_outwards().any(|path| path == package.path)
    }

    /// For the part of a package that holds its files.
    pub(super) fn as_payload(&self) -> Self {
        Self { named: false, payload: true, ..self.layer() }
    }

    /// For what follows a program, which may be of any format.
    pub(super) fn appendix(&self) -> Self {
        Self { named: false, payload: false, ..self.layer() }
    }

    /// For a layer that users do not think of as a file: a compression, or a deb's `data.tar`.
    pub(super) fn layer(&self) -> Self {
        Self { on_disk: None, ..self.clone() }
    }
}
