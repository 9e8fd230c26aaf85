# SPDX-License-Identifier: GPL-2.0
"""Runs the Rust tests that need no kernel, and checks that each one in the source did run."""

import re
from collections import Counter

import pytest

from harness.sources import FLOORS, TOOL, cargo, rust_tests, stable_crates

ENGINE = "tools/testing/engine"


def loom_tests():
    return [*rust_tests(f"{ENGINE}/tests/loom.rs"), *rust_tests(f"{ENGINE}/tests/models/*.rs")]


def check_ran(output, written, floor):
    passed = re.findall(r"^test (?:\S+::)?(\w+)(?: - should panic)? \.\.\. ok$", output, re.M)
    assert not Counter(written) - Counter(passed), output
    assert len(passed) >= floor


@pytest.mark.parametrize("crate", sorted({*stable_crates(), *FLOORS["cargo"]} - {"loom"}))
def test_crate(crate):
    written = Counter(rust_tests(f"{crate}/*.rs"))
    if crate == ENGINE:
        written -= Counter(loom_tests())
    command = "test --locked --release" if crate == TOOL else "test --locked"
    check_ran(cargo(crate, command), written, FLOORS["cargo"][crate])


def test_loom():
    command = "test --locked --release --test loom"
    output = cargo(ENGINE, command, rustflags="--cfg loom")
    check_ran(output, loom_tests(), FLOORS["cargo"]["loom"])
