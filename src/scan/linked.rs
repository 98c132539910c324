//! The linked files of the input, kept so that those which share a handle can be read again.

#[derive(Default)]
pub struct LinkedFiles;
