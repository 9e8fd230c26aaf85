# SPDX-License-Identifier: GPL-2.0
"""Allocations that fail end in a refusal or a counted drop, and never in a finding."""

import re

import pytest

from harness.guest import DEBUGFS

pytestmark = [pytest.mark.soak, pytest.mark.parametrize("guest", ["debug"], indirect=True)]


def inject(start=0, end=0, times=0):
    """Fails so many of the allocations that have a return address in this range on their stack."""
    return f"""
        echo 0 >/sys/kernel/debug/fail_page_alloc/min-order
        echo N >/sys/kernel/debug/fail_page_alloc/ignore-gfp-highmem
        for kind in /sys/kernel/debug/fail{{slab,_page_alloc}}; do
            echo 0 >$kind/probability
            echo N >$kind/ignore-gfp-wait
            echo 32 >$kind/stacktrace-depth
            echo {start:#x} >$kind/require-start
            echo {end:#x} >$kind/require-end
            echo {times} >$kind/times
            echo 0 >$kind/verbose
            echo {100 if times else 0} >$kind/probability
        done
    """


def points_of_loading(rig):
    """For each new way in which a load allocates, a return address of ours that first shows there.

    The module gets the same addresses each time, or else the caller's injection would miss.
    """
    trace = rig.sh("""
        cd /sys/kernel/tracing
        echo 8192 >buffer_size_kb
        echo 1 | tee options/{stacktrace,sym-addr,sym-offset} >/dev/null
        sh -c 'echo $$ >set_event_pid; echo kmalloc kmem_cache_alloc >set_event
            exec modprobe rdma_reftrace'
        echo >set_event
        grep -E 'stack trace|rdma_reftrace' trace
        rmmod rdma_reftrace
    """).stdout
    seen, points = set(), []
    for stack in trace.split("<stack trace>"):
        frames = re.findall(r"=> (\S+) \[rdma_reftrace\] <(\w+)>", stack)
        points += [frame for frame in frames if frame not in seen][:1]
        seen.update(frames)
    return [(name, int(address, 16)) for name, address in points]


def test_an_allocation_fails_during_the_load(rig, record_property):
    points = points_of_loading(rig)
    assert len(points) > 20
    rig.afterwards(inject())
    for name, address in points:
        result = rig.sh(f"""
            {inject(address, address + 1, times=1)}
            if modprobe rdma_reftrace; then
                healthy churn all 1
                diff /dev/null {DEBUGFS}/findings
                grep -E '^hook .* state=failed' {DEBUGFS}/status >&2 || true
                rmmod rdma_reftrace
            fi
            test ! -e {DEBUGFS}
            diff /dev/null /sys/kernel/tracing/enabled_functions
            cat /sys/kernel/debug/fail{{slab,_page_alloc}}/times
        """)
        print(name, result.stderr)
        assert "0" in result.stdout.split(), f"nothing failed at {name}"
        assert re.search("^$|Cannot allocate memory|state=failed", result.stderr)
    record_property("points", len(points))
    assert rig.sh("leaked_memory").stdout == ""


def test_allocations_fail_during_refill(rig):
    rig.add_link()
    rig.record()
    rig.load_faults(fixed=True)
    ours = r"grep -i ' t .*\[rdma_reftrace\]' /proc/kallsyms | sort"
    refill, following = rig.sh(f"{ours} | grep -A1 'Ledger6refill'").stdout.splitlines()
    rig.afterwards(inject())
    rig.sh(inject(int(refill[:16], 16), int(following[:16], 16), times=-1))

    hoarders = []
    while "object_pool" not in rig.drops():
        assert len(hoarders) < 20, "the pool never ran dry"
        hoarders.append(rig.hold("healthy hoard pd 1000"))
    rig.run("leak_qp", "open_connection", "open_session", "cancel_request")

    rig.sh(inject())
    rig.guest.wait_for(lambda: rig.run("leak_srq") or rig.objects("srq"))
    for pid in hoarders:
        rig.kill(pid)
    rig.remove_device()
    assert rig.findings() == []
