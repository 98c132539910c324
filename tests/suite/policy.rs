//! Config files, levels, allowances and baselines.

use crate::run::{Sandbox, fatlint, fatlint_in};
use crate::support::containers::zip;
use crate::support::fixture;
use crate::support::synthetic::{host, module};

fn configured(config: &str) -> Sandbox {
    Sandbox::with(&[("lib/wave.so", &fixture("wave.so")), ("fatlint.toml", config.as_bytes())])
}

#[test]
fn flags_set_levels() {
    let partial = "arch_guarded_kernel-linux22.so";
    fatlint(&[partial]).exits(0).says("warning[partial-kernel]");
    fatlint(&[partial, "--deny", "warnings"]).exits(1).says("error[partial-kernel]");
    fatlint(&[partial, "--deny", "Partial-Kernel"]).exits(1);
    fatlint(&[partial, "--deny", "warnings", "--allow", "partial-kernel"])
        .exits(0)
        .says("No faults found; 1 allowed");
}

#[test]
fn the_config_sets_gpus_release_and_levels() {
    configured("\u{feff}gpus = [' mi210 ']\r\nrocm = 6.2\r\n").run(&["lib"]).exits(0);
    configured("gpus = 'gfx90a'").run(&["lib", "--gpu", "gfx1030"]).exits(1);
    configured("gpus = 'gfx90a'").run(&["lib", "--no-config"]).exits(1);
    configured("rocm = '6.1'").run(&["lib"]).says("runtime-too-old").says("Using the settings in");
    configured("[rules]\nmissing-kernel = 'Warn'").run(&["lib"]).exits(0).says("warning[missing-kernel]");
    let project = Sandbox::with(&[
        ("lib/wave.so", &fixture("wave.so")),
        ("pyproject.toml", b"[project]\nname = 'x'\n[tool.fatlint]\ngpus = ['gfx90a']"),
    ]);
    fatlint_in(&project.path("lib"), &["wave.so"]).exits(0);
}

#[test]
fn a_mistake_in_the_config_is_an_error_with_its_line() {
    for (config, message) in [
        ("\n\ngpu = 'gfx90a'", "fatlint.toml:3: unknown key `gpu`"),
        ("\ngpus = ['gfx90']", "fatlint.toml:2: unknown GPU `gfx90`"),
        ("[rules]\nmissing = 'deny'", "fatlint.toml:2: unknown rule `missing`"),
        ("[rules]\n\nmissing-kernel = 'loud'", "fatlint.toml:3: unknown level `loud`"),
        ("\n[[allow]]\nrule = 'missing-kernel'", "fatlint.toml:2: missing key `reason`"),
        ("[[allow]]\nreason = 'x'\nfile = 'a'", "fatlint.toml:3: unknown key `file`"),
    ] {
        configured(config).run(&["lib"]).exits(2).says(message);
    }
}

#[test]
fn an_allowance_must_fit_in_every_part() {
    let fitting = [
        "rule = 'missing-kernel'",
        "path = 'wave.*'",
        "path = 'lib/*.so'",
        "name = 'fold'",
        "name = 'fold<64>'",
        "name = 'void fold<64>(int*)'",
        "name = 'fold<64>*'",
        "name = '_Z4fold*'",
        "target = 'GFX10*'",
    ];
    for part in fitting {
        configured(&format!("[[allow]]\n{part}\nreason = 'known'")).run(&["lib"]).exits(0).omits("unused");
    }
    for part in
        ["rule = 'variable-size'", "path = 'ave.so'", "name = 'fol'", "name = 'fold'\ntarget = 'gfx90a'"]
    {
        let output = configured(&format!("[[allow]]\n{part}\nreason = 'known'")).run(&["lib"]);
        output.exits(1).says("unused allowance").says("fatlint.toml:1 (known) matches nothing");
    }
}

#[test]
fn a_baseline_survives_a_rebuild_but_not_a_new_fault() {
    let wheel = |file: &str, names: &[&str], targets: &[&str]| {
        let targets: Vec<(&str, &[&str])> = targets.iter().map(|target| (*target, &["other"][..])).collect();
        zip(&[(file, &host(&[module(names, &targets)]))])
    };
    let rebuilt = ["_ZL1sv.intern.99", "_Z1kIiEvv", "_ZN29_GLOBAL__N__77777777_4_a_cu_b1hEv"];
    let sandbox = Sandbox::with(&[
        (
            "p-1.0.whl",
            &wheel(
                "p.libs/libk-1f7b8bcc.so.1",
                &["_Z1kIiEvv", "_ZL1sv.intern.12ab", "_ZN29_GLOBAL__N__c84e32b6_4_a_cu_a1hEv"],
                &["gfx90a"],
            ),
        ),
        ("p-1.1.whl", &wheel("p.libs/libk-00c0ffee.so.2", &rebuilt, &["gfx90a"])),
        ("instance.whl", &wheel("p.libs/libk.so", &["_Z1kIiEvv", "_Z1kIfEvv"], &["gfx90a"])),
        ("target.whl", &wheel("p.libs/libk.so", &["_Z1kIiEvv"], &["gfx90a", "gfx942"])),
    ]);
    sandbox.run(&["--write-baseline", "b.json", "p-1.0.whl"]).exits(0).says("Wrote 3 entries");
    sandbox.run(&["--baseline", "b.json", "p-1.1.whl"]).exits(0).says("3 in the baseline");
    sandbox.run(&["--baseline", "b.json", "instance.whl"]).exits(1).says("k<float>").omits("k<int>");
    sandbox.run(&["--baseline", "b.json", "target.whl"]).exits(1).says("gfx942 lacks 1 kernel");
    sandbox.run(&["--write-baseline", "again.json", "p-1.1.whl"]).exits(0);
    assert_eq!(sandbox.read("again.json"), sandbox.read("b.json"));
}

/// This is format version 1, which every later release must read.
#[test]
fn a_stored_baseline_opens() {
    let stored = "{\n  \"version\": 1,\n  \"entries\": [\n    \
        {\"path\":\"wave.so\",\"rule\":\"missing-kernel\",\"name\":\"_Z4foldILi64EEvPi\",\"targets\":[\"gfx1030\"]}\n  ]\n}\n";
    let sandbox = configured("baseline = 'known.json'");
    sandbox.write("known.json", ["\u{feff}", &stored.replace('\n', "\r\n")].concat());
    sandbox.run(&["lib"]).exits(0);
    sandbox.write("lib/new/wave.so", fixture("wave.so"));
    sandbox.run(&["lib"]).exits(1).says("new/wave.so");
    sandbox.run(&["lib/wave.so", "--write-baseline", "known.json"]).exits(0);
    assert_eq!(sandbox.read("known.json"), stored.as_bytes());
    sandbox.write("known.json", stored.replace(": 1", ": 2"));
    sandbox.run(&["lib"]).exits(2).says("known.json: its format is version 2");
}

#[test]
fn a_stored_name_with_cubs_version_accepts_its_fault_in_any_version() {
    let [stored, later] = ["_ZN3cub16_V_300500_SM_8004sortEv", "_ZN3cub20_V_300600_SM_800_9004sortEv"];
    let entry = format!(r#"{{"path":"a.o","rule":"missing-kernel","name":"{stored}","targets":["gfx90a"]}}"#);
    let sandbox =
        Sandbox::with(&[("known.json", format!(r#"{{"version":1,"entries":[{entry}]}}"#).as_bytes())]);
    for (name, code) in [(stored, 0), (later, 0), (&later.replace("sort", "scan"), 1)] {
        sandbox.write("a.o", host(&[module(&[name], &[("gfx90a", &["other"])])]));
        sandbox.run(&["a.o", "--baseline", "known.json"]).exits(code);
    }
}

#[test]
fn writing_a_baseline_destroys_nothing() {
    let sandbox = configured("");
    sandbox.run(&["--write-baseline", "lib/wave.so", "lib"]).exits(2).says("it is a binary or a package");
    sandbox.write("b.json", "old");
    sandbox.run(&["--write-baseline", "b.json", "mistyped"]).exits(2);
    assert_eq!((sandbox.read("lib/wave.so"), sandbox.read("b.json")), (fixture("wave.so"), b"old".into()));
}

#[test]
fn long_names_do_not_spoil_the_allowances_beside_them() {
    let allow = |name: &str| format!("[[allow]]\nname = '{name}'\nreason = 'known'\n");
    let long = |number: usize| allow(&format!("k{number}<{}*>*", "argument, ".repeat(800)));
    let config = allow("fold*") + &(0..63).map(long).collect::<String>();
    configured(&config).run(&["lib", "--quiet"]).exits(0);
}

#[test]
fn a_pattern_that_cannot_be_compiled_is_refused() {
    let huge = "a?".repeat(200_000);
    for config in [format!("\nexclude = '{huge}'"), format!("[[allow]]\ntarget = '{huge}'\nreason = 'known'")]
    {
        configured(&config).run(&["lib"]).exits(2).says("fatlint.toml:2: the pattern is too long");
    }
}
