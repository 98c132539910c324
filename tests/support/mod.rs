//! What the tests, benchmarks and fuzzers share. Each of them uses only a part.
#![allow(dead_code)]

pub mod containers;
pub mod fat;
pub mod synthetic;

use std::path::{Path, PathBuf};

pub fn prebuilt() -> PathBuf {
    let mut roots =
        Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().map(|root| root.join("testdata/prebuilt"));
    roots.find(|folder| folder.is_dir()).unwrap()
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(prebuilt().join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The folder that `testdata/topics/NAME/build.sh` fills.
pub fn topic(name: &str) -> PathBuf {
    prebuilt().with_file_name("topics").join(name).join("built")
}

pub fn find(data: &[u8], needle: &[u8]) -> usize {
    memchr::memmem::find(data, needle).unwrap_or_else(|| panic!("no {}", needle.escape_ascii()))
}

/// `data` with `new` written over it at `at`.
pub fn patched(data: &[u8], at: usize, new: &[u8]) -> Vec<u8> {
    [&data[..at], new, &data[at + new.len()..]].concat()
}
