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

# Fails allocations, but only those with a frame between two addresses on their stack.
INJECT = """
    for kind in failslab fail_page_alloc; do
        cd /sys/kernel/debug/$kind
        echo N >ignore-gfp-wait
        echo 32 >stacktrace-depth
        echo {start} >require-start
        echo {end} >require-end
        echo -1 >times
        echo 0 >verbose
        echo {percent} >probability
    done
    echo 0 >min-order
    echo N >ignore-gfp-highmem
"""
ANY_MODULE = INJECT.format(start="0xffffffffa0000000", end="0xffffffffff000000", percent=0)

# Under emulation, even the short form of each takes minutes on this kernel.
pytestmark = [pytest.mark.soak, pytest.mark.parametrize("guest", ["debug"], indirect=True)]


@pytest.mark.parametrize("loads", [2, 50])
def test_reloading_under_traffic_and_readers(rig, loads):
    rig.load("healthy_ulp")
    rig.sh(
        f"""
        repeat healthy churn all 5
        repeat eval 'echo 50 >/sys/module/healthy_ulp/parameters/rounds'
        repeat read_everything
        start_traffic
        for ((load = 0; load < {loads}; load++)); do
            modprobe --first-time rdma_reftrace debug_mask=all stuck_secs={PATIENT_SECS}
            await grep -q create {DEBUGFS}/history/qp
            diff /dev/null {DEBUGFS}/findings

            # An open file pins the module, and can be read to its end after the attempt.
            exec 3<{DEBUGFS}/history/qp 4<{DEBUGFS}/objects
            read -r <&3
            if rmmod rdma_reftrace; then exit 1; fi
            cat <&3 >/dev/null
            grep -q ^qp <&4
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


def load_with_failure(rig, nth):
    """Returns whether the load got as far as its nth allocation."""
    result = rig.sh(
        f"""
        dmesg --clear
        status=0
        sh -c 'echo {nth} >/proc/self/fail-nth; exec modprobe rdma_reftrace' || status=$?
        if [ $status = 0 ]; then
            healthy churn all 1
            cat {DEBUGFS}/findings
            rmmod rdma_reftrace
        fi
        test ! -e {DEBUGFS}
        cat /sys/kernel/tracing/enabled_functions
        """
    )
    assert result.stdout == ""
    assert result.stderr == "" or "Cannot allocate memory" in result.stderr
    return bool(result.stderr) or "FAULT_INJECTION" in rig.sh("dmesg").stdout


@pytest.mark.parametrize("growth", [8, 1.03])
def test_an_allocation_fails_during_the_load(rig, growth):
    """Each of the first allocations in turn, then ever longer strides through the pools."""
    rig.sh(f"{ANY_MODULE}\necho 1 | tee ../fail{{slab,_page_alloc}}/verbose")
    nth = 1
    while load_with_failure(rig, nth):
        nth = max(nth + 1, int(nth * growth))
    assert nth > 1
    assert rig.sh("leaked_memory").stdout == ""


def test_allocations_fail_during_refill(rig):
    rig.add_link()
    rig.record()
    rig.load_faults(fixed=True)
    symbols = rig.sh(r"grep -i ' t .*\[rdma_reftrace\]' /proc/kallsyms | cut -d' ' -f1 | sort")
    first, *_, last = symbols.stdout.split()
    rig.afterwards(ANY_MODULE)
    rig.sh(INJECT.format(start=f"0x{first}", end=f"0x{last}", percent=100))

    hoarders = []
    while "object_pool" not in rig.drops():
        assert len(hoarders) < 20, "the pool never ran dry"
        hoarders.append(rig.hold("healthy hoard pd 1000"))
    rig.run("leak_qp", "open_connection", "open_session", "cancel_request")

    rig.sh(ANY_MODULE)
    rig.guest.wait_for(lambda: rig.run("leak_srq") or rig.objects("srq"))
    for pid in hoarders:
        rig.kill(pid)
    rig.remove_device()
    assert rig.findings() == []


@pytest.mark.parametrize("seconds", [1, SOAK_SECS])
def test_everything_at_once(rig, seconds):
    """A round ends with rdma_rxe reloading, and now and then the recorder reloads too."""
    load = f"modprobe --first-time rdma_reftrace stuck_secs={PATIENT_SECS}"
    rig.record()
    rig.load("healthy_ulp")
    rig.sh("ip link add spare up type dummy")
    rig.afterwards("ip link del spare")
    deadline = time.monotonic() + seconds
    memory = []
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
        memory.append(int(one(rig.guest.read("status"), "memory")["bytes"]))
        if time.monotonic() > deadline:
            break

    rig.hold("healthy hold")
    assert all(assert_agrees(rig).values())
    print(f"{len(memory)} rounds; the recorder held {min(memory)} to {max(memory)} bytes")
    assert max(memory) <= 1.1 * max(memory[:RELOAD_EVERY])
    assert rig.sh("leaked_memory").stdout == ""
