//! Why the dynamic linker did not find a library: it lies elsewhere, has another version, or is absent.

use super::mentions::HostFile;
use crate::rules::Topic;
use crate::text::path::{file_name, folder_of};
use crate::why::{Certainty, Lead};

/// These come with NVIDIA's driver, and no package may ship them.
const DRIVER_LIBRARIES: [&str; 4] = ["libcuda", "libnvidia-ml", "nvcuda", "nvml"];

pub fn leads(needed: &str, files: &[HostFile]) -> Vec<Lead> {
    let users = files.iter().filter(|file| file.linkage.needed.iter().any(|name| is_same(name, needed)));
    if DRIVER_LIBRARIES.contains(&stem(needed)) {
        // A toolkit has stubs of these names, which are only for linking.
        return users.map(|user| without_the_driver(user, needed)).collect();
    }
    let libraries = files.iter().filter(|file| file.is_linked);
    if let Some(found) = libraries.clone().find(|file| names(file).any(|name| is_same(name, needed))) {
        return vec![elsewhere(found, needed)];
    }
    let other_version = libraries.clone().find(|file| names(file).any(|name| stem(name) == stem(needed)));
    let leads: Vec<Lead> = users.map(|user| absent(user, needed, other_version)).collect();
    match other_version {
        Some(other) if leads.is_empty() => vec![opened_by_name(other, needed)],
        _ => leads,
    }
}

/// The soname stands for the links that lead to the file.
fn names(file: &HostFile) -> impl Iterator<Item = &str> {
    file.linkage.soname.as_deref().into_iter().chain([file_name(&file.path)])
}

/// `libcudart` for `libcudart.so.12`, and `cudart64` for `cudart64_12.dll`.
fn stem(name: &str) -> &str {
    match without_dll(name) {
        Some(rest) => match rest.rsplit_once('_') {
            Some((stem, version)) if version.parse::<u32>().is_ok() => stem,
            _ => rest,
        },
        None => name.split_once(".so").map_or(name, |(stem, _)| stem),
    }
}

fn without_dll(name: &str) -> Option<&str> {
    name.rsplit_once('.').filter(|(_, ending)| ending.eq_ignore_ascii_case("dll")).map(|(rest, _)| rest)
}

/// Windows ignores letter case.
fn is_same(name: &str, needed: &str) -> bool {
    if without_dll(needed).is_some() { name.eq_ignore_ascii_case(needed) } else { name == needed }
}

fn search_variable(needed: &str) -> &'static str {
    if without_dll(needed).is_some() { "PATH" } else { "LD_LIBRARY_PATH" }
}

fn without_the_driver(user: &HostFile, needed: &str) -> Lead {
    let message = format!("it needs {needed}, which is part of NVIDIA's driver");
    Lead::new(Certainty::Certain, None, &user.path, message).advise(
        Topic::IfInstalled,
        "install the driver; start a container with the GPU, as `docker run --gpus all` does",
    )
}

fn elsewhere(found: &HostFile, needed: &str) -> Lead {
    let message = format!("this is {needed}, but the dynamic linker did not look here");
    Lead::new(Certainty::Certain, None, &found.path, message).advise(
        Topic::IfInstalled,
        format!("add {} to {}", folder_or_here(&found.path), search_variable(needed)),
    )
}

fn folder_or_here(path: &str) -> &str {
    match folder_of(path) {
        "" => ".",
        folder => folder,
    }
}

fn absent(user: &HostFile, needed: &str, other_version: Option<&HostFile>) -> Lead {
    let message = format!("it needs {needed}, which is not in the input");
    let lead = Lead::new(Certainty::Certain, None, &user.path, message);
    let install = format!("install the package that has {needed}");
    match other_version {
        Some(other) => lead
            .advise(Topic::LikelyCause, format!("it was built against another version than {}", other.path))
            .advise(Topic::IfInstalled, format!("install a build for that version, or {install}")),
        None => lead.advise(
            Topic::IfInstalled,
            format!("{install}, or add its folder to {}", search_variable(needed)),
        ),
    }
}

/// No file is linked against it, so a program asked for it at run time.
fn opened_by_name(other_version: &HostFile, needed: &str) -> Lead {
    let message = format!("the program asked for {needed}, and this is another version");
    Lead::new(Certainty::Possible, None, &other_version.path, message).advise(
        Topic::IfInstalled,
        format!("install the package that has {needed}, or a build of the program for this version"),
    )
}
