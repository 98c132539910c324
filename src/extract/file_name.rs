//! The names under which code objects are written.

use crate::input::Origin;
use crate::model::CodeFormat;

/// Where several files could share a name, a hash of the whole path keeps them apart.
pub fn stem(origin: &Origin, is_only_input: bool) -> String {
    let name = safe(origin.installed.rsplit(['/', '\\']).next().unwrap_or_default());
    if origin.named && is_only_input {
        return name;
    }
    format!("{name}-{:08x}", crc32fast::hash(format!("{}#{}", origin.path, origin.position).as_bytes()))
}

pub fn extension(format: Option<CodeFormat>) -> &'static str {
    match format {
        Some(CodeFormat::Amdgpu { .. }) => "hsaco",
        Some(CodeFormat::Cubin { .. }) => "cubin",
        Some(CodeFormat::Ptx { .. }) => "ptx",
        Some(CodeFormat::Bitcode) => "bc",
        Some(CodeFormat::Spirv) => "spv",
        Some(CodeFormat::LtoIr) => "ltoir",
        Some(CodeFormat::TileIr) => "tileir",
        None => "bin",
    }
}

/// A part of a file name that means the same on every system and to every shell.
pub fn safe(text: &str) -> String {
    /// Two such parts and their numbers stay within the 255 bytes of a file name.
    const LONGEST: usize = 96;
    let keep = |c: char| if c.is_ascii_alphanumeric() || "+-._".contains(c) { c } else { '_' };
    let name: String = text.chars().take(LONGEST).map(keep).collect();
    let first = name.split('.').next().unwrap_or_default().to_lowercase();
    // Windows keeps these names for devices, whatever extension follows.
    let is_device = ["con", "prn", "aux", "nul"].contains(&&*first)
        || (first.len() == 4
            && ["com", "lpt"].contains(&&first[..3])
            && first.ends_with(|c: char| c.is_ascii_digit()));
    if is_device || first.is_empty() || name.starts_with('-') { format!("_{name}") } else { name }
}

#[cfg(test)]
mod tests {
    use super::safe;

    #[test]
    fn only_the_names_of_devices_are_changed() {
        assert_eq!(["NUL.so", "com1.so", "lpt9"].map(safe), ["_NUL.so", "_com1.so", "_lpt9"]);
        assert_eq!(["comm.so", "comp.o", "null.so"].map(safe), ["comm.so", "comp.o", "null.so"]);
    }
}
