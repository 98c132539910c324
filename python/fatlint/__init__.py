"""Checks that HIP and CUDA binaries have device code for their GPUs.

Each function runs the command of its name and returns its JSON as dataclasses.
"""

from __future__ import annotations

import json
import os
import subprocess
from typing import Iterable, TypeVar, Union

from . import results
from ._program import environment, program
from .results import Report, Support, Why, load

__all__ = ["Error", "Report", "Support", "UncheckedError", "Why", "check", "program", "results", "support", "why"]

_Path = Union[str, "os.PathLike[str]"]
_Result = TypeVar("_Result", Report, Support, Why)


class Error(Exception):
    """There is no answer: an option, a GPU's name or a config file was refused, or the program failed."""


class UncheckedError(Error):
    """Some input was not read, so the lack of an error in `result` proves nothing about it."""

    def __init__(self, result: Report | Support | Why) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        lines = [f"{file.path}: {gap.cause}" for file in self.result.unchecked for gap in file.gaps]
        return "\n".join(["not everything was checked", *lines])


def check(
    path: _Path,
    *paths: _Path,
    gpus: str | Iterable[str] = (),
    cuda: str | None = None,
    rocm: str | None = None,
    arguments: Iterable[str] = (),
) -> Report:
    """The faults in binaries, folders, packages or images."""
    return _run(Report, ["check", *_platform(gpus, cuda, rocm), *arguments, "--", path, *paths])


def support(
    *paths: _Path,
    gpus: str | Iterable[str] = (),
    cuda: str | None = None,
    rocm: str | None = None,
    arguments: Iterable[str] = (),
) -> Support:
    """Each package against each GPU. The defaults are this interpreter's packages and this machine's GPUs."""
    return _run(Support, ["support", *_platform(gpus, cuda, rocm), *arguments, "--", *paths])


def why(
    log: str,
    *paths: _Path,
    gpus: str | Iterable[str] = (),
    cuda: str | None = None,
    rocm: str | None = None,
    arguments: Iterable[str] = (),
) -> Why:
    """What is behind the text of a runtime error. Without a path, it looks in this interpreter's packages."""
    return _run(Why, ["why", *_platform(gpus, cuda, rocm), *arguments, "--", "-", *paths], log)


def _platform(gpus: str | Iterable[str], cuda: str | None, rocm: str | None) -> list[str]:
    options = [f"--gpu={gpu}" for gpu in ([gpus] if isinstance(gpus, str) else gpus)]
    return options + [f"--{name}={value}" for name, value in [("cuda", cuda), ("rocm", rocm)] if value is not None]


def _run(kind: type[_Result], words: list[_Path], text: str = "") -> _Result:
    command = [program(), words[0], "--format=json", "--color=never", *words[1:]]
    done = subprocess.run(
        command, input=text, env=environment(), capture_output=True, encoding="utf-8", errors="replace", check=False
    )
    try:
        document = json.loads(done.stdout)
    except ValueError:
        raise Error(done.stderr.strip() or f"fatlint gave no answer, and exit code {done.returncode}") from None
    result: _Result = load(kind, document)
    if result.unchecked:
        raise UncheckedError(result)
    if done.returncode not in (0, 1):
        raise Error(done.stderr.strip() or f"fatlint ended with exit code {done.returncode}")
    return result
