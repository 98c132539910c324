//! SARIF and annotations, against what GitHub documents.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::run::{Sandbox, fatlint};
use crate::support::containers::zip;
use crate::support::fixture;
use crate::support::synthetic::{host, instantiations, module};

fn sarif(sandbox: &Sandbox, path: &str) -> Value {
    sandbox.run(&[path, "--format", "sarif"]).json()["runs"][0].take()
}

#[test]
fn sarif_has_all_that_code_scanning_requires() {
    let run = &fatlint(&[".", "--format", "sarif"]).json()["runs"][0];
    for rule in run["tool"]["driver"]["rules"].as_array().unwrap() {
        for field in ["shortDescription", "fullDescription"] {
            assert!((1..=1000).contains(&rule[field]["text"].as_str().unwrap().len()), "{}", rule["id"]);
        }
        assert!(rule["help"]["text"].is_string());
    }
    let results = run["results"].as_array().unwrap();
    let mut fingerprints = BTreeSet::new();
    for result in results {
        let place = &result["locations"][0]["physicalLocation"];
        assert!(place["region"]["startLine"].as_u64().unwrap() > 0);
        let uri = place["artifactLocation"]["uri"].as_str().unwrap();
        assert!(!uri.is_empty() && !uri.starts_with("./"), "{uri}");
        assert!(
            fingerprints.insert(result["partialFingerprints"]["primaryLocationLineHash"].as_str().unwrap())
        );
    }
    assert!(results.len() > 40);
}

#[test]
fn a_fingerprint_outlives_the_packages_version() {
    let wheel = zip(&[("p/a.so", &fixture("wave.so"))]);
    let names = ["p-1.0-py3-none-any.whl", "p-1.1-py3-none-any.whl"];
    let sandbox = Sandbox::with(&[(names[0], &wheel), (names[1], &wheel)]);
    let [old, new] = names.map(|name| sarif(&sandbox, name)["results"][0]["partialFingerprints"].take());
    assert!(old.is_object() && old == new, "{old} {new}");
}

#[test]
fn advice_and_defects_reach_sarif_as_data() {
    let sandbox = Sandbox::with(&[("a.so", &fixture("unlinked-no-device-link.so"))]);
    let finding = &sandbox.run(&["a.so", "--format", "json"]).json()["findings"][0];
    let run = sarif(&sandbox, "a.so");
    for field in ["kind", "advice", "defect"] {
        assert!(!finding[field].is_null(), "{field}");
        assert_eq!(run["results"][0]["properties"][field], finding[field]);
    }
}

#[test]
fn a_gap_reaches_both_formats_at_its_package() {
    let sandbox = Sandbox::with(&[("a!.zip", &zip(&[("a.so", &fixture("foreign_host-riscv.so"))]))]);
    sandbox.run(&["a!.zip", "--format", "github"]).exits(2).says("file=a!.zip,title=fatlint unchecked");
    let notification = &sarif(&sandbox, "a!.zip")["invocations"][0]["toolExecutionNotifications"][0];
    assert_eq!(notification["properties"]["gap"]["kind"], "host-cpu");
    assert_eq!(notification["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "a%21.zip");
}

#[test]
fn sarif_lists_a_hundred_names_and_counts_them_all() {
    let names = instantiations(64, 300);
    let sandbox = Sandbox::with(&[("a.o", &host(&[module(&names, &[("gfx90a", &names[..0])])]))]);
    let result = &sarif(&sandbox, "a.o")["results"][0];
    assert_eq!(result["locations"][0]["logicalLocations"].as_array().unwrap().len(), 100);
    assert_eq!(result["properties"]["names"], json!(300));
}

#[test]
fn a_mark_in_a_folders_name_is_no_package_boundary() {
    let sandbox = Sandbox::with(&[("wow!dir/a b.zip", &zip(&[("a.so", &fixture("wave.so"))]))]);
    sandbox.run(&["wow!dir", "--format", "github"]).exits(1).says("file=wow!dir/a b.zip,");
    let run = sarif(&sandbox, "wow!dir");
    let uri = &run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
    assert_eq!(uri, "wow%21dir/a%20b.zip");
}

#[test]
fn ten_annotations_show_every_kind_and_count_the_rest() {
    let sandbox = Sandbox::with(&[("z.so", &fixture("var_size-linux22.so"))]);
    let errors = |count: usize| -> Vec<String> {
        (0..count).for_each(|index| sandbox.write(&format!("{index}.so"), fixture("wave.so")));
        let output = sandbox.run(&[".", "absent", "--format", "github"]).exits(2).stdout;
        output.lines().filter(|line| line.starts_with("::error")).map(String::from).collect()
    };
    let few = errors(8);
    assert!(few.len() == 10 && few.iter().all(|line| line.contains("file=")));
    let many = errors(30);
    assert_eq!(many.len(), 10);
    for (line, title) in many.iter().zip(["missing-kernel", "variable-size", "unchecked"]) {
        assert!(line.contains(&format!("title=fatlint {title}::")), "{line}");
    }
    assert!(many[9].contains("::23 more: 23 missing-kernel."), "{}", many[9]);
}
