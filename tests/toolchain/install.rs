//! Each documented way to install, into a fresh folder outside the checkout.

use std::process::Command;

use crate::ROOT;
use crate::run::{Output, Sandbox};
use crate::support::{containers, fixture};

const TEMPORARY: &str = env!("CARGO_TARGET_TMPDIR");

/// Debug builds in one folder, so that the dependencies are compiled once for all of these tests.
/// They all write the same program there, so they are one test.
#[test]
fn every_documented_installation_works() {
    let sandbox = Sandbox::with(&[("p.whl", &containers::zip(&[("p/a.so", &fixture("wave.so"))]))]);
    let run = |line: &str| {
        sandbox.shell(&format!("export CARGO_TARGET_DIR={TEMPORARY}/install CARGO_PROFILE_DEV_OPT_LEVEL=0 MATURIN_PEP517_ARGS='--profile dev'; {line}"))
    };
    let repository = snapshot(&sandbox);

    run(&format!("cargo install --locked --git file://{repository} --debug --root cargo")).exits(0);
    run("cargo/bin/fatlint p.whl").exits(1).says("fold<32>");

    run(&format!("maturin build --profile dev --locked -m {ROOT}/Cargo.toml -o dist")).exits(0);
    run("auditwheel show dist/*manylinux*.whl").exits(0).says("manylinux_2");
    run("${OLDEST_PYTHON:?must name a Python 3.8} -m venv wheel && wheel/bin/pip install --no-index dist/*.whl").exits(0);
    run("ls wheel/lib/python3.8/site-packages/fatlint/py.typed").exits(0);
    run("wheel/bin/fatlint p.whl").exits(1).says("fold<32>");
    run(&format!("wheel/bin/python -B -m unittest discover -s {ROOT}/python/tests")).exits(0).omits("Ran 0");

    run(&format!("python3 -m venv git && git/bin/pip install git+file://{repository}")).exits(0);
    sandbox.write("a.so", fixture("cuda.so"));
    run("cp a.so git/lib/python3*/site-packages && git/bin/python -m fatlint support --gpu A100")
        .exits(0)
        .says("native");
}

/// A repository with one commit of the working tree, so that uncommitted work is what gets installed.
fn snapshot(sandbox: &Sandbox) -> String {
    let repository = format!("{TEMPORARY}/snapshot.git");
    let git = format!(
        "git --git-dir={repository} --work-tree={ROOT} -c user.name=test -c user.email=test@localhost"
    );
    sandbox
        .shell(&format!(
            "git init -q --bare {repository} && {git} add -A && {git} commit -q --allow-empty -m snapshot"
        ))
        .exits(0);
    repository
}

#[test]
fn the_crate_packages_without_the_fixtures() {
    let files = Output::of(
        Command::new(env!("CARGO")).args(["package", "--list", "--allow-dirty"]).current_dir(ROOT),
        b"",
    );
    files.exits(0).says("src/cli/Fatlint.cmake").says("docs/report.schema.json").omits("expected.json");
}
