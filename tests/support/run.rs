//! Runs the `fatlint` program.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::Write;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::process::{Command, Stdio};

use fatlint::{Finding, Report, Symbol};
use serde::Deserialize;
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
        assert!(self.has(text), "no `{text}` in\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn omits(self, text: &str) -> Self {
        assert!(!self.has(text), "`{text}` in\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Tests write paths with `/`, which stands for Windows' separator too.
    fn has(&self, text: &str) -> bool {
        let in_stream =
            |stream: &str| stream.contains(text) || stream.replace(MAIN_SEPARATOR, "/").contains(text);
        in_stream(&self.stdout) || in_stream(&self.stderr)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{}{}", self.stdout, self.stderr))
    }

    /// The paths of the files in a JSON report.
    pub fn paths(&self) -> Vec<String> {
        let path = |file: &Value| file["path"].as_str().unwrap().replace('\\', "/");
        self.json()["files"].as_array().unwrap().iter().map(path).collect()
    }
}

/// A command that sees nothing of this machine's GPUs, environments or colour settings.
pub fn isolated(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    let is_read = |name: &str| {
        ["FATLINT_", "HSA_", "ROCM_KPACK_", "CLICOLOR"].iter().any(|prefix| name.starts_with(prefix))
            || name.ends_with("_VISIBLE_DEVICES")
            || ["NO_COLOR", "CUDA_DEVICE_ORDER", "VIRTUAL_ENV", "CONDA_PREFIX"].contains(&name)
    };
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_read)) {
        command.env_remove(name);
    }
    command.envs(machine("without-gpus")).current_dir(folder);
    command
}

/// The variables that put `testdata/machines/NAME` in place of this machine.
pub fn machine(name: &str) -> [(&'static str, PathBuf); 2] {
    let folder = crate::support::prebuilt().with_file_name("machines").join(name);
    [("FATLINT_KFD_TOPOLOGY", folder.join("topology")), ("FATLINT_NVIDIA_PROC", folder.join("nvidia"))]
}

pub fn command(folder: &Path) -> Command {
    isolated(PROGRAM, folder)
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
    #[cfg(unix)]
    pub fn shell(&self, line: &str) -> Output {
        Output::of(isolated("sh", &self.path("")).args(["-c", line]).env("FATLINT", PROGRAM), b"")
    }
}

/// One `expect` line of a case; `testdata/build.py` describes them.
#[derive(Debug, Deserialize)]
struct Expectation {
    verdict: String,
    names: Vec<String>,
    targets: BTreeSet<String>,
}

impl Expectation {
    fn covers(&self, finding: &Finding) -> bool {
        let cause = serde_json::to_value(finding.cause).unwrap();
        format!("{} {} {}", finding.severity.name(), finding.rule, cause.as_str().unwrap_or(""))
            .starts_with(&self.verdict)
    }

    fn check(&self, report: &Report) -> Result<(), String> {
        let findings: Vec<&Finding> = report.findings.iter().filter(|finding| self.covers(finding)).collect();
        let names: Vec<String> =
            findings.iter().flat_map(|finding| &finding.symbols).map(Symbol::demangled).collect();
        let targets: BTreeSet<String> =
            findings.iter().flat_map(|finding| finding.targets.iter()).map(ToString::to_string).collect();
        let fits = |name: &String, part: &String| name.contains(part.trim_end_matches('?'));
        let is_right = !findings.is_empty()
            && targets == self.targets
            && names.iter().all(|name| self.names.iter().any(|part| fits(name, part)))
            && self.names.iter().all(|part| part.ends_with('?') || names.iter().any(|name| fits(name, part)));
        if is_right { Ok(()) } else { Err(format!("expected {self:?}, found {names:?} on {targets:?}")) }
    }
}

/// What `expected.json` says of one file.
#[derive(Debug, Deserialize)]
pub struct Answer {
    findings: Vec<Expectation>,
    unchecked: bool,
    /// The numbers of kernels and of variables.
    registers: Option<[usize; 2]>,
}

impl Answer {
    pub fn check(&self, report: &Report) -> Result<(), String> {
        let is_expected = |finding: &&Finding| self.findings.iter().any(|expected| expected.covers(finding));
        if let Some(finding) = report.findings.iter().find(|finding| !is_expected(finding)) {
            return Err(format!("did not expect {}: {}", finding.rule, finding.message));
        }
        self.findings.iter().try_for_each(|expected| expected.check(report))?;
        let kernels: usize = report.files.iter().map(|file| file.kernels).sum();
        let variables: usize = report.files.iter().map(|file| file.variables).sum();
        let is_right = self.unchecked != report.is_complete()
            && self.registers.is_none_or(|counts| counts == [kernels, variables])
            && (kernels > 0 || self.unchecked);
        if is_right { Ok(()) } else { Err(format!("expected {self:?}, read {:?}", report.files)) }
    }
}

/// Holds every file in `folder` against its `expected.json`, and gives the number of files.
pub fn check_answers(folder: &Path) -> usize {
    let answers: BTreeMap<String, Answer> =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let complaint = |(name, answer): (&String, &Answer)| {
        let report = fatlint::check_path(folder.join(name), &fatlint::Options::default());
        Some(format!("{name}: {}", answer.check(&report).err()?))
    };
    let wrong: Vec<String> = answers.iter().filter_map(complaint).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    answers.len()
}

/// Loads each library into a recording stand-in for the runtime, and compares what it registers
/// with what fatlint recovers.
#[cfg(unix)]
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
        let recovered: BTreeSet<&str> = symbols.map(|symbol| symbol["name"].as_str().unwrap()).collect();
        assert!(!recovered.is_empty());
        assert_eq!(recovered, recorded.stdout.lines().collect(), "{library}");
    }
}
