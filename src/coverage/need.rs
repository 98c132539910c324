//! What device code and host files need from a ROCm release or an NVIDIA driver.

use crate::gpu::{Driver, Gpu, Release, Vendor, Version};
use crate::inflate::Codec;
use crate::inventory::{Code, File, ModuleFacts};
use crate::model::CodeFormat;

/// The first driver that inflates entries compressed with zstd.
const ZSTD: Version = Version::new(12, 4);

/// Something that older releases or drivers cannot do.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// To know this GPU at all.
    Gpu(String),
    /// A library, or a version of its symbols, that the file imports.
    Import(String),
    CodeObject(u8),
    /// With the version of its header.
    CompressedBundle(u16),
    Generic,
    CompressedGeneric,
    Spirv,
    Kpack,
    /// Cubins from this toolkit.
    Toolkit(Version),
    Zstd,
    Ptx(Version),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    /// Every release or driver before this one is known to fail; with `None`, all are.
    pub since: Option<Version>,
    /// That one is known to work. Otherwise the first that does may be a later one.
    pub exact: bool,
    pub need: Need,
}

impl Requirement {
    fn exactly(since: Version, need: Need) -> Self {
        Self { since: Some(since), exact: true, need }
    }

    fn of_rocm(format: &str, need: Need) -> Self {
        let first = Release::first_to_read(format);
        Self { since: first.map(|(since, _)| since), exact: first.is_some_and(|(_, exact)| exact), need }
    }

    pub fn of_gpu(gpu: &Gpu) -> Option<Self> {
        let processor = gpu.target().processor();
        let since = match gpu.vendor() {
            Vendor::Amd => Release::first_to_know(processor),
            Vendor::Nvidia => Driver::first_to_know(processor),
        };
        Some(Self { since: Some(since?), exact: false, need: Need::Gpu(gpu.to_string()) })
    }

    /// A version that was not named is taken to be new enough.
    pub fn is_met_by(&self, version: Option<Version>) -> bool {
        version.is_none_or(|version| self.since.is_some_and(|since| since <= version))
    }
}

/// Those of `requirements` that the release or driver does not meet.
pub fn unmet(mut requirements: Vec<Requirement>, version: Option<Version>) -> Vec<Requirement> {
    requirements.retain(|requirement| !requirement.is_met_by(version));
    requirements
}

pub fn requirements_of_code(module: &ModuleFacts, code: &Code) -> Vec<Requirement> {
    match code.target.vendor() {
        Vendor::Amd => from_rocm(module, code),
        Vendor::Nvidia => from_the_driver(code),
    }
}

fn from_rocm(module: &ModuleFacts, code: &Code) -> Vec<Requirement> {
    let mut all = Vec::new();
    let mut add = |format: &str, need| all.push(Requirement::of_rocm(format, need));
    match code.format {
        Some(CodeFormat::Amdgpu { version: version @ 4..=6 }) => {
            add(&format!("code-object-{version}"), Need::CodeObject(version))
        }
        Some(CodeFormat::Amdgpu { version: version @ 7.. }) => {
            add("code-object-later", Need::CodeObject(version))
        }
        _ => {}
    }
    let compressed = module.container.compressed_version;
    if let Some(version) = compressed {
        add(&format!("compressed-{version}"), Need::CompressedBundle(version));
    }
    match (code.target.is_generic(), compressed) {
        (true, Some(_)) => add("compressed-generic", Need::CompressedGeneric),
        (true, None) => add("generic", Need::Generic),
        (false, _) => {}
    }
    if code.target.is_spirv() {
        add("spirv", Need::Spirv);
    }
    if module.container.split {
        add("kpack", Need::Kpack);
    }
    all
}

fn from_the_driver(code: &Code) -> Vec<Requirement> {
    let mut all = Vec::new();
    match code.format {
        // Within a major version, cubins run on drivers older than their toolkit.
        Some(CodeFormat::Cubin { toolkit: Some(Version { major, .. }) }) => {
            let first = Version::new(major, 0);
            all.push(Requirement::exactly(first, Need::Toolkit(first)));
        }
        Some(CodeFormat::Ptx { version: Some(version) }) => {
            all.push(Requirement::exactly(Driver::first_to_compile(version), Need::Ptx(version)));
        }
        _ => {}
    }
    if code.codec == Some(Codec::Zstd) {
        all.push(Requirement::exactly(ZSTD, Need::Zstd));
    }
    all
}

/// The runtimes carry their major version in their file names, and HIP the minor one in its symbols.
pub fn requirements_of_file(file: &File, vendor: Vendor) -> Vec<Requirement> {
    let prefixes: &[&str] = match vendor {
        Vendor::Amd => &["libamdhip64.so.", "amdhip64_", "hip_"],
        Vendor::Nvidia => &["libcudart.so.", "cudart64_"],
    };
    let requirement = |name: &String| {
        let lower = name.to_lowercase();
        let number = prefixes.iter().find_map(|prefix| lower.strip_prefix(prefix))?.trim_end_matches(".dll");
        let since = match Version::parse(number)? {
            // Before CUDA 12 a DLL's name holds the minor version too, as in cudart64_110.dll.
            Version { major: joined @ 50.., .. } => Version::new(joined / 10, 0),
            version if lower.starts_with("hip_") => version,
            version => Version::new(version.major, 0),
        };
        Some(Requirement::exactly(since, Need::Import(name.clone())))
    };
    let newest = |names: &[String]| names.iter().filter_map(requirement).max();
    let (library, symbols) = (newest(&file.linkage.needed), newest(&file.linkage.needed_versions));
    let symbols =
        symbols.filter(|symbols| library.as_ref().is_none_or(|library| symbols.since > library.since));
    library.into_iter().chain(symbols).collect()
}
