//! What device code the input holds: by file, by family of device files, and in all.

pub mod symbols;
mod totals;
pub mod uris;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::coverage::{self, Requirement};
use crate::gpu::{Driver, Release, Target, Vendor};
use crate::inflate::Codec;
use crate::inventory::{File, Inventory, Unchecked};
use crate::model::{CodeFormat, Form, Loading};
use crate::options::Options;
use crate::report::FileReport;
use crate::report::json::SCHEMA_VERSION;
use crate::rules;
use crate::scan::Input;
use crate::settings::Detail;
pub use symbols::{ListedSymbol, SymbolOnTarget};
pub use totals::TargetTotal;

/// What [`list`](crate::list()) found. It serializes as `docs/list.schema.json` describes.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Listing {
    schema: u32,
    /// Each target over the whole input.
    pub totals: Vec<TargetTotal>,
    /// Each file with GPU code.
    pub files: Vec<ListedFile>,
    /// The folders that hold several device files.
    pub families: Vec<ListedFamily>,
    unreadable: Vec<Unreadable>,
    /// What could not be read.
    pub unchecked: Vec<Unchecked>,
}

#[derive(Debug, Clone, Serialize)]
struct Unreadable {
    path: String,
    cause: String,
}

/// One file in a [`Listing`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ListedFile {
    /// What a check says of it too.
    #[serde(flatten)]
    pub file: FileReport,
    /// It is device code without a host half.
    pub device_only: bool,
    /// The path of the family that it belongs to.
    pub family: Option<String>,
    /// What its device code takes in the file.
    pub stored_bytes: u64,
    /// The codecs in use.
    pub compression: BTreeSet<&'static str>,
    /// Those of its compressed bundles.
    pub compressed_header_versions: BTreeSet<u16>,
    /// Its code lies in kpack archives.
    pub kpack: bool,
    /// No earlier release loads all of it.
    pub oldest_rocm: Option<Release>,
    /// Whether that release is known to.
    pub oldest_rocm_verified: bool,
    /// What needs that release.
    pub oldest_rocm_reasons: BTreeSet<String>,
    /// No earlier driver loads its cubins; without cubins, its PTX.
    pub oldest_cuda: Option<Driver>,
    /// No earlier driver compiles all of its PTX.
    pub oldest_cuda_for_ptx: Option<Driver>,
    /// By target.
    pub code: Vec<ListedCode>,
    /// What a loader would refuse.
    pub defects: Vec<String>,
    /// If names were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbols: Option<Vec<ListedSymbol>>,
}

/// The device files of one folder.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ListedFamily {
    /// Of the folder.
    pub path: String,
    /// How many files it has.
    pub files: usize,
    /// By target.
    pub code: Vec<ListedCode>,
}

/// All the code for one target.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ListedCode {
    /// The target.
    pub target: Target,
    /// Such as `cubin` or `PTX 8.7`.
    pub formats: BTreeSet<String>,
    /// How many modules have code for it.
    pub modules: usize,
    /// How many kernels that code defines.
    pub kernels: usize,
    /// How many variables that code defines.
    pub variables: usize,
    /// Once inflated.
    pub bytes: u64,
    /// In the file. The targets of a bundle that is compressed as a whole share its bytes by size.
    pub stored_bytes: u64,
}

/// `filter` asks for the names that contain it.
pub fn run(input: Input, options: &Options, filter: Option<&str>) -> Listing {
    let detail = if filter.is_some() { Detail::HostSymbols } else { Detail::Names };
    let (inventory, symbols) = Inventory::take(input, &options.settings(detail), |scanned| {
        filter.map(|filter| symbols::list(&scanned.binary, filter))
    });
    let mut folders: BTreeMap<&str, Vec<&File>> = BTreeMap::new();
    for file in &inventory.files {
        if let Some((folder, _)) = file.loose_folder() {
            folders.entry(folder).or_default().push(file);
        }
    }
    folders.retain(|_, files| files.len() > 1);
    let listed = inventory.files.iter().zip(symbols).map(|(file, symbols)| {
        let family =
            file.loose_folder().map(|(folder, _)| folder).filter(|folder| folders.contains_key(folder));
        ListedFile { symbols, family: family.map(String::from), ..ListedFile::of(file) }
    });
    let is_wanted = |listed: &ListedFile| {
        filter.is_none_or(str::is_empty) || listed.symbols.as_ref().is_some_and(|symbols| !symbols.is_empty())
    };
    let family = |(path, files): (&&str, &Vec<&File>)| ListedFamily {
        path: path.to_string(),
        files: files.len(),
        code: code_by_target(files),
    };
    let causes = inventory.unreadable.iter().flat_map(|file| file.gaps.iter().map(move |gap| (file, gap)));
    Listing {
        schema: SCHEMA_VERSION,
        totals: totals::of(&inventory),
        files: listed.filter(is_wanted).collect(),
        families: folders.iter().map(family).collect(),
        unreadable: causes
            .map(|(file, gap)| Unreadable { path: file.origin.path.clone(), cause: gap.to_string() })
            .collect(),
        unchecked: inventory.unchecked(),
    }
}

fn format_name(format: Option<CodeFormat>) -> String {
    match format {
        Some(CodeFormat::Amdgpu { version }) => format!("code object v{version}"),
        Some(CodeFormat::Cubin { .. }) => "cubin".into(),
        Some(CodeFormat::Ptx { version: Some(version) }) => format!("PTX {version}"),
        Some(CodeFormat::Ptx { version: None }) => "PTX".into(),
        Some(CodeFormat::LtoIr) => "LTO IR".into(),
        Some(CodeFormat::TileIr) => "Tile IR".into(),
        Some(CodeFormat::Bitcode) => "LLVM bitcode".into(),
        Some(CodeFormat::Spirv) => "SPIR-V".into(),
        None => "unreadable".into(),
    }
}

fn code_by_target(files: &[&File]) -> Vec<ListedCode> {
    let mut rows: BTreeMap<&Target, (ListedCode, BTreeSet<Option<CodeFormat>>)> = BTreeMap::new();
    let own = files.iter().flat_map(|file| &file.modules).filter(|module| !module.container.borrowed);
    for code in own.flat_map(|module| &module.code) {
        let new = || (ListedCode::empty(&code.target), BTreeSet::new());
        let (row, formats) = rows.entry(&code.target).or_insert_with(new);
        formats.insert(code.format);
        row.modules += 1;
        row.kernels += code.kernels;
        row.variables += code.variables;
        row.bytes = row.bytes.saturating_add(code.inflated_bytes);
        row.stored_bytes += code.stored_bytes;
    }
    let named = |(row, formats): (ListedCode, BTreeSet<_>)| ListedCode {
        formats: formats.into_iter().map(format_name).collect(),
        ..row
    };
    rows.into_values().map(named).collect()
}

impl ListedCode {
    fn empty(target: &Target) -> Self {
        let (target, formats) = (target.clone(), BTreeSet::new());
        Self { target, formats, modules: 0, kernels: 0, variables: 0, bytes: 0, stored_bytes: 0 }
    }
}

impl ListedFile {
    fn of(file: &File) -> Self {
        let containers = || file.modules.iter().map(|module| &module.container);
        let requirements = |wanted: &dyn Fn(&Target) -> bool| {
            let mut all = BTreeSet::new();
            for module in file.modules.iter().filter(|module| module.loading != Loading::Idle) {
                let code = module.code.iter().filter(|code| wanted(&code.target));
                all.extend(code.flat_map(|code| coverage::requirements_of_code(module, code)));
            }
            all
        };
        let mut rocm = requirements(&|target| target.vendor() == Vendor::Amd);
        rocm.extend(coverage::requirements_of_file(file, Vendor::Amd));
        let oldest_rocm = newest(&rocm);
        let no_release_loads_it = rocm.iter().any(|requirement| requirement.since.is_none());
        rocm.retain(|requirement| requirement.since == oldest_rocm);
        let mut cubins =
            requirements(&|target| target.vendor() == Vendor::Nvidia && target.is_machine_code());
        let ptx =
            newest(&requirements(&|target| target.vendor() == Vendor::Nvidia && target.compiles_at_load()));
        if !cubins.is_empty() {
            cubins.extend(coverage::requirements_of_file(file, Vendor::Nvidia));
        }
        let defects = file.modules.iter().enumerate().flat_map(|(index, module)| {
            module
                .defects
                .iter()
                .map(move |defect| format!("module {index}: {}", rules::describe_flaw(&defect.flaw)))
        });
        Self {
            file: FileReport::of(file),
            device_only: file.form == Form::DeviceOnly,
            family: None,
            stored_bytes: containers().filter(|one| !one.borrowed).map(|one| one.stored_size).sum(),
            compression: containers().filter_map(|container| container.codec).map(Codec::name).collect(),
            compressed_header_versions: containers()
                .filter_map(|container| container.compressed_version)
                .collect(),
            kpack: containers().any(|container| container.split),
            oldest_rocm: oldest_rocm.map(Release),
            oldest_rocm_verified: !no_release_loads_it && rocm.iter().all(|requirement| requirement.exact),
            oldest_rocm_reasons: rocm
                .iter()
                .map(|requirement| rules::describe_need(&requirement.need))
                .collect(),
            oldest_cuda: newest(&cubins).or(ptx).map(Driver),
            oldest_cuda_for_ptx: ptx.map(Driver),
            code: code_by_target(&[file]),
            defects: defects.collect(),
            symbols: None,
        }
    }
}

fn newest(requirements: &BTreeSet<Requirement>) -> Option<crate::gpu::Version> {
    requirements.last()?.since
}
