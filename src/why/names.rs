//! Picks kernels' names out of a log's other words.

use crate::name::{ANONYMOUS, Abi};

/// Shorter words start like a mangled name by chance.
const SHORTEST_MANGLED: usize = 5;

/// Mangled names anywhere in the text, or its one line if that is a name and nothing else.
pub fn bare(text: &str) -> Vec<&str> {
    let words = text.split([' ', '\n', '\'', '"', ',', '(', ')', '=', ':']);
    let mangled: Vec<&str> =
        words.filter(|word| word.len() >= SHORTEST_MANGLED && Abi::of(word) != Abi::Plain).collect();
    let line = text.trim();
    let is_a_name = !line.contains('\n') && !head(line).contains(' ') && !is_an_error_code(line);
    if mangled.is_empty() && is_a_name { vec![line] } else { mangled }
}

/// `cudaErrorUnknown`, `CUDA_ERROR_INVALID_CONTEXT`, `CUBLAS_STATUS_EXECUTION_FAILED`.
fn is_an_error_code(word: &str) -> bool {
    ["cudaError", "hipError", "CUDA_ERROR_", "HIP_ERROR_"].iter().any(|start| word.starts_with(start))
        || word.contains("_STATUS_")
        || word.starts_with("rocblas_status_")
}

/// A demangled name up to its first bracket, which has no spaces.
fn head(text: &str) -> String {
    let text = text.trim_start_matches("void ").trim_start_matches("__cdecl ").replace(ANONYMOUS, "_");
    text.split(['<', '(']).next().unwrap_or_default().into()
}

/// The name at the start of `text`, without what the log goes on to say.
pub fn leading(text: &str) -> &str {
    let word = text.split([' ', '"', ',', ';', '\\']).next().unwrap_or(text).trim_end_matches(['`', '\'']);
    if Abi::of(word) != Abi::Plain || head(text).contains(' ') || !text.contains(['<', '(', ' ']) {
        return word.strip_suffix('.').filter(|rest| !rest.ends_with('.')).unwrap_or(word);
    }
    let mut depth = 0usize;
    for (at, character) in text.char_indices() {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if character == ')' && depth == 0 && !text[at + 1..].starts_with("::") {
            return &text[..=at];
        }
    }
    text
}
