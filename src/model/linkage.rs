//! What a linked file asks of the dynamic linker.

#[derive(Debug, Clone, Default)]
pub struct Linkage {
    pub soname: Option<String>,
    /// The libraries that it needs, in order: `DT_NEEDED`, or a PE file's imported DLLs.
    pub needed: Vec<String>,
    /// The symbol versions that it needs from them, such as `hip_6.2`.
    pub needed_versions: Vec<String>,
    /// The folders in which they are looked for first, as written: `DT_RUNPATH`, or else `DT_RPATH`.
    pub run_paths: Vec<String>,
}
