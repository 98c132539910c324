//! Standard input, pipes, and what is left out.

use crate::run::{Output, Sandbox, command};
use crate::support::containers::{every_kind, tar, zip};
use crate::support::fixture;

#[test]
fn standard_input_takes_every_kind_of_file() {
    let sandbox = Sandbox::with(&[("empty", b"")]);
    let piped =
        |bytes: &[u8]| Output::of(command(&sandbox.path("")).args(["--format", "json", "-", "-"]), bytes);
    assert_eq!(piped(&fixture("wave.so")).exits(1).paths(), ["<stdin>"]);
    for (kind, member, bytes) in every_kind(&fixture("wave.so")) {
        assert_eq!(piped(&bytes).exits(1).paths(), [format!("<stdin>{member}")], "{kind}");
    }
    piped(b"").exits(2).says("it is empty");
    piped(&tar(&[("a.so", &fixture("clean.so"))])[..2000]).exits(2).says("cut short");
}

#[test]
#[cfg(unix)]
fn a_pipe_is_read_if_it_is_named_and_passed_over_in_a_folder() {
    let sandbox =
        Sandbox::with(&[("a.whl", &zip(&[("a.so", &fixture("wave.so"))])), ("d/b.so", &fixture("clean.so"))]);
    sandbox.shell("mkfifo d/pipe; $FATLINT d").exits(0);
    sandbox.shell("cat a.whl > d/pipe & $FATLINT d/pipe").exits(1).says("d/pipe!a.so");
    sandbox.shell("cat a.whl | $FATLINT /dev/stdin").exits(1).says("/dev/stdin!a.so");
}

#[test]
fn what_is_excluded_is_not_entered() {
    let (faulty, sound) = (fixture("wave.so"), fixture("clean.so"));
    let wheel =
        zip(&[("pkg/tests/deep/a.so", &faulty), ("pkg/attests/b.so", &sound), ("pkg/c.dat", b"PK\x03\x04")]);
    let sandbox =
        Sandbox::with(&[("d/tests/a.so", &faulty), ("d/a.whl", &wheel), ("d/c.dat", b"PK\x03\x04")]);
    #[cfg(unix)]
    std::os::unix::fs::symlink("tests/a.so", sandbox.path("d/link.so")).unwrap();
    let root = sandbox.path("d").to_string_lossy().into_owned();
    let judged = |globs: [&str; 2]| {
        let mut options = fatlint::Options::default();
        options.exclude = globs.iter().map(|glob| glob.parse().unwrap()).collect();
        let files = fatlint::check_path(&root, &options).files;
        files.iter().map(|file| file.path[root.len() + 1..].replace('\\', "/")).collect::<Vec<_>>()
    };
    assert_eq!(judged(["tests", "*.dat"]), ["a.whl!pkg/attests/b.so"]);
    assert_eq!(judged(["*.whl", "c.dat"]), ["tests/a.so"]);
}
