//! What host code does with its handles.

use std::fmt;

use foldhash::HashSet;

use super::{Kind, Runtime};
use crate::text;

/// The bytes of shared memory that a block on an NVIDIA GPU may have without opting in to more.
pub const DEFAULT_SHARED_MEMORY: u64 = 48 << 10;

#[derive(Default, Clone)]
pub struct Launches<'a> {
    /// The host symbols of nvcc's launch code for template kernels.
    pub template_launchers: Vec<&'a [u8]>,
    /// The places where host code launches a null kernel.
    pub null: Vec<Place<'a>>,
    /// The launches of registered kernels, as far as they were found.
    pub registered: Vec<Launch<'a>>,
    /// Some launches take their kernel from a pointer, or could not be followed to it.
    pub has_unknown_kernels: bool,
    pub unregistered: Vec<UnregisteredHandle<'a>>,
    pub opted_in: OptedIn,
}

/// An instruction in host code.
#[derive(Debug, Clone, Copy)]
pub struct Place<'a> {
    /// `None` in a linked file, where `offset` is an address.
    pub section: Option<&'a [u8]>,
    pub offset: u64,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(section) = self.section {
            write!(formatter, "{}+", text::lossy(section))?;
        }
        write!(formatter, "{:#x}", self.offset)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Launch<'a> {
    pub place: Place<'a>,
    pub handle: u64,
    /// The threads in a block; `None` unless that is a constant, as for the next.
    pub threads: Option<u64>,
    /// The bytes that it asks for on top of those that the kernel declares.
    pub shared_memory: Option<u64>,
}

/// An address of the file's own that it hands to the runtime, and that neither it nor any other
/// file can have registered.
#[derive(Debug, Clone, Copy)]
pub struct UnregisteredHandle<'a> {
    pub place: Place<'a>,
    pub runtime: Runtime,
    /// What the call takes it for: a kernel or a variable.
    pub kind: Kind,
    pub handle: u64,
    pub host_symbol: Option<&'a [u8]>,
}

/// The kernels whose limit of [`DEFAULT_SHARED_MEMORY`] the host may raise.
#[derive(Default, Clone)]
pub enum OptedIn {
    /// It may do so for a kernel that is not known.
    #[default]
    Any,
    Only(HashSet<u64>),
}

impl OptedIn {
    pub fn may_include(&self, handle: u64) -> bool {
        match self {
            Self::Any => true,
            Self::Only(handles) => handles.contains(&handle),
        }
    }
}
