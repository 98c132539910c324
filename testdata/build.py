#!/usr/bin/env python3
"""Builds the cases with real compilers, and lists what fatlint must say of each file.

    build.py                    rebuilds testdata/prebuilt, the few files that are committed
    build.py --answers          rewrites only its expected.json, after a change to `expect` lines
    build.py FOLDER [PATTERN]   builds every case in every style that it names, as CASE-STYLE

docs/development.md lists the tools that it needs. A case's leading comments hold its directives:

    builds:     HOST:CLANG,... for plain builds, or patterns for the names in styles.toml
    prebuilt:   NAME=STYLE or STYLE, for the builds to commit
    gpus:, flags:
    with:       another source file to link in
    rewrite:    OLD => NEW, a registered name to replace in the host code
    needs:      symbols, if the fault shows only while the host has them
    registers:  the numbers of kernels and of variables
    expect:     `unchecked`, `clean`, or SEVERITY RULE [CAUSE] | NAME; NAME | TARGET TARGET

Each NAME is part of a demangled name, and a `?` after it means that some builds cannot know the name.
The findings of that rule must hold those names and targets, and no others.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

HERE = Path(__file__).resolve().parent
TRIPLES = {
    "linux": "x86_64-linux-gnu",
    "arm64": "aarch64-linux-gnu",
    "riscv": "riscv64-linux-gnu",
    "windows": "x86_64-pc-windows-msvc",
    "windows-arm64": "aarch64-pc-windows-msvc",
    "mingw": "x86_64-w64-windows-gnu",
}
DIRECTIVES = {"builds", "prebuilt", "gpus", "flags", "with", "rewrite", "needs", "registers", "expect"}


@dataclass(frozen=True)
class Style:
    compiler: str = "clang-22"
    language: str = "hip"
    host: str = "linux"
    compile: str = ""
    link: str = ""
    driver_link: str = ""
    after: str = ""
    only: str = ""
    suffix: str = ""
    gpus: str | None = None
    symbols: bool = False
    split_debug: bool = False
    host_bitcode: bool = False


class Case:
    def __init__(self, source: Path) -> None:
        self.source = source
        self.lines = re.findall(r"^// ([a-z]+): (.*)$", source.read_text(), re.MULTILINE)
        if unknown := {key for key, _ in self.lines} - DIRECTIVES:
            sys.exit(f"{source.name}: unknown directives {sorted(unknown)}")

    def all(self, directive: str) -> list[str]:
        return [value for key, value in self.lines if key == directive]

    def words(self, directive: str) -> list[str]:
        return " ".join(self.all(directive)).split()

    def answer(self) -> dict[str, object]:
        expected = self.all("expect")
        return {
            "findings": [expectation(line) for line in sorted(expected) if line not in ("clean", "unchecked")],
            "unchecked": "unchecked" in expected,
            "registers": [int(count) for count in self.words("registers")] or None,
        }


def expectation(line: str) -> dict[str, object]:
    verdict, names, targets = (part.strip() for part in line.split("|"))
    return {"verdict": verdict, "names": names.split("; ") if names else [], "targets": sorted(targets.split())}


def styles_named(word: str) -> dict[str, Style]:
    if ":" in word:
        host, versions = word.split(":")
        return {f"{host}{version}": Style(f"clang-{version}", host=host) for version in versions.split(",")}
    groups = tomllib.loads((HERE / "styles.toml").read_text())
    found = {
        name: Style(**settings)
        for group, styles in groups.items()
        for name, settings in styles.items()
        if fnmatch(name, word) or word == f"[{group}]"
    }
    return found or sys.exit(f"no style is named {word}")


def run(folder: Path, command: str) -> str:
    done = subprocess.run(command.split(), cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command}\n{done.stderr}")
    return done.stdout


def toolkit() -> Path:
    return Path(shutil.which("nvcc") or sys.exit("nvcc is not on the PATH")).resolve().parent.parent


class Build:
    """One case in one style. All paths are relative, so that none ends up in a fixture."""

    def __init__(self, folder: Path, case: Case, style: Style, stem: str) -> None:
        self.folder, self.case, self.style, self.stem = folder, case, style, stem
        self.windows = "windows" in TRIPLES[style.host]
        self.gpus = case.words("gpus") if style.gpus is None else style.gpus.split()
        self.flags = " ".join([*case.words("flags"), style.compile])
        self.symbols = style.symbols or bool(case.all("needs")) or "-g" in self.flags.split()
        self.tools = f"/usr/lib/{style.compiler.replace('clang', 'llvm')}/bin"
        self.driver = f"{self.tools}/clang++ --target={TRIPLES[style.host]} -w"
        self.image = stem + (style.suffix or (".dll" if self.windows else ".so"))
        self.sources = [case.source.name, *case.words("with")]
        extension = ".obj" if self.windows else ".o"
        self.objects = [f"{stem}{index or ''}{extension}" for index in range(len(self.sources))]

    def run(self, command: str) -> str:
        return run(self.folder, command)

    def architectures(self) -> str:
        if self.style.compiler != "nvcc":
            return " ".join(f"--offload-arch={gpu}" for gpu in self.gpus if not gpu.startswith("compute"))
        return " ".join(f"-gencode arch={gpu.replace('sm_', 'compute_')},code={gpu}" for gpu in self.gpus)

    def compile(self, source: str, output: str) -> None:
        if self.style.compiler == "nvcc":
            level = "" if "-O0" in self.flags else "-O2"
            flags = f"-w {level} --extended-lambda -Xcompiler -fPIC,-ffile-prefix-map={self.folder}=. {self.flags}"
            self.run(f"nvcc {flags} {self.architectures()} -c {source} -o {output}")
            return
        position = "" if self.windows else "-fPIC"
        language = "-x hip -fhip-new-launch-api"
        if self.style.language == "cuda":
            language = f"-x cuda --cuda-path={self.folder}/cuda -include minicuda.h -Xclang -target-sdk-version=12.0"
        base = (
            f"{self.driver} {language} -std=c++17 -O2 -nogpuinc -nogpulib {position} {self.architectures()} "
            f"-fdebug-compilation-dir=. {self.flags}"
        )
        renames = dict(line.split(" => ") for line in self.case.all("rewrite"))
        if not renames:
            self.run(f"{base} -c {source} -o {output}")
            return
        self.run(f"{base} --cuda-device-only -c {source} -o {output}.hipfb")
        embed = f"-Xclang -fcuda-include-gpubinary -Xclang {output}.hipfb"
        host_code = self.run(f"{base} --cuda-host-only -S -emit-llvm {embed} {source} -o -")

        def renamed(string: re.Match[str]) -> str:
            name = renames.get(string[1], string[1])
            return f'[{len(name) + 1} x i8] c"{name}\\00"'

        (self.folder / f"{output}.ll").write_text(re.sub(r'\[\d+ x i8\] c"([^"\\]+)\\00"', renamed, host_code))
        self.run(f"{self.driver} -O2 {position} -c {output}.ll -o {output}")

    def link(self, objects: str) -> None:
        gpu = f"-fgpu-rdc -nogpulib -L. {self.architectures()}"
        flags = (self.style.driver_link or self.style.link).format(
            rdc=f"{gpu} --hip-link", new_rdc=f"{gpu} -no-hip-rt --offload-new-driver --offload-link"
        )
        strip = "" if self.symbols else "-s"
        if self.style.compiler == "nvcc":
            flags = flags or "-shared -cudart none -cudadevrt none"
            level = "" if "-O0" in flags else ",-O2"
            strip = strip and "-Xlinker -s"
            if "-rdc=true" in flags:
                self.run(
                    f"nvcc {self.architectures()} -dlink -cudadevrt none -Xcompiler -fPIC{level} {objects} -o {self.stem}-link.o"
                )
                objects, flags = f"{objects} {self.stem}-link.o", flags.replace("-rdc=true", "--no-device-link")
            search = f"-L{toolkit()}/lib -Xcompiler -fPIC"
            self.run(f"nvcc {self.architectures()} {search} {objects} {flags} {strip} -o {self.image}")
        elif self.windows and not self.style.driver_link:
            kind = "" if self.style.suffix else f"/dll /noentry amdhip64-{self.style.host}.lib"
            debug = "/debug /pdbaltpath:%_PDB% /pdbsourcepath:C:\\src" if self.symbols else ""
            self.run(
                f"{self.tools}/lld-link /force:unresolved /brepro {kind} {debug} {flags} {objects} /out:{self.image}"
            )
        else:
            flags = flags or "-shared -nostdlib -fuse-ld=lld"
            self.run(f"{self.driver} -B{self.tools} {strip} {objects} {flags} -o {self.image}")
        if self.style.after:
            self.run(f"{self.style.after} {self.image}")
        if self.style.split_debug:
            self.run(f"llvm-objcopy-22 --only-keep-debug {self.image} {self.stem}.debug")
            self.run(f"llvm-objcopy-22 --strip-all --add-gnu-debuglink={self.stem}.debug {self.image}")

    def make(self) -> None:
        for source, output in zip(self.sources, self.objects, strict=True):
            self.compile(source, output)
        if self.style.host_bitcode and not (self.folder / self.objects[0]).read_bytes().startswith(b"BC"):
            raise RuntimeError("the compiler made machine code, so the link will do no LTO")
        if self.style.only != "object":
            self.link(" ".join(self.objects))

    def files_to_check(self) -> list[str]:
        if self.style.only == "object":
            return self.objects[:1]
        # The types of a COFF object reach a checker only through the PDB.
        needs_link = len(self.sources) > 1 or (self.windows and "-g" in self.case.words("flags"))
        return [self.image] if self.style.only == "image" or needs_link else [self.objects[0], self.image]


def prepare(folder: Path) -> None:
    """Puts the sources and the stand-in runtimes into the folder."""
    shutil.copytree(HERE / "cases", folder, dirs_exist_ok=True)
    shutil.copy(HERE / "runtime.c", folder)
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    (folder / "libamdhip64.a").write_text("!<arch>\n")
    run(folder, "cc -O1 -fPIC -c main.c runtime.c")
    for host, output in [("arm64", "runtime-arm64.o"), ("windows", "runtime.obj")]:
        run(folder, f"clang-22 --target={TRIPLES[host]} -DNO_LIBC -O1 -c runtime.c -o {output}")
    functions = re.findall(r"^[A-Z]+\((\w+)\)$", (HERE / "runtime.c").read_text(), re.MULTILINE)
    exports = ["LIBRARY amdhip64_7.dll", "EXPORTS", *functions, "atexit", "__delayLoadHelper2"]
    (folder / "amdhip64.def").write_text("\n".join(exports))
    for host, machine in [("windows", "i386:x86-64"), ("mingw", "i386:x86-64"), ("windows-arm64", "arm64")]:
        run(folder, f"llvm-dlltool-22 -m {machine} -d amdhip64.def -l amdhip64-{host}.lib")
    # Clang wants a toolkit's classic layout, though it uses only ptxas and fatbinary from it.
    (folder / "cuda/nvvm/libdevice").mkdir(parents=True)
    for name in ("bin", "include", "lib"):
        (folder / "cuda" / name).symlink_to(toolkit() / name)


def builds(folder: Path, directive: str) -> list[Build]:
    found = []
    for source in sorted([*HERE.glob("cases/*.hip"), *HERE.glob("cases/*.cu")]):
        case = Case(source)
        for word in case.words(directive):
            name, _, pattern = word.rpartition("=")
            for label, style in styles_named(pattern).items():
                found.append(Build(folder, case, style, name or f"{source.stem}-{label}"))
    return found


def without_paths(data: bytes, paths: list[Path]) -> bytes:
    """nvlink and PDBs record their command lines. Fillers of equal length keep the offsets."""
    for path in map(os.fsencode, paths):
        data = data.replace(path, b"/".ljust(len(path), b"_"))
    return data


def write_answers(destination: Path, made: list[Build]) -> None:
    answers = {name: build.case.answer() for build in made for name in build.files_to_check()}
    lines = [f"  {json.dumps(name)}: {json.dumps(answer)}" for name, answer in sorted(answers.items())]
    (destination / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"{len(answers)} files in {destination}")


def main() -> None:
    if sys.argv[1:] == ["--answers"]:
        write_answers(HERE / "prebuilt", builds(HERE, "prebuilt"))
        return
    destination, directive = (Path(sys.argv[1]), "builds") if sys.argv[1:] else (HERE / "prebuilt", "prebuilt")
    destination.mkdir(parents=True, exist_ok=True)
    answers_file = destination / "expected.json"
    for stale in json.loads(answers_file.read_text()) if answers_file.exists() else []:
        for path in destination.glob(f"{Path(stale).stem}.*"):
            path.unlink()
    succeeded, failures = [], []
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(os.cpu_count()) as pool:
        folder = Path(temporary)
        prepare(folder)
        wanted = [build for build in builds(folder, directive) if fnmatch(build.stem, (sys.argv[2:] or ["*"])[0])]
        for build, made in [(build, pool.submit(build.make)) for build in wanted]:
            if made.exception():
                failures.append(f"{build.stem}: {made.exception()}")
                continue
            succeeded.append(build)
            for name in [*build.files_to_check(), f"{build.stem}.pdb", f"{build.stem}.debug"]:
                if (folder / name).exists():
                    (destination / name).write_bytes(without_paths((folder / name).read_bytes(), [folder, toolkit()]))
    write_answers(destination, succeeded)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
