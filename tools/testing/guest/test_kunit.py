# SPDX-License-Identifier: GPL-2.0
"""Runs the recorder's KUnit suites, which start as it loads on the debug kernel."""

import importlib
from collections import Counter

from harness import PROJECT
from harness.sources import FLOORS, rust_tests, sources
from vmlib.kernels import kernel


def cases(test):
    for subtest in test.subtests:
        yield from cases(subtest) if subtest.subtests else [subtest]


def test_every_suite_passes(boot, monkeypatch):
    debug_guest = boot("debug", "--append", "kunit.filter_glob=rdma_reftrace_*")
    monkeypatch.syspath_prepend(kernel("debug").kdir / "tools/testing/kunit")
    parser = importlib.import_module("kunit_parser")
    printer = importlib.import_module("kunit_printer").null_printer

    reports = debug_guest.sh(
        """
        modprobe rdma_reftrace
        for suite in /sys/kernel/debug/kunit/*/results; do cat "$suite"; printf '\\0'; done
        """
    ).stdout.split("\0")[:-1]

    ran = []
    for report in reports:
        result = parser.parse_run_tests(report.splitlines(), printer)
        assert result.counts.passed == result.counts.total(), report
        assert not result.counts.errors, report
        ran += [case.name for case in cases(result)]

    suites = [
        name for name in sources("rust/*.rs") if "#[kunit_tests" in (PROJECT / name).read_text()
    ]
    assert Counter(ran) == Counter(rust_tests(*suites))
    assert len(ran) >= FLOORS["kunit"]
