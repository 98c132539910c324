//! The documents in which packages give their name, their version and their files.

use std::borrow::Cow;

use serde::Deserialize;

use crate::text::path::{SEPARATORS, file_name, folder_of};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Identity {
    pub name: String,
    pub version: Option<String>,
}

impl Identity {
    /// From `NAME-VERSION-TAGS.whl` or `NAME-VERSION.dist-info`.
    pub fn of_wheel_name(path: &str) -> Self {
        let mut parts = stem(path).split('-');
        Self::new(parts.next().unwrap_or_default(), parts.next())
    }

    /// From `NAME_VERSION_CPU.deb`.
    pub fn of_deb_name(path: &str) -> Self {
        let mut parts = stem(path).split('_');
        Self::new(parts.next().unwrap_or_default(), parts.next())
    }

    /// From `NAME-VERSION-BUILD`, as conda and RPM name their files. The name may hold dashes.
    pub fn of_name_with_build(path: &str) -> Self {
        match stem(path).rsplitn(3, '-').collect::<Vec<_>>()[..] {
            [_, version, name] => Self::new(name, Some(version)),
            _ => Self::new(stem(path), None),
        }
    }

    pub fn new(name: &str, version: Option<&str>) -> Self {
        Self { name: name.into(), version: version.map(Into::into) }
    }

    /// From lines of `Field: value`, as Python and Debian write them.
    pub fn of_fields(text: &str, name_field: &str) -> Option<Self> {
        let field = |wanted: &str| {
            let mut fields = text.lines().take_while(|line| !line.is_empty());
            fields.find_map(|line| {
                let (field, value) = line.split_once(':')?;
                field.eq_ignore_ascii_case(wanted).then_some(value.trim()).filter(|value| !value.is_empty())
            })
        };
        Some(Self::new(field(name_field)?, field("Version")))
    }
}

fn stem(path: &str) -> &str {
    let name = file_name(path);
    let endings = [".whl", ".dist-info", ".deb", ".rpm", ".conda", ".tar.bz2", ".json"];
    endings.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}

/// A file that describes a package. Only its path tells it from other text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Document {
    /// `NAME.dist-info/METADATA`
    PythonMetadata,
    /// `NAME.dist-info/RECORD`
    PythonRecord,
    /// `info/index.json` in a conda package.
    CondaIndex,
    /// `conda-meta/NAME.json`
    CondaRecord,
    /// `control` in a deb.
    DebControl,
    /// `var/lib/dpkg/status`
    DpkgStatus,
    /// `var/lib/dpkg/info/NAME.list`
    DpkgRecord,
}

impl Document {
    pub fn at(path: &str) -> Option<Self> {
        let mut parts = path.rsplit(SEPARATORS);
        Some(match (parts.next()?, parts.next()?) {
            ("METADATA", folder) if folder.ends_with(".dist-info") => Self::PythonMetadata,
            ("RECORD", folder) if folder.ends_with(".dist-info") => Self::PythonRecord,
            ("index.json", "info") if path.ends_with("!info/index.json") => Self::CondaIndex,
            (name, "conda-meta") if name.ends_with(".json") => Self::CondaRecord,
            ("control", _) if path.ends_with("!control") => Self::DebControl,
            ("status", "dpkg") if parts.by_ref().take(2).eq(["lib", "var"]) => Self::DpkgStatus,
            (name, "info") if name.ends_with(".list") && parts.take(3).eq(["dpkg", "lib", "var"]) => {
                Self::DpkgRecord
            }
            _ => return None,
        })
    }

    /// How much of it is read.
    pub fn longest(self) -> u64 {
        match self {
            // The name and version come first, and a whole README may follow.
            Self::PythonMetadata | Self::DebControl => 64 << 10,
            Self::CondaIndex => 1 << 20,
            Self::PythonRecord | Self::CondaRecord | Self::DpkgStatus | Self::DpkgRecord => 128 << 20,
        }
    }

    /// The way from the document to the folder at which its package's paths start.
    pub(super) fn way_to_root(self) -> &'static str {
        match self {
            Self::DebControl => "..",
            Self::PythonMetadata | Self::PythonRecord | Self::CondaIndex | Self::CondaRecord => "../..",
            Self::DpkgStatus => "../../../..",
            Self::DpkgRecord => "../../../../..",
        }
    }

    /// Calls `each` with every path that a record lists. Gives what the record and its own path
    /// say of the package, or `None` if it is no record.
    pub(super) fn list(self, path: &str, text: &str, mut each: impl FnMut(&str)) -> Option<Identity> {
        match self {
            Self::PythonRecord => {
                text.lines().for_each(|line| each(&first_csv_field(line)));
                Some(Identity::of_wheel_name(folder_of(path)))
            }
            Self::CondaRecord => {
                let record: CondaRecord = serde_json::from_str(text).ok()?;
                record.files.iter().for_each(|file| each(&file.0));
                let from_path = Identity::of_name_with_build(path);
                let name = record.name.unwrap_or(from_path.name);
                Some(Identity { name, version: record.version.or(from_path.version) })
            }
            Self::DpkgRecord => {
                for file in text.lines() {
                    each(file);
                    // With a merged /usr, these folders are links, and the file lies behind them.
                    if ["/lib", "/bin/", "/sbin/"].iter().any(|folder| file.starts_with(folder)) {
                        each(&["/usr", file].concat());
                    }
                }
                let name_and_cpu = file_name(path).strip_suffix(".list")?;
                Some(Identity::new(name_and_cpu.split(':').next()?, None))
            }
            Self::PythonMetadata | Self::CondaIndex | Self::DebControl | Self::DpkgStatus => None,
        }
    }
}

#[derive(Deserialize)]
struct CondaRecord<'t> {
    name: Option<String>,
    version: Option<String>,
    #[serde(borrow)]
    files: Vec<BorrowedText<'t>>,
}

/// Serde borrows a `Cow` only where it is a field of its own.
#[derive(Deserialize)]
struct BorrowedText<'t>(#[serde(borrow)] Cow<'t, str>);

/// A path with a comma or a quote is quoted, and its quotes are doubled.
fn first_csv_field(line: &str) -> Cow<'_, str> {
    match line.strip_prefix('"') {
        Some(quoted) => quoted.rsplit_once('"').map_or(quoted, |(path, _)| path).replace("\"\"", "\"").into(),
        None => line.split(',').next().unwrap_or(line).into(),
    }
}
