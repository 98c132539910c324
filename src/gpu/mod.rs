//! GPUs, the targets that code is built for, and which of those each GPU loads.

mod native;
mod platform;
mod product;
mod release;
mod request;
mod select;
mod table;
mod target;
mod version;

pub use native::this_machine;
pub use platform::Platform;
pub use release::{Release, Requirement, release};
pub use request::Gpu;
pub use select::choose;
pub use table::Processor;
pub use target::{FEATURES, Target, Vendor};
pub use version::Version;
