# SPDX-License-Identifier: GPL-2.0
"""The KUnit suites of the recorder and the driver APIs, and the samples, on the debug kernel."""

import importlib
import re
from collections import Counter

from driver_faults import module, recording
from harness import PROJECT
from harness.sources import FLOORS, rust_tests, sources
from vmlib.kernels import kernel

DRIVER_SUITES = PROJECT / "tools/testing/driver-modules/kunit"
FILTER = "/sys/module/kunit/parameters/filter_glob"


def cases(test):
    for subtest in test.subtests:
        yield from cases(subtest) if subtest.subtests else [subtest]


def test_the_recorders_suites_pass(debug_guest, monkeypatch):
    """They start as it loads, if the filter lets them."""
    monkeypatch.syspath_prepend(kernel("debug").kdir / "tools/testing/kunit")
    parser = importlib.import_module("kunit_parser")
    printer = importlib.import_module("kunit_printer").null_printer

    reports = debug_guest.sh(
        f"""
        usual=$(<{FILTER})
        printf 'rdma_reftrace_*' >{FILTER}
        modprobe --first-time rdma_reftrace
        printf %s "$usual" >{FILTER}
        for suite in /sys/kernel/debug/kunit/*/results; do cat "$suite"; printf '\\0'; done
        rmmod rdma_reftrace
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


def test_the_driver_apis_suites_pass_and_the_kernel_stays_silent(debug_guest):
    cases = sum(source.read_text().count("#[test]") for source in DRIVER_SUITES.glob("*.rs"))
    with debug_guest.loaded("stuck_secs=1"), module(debug_guest, "reftrace_driver_kunit"):
        suites = "/sys/kernel/debug/kunit/reftrace_{c_*,rust}"
        results = debug_guest.sh(f"cat {suites}/results").stdout
    log = debug_guest.sh("dmesg").stdout

    assert "not ok" not in results, log
    assert len(re.findall(r"^ +ok \d+ \w+$", results, re.MULTILINE)) == cases > 0
    assert "WARNING:" not in log


def test_the_samples_show_their_faults_and_the_kernel_stays_silent(debug_guest):
    with recording(debug_guest):
        for name in ("reftrace_sample_c", "reftrace_sample_rust"):
            for fault in ("none", "leak", "over-put"):
                debug_guest.sh(f"modprobe {name} fault={fault}; rmmod {name}")
        findings = debug_guest.read("findings")
    assert [finding.words[2] for finding in findings] == ["leak", "over-put"] * 2
    assert "WARNING:" not in debug_guest.sh("dmesg").stdout
