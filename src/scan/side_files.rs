//! The files without code that GPU libraries load beside their code objects.

/// The start of the name of each of Tensile's catalogues, which list the kernels for a GPU.
pub const CATALOGUE: &str = "TensileLibrary";

pub fn is_looked_for(path: &str) -> bool {
    crate::text::path::file_name(path).starts_with(CATALOGUE)
}
