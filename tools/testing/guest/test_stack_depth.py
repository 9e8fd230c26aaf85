# SPDX-License-Identifier: GPL-2.0
"""Frames that are each small enough can still use up the kernel's 16 KiB of stack together."""

TRACING = "/sys/kernel/tracing"
TRACER = "/proc/sys/kernel/stack_tracer_enabled"

# The rest is for an allocation that has to reclaim.
DEEPEST = 10 * 1024


def test_loading_and_reporting_leave_room_on_the_stack(rig, record_property):
    """The kernel's stack tracer measures at each allocation, and each lock that we take."""
    rig.add_link()
    rig.sh(f"""
        echo '*kvmalloc*' _raw_spin_lock_irqsave >{TRACING}/stack_trace_filter
        echo 1 >{TRACER}
    """)
    rig.afterwards(f"echo 0 >{TRACER}")
    rig.record()
    rig.hold("leaky mr --hold")
    rig.load_faults(fixed=False)
    rig.run("cancel_request")
    rig.sh("rmmod faulty_ulp; read_everything")
    assert {it.words[2] for it in rig.findings()} == {"busy", "leak"}

    deepest = rig.sh(f"cat {TRACING}/stack_trace").stdout
    depth = int(rig.sh(f"cat {TRACING}/stack_max_size").stdout)
    record_property("bytes of stack", depth)
    assert "rdma_reftrace" in deepest
    assert depth <= DEEPEST, deepest
