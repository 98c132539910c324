//! What a fat binary defines.

use super::{Defect, Flaw, LayoutId, Layouts, NameId, Names};
use crate::gap::Gap;
use crate::gpu::{self, Target, Version};
use crate::inflate::{Codec, Packed};

/// Everything that one fat binary holds.
#[derive(Default)]
pub struct DeviceCode<'a> {
    pub container: Container,
    pub objects: Vec<CodeObject>,
    pub names: Names<'a>,
    pub layouts: Layouts,
    pub defects: Vec<Defect>,
    pub gaps: Vec<Gap>,
}

impl DeviceCode<'_> {
    /// Files a reader's error as damage, or as unchecked if the reader merely refused.
    pub fn record(&mut self, target: Option<&Target>, error: &anyhow::Error) {
        match (Gap::within(error), target) {
            (Some(gap), Some(target)) => self.gaps.push(gap.about(target.as_str())),
            (Some(gap), None) => self.gaps.push(gap),
            (None, _) => {
                self.defects.push(Defect::new(target, Flaw::Unreadable { cause: format!("{error:#}") }))
            }
        }
    }

    /// Joins what two threads have read of one module.
    pub fn followed_by(mut self, mut later: Self) -> Self {
        let names = self.names.absorb(later.names);
        let layouts = self.layouts.absorb(&later.layouts);
        for object in &mut later.objects {
            object.variables.iter_mut().for_each(|variable| variable.name = names[variable.name as usize]);
            for kernel in &mut object.kernels {
                (kernel.name, kernel.layout) =
                    (names[kernel.name as usize], kernel.layout.map(|id| layouts[id as usize]));
            }
        }
        self.objects.extend(later.objects);
        self.defects.extend(later.defects);
        self.gaps.extend(later.gaps);
        self
    }

    /// Takes from a second reading of the same fat binary the code objects that it read further.
    pub fn add_reading(&mut self, mut second: Self) {
        let is_known = |new: &Defect| {
            self.defects.iter().any(|known| (&new.target, &new.flaw) == (&known.target, &known.flaw))
        };
        second.defects.retain(|new| !is_known(new));
        second.gaps.retain(|new| !self.gaps.contains(new));
        let count = self.objects.len();
        *self = std::mem::take(self).followed_by(second);
        let again = self.objects.split_off(count);
        for (object, again) in self.objects.iter_mut().zip(again) {
            if again.extent > object.extent {
                *object = again;
            }
        }
    }

    /// Whether the runtime can see it and a person, not the compiler, made it.
    pub fn is_users(&self, variable: &Variable) -> bool {
        !variable.local && !variable.generated
    }

    /// Whether it defines anything that a host could register.
    pub fn defines_names(&self) -> bool {
        if self.objects.iter().all(|object| !object.has_names()) {
            return self.objects.iter().any(|object| object.extent == Extent::Skipped);
        }
        self.objects.iter().any(|object| {
            object.extent == Extent::Share
                || !object.kernels.is_empty()
                || object.variables.iter().any(|variable| self.is_users(variable))
        })
    }

    /// Sorted, each once.
    pub fn targets(&self) -> Vec<Target> {
        Target::sorted(self.objects.iter().map(|object| &object.target))
    }

    /// The position of the code object that `device` loads.
    pub fn chosen_by(&self, device: &Target) -> Option<usize> {
        gpu::choose(device, self.objects.iter().map(|object| &object.target))
    }

    /// Whether `objects` may lack targets that the fat binary was built for.
    pub fn is_incomplete(&self) -> bool {
        !self.gaps.is_empty() || self.defects.iter().any(|defect| defect.target.is_none())
    }
}

#[derive(Debug, Clone, Default)]
pub struct Container {
    pub codec: Option<Codec>,
    /// The header version of a compressed bundle.
    pub compressed_version: Option<u16>,
    /// The code lies in kpack archives.
    pub split: bool,
    /// The code lies in another member of a static library, and is counted there.
    pub borrowed: bool,
    /// Bytes on disk.
    pub stored_size: u64,
}

/// The code for one target.
#[derive(Debug, Clone)]
pub struct CodeObject {
    pub target: Target,
    /// `None` if it could not be read; it then takes no part in comparing names.
    pub format: Option<CodeFormat>,
    /// Its place among the fat binary's entries, for reading it again.
    pub entry: usize,
    /// Once inflated.
    pub size: u64,
    /// The bytes that it takes in the file, and their codec. In a bundle that is compressed as a
    /// whole, these are the bytes in the inflated bundle.
    pub stored_size: u64,
    pub codec: Option<Codec>,
    pub has_line_table: bool,
    pub extent: Extent,
    pub kernels: Vec<Kernel>,
    pub variables: Vec<Variable>,
}

impl CodeObject {
    pub fn unread(target: Target, entry: usize, block: Packed) -> Self {
        let (kernels, variables) = Default::default();
        Self {
            target,
            format: None,
            entry,
            size: block.size(),
            stored_size: block.bytes.len() as u64,
            codec: block.packing.map(|(codec, _)| codec),
            has_line_table: false,
            extent: Extent::Whole,
            kernels,
            variables,
        }
    }

    /// Whether `kernels` and `variables` are known, so that a name that they lack is missing.
    pub fn has_names(&self) -> bool {
        self.extent != Extent::Skipped
            && !matches!(self.format, None | Some(CodeFormat::LtoIr | CodeFormat::TileIr))
    }
}

/// How much of a code object has been read. A scan reads on wherever the rest could change a finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// No GPU that was asked about loads it, so only its container's entry was read.
    Skipped,
    /// Only the names that the file registers are known. The others belong to a static library's
    /// other members.
    Share,
    /// All is known but its kernels' shared memory.
    Tables,
    Whole,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CodeFormat {
    Amdgpu {
        version: u8,
    },
    /// With the CUDA toolkit that made it, where it says.
    Cubin {
        toolkit: Option<Version>,
    },
    /// With its `.version`.
    Ptx {
        version: Option<Version>,
    },
    /// NVIDIA's forms for a later link or compilation. Their names cannot be read.
    LtoIr,
    TileIr,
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
    pub body: Body,
    /// The most threads that a block may have; zero if the code sets no bound.
    pub most_threads: u16,
    /// Bytes of shared memory that it declares itself; zero if only [`Extent::Tables`] were read.
    pub shared_memory: u32,
    /// It calls on the host while it runs, as `printf` and `assert` do on AMD GPUs.
    pub uses_hostcall: bool,
    /// The loader cannot see it.
    pub local: bool,
}

/// What a kernel does, over all paths through it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Body {
    /// It can do work and end well, or it is too long for a stub.
    #[default]
    Works,
    /// It could not be followed, or its format is not looked into.
    Unknown,
    /// It has no instruction to end with: its source says that it is never launched on this target.
    Unreachable,
    /// It touches no memory that others can see.
    Returns,
    /// The same, but it prints.
    Prints,
    /// It never ends otherwise, whatever it does first.
    Traps,
    FailsAssertion,
}

impl Body {
    pub fn is_hollow(self) -> bool {
        !matches!(self, Self::Works | Self::Unknown | Self::Unreachable)
    }

    pub fn is_empty(self) -> bool {
        matches!(self, Self::Unreachable | Self::Returns)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Variable {
    pub name: NameId,
    /// `None` where the format does not say, or a sanitizer has padded it.
    pub size: Option<u64>,
    /// A compiler or linker made it for its own use.
    pub generated: bool,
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
