//! Runs the `fatlint` program.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_fatlint");

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "`{text}` in\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}{}", self.stdout, self.stderr))
    }
}

pub fn command(folder: &Path) -> Command {
    let mut command = Command::new(PROGRAM);
    for variable in [
        "NO_COLOR",
        "CLICOLOR_FORCE",
        "ROCM_KPACK_PATH",
        "ROCM_KPACK_PATH_PREFIX",
        "HSA_OVERRIDE_GFX_VERSION",
        "HSA_XNACK",
    ] {
        command.env_remove(variable);
    }
    command.current_dir(folder);
    command
}

pub fn fatlint_in(folder: &Path, arguments: &[&str]) -> Output {
    Output::of(command(folder).args(arguments), b"")
}

/// Runs among the prebuilt fixtures.
pub fn fatlint(arguments: &[&str]) -> Output {
    fatlint_in(&crate::support::prebuilt(), arguments)
}

/// A temporary folder to run in.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        // Keeps the search for a config file from reaching whatever lies above.
        sandbox.write("../fatlint.toml", "");
        files.iter().for_each(|(name, bytes)| sandbox.write(name, bytes));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        fatlint_in(&self.path(""), arguments)
    }

    /// Runs a line of `sh` in which `$FATLINT` is the program.
    pub fn shell(&self, line: &str) -> Output {
        Output::of(
            Command::new("sh").args(["-c", line]).env("FATLINT", PROGRAM).current_dir(self.path("")),
            b"",
        )
    }
}

/// Holds every file in `folder` against its `expected.json`, and gives the number of files.
pub fn check_answers(folder: &Path) -> usize {
    let answers: serde_json::Map<String, Value> =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let wrong: Vec<String> = (answers.iter())
        .filter_map(|(name, answer)| {
            let report = fatlint::check_path(folder.join(name), &fatlint::Options::default());
            let cause = |finding: &fatlint::Finding| {
                serde_json::to_value(finding.cause).unwrap().as_str().unwrap_or("").to_owned()
            };
            let found: Vec<String> = report
                .findings
                .iter()
                .map(|one| format!("{} {} {}", one.severity.name(), one.rule, cause(one)))
                .collect();
            let wanted: Vec<&str> =
                answer["findings"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect();
            let counts = report.files.iter().fold([0, 0], |[kernels, variables], file| {
                [kernels + file.kernels, variables + file.variables]
            });
            let is_right = found.iter().all(|line| wanted.iter().any(|start| line.starts_with(start)))
                && wanted.iter().all(|start| found.iter().any(|line| line.starts_with(start)))
                && answer["unchecked"] == !report.is_complete()
                && (answer["registers"].is_null() || answer["registers"] == serde_json::json!(counts))
                && (counts[0] > 0 || !report.is_complete());
            (!is_right).then(|| format!("{name}: expected {answer}, found {found:?} in {:?}", report.files))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    answers.len()
}

/// Loads each library into a recording stand-in for the runtime, and compares what it registers
/// with what fatlint recovers.
pub fn check_against_recorder(folder: &Path, libraries: &[&str]) {
    let sandbox = Sandbox::with(&[("runtime.c", include_bytes!("../../testdata/runtime.c"))]);
    // The fixtures are linked without libc, so `atexit` has to come from the program.
    sandbox.write("atexit.c", "int atexit(void (*function)(void)) { return 0; }");
    sandbox.shell("cc -DRECORD -rdynamic runtime.c atexit.c -ldl -o recorder").exits(0);
    for library in libraries {
        let recorded =
            Output::of(Command::new(sandbox.path("recorder")).arg(folder.join(library)), b"").exits(0);
        let listing = fatlint_in(folder, &["list", "--symbols", "--format", "json", library]).exits(0).json();
        let symbols = listing["files"][0]["symbols"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|symbol| symbol["registered"] == true);
        let recovered: std::collections::BTreeSet<&str> =
            symbols.map(|symbol| symbol["name"].as_str().unwrap()).collect();
        assert!(!recovered.is_empty());
        assert_eq!(recovered, recorded.stdout.lines().collect(), "{library}");
    }
}
