//! The DLLs that a PE file imports.

use object::LittleEndian as LE;
use object::read::pe::PeFile64;

use super::{MOST_ENTRIES, library_name};
use crate::model::Linkage;

/// Delay-loaded DLLs come last.
pub fn linkage(file: &[u8]) -> object::Result<Linkage> {
    let file = PeFile64::parse(file)?;
    let mut needed = Vec::new();
    if let Some(table) = file.import_table()? {
        for descriptor in table.descriptors()?.take(MOST_ENTRIES) {
            needed.extend(library_name(table.name(descriptor?.name.get(LE))?));
        }
    }
    if let Some(table) = file.delay_load_import_table()? {
        for descriptor in table.descriptors()?.take(MOST_ENTRIES) {
            needed.extend(library_name(table.name(descriptor?.dll_name_rva.get(LE))?));
        }
    }
    Ok(Linkage { needed, ..Linkage::default() })
}
