//! Finds where host code launches kernels.

mod null_launch;

use crate::host::Image;
use crate::model::{Launches, Runtime};
use crate::register::HostModule;
use crate::{bytes, name};

pub fn find<'a>(image: &Image<'a>, modules: &[HostModule<'a>]) -> Launches<'a> {
    let mut launches = Launches::default();
    if modules.iter().any(|module| module.wrapper.runtime == Runtime::Cuda) {
        launches.null = null_launch::find(image);
        let is_wrapper = |name: &[u8]| bytes::contains(name, name::LAUNCH_WRAPPER_PREFIX.as_bytes());
        if image.sections_named(".strtab").any(|table| is_wrapper(table.bytes)) {
            image.symbols(|_| true, |_, name| launches.wrappers.extend(is_wrapper(name).then_some(name)));
        }
    }
    launches
}
