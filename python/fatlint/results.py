"""The commands' JSON as dataclasses. `fatlint generate schema` describes each field.

Rules, verdicts and the like are plain strings, since later releases add values.
"""

# `load` evaluates the annotations, so they keep the spelling of Python 3.8.
# ruff: noqa: FA100

from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from typing import Any, Dict, List, Optional, Union, get_args, get_origin, get_type_hints


@dataclass(frozen=True)
class Package:
    name: str
    version: Optional[str]


@dataclass(frozen=True)
class Gap:
    """Something that was not read, and so has neither passed nor failed."""

    kind: str
    module: Optional[int]
    cause: str


@dataclass(frozen=True)
class UncheckedFile:
    path: str
    gaps: List[Gap]


@dataclass(frozen=True)
class File:
    """What was read from one file."""

    path: str
    package: Optional[Package]
    runtime: Optional[str]
    targets: List[str]
    modules: int
    embedded: int
    kernels: int
    variables: int
    kernels_with_host_layout: int
    sycl: bool
    unchecked: List[str]
    gaps: List[Gap]
    notes: List[str]


@dataclass(frozen=True)
class Location:
    file: str
    line: int


@dataclass(frozen=True)
class Symbol:
    """One registered name in a finding."""

    name: str
    demangled: str
    device_name: Optional[str]
    targets: List[str]
    device_targets: List[str]
    module: int
    host_symbol: Optional[str]
    detail: Optional[str]
    siblings: List[str]
    location: Optional[Location]


@dataclass(frozen=True)
class Advice:
    topic: str
    text: str


@dataclass(frozen=True)
class Finding:
    """One fault in one file."""

    rule: str
    severity: str
    path: str
    message: str
    kind: str
    cause: Optional[str]
    package: Optional[Package]
    modules: List[int]
    targets: List[str]
    advice: List[Advice]
    notes: List[str]
    defect: Optional[Dict[str, Any]]
    symbols: List[Symbol]


@dataclass(frozen=True)
class Summary:
    errors: int
    warnings: int
    without_gpu_code: int
    excluded: int
    allowed: int
    baselined: int
    unused_allowances: List[str]


@dataclass(frozen=True)
class Report:
    """The result of `check`."""

    files: List[File]
    findings: List[Finding]
    summary: Summary

    @property
    def errors(self) -> List[Finding]:
        """The findings that fail the check."""
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> List[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def unchecked(self) -> List[UncheckedFile]:
        return [UncheckedFile(file.path, file.gaps) for file in self.files if file.gaps]


@dataclass(frozen=True)
class GpuSupport:
    """One cell of the table."""

    gpu: str
    target: str
    verdict: str
    needs: Optional[str]


@dataclass(frozen=True)
class PackageSupport:
    """One row of the table."""

    name: str
    version: Optional[str]
    path: str
    built_for: List[str]
    gpus: List[GpuSupport]
    advice: List[str]


@dataclass(frozen=True)
class Support:
    """The result of `support`."""

    gpus: List[str]
    survey: bool
    cuda: Optional[str]
    rocm: Optional[str]
    packages: List[PackageSupport]
    unserved: List[str]
    sycl: List[str]
    unchecked: List[UncheckedFile]


@dataclass(frozen=True)
class Cause:
    """Something in the input that can explain the text."""

    certainty: str
    rule: Optional[str]
    path: str
    package: Optional[Package]
    message: str
    advice: List[Advice]
    finding: Optional[Finding]


@dataclass(frozen=True)
class Sighting:
    name: str
    path: str
    module: int
    registered: bool
    present_on: List[str]
    missing_on: List[str]


@dataclass(frozen=True)
class Name:
    """A name in the text, and where it was found."""

    text: str
    found: bool
    sightings: List[Sighting]


@dataclass(frozen=True)
class Why:
    """The result of `why`."""

    symptoms: List[str]
    gpus: List[str]
    gpus_from: Optional[str]
    cuda: Optional[str]
    cuda_from: Optional[str]
    causes: List[Cause]
    names: List[Name]
    ruled_out: List[str]
    not_ruled_out: List[str]
    other_causes: Optional[str]
    needs_gpu: bool
    files: List[File]
    unchecked: List[UncheckedFile]


_field_types = lru_cache(maxsize=None)(get_type_hints)


def load(kind: Any, value: Any) -> Any:  # noqa: ANN401
    """Parsed JSON as the type `kind`."""
    if value is None:
        return None
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{field.name: load(_field_types(kind)[field.name], value[field.name]) for field in fields(kind)})
    if get_origin(kind) is list:
        return [load(get_args(kind)[0], item) for item in value]
    if get_origin(kind) is Union:
        return load(get_args(kind)[0], value)
    return value
