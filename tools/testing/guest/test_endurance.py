# SPDX-License-Identifier: GPL-2.0
"""Hard use of the debug kernel, whose checkers fail the run if they object."""

import itertools
import os
import time

import pytest

from harness.guest import DEBUGFS
from harness.lines import one
from harness.resources import assert_agrees
from harness.rig import PATIENT_SECS

SOAK_SECS = int(os.environ.get("SOAK_SECS", "1800"))
RELOAD_EVERY = 5
# Growth is judged several times between reloads.
SHORT_WINDOWS = "growth_secs=20"
KERNEL_KB = "awk '/^(SUnreclaim|VmallocUsed|Percpu):/ { kb += $2 } END { print kb }' /proc/meminfo"

pytestmark = [
    pytest.mark.soak,
    pytest.mark.parallel,
    pytest.mark.parametrize("guest", ["debug"], indirect=True),
]


def test_everything_at_once(rig, record_property):
    """A round ends with rdma_rxe reloading, and now and then the recorder reloads too."""
    load = f"modprobe --first-time rdma_reftrace stuck_secs={PATIENT_SECS} {SHORT_WINDOWS}"
    rig.record(SHORT_WINDOWS)
    rig.load("healthy_ulp")
    rig.sh("ip link add spare up type dummy")
    rig.afterwards("ip link del spare")
    deadline = time.monotonic() + SOAK_SECS
    ours, kernels = [], []
    for number in itertools.count():
        rig.sh(
            f"""
            repeat healthy churn all 5
            repeat eval 'echo 50 >/sys/module/healthy_ulp/parameters/rounds'
            repeat read_everything
            start_traffic
            upheaval {"none qp,gid all" if number % 2 else "-pd,-device +rxe,+counters default"}
            diff /dev/null {DEBUGFS}/findings
            {f"unload_recorder; {load}" if number % RELOAD_EVERY == 0 else ""}
            stop_repeating
            rdma link del rxe0
            kill_traffic
            await rmmod rdma_rxe
            modprobe rdma_rxe
            rdma link add rxe0 type rxe netdev d0
            """,
            timeout=1200,
        )
        assert rig.findings() == []
        ours.append(int(one(rig.guest.read("status"), "memory")["bytes"]) >> 10)
        kernels.append(int(rig.sh(KERNEL_KB).stdout))
        if time.monotonic() > deadline:
            break

    rig.hold("healthy hold")
    assert all(assert_agrees(rig).values())
    record_property("KiB of the recorder, after each round", ours)
    record_property("KiB of the kernel, after each round", kernels)
    assert max(ours) <= 1.1 * max(ours[:RELOAD_EVERY])
    # KASAN's quarantine and its store of stacks fill during the first half.
    settled = kernels[len(kernels) // 2 :]
    assert settled[-1] <= 1.1 * settled[0]
    assert rig.sh("leaked_memory").stdout == ""
