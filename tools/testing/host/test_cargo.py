# SPDX-License-Identifier: GPL-2.0
"""Runs the Rust tests that need no kernel, and checks that each one in the source did run."""

import re
from collections import Counter

import pytest

from harness.sources import FLOORS, cargo, crates, rust_tests

ENGINE = "tools/testing/engine"
LOOM = f"{ENGINE}/tests/loom.rs"


def check_ran(output, written, floor):
    passed = re.findall(r"^test (?:\S+::)?(\w+)(?: - should panic)? \.\.\. ok$", output, re.M)
    assert not Counter(written) - Counter(passed), output
    assert len(passed) >= floor


@pytest.mark.parametrize("crate", sorted({*crates(), *FLOORS["cargo"]} - {"loom"}))
def test_crate(crate):
    written = Counter(rust_tests(f"{crate}/*.rs"))
    if crate == ENGINE:
        written -= Counter(rust_tests(LOOM))
    check_ran(cargo(crate, "test --locked"), written, FLOORS["cargo"][crate])


def test_loom():
    command = "test --locked --release --test loom"
    output = cargo(ENGINE, command, flavour="loom", rustflags="--cfg loom")
    check_ran(output, rust_tests(LOOM), FLOORS["cargo"]["loom"])
