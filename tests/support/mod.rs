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

/// A fixture of a topic.
pub fn built(topic_name: &str, name: &str) -> Vec<u8> {
    std::fs::read(topic(topic_name).join(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

pub fn find(data: &[u8], needle: &[u8]) -> usize {
    memchr::memmem::find(data, needle).unwrap_or_else(|| panic!("no {}", needle.escape_ascii()))
}

/// `data` with `new` written over it at `at`.
pub fn patched(data: &[u8], at: usize, new: &[u8]) -> Vec<u8> {
    [&data[..at], new, &data[at + new.len()..]].concat()
}

pub fn without_section_headers(elf: &[u8]) -> Vec<u8> {
    const E_SHOFF: usize = 0x28;
    const E_SHNUM: usize = 0x3c;
    patched(&patched(elf, E_SHOFF, &[0; 8]), E_SHNUM, &[0; 4])
}

/// Seeded copies of `bytes`, each cut short or with a few bytes changed.
pub fn damaged(bytes: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(bytes.len() as u64);
    // Padding makes up most of a small binary.
    let used: Vec<usize> = (0..bytes.len())
        .filter(|at| bytes[at.saturating_sub(3)..=*at].iter().any(|byte| *byte != 0))
        .collect();
    (0..count).map(move |round| {
        let mut copy = bytes.to_vec();
        match round % 8 {
            0 => copy.truncate(random.usize(..bytes.len())),
            flips => {
                for _ in 0..flips {
                    let value = [0, 0xff, 0x80, random.u8(..)][random.usize(..4)];
                    copy[used[random.usize(..used.len())]] = value;
                }
            }
        }
        copy
    })
}
