# SPDX-License-Identifier: GPL-2.0
"""The tool that `make tool` builds needs no library of the host's."""

import re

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
