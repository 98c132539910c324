//! What GitHub reads: SARIF, annotations and the composite action.

use crate::ROOT;
use crate::run::{Sandbox, fatlint};
use crate::support::fixture;

#[test]
fn sarif_follows_the_standards_schema() {
    let path =
        std::env::var("SARIF_SCHEMA").expect("SARIF_SCHEMA must name a copy of sarif-schema-2.1.0.json");
    // The published pattern for language tags has a stray bracket, which a strict validator refuses.
    let schema = std::fs::read_to_string(path).unwrap().replace("{2}]?$", "{2}$");
    let schema = serde_json::from_str(&schema).unwrap();
    let report =
        fatlint(&[".", "absent", "--format", "sarif", "--gpu", "MI210", "--rocm", "6.0"]).exits(2).json();
    let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
    assert_eq!(validator.iter_errors(&report).map(|error| error.to_string()).collect::<Vec<_>>(), [""; 0]);
    assert!(!validator.is_valid(&serde_json::json!({"version": "2.1.0", "runs": [{}]})));
}

fn action() -> String {
    std::fs::read_to_string(format!("{ROOT}/action.yml")).unwrap()
}

/// The lines between `start` and `end`, or after `start`.
fn part<'t>(text: &'t str, start: &str, end: &str) -> &'t str {
    let rest = text.split_once(start).unwrap().1;
    rest.split_once(end).map_or(rest, |(part, _)| part)
}

fn indented(text: &str, spaces: usize) -> String {
    text.lines().map(|line| format!("{:spaces$}{line}\n", "")).collect()
}

/// actionlint reads an action's metadata only through a workflow that uses it, and never its steps.
/// So one job uses the action, and another is made of its steps.
#[test]
fn the_action_passes_actionlint() {
    let action = action();
    let inputs = indented(part(&action, "\ninputs:\n", "\nruns:"), 4);
    let steps = indented(part(&action, "  steps:\n", "\nbranding:"), 2);
    let workflow = |input: &str| {
        format!(
            "on:\n  workflow_dispatch:\n    inputs:\n{inputs}jobs:\n  \
             user:\n    runs-on: ubuntu-latest\n    steps:\n      - uses: ./\n        with:\n          {input}: H100\n  \
             inside:\n    runs-on: ubuntu-latest\n    steps:\n{steps}"
        )
    };
    let sandbox = Sandbox::with(&[("action.yml", action.as_bytes())]);
    let lint = |input: &str| {
        sandbox.write(".github/workflows/test.yml", workflow(input));
        sandbox.shell("git init -q && command -v shellcheck && actionlint")
    };
    lint("gpus").exits(0);
    lint("no-such-input").exits(1).says("no-such-input");
}

#[test]
fn the_action_writes_the_summary_and_keeps_the_verdict() {
    let action = action();
    let script = action.rsplit("run: |\n").next().unwrap();
    let sandbox = Sandbox::with(&[("step.sh", script.as_bytes()), ("my dist/a.so", &fixture("cuda.so"))]);
    let run = |gpus: &str, fail: &str| {
        sandbox.write("summary.md", "before\n");
        sandbox.shell(&format!(
            "PATH=$(dirname $FATLINT):$PATH GITHUB_STEP_SUMMARY=summary.md PATHS='my dist/*.so' \
             GPUS='{gpus}' CUDA= ROCM= FAIL={fail} bash -e -o pipefail step.sh"
        ))
    };
    let summary = || String::from_utf8(sandbox.read("summary.md")).unwrap();
    run("A100,RTX 4090", "true").exits(0);
    assert!(summary().starts_with("before\n") && summary().contains("| native"), "{}", summary());
    run("T4", "true").exits(1);
    assert!(summary().contains("| none"), "{}", summary());
    run("T4", "false").exits(0);
    run("no such GPU", "false").exits(2);
}
