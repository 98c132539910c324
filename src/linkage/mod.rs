//! Reads what the dynamic linker reads, and works out which files share a process.
