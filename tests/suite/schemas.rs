//! Each JSON document against its schema, which must describe every field.

use serde_json::{Value, json};

use crate::run::{fatlint, fatlint_in};
use crate::support::topic;

#[track_caller]
fn assert_valid(schema: &Value, document: &Value) {
    assert_eq!(jsonschema::validate(schema, document).map_err(|error| error.to_string()), Ok(()));
}

fn keys(object: &Value) -> Vec<&String> {
    object.as_object().unwrap().keys().collect()
}

#[test]
fn a_report_follows_its_schema() {
    let schema = fatlint(&["generate", "schema"]).json();
    let report = fatlint(&[".", "expected.json", "--format", "json", "--gpu", "gfx1030", "--rocm", "6.0"])
        .exits(2)
        .json();
    assert_valid(&schema, &report);
    let rules: Vec<&str> = fatlint::Rule::ALL.iter().map(|rule| rule.name()).collect();
    assert_eq!(schema["$defs"]["finding"]["properties"]["rule"]["enum"], json!(rules));
    let finding = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["symbols"] != json!([]))
        .unwrap();
    for (name, example) in
        [("file", &report["files"][0]), ("finding", finding), ("symbol", &finding["symbols"][0])]
    {
        assert_eq!(keys(&schema["$defs"][name]["properties"]), keys(example));
    }
}

#[test]
fn every_query_follows_its_schema() {
    let device_files = topic("embedded");
    let device_files = device_files.to_str().unwrap();
    for (query, arguments, part) in [
        ("support", vec!["--gpu", "H100,gfx1030", "--cuda", "12.4", ".", "absent"], "/packages/0"),
        ("list", vec!["--symbols", "wave.so", "cuda.so", device_files, "absent"], "/files/0"),
        ("diff", vec!["cuda.so", "cuda_var_size-nvcc.so"], "/files/0"),
    ] {
        let schema = fatlint(&["generate", "schema", query]).json();
        let document = fatlint(&[&[query, "--format", "json"], &arguments[..]].concat()).json();
        assert_valid(&schema, &document);
        assert_eq!(keys(&schema["properties"]), keys(&document), "{query}");
        let definition =
            schema["properties"][part.split('/').nth(1).unwrap()]["items"]["$ref"].as_str().unwrap();
        let described = &schema.pointer(&definition[1..]).unwrap()["properties"];
        assert_eq!(keys(described), keys(document.pointer(part).unwrap()), "{query}");
    }
}

#[test]
fn why_follows_its_schema() {
    let schema: Value = serde_json::from_str(include_str!("../../docs/why.schema.json")).unwrap();
    let log = "Device 0: Radeon, gfx1030\nCannot find Symbol with name: _Z4foldILi64EEvPi\n";
    let answer = fatlint(&["why", log, "wave.so", "expected.json", "--format", "json"]).exits(1).json();
    assert_eq!((&answer["gpus"], &answer["gpus_from"]), (&json!(["gfx1030"]), &json!("text")));
    assert_eq!(answer["causes"][0]["rule"], "missing-kernel");
    assert_eq!(keys(&answer), keys(&schema["properties"]));
    for (name, example) in
        [("cause", &answer["causes"][0]), ("sighting", &answer["names"][0]["sightings"][0])]
    {
        assert_eq!(keys(example), keys(&schema["$defs"][name]["properties"]));
    }
    let without_a_finding =
        fatlint_in(&topic("why"), &["why", "hostcall not supported", "talks.o", "--format", "json"]).json();
    for answer in [answer, without_a_finding] {
        assert_valid(&schema, &answer);
    }
}
