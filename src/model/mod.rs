//! The facts that readers produce and rules judge. Nothing here knows a file format's layout.

mod defect;
mod device;
mod host;
mod launch;
mod limits;
mod linkage;
mod names;
mod object_set;
mod pool;
mod table;

use serde::Serialize;

use crate::gap::Gap;
use crate::gpu::{Target, Vendor};
pub use defect::*;
pub use device::*;
pub use host::*;
pub use launch::*;
pub use limits::*;
pub use linkage::*;
pub use names::*;
pub use object_set::ObjectSet;
pub use pool::Pool;
pub use table::{NameTable, Presence};

/// The GPU runtime that a module is registered with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Runtime {
    /// AMD's HIP.
    Hip,
    /// NVIDIA's CUDA.
    Cuda,
    /// LLVM's OpenMP offloading, for the GPUs of either vendor.
    OpenMp,
}

impl Runtime {
    /// Its name as people write it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Hip => "HIP",
            Self::Cuda => "CUDA",
            Self::OpenMp => "OpenMP",
        }
    }

    /// Whether a module of this runtime, with these targets, is for the vendor's GPUs.
    pub(crate) fn is_for<'t>(self, vendor: Vendor, mut targets: impl Iterator<Item = &'t Target>) -> bool {
        match self.vendor() {
            Some(own) => own == vendor,
            None => targets.any(|target| target.vendor() == vendor),
        }
    }

    /// `None` if only a module's targets can tell.
    pub(crate) fn vendor(self) -> Option<Vendor> {
        match self {
            Self::Hip => Some(Vendor::Amd),
            Self::Cuda => Some(Vendor::Nvidia),
            Self::OpenMp => None,
        }
    }
}

/// One executable, library, object file or piece of device code.
pub struct Binary<'a> {
    pub form: Form,
    pub modules: Vec<Module<'a>>,
    pub launches: Launches<'a>,
    pub linkage: Linkage,
    /// It holds SYCL device code, which no rule judges.
    pub has_sycl: bool,
    /// What could not be read, outside any one module's device code.
    pub gaps: Vec<Gap>,
    /// Things worth telling that are neither faults nor gaps.
    pub notes: Vec<String>,
}

impl Binary<'_> {
    /// The code object that `gpu` loads from each module that has one for it.
    pub fn loaded_by(&self, gpu: &Target) -> impl Iterator<Item = &CodeObject> + Clone {
        let devices = self.modules.iter().map(|module| &module.device);
        devices.filter_map(move |device| Some(&device.objects[device.chosen_by(gpu)?]))
    }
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
    pub loading: Loading,
}

impl Module<'_> {
    pub fn is_for(&self, vendor: Vendor) -> bool {
        self.runtime.is_for(vendor, self.device.objects.iter().map(|object| &object.target))
    }
}

/// How a module comes to be loaded onto a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loading {
    /// The host registers names against it, so a GPU needs code from it.
    Registered,
    /// The host registers it without any name, so no GPU ever needs code from it.
    Idle,
    /// It lies in a host file's data or in a file of its own, and the program picks it if it fits.
    OnRequest,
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
