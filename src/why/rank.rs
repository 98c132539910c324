//! Puts the likeliest lead first.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::{Clues, Lead};
use crate::inventory::File;
use crate::rules::Rule;
use crate::text::path::{SEPARATORS, file_name};

pub fn sort(leads: &mut [Lead], clues: &Clues, suspects: &[Rule], files: &HashMap<&str, &File>) {
    let mentions = Mentions::in_text(&clues.excerpt);
    leads.sort_by_cached_key(|lead| {
        let file = files.get(lead.path.as_str());
        let package = lead.package.as_ref().map(|package| stem(&package.name));
        let names: Vec<String> =
            package.into_iter().chain(file.and_then(|file| python_folder(file))).collect();
        let own_name = stem(file_name(&lead.path));
        let is_in = |set: &HashSet<String>| names.iter().any(|name| set.contains(name));
        let mentioned = [
            mentions.libraries.contains(&own_name),
            is_in(&mentions.in_paths),
            mentions.in_paths.contains(&own_name),
            is_in(&mentions.words),
        ];
        // Other leads come in an order of their own. Of two findings, more launches meet the larger file.
        let likelihood = lead.finding.as_ref().map(|finding| {
            let rule = suspects.iter().position(|rule| *rule == finding.rule);
            (rule, Reverse(file.map_or(0, |file| file.kernels)))
        });
        (lead.certainty, !lead.is_named, Reverse(mentioned), likelihood.is_none(), likelihood)
    });
}

/// What a text names, each as its [`stem`]. A traceback has paths, while a list of packages has only words.
#[derive(Default)]
struct Mentions {
    libraries: HashSet<String>,
    in_paths: HashSet<String>,
    words: HashSet<String>,
}

impl Mentions {
    fn in_text(text: &str) -> Self {
        let mut mentions = Self::default();
        let ends_a_word = |c: char| !c.is_alphanumeric() && !"_-./\\".contains(c);
        for word in text.split(ends_a_word).collect::<HashSet<&str>>() {
            let parts = word.split(SEPARATORS);
            let is_a_library =
                |part: &&str| part.split('.').skip(1).any(|end| ["so", "dll", "pyd"].contains(&end));
            mentions.libraries.extend(parts.clone().filter(is_a_library).map(stem));
            if word.contains(SEPARATORS) {
                mentions.in_paths.extend(parts.map(stem));
            } else {
                mentions.words.insert(stem(word));
            }
        }
        mentions
    }
}

/// `ggml_cuda` for `libggml-cuda.so.1`, `ggml-cuda.dll` and `ggml-cuda.cu`.
fn stem(name: &str) -> String {
    let name = name.split('.').next().unwrap_or_default().to_lowercase().replace('-', "_");
    name.strip_prefix("lib").filter(|rest| !rest.is_empty()).unwrap_or(&name).into()
}

/// The folder that Python imports the file from. A traceback shows that, and not the package's name.
fn python_folder(file: &File) -> Option<String> {
    let package = file.package.as_ref()?;
    let within = match package.path.strip_suffix("RECORD") {
        Some(record_folder) => {
            let root =
                record_folder.trim_end_matches(SEPARATORS).trim_end_matches(|c| !SEPARATORS.contains(&c));
            file.origin.path.strip_prefix(root)?
        }
        None if package.path.ends_with(".whl") => &file.origin.installed,
        None => return None,
    };
    within.split(SEPARATORS).next().map(stem)
}
