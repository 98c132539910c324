//! What the host registers.

use std::borrow::Cow;

use serde::Serialize;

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
    /// The size of the host's own symbol, where that is known and is not the registered one.
    pub host_size: Option<u64>,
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
            host_size: None,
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
    /// The type may be larger than `size`.
    pub is_lower_bound: bool,
}
