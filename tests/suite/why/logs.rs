//! The ways in which a log reaches `why`.

use serde_json::json;

use super::{FILES, NO_IMAGE};
use crate::run::{Output, Sandbox, command};
use crate::support::containers::compress;
use crate::support::{fixture, prebuilt};

const NO_SYMBOL: &str = "Cannot find Symbol with name: _Z4foldILi64EEvPi\n";

#[test]
fn a_whole_log_is_read_however_it_was_saved() {
    let log = "loading\r\n\x1b[31mCannot find Symbol with name: _Z4foldILi64EEvPi\x1b[0m \r\nAborted\r\n";
    let wide: Vec<u8> = ["\u{feff}", log].concat().encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [log.as_bytes(), ["\u{feff}", log].concat().as_bytes(), &wide] {
        Output::of(command(&prebuilt()).args(["why", "-"]).args(FILES), bytes)
            .exits(1)
            .says("missing on     gfx1030");
    }
}

#[test]
fn a_log_can_be_a_file_a_pipe_or_compressed() {
    let sandbox = Sandbox::with(&[("a.so", &fixture("wave.so")), ("nohup", NO_SYMBOL.as_bytes())]);
    sandbox.run(&["why", "nohup", "a.so"]).exits(1).says("fold<32>");
    for codec in ["gz", "xz", "zst", "bz2"] {
        let log = compress(codec, NO_SYMBOL.as_bytes());
        sandbox.write("old log.1", &log);
        sandbox.run(&["why", "old log.1", "a.so"]).exits(1).says("fold<32>");
        Output::of(command(&prebuilt()).args(["why", "-", "wave.so"]), &log).exits(1).says("fold<32>");
    }
    #[cfg(unix)]
    sandbox.shell("mkfifo log && (cat nohup >log &) && $FATLINT why log a.so").exits(1).says("fold<32>");
    // The GPU is at the start, the error in the middle, and each far from the end.
    let steps = "step 1, loss 0.5\n".repeat(60_000);
    sandbox.write("long.log", ["Device 0: Radeon, gfx942\n", &steps, NO_IMAGE, "\n", &steps].concat());
    sandbox.run(&["why", "long.log", "a.so"]).exits(1).says("there is no code for gfx942");
}

#[test]
fn what_is_no_log_is_refused() {
    let sandbox =
        Sandbox::with(&[("lib/a.so", &fixture("wave.so")), ("cut.gz", &compress("gz", b"text")[..12])]);
    for (log, cause) in [
        ("logs/typo", "no such log file"),
        ("My run.LOG.1", "no such log file"),
        ("lib/a.so", "is a binary"),
        ("./lib", "is a folder"),
        ("cut.gz", "cannot read the log cut.gz"),
        (" ", "is empty"),
        ("-", "2>&1"),
    ] {
        sandbox.run(&["why", log, "lib"]).exits(2).says(cause);
    }
    sandbox.run(&["why", "-", "-"]).exits(2).says("cannot be both");
}

#[cfg(unix)]
#[test]
fn a_piped_input_is_not_opened_again_for_its_symbols() {
    let sandbox = Sandbox::with(&[("a.o", &crate::support::built("why", "fill-launched.o"))]);
    let why = "$FATLINT why 'undefined reference to cudaLaunchKernel'";
    for line in [format!("cat a.o | {why} -"), format!("mkfifo pipe && (cat a.o >pipe &) && {why} pipe")] {
        sandbox.shell(&line).exits(2).says("can be read only once").omits("Found no fault");
    }
}

#[test]
fn the_library_reads_a_log_file_as_it_reads_the_text() {
    let sandbox = Sandbox::with(&[("run.log", NO_SYMBOL.as_bytes())]);
    let (paths, options) = ([prebuilt().join("wave.so")], fatlint::Options::default());
    let from_log = fatlint::why_from_log(sandbox.path("run.log"), &paths, &options).unwrap();
    assert_eq!(from_log.exit_code(), 1);
    assert_eq!(json!(from_log), json!(fatlint::why(NO_SYMBOL, &paths, &options)));
    let error = fatlint::why_from_log(sandbox.path("absent.log"), &paths, &options).unwrap_err();
    assert!(error.to_string().contains("absent.log"), "{error}");
}
