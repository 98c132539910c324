//! Paths as reports show them, such as `dist/pkg.whl!lib/a.so`. They are text, whichever system
//! wrote them, and nothing here asks the disk.

/// Between folders, and between a package and its member.
pub const SEPARATORS: [char; 3] = ['/', '\\', '!'];

/// The last part.
pub fn file_name(path: &str) -> &str {
    path.rsplit(SEPARATORS).next().unwrap_or_default()
}

/// The folder or archive that a file lies in; empty if the path names none.
pub fn folder_of(path: &str) -> &str {
    path.rsplit_once(SEPARATORS).map_or("", |(folder, _)| folder)
}

/// An installed path without `.`, `..` and spare slashes. As in a container, `..` stops at the root.
pub fn without_detours(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// `folder/path`, without detours.
pub fn resolved(folder: &str, path: &str) -> String {
    without_detours(&format!("{folder}/{path}"))
}
