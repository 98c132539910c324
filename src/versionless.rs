//! Installed paths without the parts that change between releases.

/// Drops dotted version numbers, the numbers after `.so`, Python's version tag, and the hashes that
/// auditwheel, delvewheel and clang add. Digits that are part of a name, as in `rocm64`, stay.
pub fn versionless(path: &str) -> String {
    let parts: Vec<String> = path.split(['/', '\\']).map(versionless_name).collect();
    parts.join("/")
}

fn versionless_name(name: &str) -> String {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (mut kept, mut rest) = (String::new(), name);
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let word = after.split(['.', '-', '_', '+']).next().unwrap_or_default();
        let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_hash = is_hex && matches!(word.len(), 8 | 32);
        let skipped = match first {
            // libx-1f7b8bcc.so
            '-' if is_hash && after[word.len()..].starts_with(['.', '-']) => 1 + word.len(),
            // x-4c6bcc.o, a temporary file that `--emit-static-lib` has archived
            '-' if is_hex && word.len() == 6 && &after[word.len()..] == ".o" => 1 + word.len(),
            // x.cpython-312-x86_64-linux-gnu.so
            '-' if kept.ends_with("cpython") && is_number(word.trim_end_matches(['t', 'm'])) => {
                1 + word.len()
            }
            // x.cp312-win_amd64.pyd
            '.' if word.strip_prefix("cp").is_some_and(|tag| is_number(tag.trim_end_matches('t'))) => {
                1 + word.len()
            }
            // libx.02b6d700.so
            '.' if is_hash && after[word.len()..].starts_with(".so") => 1 + word.len(),
            // libx.so.1
            '.' if kept.ends_with(".so") && is_number(word) => 1 + word.len(),
            // rocm-6.2.1, or a folder 6.2.1
            '-' | '_' | '.' => version_length(after).map_or(0, |length| 1 + length),
            _ if kept.is_empty() => version_length(rest).unwrap_or(0),
            _ => 0,
        };
        if skipped == 0 {
            kept.push(first);
        }
        rest = &rest[skipped.max(first.len_utf8())..];
    }
    kept
}

/// The length of `1.2`, `v0.4.6.post1` or `2.1rc1+rocm6.2` at the start of `text`.
fn version_length(text: &str) -> Option<usize> {
    let run = text.split(['-', '_']).next()?;
    let is_piece = |piece: &&str| {
        let digits = ["post", "dev", "v"].iter().find_map(|word| piece.strip_prefix(word)).unwrap_or(piece);
        digits.starts_with(|c: char| c.is_ascii_digit())
    };
    let pieces: Vec<&str> = run.split('.').take_while(is_piece).collect();
    (pieces.len() > 1).then(|| pieces.join(".").len())
}

#[cfg(test)]
mod tests {
    use super::versionless;

    #[test]
    fn releases_of_one_file_agree() {
        for (old, new) in [
            ("usr/lib/librocrand.so.1.1", "usr/lib/librocrand.so.2"),
            ("a.libs/libggml-hip-1f7b8bcc.so", "a.libs/libggml-hip-00ab12ef.so"),
            ("a.libs/libx-1f7b8bcc.so.1.2.3", "a.libs/libx-d00dfeed.so.1.3.0"),
            ("pkg-2.2.4.post215.data/x.dll", "pkg-3.0.data/x.dll"),
            ("opt/rocm-6.2.1/lib/libx-1.2.so", "opt/rocm-7.0/lib/libx-1.10.so"),
            ("ops.cpython-312-x86_64-linux-gnu.so", "ops.cpython-39-x86_64-linux-gnu.so"),
            ("_C.cp312-win_amd64.pyd", "_C.cp313t-win_amd64.pyd"),
            ("a.libs/libnvjpeg.02b6d700.so.12", "a.libs/libnvjpeg.8dd2b5e6.so.12"),
            ("1.0/a.so", "1.1/a.so"),
            ("libk.a/k-4c6bcc.o", "libk.a/k-192901.o"),
        ] {
            assert_eq!(versionless(old), versionless(new));
        }
    }

    #[test]
    fn different_files_stay_apart() {
        for (one, other) in [
            ("libb_rocm64.so", "libb_rocm70.so"),
            ("k-1.o", "k-2.o"),
            ("m.cpython-312-x86_64.so", "m.cpython-312-aarch_64.so"),
            ("a/x.so", "b/x.so"),
        ] {
            assert_ne!(versionless(one), versionless(other));
        }
    }
}
