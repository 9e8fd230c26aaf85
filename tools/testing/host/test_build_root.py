# SPDX-License-Identifier: GPL-2.0
"""Tests share the build root, and one test's run must not show in the output of another's."""

import subprocess

from harness import PROJECT
from harness.sources import in_build_root
from vmlib.cache import locked


def test_a_build_that_needs_no_packages_does_not_wait_for_their_lock():
    in_build_root("true")
    with locked("host"):
        command = [PROJECT / "tools/vm/build", "--", "true"]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=300)
    assert result.returncode == 0
    assert b"to finish with host" not in result.stderr


def test_a_scripts_output_has_both_of_its_streams_and_none_of_the_tools_messages(
    monkeypatch, tmp_path
):
    """The stand-in for tools/vm/build reports progress, as the real one does on its first run."""
    build = tmp_path / "tools/vm/build"
    build.parent.mkdir(parents=True)
    build.write_text('#!/bin/sh\necho "vm: making the build root" >&2\nshift 3\nexec "$@"\n')
    build.chmod(0o755)
    monkeypatch.setattr("harness.sources.PROJECT", tmp_path)
    assert in_build_root("echo out; echo error >&2") == "out\nerror\n"
