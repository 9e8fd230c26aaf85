# SPDX-License-Identifier: GPL-2.0
"""Loading and unloading on the debug kernel, whose checkers fail the run if they object."""

import pytest

from harness.guest import DEBUGFS
from harness.lines import one
from harness.rig import PATIENT_SECS
from thunks import check_unloading_under_a_sleeper, start_sleeper, wake, with_thunk_alone

pytestmark = pytest.mark.parametrize("guest", ["debug"], indirect=True)


def test_a_file_is_opened_for_the_first_time_after_the_unload(rig):
    """The mount holds its dentry, as an open that races with rmmod does."""
    rig.record("debug_mask=none")
    rig.sh(f"touch /tmp/held; mount --bind {DEBUGFS}/holders /tmp/held; rmmod rdma_reftrace")
    rig.afterwards("umount /tmp/held")
    assert "No such file" in rig.sh("cat /tmp/held", check=False).stderr


@pytest.mark.soak
def test_unloading_under_a_sleeper_is_refused(rig):
    check_unloading_under_a_sleeper(rig)


@pytest.mark.parametrize("mask", ["pd", pytest.param("default", marks=pytest.mark.soak)])
def test_a_sleeper_outlasts_its_hook_and_returns_to_no_other(rig, mask):
    """With the default mask there are too few fresh thunks, so the empty ones are used again."""
    rig.add_link()
    rig.load_faults()
    rig.record(f"debug_mask={mask}")
    older = start_sleeper(rig)
    try:
        rig.guest.set_parameter("debug_mask", "none")
        rig.guest.set_parameter("debug_mask", mask)
        assert "ib_dealloc_pd_user" in with_thunk_alone(rig)
        newer = start_sleeper(rig)
        thunks = rig.sh(f"grep -ho 'rr_thunk_[0-9]*' /proc/{older}/stack /proc/{newer}/stack")
        assert len(set(thunks.stdout.split())) == len(thunks.stdout.split()) >= 2
        rig.guest.set_parameter("stuck_secs", 1)
        rig.guest.wait_for(lambda: len(rig.findings()) == 2)
        assert "rr_thunk" not in rig.guest.text("findings")
    finally:
        rig.run("rescue")
    wake(rig, older, newer)
    rig.guest.wait_for(lambda: {finding["state"] for finding in rig.findings()} == {"ended"})
    assert one(rig.guest.read("status"), "waits")["overdue"] == "0"
    rig.sh("rmmod rdma_reftrace")


@pytest.mark.parametrize("loads", [2, pytest.param(50, marks=pytest.mark.soak)])
def test_reloading_under_traffic_and_readers(rig, loads):
    """Each probe is slow to attach here, so only one load in ten has them all."""
    rig.load("healthy_ulp")
    rig.sh(
        f"""
        repeat healthy churn all 5
        repeat eval 'echo 50 >/sys/module/healthy_ulp/parameters/rounds'
        repeat read_everything
        start_traffic
        masks=(device pd cq gid mr,mw rxe ah netdev cm all)
        for ((load = 0; load < {loads}; load++)); do
            modprobe --first-time rdma_reftrace debug_mask=qp,driver,${{masks[load % 10]}} \\
                stuck_secs={PATIENT_SECS}
            await grep -q create {DEBUGFS}/history/qp
            diff /dev/null {DEBUGFS}/findings

            # An open file pins the module, and can be read to its end after the attempt.
            exec 3<{DEBUGFS}/history/qp 4<{DEBUGFS}/objects
            read -r <&3
            if rmmod rdma_reftrace; then exit 1; fi
            cat <&3 >/dev/null
            # The ledger is empty while the probes start over, which a fork can bring about.
            if ! grep -q ^qp <&4; then
                grep -q 'start over' {DEBUGFS}/history/driver
                await grep -q ^qp {DEBUGFS}/objects
            fi
            exec 3<&- 4<&-
            unload_recorder
        done
        kill -0 "${{traffic[@]}}"
        kill_traffic
        stop_repeating
        """,
        timeout=300 + 120 * loads,
    )
    assert rig.sh("leaked_memory").stdout == ""
