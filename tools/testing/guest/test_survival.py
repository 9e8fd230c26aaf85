# SPDX-License-Identifier: GPL-2.0
"""Limits, hostile settings and unprivileged users: a refusal or a counted drop, and no more."""

import re

import pytest

from harness.features import REMOVAL_WITH_LEAKS, RXE_POOLS
from harness.guest import DEBUGFS, PARAMETERS
from harness.lines import one, select
from harness.resources import assert_agrees
from harness.rig import NOBODY

TENANTS_SHARE = 64


def test_objects_beyond_max_objects_are_counted_and_bring_no_finding(rig):
    rig.add_link()
    rig.record("max_objects=1024")
    rig.load_faults(fixed=True)
    rig.run("leak_qp", "open_session")
    hoarder = rig.hold("healthy hoard pd 1500")
    assert int(one(rig.guest.read("status"), "memory")["objects"]) <= 1024
    assert rig.drops()["object_pool"] >= 1500 - 1024

    # These are born unseen, and die once there is room again.
    rig.run("leak_qp", "leak_ah", "open_connection", "open_session", "cancel_request")
    rig.kill(hoarder)
    rig.run("leak_mr", "miscount_pd", "cancel_request")
    assert rig.objects("mr", owner="faulty_ulp")
    rig.remove_device()
    rig.sh("rmmod faulty_ulp")
    assert rig.findings() == []


def test_only_root_reaches_the_files_even_if_debugfs_is_open_to_all(rig):
    """The files' mode is 0444, so it is their folders that keep other users out."""
    rig.record()
    rig.afterwards("chmod 700 /sys/kernel/debug")
    rig.sh("chmod 755 /sys/kernel/debug")
    for name in ("status", "history/all"):
        refusal = rig.sh(f"{NOBODY} cat {DEBUGFS}/{name}", check=False).stderr
        assert "Permission denied" in refusal


def test_an_unprivileged_user_reads_nothing_and_pushes_nothing_out(rig):
    rig.add_fake()
    rig.record()
    rig.load_faults()
    rig.run("busy_cq")
    [first] = rig.findings()

    for name in rig.sh(f"find {DEBUGFS} -type f").stdout.split():
        assert "Permission denied" in rig.sh(f"{NOBODY} cat {name}", check=False).stderr
    write = f"{NOBODY} sh -c 'echo none >{PARAMETERS}/debug_mask'"
    assert "Permission denied" in rig.sh(write, check=False).stderr

    # Each process makes a finding of its own. The first has a repeat when it is pushed out.
    attempts = TENANTS_SHARE + 8
    rig.sh(f"""
        dmesg --clear
        ! RDMA_DEV=rxe0 {NOBODY} leaky mr --thrice
    """)
    # Only a resolved finding makes room, and one with repeats is resolved by the next review.
    rig.await_findings(blame="leaky", status="resolved")
    rig.sh(f"RDMA_DEV=rxe0 {NOBODY} tenants {attempts}")
    findings = rig.findings()
    assert (len(findings), findings[0]) == (1 + TENANTS_SHARE, first)
    assert not select(findings, blame="leaky")
    metrics = rig.sh("rdma-reftrace metrics").stdout.splitlines()
    assert f'rdma_reftrace_findings_total{{type="busy"}} {1 + 3 + attempts}' in metrics

    log = rig.sh("dmesg | grep 'rdma_reftrace: finding'").stdout
    times = [float(time) for time in re.findall(r"^\[ *([\d.]+)\]", log, re.MULTILINE)]
    # The limit is 5 lines a minute.
    assert 0 < len(times) <= 5 * (2 + (times[-1] - times[0]) // 60)


def test_no_file_shows_a_kernel_address(rig):
    rig.add_link()
    rig.record("debug_mask=all stack_mask=all")
    rig.load_faults()
    rig.sh("dmesg --clear; rping_briefly; leaky mr || true")
    rig.run(*["open_connection"] * rig.guest.has(REMOVAL_WITH_LEAKS), "cancel_request")
    rig.removable = rig.guest.has(REMOVAL_WITH_LEAKS)
    rig.sh("rmmod faulty_ulp")

    text = rig.sh(f"find {DEBUGFS} -type f -exec cat {{}} +; dmesg | grep rdma_reftrace").stdout
    assert "request_start+0x" in text
    assert re.findall(r".*\b(?:0x)?ff[0-9a-f]{14}\b.*", text) == []


@pytest.mark.parametrize(
    "setting",
    [
        "ring_kb=0",
        "ring_kb=-1",
        "ring_kb=4294967295",
        "ring_kb=lots",
        "max_objects=0",
        "max_findings=0",
        "max_symbols=4000000000",
        "max_objects=99999999999999999999",
    ],
)
def test_an_absurd_bound_is_refused_by_name(guest, setting):
    guest.sh("dmesg --clear")
    result = guest.sh(f"modprobe rdma_reftrace {setting} && rmmod rdma_reftrace", check=False)
    assert "could not insert" in result.stderr
    assert setting.partition("=")[0] in guest.sh("dmesg | grep rdma_reftrace").stdout


def test_the_longest_patience_does_not_overflow(rig):
    rig.add_link()
    rig.record()
    assert rig.guest.set_parameter("stuck_secs", 2**32 - 1, check=False).returncode
    rig.guest.set_parameter("stuck_secs", 604800)
    rig.load_faults()
    pid = rig.start(rig.scenario("hang_restrack"))
    rig.sh("sleep 2")
    rig.run("rescue")
    rig.join(pid)
    assert_agrees(rig)
    rig.assert_no_finding()


def test_reports_can_be_read_under_lockdown(rig):
    """Last, because lockdown cannot be lifted, and then our unsigned module cannot load."""
    rig.record()
    rig.sh("""
        mount -t securityfs securityfs /sys/kernel/security
        echo integrity >/sys/kernel/security/lockdown
    """)
    rig.guest.set_parameter("debug_mask", "+rxe")
    rig.hold("leaky mr --hold")
    rig.sh(f"find {DEBUGFS} -type f -exec cat {{}} + >/dev/null")
    assert one(rig.findings(), "busy", "pd")["blame"] == "leaky"
    assert bool(select(rig.guest.read("history/rxe"), "create")) == rig.guest.has(RXE_POOLS)
