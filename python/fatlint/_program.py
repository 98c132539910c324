"""Finds and runs the program that the wheel installed."""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

_NAME = "fatlint" + (sysconfig.get_config_var("EXE") or "")


def program() -> Path:
    """The `fatlint` that came with this package, whether or not its folder is on the PATH."""
    installed_in = Path(__file__).resolve().parent.parent
    # `pip install --target` moves the program here, and leaves a record that says otherwise.
    candidates = [installed_in / "bin" / _NAME]
    for distribution in metadata.distributions(name="fatlint"):
        candidates += [Path(str(file.locate())) for file in distribution.files or [] if file.name == _NAME]
    for candidate in candidates:
        if candidate.is_file():
            return candidate.resolve()
    raise FileNotFoundError(f"the program {_NAME} is not installed with {installed_in / 'fatlint'}; reinstall fatlint")


def environment() -> dict[str, str]:
    """The variables to run it with. They say where this interpreter's packages are."""
    folders = [Path(folder).resolve() for folder in site.getsitepackages()]
    if site.ENABLE_USER_SITE:
        folders.append(Path(site.getusersitepackages()).resolve())
    prefix = Path(sys.prefix).resolve()
    if (prefix / "conda-meta").is_dir():
        # conda keeps a Python package's libraries outside site-packages.
        folders = [prefix, *(folder for folder in folders if prefix not in folder.parents)]
    present = dict.fromkeys(str(folder) for folder in folders if folder.is_dir())
    return {**os.environ, "FATLINT_ENVIRONMENT": os.pathsep.join(present)}
