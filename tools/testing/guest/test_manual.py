# SPDX-License-Identifier: GPL-2.0
"""The manual's examples of the debugfs files and of the kernel log, against the running module.

REWRITE_EXAMPLES=1 saves a new manual.snap, from which host/test_manual_examples.py takes examples.
"""

import pytest

from harness.guest import DEBUGFS
from harness.lines import files_of, parse
from harness.manual import REWRITE, SNAPSHOTS, assert_as_in_manual

pytestmark = pytest.mark.soak

SAVED = SNAPSHOTS / "manual.snap"


def fields(snapshot, name):
    """Each kind of line in one of a snapshot's files, with each key that it has."""
    lines = [line for top in parse(files_of(snapshot)[name]) for line in top.walk()]
    return {(line.kind, key) for line in lines for key in line.fields}


def test_the_saved_snapshot_has_todays_fields(rig):
    rig.sh("hostname node1")
    rig.record()
    rig.start_agent("--no-save")
    rig.hold("leaky mr --hold")
    rig.await_stacks("--owner leaky")
    rig.sh("modprobe reftrace_sample_c fault=leak; rmmod reftrace_sample_c")
    rig.load("reftrace_sample_c")
    rig.load_faults()
    rig.run("complete_request", times=5)
    rig.run("cancel_request", times=3)
    rig.sh("rdma-reftrace snapshot manual.snap")

    fresh = rig.guest.dir / "manual.snap"
    if REWRITE:
        SAVED.write_bytes(fresh.read_bytes())
    for name in ("objects", "holders", "openers", "findings", "counters"):
        assert fields(SAVED, name) == fields(fresh, name)


def test_the_file_run(rig):
    rig.record()
    output = rig.sh(f"exec 3<{DEBUGFS}/run; leaky mr >&2 || true; cat <&3").stdout
    assert_as_in_manual("test_the_file_run", output)


def test_a_message_in_the_kernel_log(rig):
    rig.record("debug_level=error")
    rig.load("reftrace_sample_c")
    assert_as_in_manual("test_a_message_in_the_kernel_log", rig.sh("dmesg --notime").stdout)


def test_a_finding_in_the_kernel_log(rig):
    rig.record()
    log = rig.sh("dmesg --clear; ! leaky mr >&2; dmesg --notime").stdout
    assert_as_in_manual("test_a_finding_in_the_kernel_log", log)
