//! Digests of kernel bodies that ignore addresses and debug info.
