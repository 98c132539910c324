//! Kernels that nvcc's host code can launch but that nothing registers.
//!
//! nvcc takes its list of registrations from a device pass. For a template instantiation that only
//! the host pass sees it registers nothing, and the launch wrapper that it leaves launches a null
//! kernel. Only the wrappers' symbols show this, so they must not be inlined or stripped.

use foldhash::HashSet;
use rayon::prelude::*;

use crate::host::Image;
use crate::model::{Binary, Runtime};
use crate::name::{self, Entity};
use crate::{bytes, text};

pub fn unregistered(image: &Image, binary: &Binary) -> Vec<Vec<u8>> {
    let is_wrapper = |name: &[u8]| bytes::contains(name, name::LAUNCH_WRAPPER_PREFIX.as_bytes());
    let modules = || binary.modules.iter().filter(|module| module.runtime == Runtime::Cuda);
    let is_whole = binary.unchecked.is_empty() && modules().next().is_some();
    if !is_whole || !image.sections_named(".strtab").any(|table| is_wrapper(table.bytes)) {
        return Vec::new();
    }
    let mut wrappers = Vec::new();
    image.symbols(|_| true, |_, name| wrappers.extend(is_wrapper(name).then_some(name)));
    let instantiation = |name: &[u8]| Entity::parse(&text::lossy(name)).map(|entity| entity.path_key());
    let kernels: Vec<_> =
        modules().flat_map(|module| &module.registrations).filter(|one| one.is_kernel()).collect();
    let keys: Vec<Option<String>> =
        kernels.par_iter().map(|kernel| instantiation(kernel.host_symbol()?)).collect();
    // A kernel whose host name cannot be read may be the one behind any wrapper of its family.
    let unreadable = kernels.iter().zip(&keys).filter(|(_, key)| key.is_none());
    let doubtful: HashSet<String> =
        unreadable.map(|(kernel, _)| name::family(&text::lossy(kernel.name))).collect();
    let registered: HashSet<String> = keys.into_iter().flatten().collect();
    let is_unregistered = |wrapper: &&[u8]| {
        let name = text::lossy(wrapper);
        name::is_template(&name)
            && !doubtful.contains(&name::family(&name))
            && instantiation(wrapper).is_some_and(|key| !registered.contains(&key))
    };
    wrappers.into_par_iter().filter(is_unregistered).map(<[u8]>::to_vec).collect()
}
