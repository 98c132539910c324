"""Run with the interpreter that the wheel is installed in: python -m unittest discover -s python/tests"""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import fatlint

PREBUILT = Path(__file__).resolve().parents[2] / "testdata" / "prebuilt"
SOUND = PREBUILT / "cuda.so"
FAULTY = PREBUILT / "wave-lines.so"
UNREADABLE = PREBUILT / "foreign_host-riscv.so"
ERROR_LINE = "Cannot find Symbol with name: _Z4foldILi64EEvPi"


def run_module(*arguments: str) -> "subprocess.CompletedProcess[str]":
    command = [sys.executable, "-m", "fatlint", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


class Functions(unittest.TestCase):
    def test_a_release_test_passes_and_fails(self) -> None:
        self.assertEqual(fatlint.check(SOUND, gpus=["H100"]).errors, [])
        self.assertEqual([error.rule for error in fatlint.check(SOUND, gpus="Tesla T4").errors], ["missing-target"])
        self.assertEqual(
            [error.rule for error in fatlint.check(SOUND, gpus="A100", cuda="11.8").errors], ["runtime-too-old"]
        )

    def test_findings_are_dataclasses_all_the_way_down(self) -> None:
        (symbol,) = fatlint.check(SOUND, str(FAULTY)).errors[0].symbols
        self.assertEqual(symbol.demangled, "void fold<64>(int*)")
        self.assertEqual(symbol.location, fatlint.results.Location("wave_template_arg.hip", 12))

    def test_further_arguments_reach_the_program(self) -> None:
        guarded = PREBUILT / "arch_guarded_kernel-linux22.so"
        self.assertEqual(len(fatlint.check(guarded).warnings), 1)
        self.assertEqual(len(fatlint.check(guarded, arguments=["--deny", "warnings"]).errors), 1)

    def test_what_was_not_read_raises(self) -> None:
        for path in [UNREADABLE, PREBUILT / "absent", Path("--help")]:
            with self.assertRaises(fatlint.UncheckedError) as raised:
                fatlint.check(SOUND, path)
            self.assertIn(path.name, str(raised.exception))
            self.assertEqual([file.path for file in raised.exception.result.unchecked], [str(path)])
        self.assertRaises(fatlint.UncheckedError, fatlint.support, UNREADABLE, gpus="MI210")
        self.assertRaises(fatlint.UncheckedError, fatlint.why, ERROR_LINE, UNREADABLE)

    def test_an_empty_folder_serves_no_gpu(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            errors = fatlint.check(folder, gpus=["H100"]).errors
        self.assertEqual([error.rule for error in errors], ["missing-target"])

    def test_a_refused_option_raises_with_the_programs_words(self) -> None:
        with self.assertRaisesRegex(fatlint.Error, "unknown GPU `Z900`"):
            fatlint.check(SOUND, gpus=["Z900"])

    def test_support_gives_a_verdict_for_each_gpu(self) -> None:
        (package,) = fatlint.support(SOUND, gpus=["T4", "A100", "RTX 5090"]).packages
        self.assertEqual([gpu.verdict for gpu in package.gpus], ["none", "native", "jit"])

    def test_why_finds_the_cause(self) -> None:
        cause = fatlint.why(f"größe\n{ERROR_LINE}\n", FAULTY).causes[0]
        self.assertEqual((cause.rule, cause.path), ("missing-kernel", str(FAULTY)))

    def test_no_field_of_the_json_is_lost(self) -> None:
        files = [str(FAULTY), str(PREBUILT / "unlinked-no-device-link.so")]
        for result, command in [
            (dataclasses.asdict(fatlint.check(*files, gpus="gfx1030")), ["check"]),
            (dataclasses.asdict(fatlint.support(*files, gpus="gfx1030")), ["support"]),
            (dataclasses.asdict(fatlint.why(ERROR_LINE, *files, gpus="gfx1030")), ["why", ERROR_LINE]),
        ]:
            document = json.loads(run_module(*command, *files, "--gpu=gfx1030", "--format=json").stdout)
            self.assertEqual({"schema": 1, **result}, document)


class ThisInterpreter(unittest.TestCase):
    """With a package installed here, while another environment is the active one."""

    def setUp(self) -> None:
        site_packages = Path(sysconfig.get_path("platlib"))
        package, record = site_packages / "demo", site_packages / "demo-1.0.dist-info"
        for folder in (package, record):
            folder.mkdir()
            self.addCleanup(shutil.rmtree, folder)
        shutil.copy(FAULTY, package / "kernels.so")
        (record / "METADATA").write_text("Name: demo\nVersion: 1.0\n")
        (record / "RECORD").write_text("demo/kernels.so,,\n")
        elsewhere = mock.patch.dict(os.environ, VIRTUAL_ENV=str(PREBUILT), PATH="")
        elsewhere.start()
        self.addCleanup(elsewhere.stop)

    def test_the_functions_look_here(self) -> None:
        (package,) = fatlint.support(gpus="gfx1030").packages
        self.assertEqual((package.name, package.version, package.gpus[0].verdict), ("demo", "1.0", "broken"))
        self.assertEqual(fatlint.why(ERROR_LINE).causes[0].package, fatlint.results.Package("demo", "1.0"))

    def test_the_module_looks_here_and_keeps_the_exit_code(self) -> None:
        for gpu, code, verdict in [("gfx90a", 0, "native"), ("gfx1100", 1, "none")]:
            done = run_module("support", "--gpu", gpu)
            self.assertEqual(done.returncode, code, done.stderr)
            self.assertRegex(done.stdout, rf"demo +1\.0 +{verdict}")
        self.assertEqual(run_module("--no-such-option").returncode, 2)
