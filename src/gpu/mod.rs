//! GPUs, the targets that code is built for, and which of those each GPU loads.

mod native;
mod release;
mod request;
mod select;
mod table;
mod target;

pub use native::native_gpus;
pub use release::{Release, Requirement, requirements};
pub use request::Gpu;
pub use select::choose;
pub use table::Processor;
pub use target::{FEATURES, Target};
