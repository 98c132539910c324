//! Report formats and command-line habits.

use crate::run::{Output, Sandbox, command, fatlint};
use crate::support::containers::zip;
use crate::support::prebuilt;
use crate::support::synthetic::{self, host, instantiations, module};

#[test]
fn past_a_few_findings_the_rest_is_counted() {
    let names: Vec<String> = (0..40).map(|index| format!("kernel{index}")).collect();
    let sandbox = Sandbox::with(&[("a.o", &host(&[module(&names, &[("gfx90a", &["other"])])]))]);
    let text = sandbox
        .run(&["a.o"])
        .exits(1)
        .says("error[missing-kernel]: 35 more, in a.o")
        .says("40 errors")
        .stdout;
    assert_eq!(text.matches("  --> a.o").count(), 5);
    assert_eq!(sandbox.run(&["-v", "a.o"]).stdout.matches("  --> a.o").count(), 40);
}

#[test]
fn output_is_the_same_for_any_number_of_threads() {
    let [one, many] = ["1", "7"].map(|jobs| fatlint(&["--jobs", jobs, ".", "--format", "json"]).stdout);
    assert!(one == many && one.len() > 10_000);
}

#[test]
fn annotations_and_sarif_point_at_the_source() {
    fatlint(&["wave-lines.so", "--format", "github"])
        .exits(1)
        .says("::error file=wave_template_arg.hip,line=12,title=fatlint missing-kernel::");
    let run = &fatlint(&["wave-lines.so", "absent", "--format", "sarif"]).exits(2).json()["runs"][0];
    let result = &run["results"][0];
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 12);
    assert_eq!(
        run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
        result["ruleId"]
    );
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn many_one_sided_kernels_take_one_screen() {
    let names = instantiations(64, 5000);
    let object =
        host(&[module(&names, &[("gfx90a", &names[..]), ("gfx1030", &[]), ("gfx1100", &names[..70])])]);
    let sandbox = Sandbox::with(&[("a.o", &object)]);
    assert!(sandbox.run(&["a.o"]).exits(0).says("5,000 kernels").stdout.lines().count() < 24);
    assert!(sandbox.run(&["a.o", "-v"]).stdout.lines().count() > 5000);
    assert_eq!(sandbox.run(&["-q", "a.o"]).stdout, "");
    #[cfg(unix)]
    assert_eq!(
        sandbox.shell("$FATLINT --no-config -v a.o | head -c 7").exits(0).omits("panic").omits("pipe").stdout,
        "warning"
    );
}

#[test]
fn colour_follows_the_flag_and_the_environment() {
    let colored = |arguments: &[&str], variables: &[(&str, &str)]| {
        Output::of(command(&prebuilt()).envs(variables.iter().copied()).args(arguments).arg("wave.so"), b"")
            .stdout
            .contains('\x1b')
    };
    assert!(
        !colored(&[], &[])
            && colored(&["--color", "always"], &[])
            && colored(&[], &[("CLICOLOR_FORCE", "1")])
    );
    assert!(!colored(&[], &[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn text_from_a_binary_stays_text() {
    let evil = "\x1b[2J\n::error::forged\r##[error]\u{202e}../x";
    let object = host(&[module(&[evil], &[(&format!("gfx{evil}"), &[&format!("{evil}2")])])]);
    let sandbox = Sandbox::with(&[
        ("a.zip", &zip(&[(&format!("::{evil}.o"), &object)])),
        ("b.o", &host(&[synthetic::sound(&["k"], &["::warning::"])])),
    ]);
    for arguments in [
        "a.zip",
        "-v a.zip",
        "a.zip --format github",
        "list --symbols a.zip b.o",
        "support a.zip b.o",
        "support --format markdown a.zip",
        "list a.zip b.o",
        "why ../x a.zip",
        "why \x1b a.zip",
        "diff b.o a.zip",
        "diff -v a.zip b.o",
        "extract a.zip -o out",
    ] {
        let output = sandbox.run(&arguments.split(' ').collect::<Vec<_>>());
        let text = output.stdout + &output.stderr;
        assert!(!text.contains(['\x1b', '\r', '\u{202e}']) && !text.contains("##["), "{arguments}: {text:?}");
        let commands = text.lines().filter(|line| line.trim_start().starts_with("::")).count();
        assert_eq!(commands, usize::from(arguments.ends_with("github")), "{arguments}: {text}");
    }
    assert_eq!(sandbox.run(&["a.zip", "--format", "json"]).json()["findings"][0]["symbols"][0]["name"], evil);
    let sarif = sandbox.run(&["a.zip", "--format", "sarif"]).json();
    assert!(!sarif["runs"][0]["results"][0]["message"]["text"].as_str().unwrap().contains('\x1b'));
}

#[test]
fn help_completions_and_the_man_page_cover_every_command() {
    for name in ["check", "support", "why", "list", "extract", "diff", "demangle", "explain", "generate"] {
        fatlint(&[name, "--help"]).exits(0).says("Examples:");
        fatlint(&["generate", "man"]).says(&format!("FATLINT {}", name.to_uppercase()));
        fatlint(&["generate", "completions", "bash"]).says(name);
    }
    fatlint(&[]).exits(2).says("Usage:");
    fatlint(&["--color", "never", "-q", "explain", "missing-kpack"]).exits(0).says("# missing-kpack");
}
