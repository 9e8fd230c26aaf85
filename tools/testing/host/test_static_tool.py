# SPDX-License-Identifier: GPL-2.0
"""`make tool` builds a static program, which needs no library of the host's."""

import re
import subprocess

from harness import PROJECT
from harness.sources import in_build_root
from vmlib.kernels import kernel
from vmlib.products import staged

# Even in a static program, these load libraries of the glibc that it was built with. dlopen
# cannot be checked in this way, because glibc always links it in for its own use.
LOADS_A_LIBRARY = re.compile(
    r"iconv_open|get(addrinfo|nameinfo|pwnam|pwuid|grnam|grgid|hostbyname2?|hostbyaddr)(_r)?"
)


def inspect(command):
    staged(kernel("stock"))
    return in_build_root(f'{command} "$REFTRACE_OUT/stage/bin/rdma-reftrace"')


def test_it_has_no_interpreter_and_needs_no_library():
    headers = inspect("readelf --program-headers --dynamic")
    assert "LOAD" in headers
    assert "INTERP" not in headers
    assert "NEEDED" not in headers


def test_it_looks_up_no_user_host_or_character_set():
    symbols = set(inspect("nm --just-symbols").split())
    assert "malloc" in symbols
    assert not set(filter(LOADS_A_LIBRARY.fullmatch, symbols))


def test_two_builds_at_once_both_succeed(tmp_path):
    """tools/vm/run does this on an empty cache. This cargo is slow to exit after it has linked."""
    cargo = tmp_path / "cargo"
    cargo.write_text('#!/bin/bash\nlast=${!#}\necho linked >"${last#link=}"\nsleep 1\n')
    cargo.chmod(0o755)
    command = ["make", "tool", f"CARGO={cargo}", f"REFTRACE_CARGO_DIR={tmp_path}"]
    builds = [subprocess.Popen(command, cwd=PROJECT) for _ in range(2)]
    assert [build.wait() for build in builds] == [0, 0]
    assert (tmp_path / "cli/static/rdma-reftrace").read_text() == "linked\n"
