# SPDX-License-Identifier: GPL-2.0
"""What we could not see is said, and is never taken for a clean result or for a fault."""

import pytest

from harness.guest import PARAMETERS
from harness.lines import one, select
from harness.manual import assert_as_in_manual

MASK = f"{PARAMETERS}/debug_mask"


@pytest.mark.parametrize(
    ("mask", "command"),
    [("default,-mr", "true"), ("default", f"echo -mr >{MASK}; echo +mr >{MASK}")],
    ids=["off", "flipped"],
)
def test_a_category_that_was_off_gives_no_verdict(rig, mask, command):
    rig.record(f"debug_mask={mask}")
    rig.sh("rdma-reftrace snapshot before.snap")
    run = rig.tool(f"run -- sh -c '{command}'")
    assert_as_in_manual("test_a_category_that_was_off_gives_no_verdict", run.stderr + run.stdout)
    for ran in (run, rig.tool("diff before.snap")):
        assert (ran.returncode, "could not see mr: recording was off" in ran.stderr) == (2, True)
        assert "nothing was left" not in ran.stdout
    assert rig.tool("diff before.snap --category cq").returncode == 0
    ran, is_off_now = rig.tool("findings"), "-mr" in mask
    assert (ran.returncode, "could not see mr" in ran.stderr) == (2 * is_off_now, True)
    assert rig.tool("findings --category cq").returncode == 0
    assert rig.tool("run -- leaky qp").returncode == 1

    rig.guest.set_parameter("debug_mask", "default")
    assert rig.tool("run -- leaky mr --fixed").returncode == 0


def test_a_full_ledger_is_logged_once_and_catches_up(rig):
    rig.sh("dmesg --clear")
    rig.record("max_objects=128")
    for _ in range(2):
        hoarder = rig.hold("healthy hoard pd 200")
        late = rig.hold("healthy hoard qp 3")
        assert not rig.objects(pid=late)
        ran = rig.tool("run -- leaky mr")
        assert (ran.returncode, "raise max_objects" in ran.stderr) == (2, True)

        rig.kill(hoarder)
        rig.guest.wait_for(lambda pid=late: len(rig.objects("qp", pid=pid, found=1)) == 3)
        rig.guest.wait_for(lambda: rig.tool("run -- leaky mr --fixed").returncode == 0)
        rig.kill(late)
    assert rig.sh("dmesg | grep -c 'rdma_reftrace: max_objects=128 was reached'").stdout == "1\n"
    assert not rig.findings()


def test_more_objects_than_the_pools_have_ready_are_all_found(rig):
    pid = rig.hold("healthy hoard pd 12000")
    rig.record()
    assert len(rig.objects("pd", pid=pid)) == 12001
    assert rig.tool("run -- true").returncode == 0


def test_a_missed_destroy_is_no_leak(boot):
    """Only kprobes can be made to miss a call, and only this kernel hooks a destroy with one."""
    guest = boot("5.10")
    guest.sh("""
        modprobe rdma_reftrace
        modprobe faulty_ulp
        rdma-reftrace snapshot before.snap
        echo 1 >/sys/kernel/debug/faulty_ulp/destroy_ah_unseen
        rdma link del rxe0
    """)
    status = guest.read("status")
    assert one(status, "hook", name="rdma_destroy_ah_user")["missed"] == "1"
    assert "gap" in one(status, "category", name="ah")
    assert guest.text("findings") == ""
    assert {it["balance"] for it in select(guest.read("graveyard"), "pd")} == {"partial"}
    ran = guest.sh("rdma-reftrace diff before.snap", check=False)
    assert (ran.returncode, "could not see ah" in ran.stderr) == (2, True)
