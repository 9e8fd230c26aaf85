# SPDX-License-Identifier: GPL-2.0
"""The KUnit suites of the driver APIs, and the samples, on the debug kernel."""

import re

from driver_faults import module, recording
from harness import PROJECT

SUITES = PROJECT / "tools/testing/driver-modules/kunit"


def test_every_case_passes_and_the_kernel_stays_silent(debug_guest):
    cases = sum(source.read_text().count("#[test]") for source in SUITES.glob("*.rs"))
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
