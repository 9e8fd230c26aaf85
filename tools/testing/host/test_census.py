# SPDX-License-Identifier: GPL-2.0
"""A run that loses tests must fail. Each case runs a copy of the harness on a tiny suite."""

import shutil
import subprocess
import sys

import pytest

from harness import PROJECT

WHOLE = "import pytest\ndef test_a(): pass\ndef test_b(): pass\n"


@pytest.mark.parametrize(
    ("files", "workers", "complaint"),
    [
        ({"test_x.py": WHOLE}, "1", None),
        ({"test_x.py": "def test_a(): pass"}, "1", "floors.toml asks for 2"),
        ({"test_x.py": WHOLE + "def test_b(): pass"}, "1", "test_b in"),
        ({"test_x.py": WHOLE, "tset_y.py": "def test_c(): pass"}, "1", "test_c in"),
        ({"test_x.py": WHOLE + "def test_c(): pytest.skip()"}, "1", "neither skipped"),
        ({"test_x.py": WHOLE + "def test_c(): pytest.xfail()"}, "0", "neither skipped"),
        ({"test_x.py": WHOLE + "def test_c(): pytest.exit('', 0)"}, "0", "1 tests did not run"),
    ],
    ids=["whole", "deleted", "shadowed", "misnamed", "skipped", "xfailed", "cut-short"],
)
def test_only_a_whole_run_passes(tmp_path, files, workers, complaint):
    suite = tmp_path / "tools/testing"
    for name in ("testing/harness", "vm/vmlib"):
        shutil.copytree(PROJECT / "tools" / name, tmp_path / "tools" / name)
    for name in ("conftest.py", "pytest.ini"):
        shutil.copy(PROJECT / "tools/testing" / name, suite)
    for name, text in {**files, "floors.toml": 'pytest = {"not soak" = 2}'}.items():
        (suite / name).write_text(text)

    command = [sys.executable, "-m", "pytest", "--census", "-m", "not soak", "-n", workers]
    result = subprocess.run(command, cwd=suite, capture_output=True, text=True)
    assert bool(result.returncode) == bool(complaint), result.stdout
    assert (complaint or "2 passed") in result.stdout
