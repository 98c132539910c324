//! The facts that readers produce and rules judge. Nothing here knows a file format's layout.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use crate::bytes;
use crate::gpu::Target;
use crate::inflate::Codec;
use crate::options::Refusal;

/// The GPU runtime that a module is registered with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Runtime {
    /// AMD's HIP.
    Hip,
    /// NVIDIA's CUDA.
    Cuda,
}

impl Runtime {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Hip => "HIP",
            Self::Cuda => "CUDA",
        }
    }
}

/// One executable, library, object file or piece of device code.
pub struct Binary<'a> {
    pub form: Form,
    pub modules: Vec<Module<'a>>,
    /// The host symbols of nvcc's launch code for template kernels.
    pub launch_wrappers: Vec<&'a [u8]>,
    /// The places where host code launches a null kernel.
    pub null_launches: Vec<String>,
    /// What could not be read, outside any one module's device code.
    pub unchecked: Vec<String>,
    /// Things worth telling that are neither faults nor gaps.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Linked,
    Object,
    /// Device code with no host half.
    DeviceOnly,
}

/// One fat binary and the names registered against it.
pub struct Module<'a> {
    pub runtime: Runtime,
    pub registrations: Vec<Registration<'a>>,
    pub device: DeviceCode<'a>,
    /// Nothing is registered against it, so no GPU ever needs code from it.
    pub idle: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Kernel,
    Variable,
    /// The device symbol of this name is a pointer slot; another holds the data.
    Managed,
    Texture,
    Surface,
}

/// What follows the name of a [`Kind::Managed`] variable in the name of its data.
pub const MANAGED_DATA: &[u8] = b".managed";

#[derive(Debug, Clone)]
pub struct Registration<'a> {
    pub kind: Kind,
    pub name: &'a [u8],
    /// The host address that stands for the kernel or variable.
    pub handle: u64,
    pub size: Option<u64>,
    /// The handle lies in memory that the host cannot write.
    pub read_only: bool,
    /// The host never uses it and said so to the device linker, which may then drop it.
    pub unreferenced: bool,
    /// The address of the function that registers it, which ties it to a compilation unit.
    pub unit: u64,
    pub host_symbols: HostSymbols<'a>,
    /// The host's sizes of a kernel's by-value class parameters, where debug info was found.
    pub host_parameters: Option<Box<HostParameters>>,
}

impl<'a> Registration<'a> {
    pub fn new(kind: Kind, name: &'a [u8], handle: u64, size: Option<u64>) -> Self {
        Self {
            kind,
            name,
            handle,
            size,
            read_only: false,
            unreferenced: false,
            unit: 0,
            host_symbols: HostSymbols::Unknown,
            host_parameters: None,
        }
    }

    pub fn is_kernel(&self) -> bool {
        self.kind == Kind::Kernel
    }

    pub fn host_symbol(&self) -> Option<&[u8]> {
        match &self.host_symbols {
            HostSymbols::Unknown => None,
            HostSymbols::AsRegistered => Some(self.name),
            HostSymbols::Others(names) => names.first().map(AsRef::as_ref),
        }
    }
}

/// What the host calls a handle.
#[derive(Debug, Clone)]
pub enum HostSymbols<'a> {
    Unknown,
    AsRegistered,
    Others(Vec<Cow<'a, [u8]>>),
}

#[derive(Debug, Clone, Default)]
pub struct HostParameters {
    /// How many parameters the kernel has, of any type.
    pub count: usize,
    pub sized: Vec<HostParameter>,
    /// No by-value class is missing from `sized`.
    pub complete: bool,
}

#[derive(Debug, Clone)]
pub struct HostParameter {
    pub index: usize,
    pub type_name: String,
    pub size: u64,
}

/// Everything that one fat binary holds.
#[derive(Default)]
pub struct DeviceCode<'a> {
    pub container: Container,
    pub objects: Vec<CodeObject>,
    pub names: Names<'a>,
    pub layouts: Layouts,
    pub defects: Vec<Defect>,
    pub unchecked: Vec<String>,
}

impl DeviceCode<'_> {
    /// Files a reader's error as damage, or as unchecked if the reader merely refused.
    pub fn record(&mut self, target: Option<&Target>, error: &anyhow::Error) {
        if error.chain().any(|cause| cause.is::<Refusal>()) {
            let prefix = target.map_or_else(String::new, |target| format!("{target}: "));
            self.unchecked.push(format!("{prefix}{error:#}"));
        } else {
            self.defects.push(Defect::new(DefectKind::Damaged, target, format!("{error:#}")));
        }
    }

    /// Joins what two threads have read of one module.
    pub fn followed_by(mut self, mut later: Self) -> Self {
        let names: Vec<NameId> =
            later.names.set.into_iter().map(|name| self.names.set.insert_full(name).0 as NameId).collect();
        let layouts: Vec<LayoutId> =
            later.layouts.0.iter().map(|layout| self.layouts.intern(layout)).collect();
        for object in &mut later.objects {
            object.variables.iter_mut().for_each(|variable| variable.name = names[variable.name as usize]);
            for kernel in &mut object.kernels {
                (kernel.name, kernel.layout) =
                    (names[kernel.name as usize], kernel.layout.map(|id| layouts[id as usize]));
            }
        }
        self.objects.extend(later.objects);
        self.defects.extend(later.defects);
        self.unchecked.extend(later.unchecked);
        self
    }

    /// Whether the runtime can see it and a person, not the compiler, made it.
    pub fn is_users(&self, variable: &Variable) -> bool {
        const GENERATED: [&str; 9] =
            ["__nv_reserved", "__cudart", "__hip_cuid_", "__oclc_", "__UDT", "__UFT", "_param", ".nv.", "$"];
        let name = self.names.get(variable.name);
        !variable.local
            && !name.ends_with(MANAGED_DATA)
            && !GENERATED.iter().any(|start| name.starts_with(start.as_bytes()))
    }

    /// Whether it defines anything that a host could register.
    pub fn defines_names(&self) -> bool {
        self.objects.iter().any(|object| {
            !object.kernels.is_empty() || object.variables.iter().any(|variable| self.is_users(variable))
        })
    }

    /// Sorted, each once.
    pub fn targets(&self) -> Vec<Target> {
        Target::sorted(self.objects.iter().map(|object| &object.target))
    }

    /// For each name, the targets on which the loader finds it.
    pub fn holders(&self) -> Vec<Vec<&Target>> {
        let mut holders = vec![Vec::new(); self.names.count()];
        for object in &self.objects {
            let kernels = object.kernels.iter().filter(|kernel| !kernel.local).map(|kernel| kernel.name);
            let variables =
                object.variables.iter().filter(|variable| !variable.local).map(|variable| variable.name);
            kernels.chain(variables).for_each(|name| holders[name as usize].push(&object.target));
        }
        holders
    }

    /// Whether `objects` may lack targets that the fat binary was built for.
    pub fn is_incomplete(&self) -> bool {
        !self.unchecked.is_empty() || self.defects.iter().any(|defect| defect.target.is_none())
    }
}

#[derive(Debug, Clone, Default)]
pub struct Container {
    pub codec: Option<Codec>,
    /// The header version of a compressed bundle.
    pub compressed_version: Option<u16>,
    /// The code lies in kpack archives.
    pub split: bool,
    /// Bytes on disk.
    pub stored_size: u64,
}

#[derive(Debug, Clone)]
pub struct Defect {
    pub kind: DefectKind,
    /// `None` if the whole module is affected.
    pub target: Option<Target>,
    pub text: String,
}

impl Defect {
    pub fn new(kind: DefectKind, target: Option<&Target>, text: impl Into<String>) -> Self {
        Self { kind, target: target.cloned(), text: text.into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DefectKind {
    Damaged,
    Unlinked,
    MissingArchive,
}

/// The code for one target.
#[derive(Debug, Clone)]
pub struct CodeObject {
    pub target: Target,
    /// `None` if it could not be read; it then takes no part in comparing names.
    pub format: Option<CodeFormat>,
    /// Its place among the fat binary's entries, for reading it again.
    pub entry: usize,
    pub size: u64,
    pub has_line_table: bool,
    pub kernels: Vec<Kernel>,
    pub variables: Vec<Variable>,
}

impl CodeObject {
    pub fn unread(target: Target, entry: usize, size: u64) -> Self {
        let (kernels, variables) = Default::default();
        Self { target, format: None, entry, size, has_line_table: false, kernels, variables }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CodeFormat {
    Amdgpu { version: u8 },
    Cubin,
    Ptx,
    Bitcode,
    Spirv,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Kernel {
    pub name: NameId,
    pub layout: Option<LayoutId>,
    /// Zero where the format does not say, as for the next three.
    pub code_size: u32,
    pub scratch: u32,
    pub registers: u16,
    pub wave_size: u8,
    /// The body does nothing.
    pub empty: bool,
    /// The loader cannot see it.
    pub local: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Variable {
    pub name: NameId,
    /// `None` where the format does not say, or a sanitizer has padded it.
    pub size: Option<u64>,
    /// The loader cannot see it.
    pub local: bool,
}

/// An explicit kernel argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Argument {
    /// `None` where offsets are not fixed yet, or differ between GPUs by design.
    pub offset: Option<u32>,
    pub size: u32,
}

pub type NameId = u32;
pub type LayoutId = u32;

/// The distinct argument lists of a module, so that comparing two is comparing numbers.
#[derive(Default)]
pub struct Layouts(IndexSet<Box<[Argument]>, RandomState>);

impl Layouts {
    pub fn intern(&mut self, arguments: &[Argument]) -> LayoutId {
        let known = self.0.get_index_of(arguments);
        known.unwrap_or_else(|| self.0.insert_full(arguments.into()).0) as LayoutId
    }

    pub fn get(&self, id: LayoutId) -> &[Argument] {
        &self.0[id as usize]
    }
}

/// The distinct device names of a module. Each is kept once however many targets have it:
/// borrowed if it lies in the input file, copied if it came from an inflated buffer.
#[derive(Default)]
pub struct Names<'a> {
    file: &'a [u8],
    set: IndexSet<Cow<'a, [u8]>, RandomState>,
    latest: usize,
}

impl<'a> Names<'a> {
    pub fn borrowing_from(file: &'a [u8]) -> Self {
        Self { file, ..Self::default() }
    }

    pub fn intern(&mut self, name: &[u8]) -> NameId {
        // Targets list their kernels in much the same order, which spares most of the hashing.
        let is_it = |index: &usize| self.set.get_index(*index).is_some_and(|known| **known == *name);
        let known = [self.latest + 1, self.latest].into_iter().find(is_it);
        self.latest = match (known, bytes::offset_in(self.file, name)) {
            (Some(index), _) => index,
            (None, Some(at)) => self.set.insert_full(self.file[at..at + name.len()].into()).0,
            (None, None) => {
                (self.set.get_index_of(name)).unwrap_or_else(|| self.set.insert_full(name.to_vec().into()).0)
            }
        };
        self.latest as NameId
    }

    pub fn find(&self, name: &[u8]) -> Option<NameId> {
        self.set.get_index_of(name).map(|index| index as NameId)
    }

    pub fn get(&self, id: NameId) -> &[u8] {
        &self.set[id as usize]
    }

    pub fn count(&self) -> usize {
        self.set.len()
    }
}

/// A place in a source file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Location {
    /// As the compiler recorded it.
    pub file: String,
    /// Counted from 1.
    pub line: u64,
}
