# SPDX-License-Identifier: GPL-2.0
"""The cached walk of a stack gives what the kernel's unwinder does."""

import pytest

from driver_faults import run
from harness.lines import one

TRACING = "/sys/kernel/tracing"
KERNELS = "stock stock-freestanding previous 6.12 6.12-rt 6.1 5.10 debug debug-orc"


def counts(rig):
    return {key: int(it) for key, it in one(rig.guest.read("status"), "walks").fields.items()}


def under_other_tracers(rig):
    """They replace the return addresses of a helper's callers, and of the helper itself.

    The debug kernels have the graph tracer, and no kprobe events.
    """
    rig.sh(f"""
        cd {TRACING}
        if [ -e kprobe_events ]; then
            helper=$(grep -m1 -oP ' \\Ktake_2\\S*' /proc/kallsyms)
            echo "r:theirs driver_faults:$helper" >kprobe_events
            echo 1 >events/kprobes/theirs/enable
        fi
        echo 'take_3*' 'drop_2*' >set_ftrace_filter
        ! grep -q function_graph available_tracers || echo function_graph >current_tracer
    """)
    run(rig.guest, walk_stacks=10)
    rig.sh(f"""
        cd {TRACING}
        echo nop >current_tracer
        echo >set_ftrace_filter
        if [ -e kprobe_events ]; then
            echo 0 >events/kprobes/theirs/enable
            echo >kprobe_events
        fi
    """)


@pytest.mark.parametrize(
    ("guest", "walks"),
    [
        ("stock", 100_000),
        *(pytest.param(it, 1_000_000, marks=pytest.mark.soak) for it in KERNELS.split()),
    ],
    indirect=["guest"],
    scope="module",
)
def test_no_walk_differs(rig, walks, record_property):
    rig.add_link()
    rig.record("check_walks=1")
    rig.sh("rping_briefly; healthy churn qp 3")
    record_property("verbs and rping alone", counts(rig))

    # Each module has the addresses of the one before it.
    rig.afterwards("[ ! -e /sys/module/driver_faults ] || rmmod driver_faults")
    for depth in (1, 2, 3):
        rig.load_faults(fixed=True)
        rig.set_option("faulty_ulp", "helpers", depth)
        rig.run("grow_gid")
        rig.sh(f"rmmod faulty_ulp; modprobe driver_faults fixed=1 helpers={depth}")
        run(rig.guest, conn_open=1)
        if depth == 3:
            under_other_tracers(rig)
        for _ in range(4):
            run(rig.guest, pairs=walks // 48, walk_stacks=walks // 24 // 14)
        run(rig.guest, conn_close=1)
        rig.sh("rmmod driver_faults")

    found = counts(rig)
    record_property("all", found)
    assert found["checked"] >= walks
    assert found["differed"] == 0
    assert found["cached"] >= found["checked"] * (0.99 if walks >= 1_000_000 else 0.95)
    assert not rig.findings()
