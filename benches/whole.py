#!/usr/bin/env python3
"""Times whole runs of fatlint beside its peers, on each GPU binary in the folders given.

    whole.py [--floor PROGRAM] [--peer NAME=COMMAND]... [--runs N] FOLDER_OR_FILE...

A peer's command is run with the file as its last argument. The LLVM pipeline and cuobjdump are
peers wherever they are installed. The programs take turns, and the table gives medians.
"""

import argparse
import json
import shlex
import shutil
import statistics
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# What people do without fatlint: unpack the code objects, then list their symbols.
LLVM_PIPELINE = """
folder=$(mktemp -d -p /dev/shm) && ln -s "$(realpath "$1")" "$folder/input" && cd "$folder" || exit
llvm-objdump-22 --offloading input && llvm-nm-22 --defined-only input.*amdgcn*
status=$?; rm -r "$folder"; exit $status
"""


def milliseconds(command: list[str], accepted: tuple[int, ...]) -> float | None:
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
    return (time.perf_counter() - start) * 1000 if done.returncode in accepted else None


def peers_for(runtime: str, arguments: argparse.Namespace) -> dict[str, list[str]]:
    peers = {name: shlex.split(command) for name, command in (peer.split("=", 1) for peer in arguments.peer)}
    if runtime == "hip" and arguments.floor:
        peers["floor"] = [arguments.floor]
    if runtime == "hip" and shutil.which("llvm-objdump-22"):
        peers.setdefault("llvm", ["sh", "-c", LLVM_PIPELINE, "sh"])
    if runtime == "cuda" and shutil.which("cuobjdump"):
        peers["cuobjdump"] = ["cuobjdump", "-symbols"]
    return peers


def measure(path: str, commands: dict[str, list[str]], runs: int) -> dict[str, float]:
    """A peer that fails on the file is left out. The first round only fills the cache."""
    times: dict[str, list[float | None]] = {name: [] for name in commands}
    for _ in range(runs + 1):
        for name, command in commands.items():
            times[name].append(milliseconds([*command, path], (0, 1) if name == "fatlint" else (0,)))
    return {name: statistics.median(taken[1:]) for name, taken in times.items() if None not in taken}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--floor", help="a program that only inflates the bundles and reads their tables")
    parser.add_argument("--peer", action="append", default=[])
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    subprocess.run(["cargo", "build", "--quiet", "--release"], cwd=ROOT, check=True)
    fatlint = str(ROOT / "target/release/fatlint")
    listing = subprocess.run([fatlint, "list", "--format=json", *arguments.paths], capture_output=True, check=False)
    for file in json.loads(listing.stdout)["files"]:
        path = Path(file["path"])
        if not path.is_file():
            continue
        commands = {"fatlint": [fatlint, "check", "--no-config"], **peers_for(file["runtime"], arguments)}
        medians = measure(str(path), commands, arguments.runs)
        cells = "  ".join(f"{name} {median:.1f} ms" for name, median in medians.items())
        print(f"{path.name[:44]:44} {path.stat().st_size / 1e6:7.1f} MB  {cells}", flush=True)


if __name__ == "__main__":
    main()
