# SPDX-License-Identifier: GPL-2.0
"""Hard use of the debug kernel, whose checkers fail the run if they object."""

import itertools
import os
import time

import pytest

from harness.guest import DEBUGFS
from harness.lines import one, select
from harness.resources import assert_agrees
from harness.rig import PATIENT_SECS
from why_check import assert_why

SOAK_SECS = int(os.environ.get("SOAK_SECS", "1800"))
RELOAD_EVERY = 5
KERNEL_KB = "awk '/^(SUnreclaim|VmallocUsed|Percpu):/ { kb += $2 } END { print kb }' /proc/meminfo"

pytestmark = [pytest.mark.soak, pytest.mark.parametrize("guest", ["debug"], indirect=True)]


@pytest.mark.parametrize("bits", [32, 64])
def test_counters_and_clocks_run_across_their_limits(rig, bits):
    """A serial has 40 bits, so the second case wraps that too."""
    rig.add_link()
    rig.record(f"debug_mask=all test_origin={2**bits - 100}")
    rig.load_faults()
    rig.afterwards(rig.scenario("rescue"))
    pid = rig.hold("healthy hoard mr 1")
    rig.run("cancel_request")

    # Just short of 2**31 and 2**32 milliseconds, and of 2**31 seconds.
    for limit in (2**31 // 1000, 2**32 // 1000, 2**31):
        now = float(one(rig.guest.read("status"), "clock")["now"])
        skew = int(rig.guest.parameter("test_skew_secs")) + limit - int(now) - 2
        rig.guest.set_parameter("test_skew_secs", skew)
        rig.sh("repeat healthy churn all 5; sleep 4; stop_repeating")
        rig.run("complete_request", times=100)
        assert float(one(rig.objects("mr"), pid=pid)["age"]) == pytest.approx(skew, abs=3600)

    history = rig.guest.read("history/qp")
    times = [float(line.words[0]) for line in history]
    assert times == sorted(times)
    assert times[0] < 3600 < 2**31 < times[-1]
    serials = [int(line["serial"]) for line in select(history, "create")]
    assert len(set(serials)) == len(serials)
    assert serials[-1] < 2**32 < serials[0] if bits == 64 else serials[0] < 2**32 < serials[-1]
    for cpu in range(2):
        kept = [int(line["seq"]) for line in select(history, cpu=cpu)]
        assert kept == list(range(len(kept)))
    assert_agrees(rig)
    rig.assert_no_finding()

    [holder] = [line for line in rig.guest.read("holders") if line.function == "request_start"]
    assert (holder["count"], float(holder["age"])) == ("1", pytest.approx(2**31, abs=3600))
    assert_why(rig.guest, f"{rig.dev}/gid/1", "request_start")
    rig.hold("leaky mr --hold")
    assert float(one(rig.findings(), "busy", "pd", blame="leaky")["time"]) > 2**31


def test_everything_at_once(rig, record_property):
    """A round ends with rdma_rxe reloading, and now and then the recorder reloads too."""
    load = f"modprobe --first-time rdma_reftrace stuck_secs={PATIENT_SECS}"
    rig.record()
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
