# SPDX-License-Identifier: GPL-2.0
"""Checks of the thunks' safety, which several files run in the guests that they boot."""

import re

from harness.features import THUNKS
from harness.lines import select
from harness.resources import assert_agrees
from harness.rig import PATIENT_SECS, Rig
from planted import HANGS

PATCH = "/sys/kernel/livepatch/rdma_patch"
HOLD = "/sys/module/rdma_patch/parameters/hold"


def tracers(rig: Rig) -> dict[str, int]:
    """How many tracers each traced function has."""
    text = rig.sh("cat /sys/kernel/tracing/enabled_functions").stdout
    return {name: int(count) for name, count in re.findall(r"(?m)^(\w+) .*?\((\d+)\)", text)}


def with_thunk_alone(rig: Rig) -> set[str]:
    """The functions whose only tracer sends their calls to a thunk."""
    text = rig.sh("cat /sys/kernel/tracing/enabled_functions").stdout
    return set(re.findall(r"(?m)^(\w+) .*\(1\).*\(rr_divert\+", text))


def start_sleeper(rig: Rig) -> int:
    """Has a task sleep in `ib_dealloc_pd_user` until faulty_ulp's rescue."""
    pid = rig.start(rig.scenario("hang_restrack"))
    rig.await_sleep(pid, HANGS["hang_restrack"])
    return pid


def wake(rig: Rig, *pids: int) -> None:
    rig.run("rescue")
    for pid in pids:
        rig.join(pid)


def check_unloading_under_a_sleeper(rig: Rig) -> None:
    rig.add_link()
    rig.load_faults()
    rig.record()
    pid = start_sleeper(rig)
    try:
        if rig.guest.has(THUNKS):
            stack = rig.sh(f"cat /proc/{pid}/stack").stdout
            assert re.search(
                r"ib_dealloc_pd_user.*rr_thunk_.*hang_restrack.*vfs_write", stack, re.S
            )
            assert "in use" in rig.sh("rmmod rdma_reftrace", check=False).stderr
            rig.guest.set_parameter("debug_mask", "none")
            assert "in use" in rig.sh("rmmod rdma_reftrace", check=False).stderr
            assert rig.sh(f"cat /proc/{pid}/stack").stdout == stack
        else:
            rig.sh("rmmod rdma_reftrace")
    finally:
        wake(rig, pid)
    rig.sh("[ ! -e /sys/module/rdma_reftrace ] || rmmod rdma_reftrace")


def await_patch(rig: Rig) -> None:
    rig.guest.wait_until(f"grep -qx 1 {PATCH}/enabled && grep -qx 0 {PATCH}/transition")


def check_a_patch_that_comes_under_load(rig: Rig) -> None:
    """Calls are under way at both handovers, and one sleeps through each."""
    rig.add_link()
    rig.record()
    rig.load("healthy_ulp", f"dev={rig.dev}")
    rig.load_faults()
    hot = with_thunk_alone(rig)
    assert {"ib_mr_pool_get", "ib_dealloc_pd_user", "rdma_get_gid_attr"} <= hot
    rig.afterwards("unload_patch")
    sleepers = [start_sleeper(rig)]
    rig.sh("touch going")
    work = "healthy churn all 2; echo 200 >/sys/module/healthy_ulp/parameters/rounds"
    busy = rig.start(f"sh -ec 'while [ -e going ]; do {work}; done; touch done'")
    try:
        loader = rig.start("modprobe rdma_patch hold=1")
        rig.guest.wait_until(f"grep -q msleep /proc/{loader}/stack")
        rig.guest.wait_for(lambda: not with_thunk_alone(rig))
        sleepers.append(start_sleeper(rig))
        rig.sh(f"echo 0 >{HOLD}")
        rig.join(loader)
        rig.guest.wait_for(lambda: "rdma_get_gid_attr" in with_thunk_alone(rig))
        # The probe stays for the call that began under it.
        assert tracers(rig)["ib_dealloc_pd_user"] == 2
        assert len(rig.objects("pd", owner="faulty_ulp")) == 2
    finally:
        rig.sh("rm going")
        rig.join(busy)
        wake(rig, *sleepers)
    rig.sh("rm done")
    await_patch(rig)
    rig.guest.wait_for(lambda: hot - with_thunk_alone(rig) <= {"ib_mr_pool_get", "rdma_create_qp"})
    assert "ib_mr_pool_get" not in with_thunk_alone(rig)
    assert not rig.objects("pd", owner="faulty_ulp")
    # A wait whose end went unseen would now be reported.
    rig.guest.set_parameter("stuck_secs", 1)
    rig.sh("sleep 2")
    rig.guest.set_parameter("stuck_secs", PATIENT_SECS)
    assert not select(rig.guest.read("status"), "hook", state="failed")

    rig.sh("unload_patch")
    rig.guest.wait_for(lambda: with_thunk_alone(rig) == hot)
    assert_agrees(rig)
    rig.assert_clean_removal()
