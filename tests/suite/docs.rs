//! The documentation says what the program does.

use std::path::Path;

use fatlint::Rule;

use crate::run::{Output, PROGRAM, fatlint};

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
