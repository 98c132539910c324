#!/usr/bin/env bash
# Fuzzes the parsers, one after another: run.sh [SECONDS [PARSER...]]. Needs cargo-fuzz.
set -euo pipefail
cd "$(dirname "$0")"
# Under its usual name, the manifest would make `cargo install --git` ask which package is meant.
cp manifest.toml Cargo.toml
seconds=${1:-600}
parsers=("${@:2}")
# The second line names topics in testdata/topics, whose fixtures are the seeds.
[ $# -gt 1 ] || parsers=(
  wrappers x86 aarch64 bundles metadata kpack cuda packages images names logs
  containers debug_info embedded formats hollow inputs interposed launches openmp shortcuts tracing
)
for parser in "${parsers[@]}"; do
  mkdir -p "corpus/$parser"
  # The parsers are safe Rust, so a sanitizer would only cost speed. Overflow checks are on.
  PARSER=$parser SEEDS=corpus/$parser cargo fuzz run --fuzz-dir . --sanitizer none --debug-assertions \
    --codegen-units 16 parsers "corpus/$parser" -- -max_total_time="$seconds" -timeout=10 -malloc_limit_mb=2100 -rss_limit_mb=4096
done
