//! GPUs, the targets that code is built for, and which of those each GPU loads.

mod driver;
mod listing;
mod native;
mod platform;
mod product;
mod release;
mod request;
mod select;
mod table;
mod target;
mod version;

pub use driver::Driver;
pub use listing::{all_listed, briefly_listed, listed};
pub use native::{ThisMachine, this_machine};
pub use platform::{Platform, candidates_for, named_by, override_for};
pub use release::{Release, release};
pub use request::Gpu;
pub use select::choose;
pub use table::Processor;
pub use target::{FEATURES, Target, Vendor};
pub use version::Version;

/// The rows of a data file whose columns are divided by `|`, without its comments.
pub fn rows<const COLUMNS: usize>(text: &'static str) -> impl Iterator<Item = [&'static str; COLUMNS]> {
    text.lines().filter(|line| !line.starts_with('#') && !line.is_empty()).map(|line| {
        let mut columns = line.split('|').map(str::trim);
        std::array::from_fn(|_| columns.next().unwrap_or_default())
    })
}
