//! What host code does with its handles.

#[derive(Default)]
pub struct Launches<'a> {
    /// The host symbols of nvcc's launch code for template kernels.
    pub wrappers: Vec<&'a [u8]>,
    /// The places where host code launches a null kernel.
    pub null: Vec<String>,
}
