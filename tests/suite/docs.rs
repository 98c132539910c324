//! The documentation says what the program does.

use std::path::Path;

use fatlint::Rule;

use crate::run::fatlint;
#[cfg(unix)]
use crate::run::{Output, PROGRAM};

#[test]
fn the_rule_reference_is_made_of_the_rules_pages() {
    assert_eq!(fatlint(&["generate", "rules"]).stdout, include_str!("../../docs/rules.md"));
    for rule in Rule::ALL {
        assert!(rule.page().starts_with(&format!("# {rule}\n")) && rule.page().contains("## Fix"), "{rule}");
    }
}

/// In a `console` block, each line that starts with `$` is run, and the rest is its output.
#[test]
#[cfg(unix)]
fn console_examples_show_real_output() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    let mut examples = 0;
    for page in pages.map(|path| std::fs::read_to_string(path).unwrap()) {
        for block in page.split("```console").skip(1).map(|rest| rest.split("\n```").next().unwrap()) {
            for (line, shown) in
                block.split("\n$ ").skip(1).map(|example| example.split_once('\n').unwrap_or((example, "")))
            {
                let script = format!("fatlint() {{ '{PROGRAM}' \"$@\"; }}; {line}");
                let output =
                    Output::of(std::process::Command::new("sh").args(["-c", &script]).current_dir(root), b"");
                assert_eq!((output.stdout + &output.stderr).trim_end(), shown.trim_end(), "{line}");
                examples += 1;
            }
        }
    }
    assert!(examples >= 5);
}

/// `docs/architecture.md` lists the top-level modules from the bottom up.
#[test]
fn each_module_imports_only_those_that_are_listed_before_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let table = page.split("## Modules").nth(1).unwrap().split("\n## ").next().unwrap();
    let first_cells = table.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next());
    let order: Vec<&str> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    let import = regex::Regex::new(r"(?m)^[^/\n]*?\bcrate::(\w+|\{[^}]*\})").unwrap();
    let mut pending = vec![root.join("src")];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let top = Path::new(path.strip_prefix(root.join("src")).unwrap().iter().next().unwrap());
        let module = top.file_stem().unwrap().to_str().unwrap();
        if path.extension().is_none_or(|extension| extension != "rs")
            || ["lib", "main"].contains(&module)
            || path.ends_with("tests.rs")
        {
            continue;
        }
        let own = order
            .iter()
            .position(|listed| *listed == module)
            .unwrap_or_else(|| panic!("{module} is not listed"));
        let source = std::fs::read_to_string(&path).unwrap();
        let code = source.split("#[cfg(test)]").next().unwrap();
        for found in import.captures_iter(code) {
            for name in found[1].split(['{', '}', ',', ' ']).filter(|name| !name.is_empty()) {
                let position = order.iter().position(|listed| *listed == name);
                assert!(
                    position.map_or(["cli", "stages"].contains(&module), |used| used <= own),
                    "{path:?} uses {name}"
                );
            }
        }
    }
}
