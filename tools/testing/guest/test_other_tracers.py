# SPDX-License-Identifier: GPL-2.0
"""Another tracer on the functions that we hook changes no answer, whichever came first."""

import pytest

from harness.lines import one, select
from harness.rig import functions

TRACING = "/sys/kernel/tracing"
FUNCTIONS = [
    "rdma_get_gid_attr",
    "rdma_put_gid_attr",
    "ib_device_get_by_netdev",
    "ib_device_put",
    "rdma_restrack_add",
    "rdma_restrack_del",
    "rdma_create_ah",
    "rdma_destroy_ah_user",
]


def kretprobes(rig):
    events = "\n".join(f"r:other/{name} {name}" for name in FUNCTIONS)
    rig.sh(f"cd {TRACING}; echo '{events}' >kprobe_events; echo 1 >events/other/enable")
    rig.afterwards(f"cd {TRACING}; echo 0 >events/other/enable; echo >kprobe_events")
    return f"grep -c rdma_get_gid_attr {TRACING}/trace"


def graph_tracer(rig):
    names = " ".join([*FUNCTIONS, "request_start", "make_ah"])
    rig.sh(f"cd {TRACING}; echo {names} >set_ftrace_filter; echo function_graph >current_tracer")
    rig.afterwards(f"cd {TRACING}; echo nop >current_tracer; echo >set_ftrace_filter")
    return f"grep -c rdma_get_gid_attr {TRACING}/trace"


def bpftrace(rig):
    probes = ",".join(f"kretprobe:{name}" for name in FUNCTIONS)
    pid = rig.start(f"bpftrace -o seen -e '{probes} {{ @[probe] = count() }}'")
    rig.afterwards(f"while kill {pid}; do sleep 0.5; done; rm seen")
    rig.guest.wait_until("grep Attaching seen", timeout=600)
    rig.guest.wait_until(f"[ $(ls -l /proc/{pid}/fd | grep -c perf_event) -ge {len(FUNCTIONS)} ]")
    return f"kill {pid}; timeout 60 sh -c 'until grep rdma_get_gid_attr seen; do sleep 1; done'"


@pytest.mark.parametrize("first", [pytest.param("we", marks=pytest.mark.soak), "they"])
@pytest.mark.parametrize(
    "tracer", [kretprobes, graph_tracer, pytest.param(bpftrace, marks=pytest.mark.soak)]
)
def test_the_true_callers_are_blamed(rig, tracer, first):
    rig.add_link()
    rig.load_faults()
    rig.sh(f"echo >{TRACING}/trace")
    if first == "we":
        rig.record()
    check_it_ran = tracer(rig)
    if first == "they":
        rig.record()
    rig.run("complete_request", "configure_well", times=5)
    rig.run("cancel_request", "leak_ah", "configure_badly")
    rig.sh(check_it_ran)

    assert one(rig.objects("ah"), owner="faulty_ulp").function == "make_ah"
    sites = {line.function for line in rig.guest.read("history/gid") if line.module == "faulty_ulp"}
    assert {"request_start", "request_finish"} <= sites
    assert "trampoline" not in rig.guest.text("history/gid") + rig.guest.text("history/device")
    with rig.hanging(f"rdma link del {rig.dev}", "disable_device"):
        [stuck] = select(rig.await_findings("stuck"), "stuck")
    assert functions(stuck.children[0])[1:3] == ["link_configure", "configure_badly"]
    leak = one(rig.await_findings("leak", "gid"), "leak", "gid", blame="faulty_ulp")
    assert (leak.children[0].function, leak.children[0]["count"]) == ("request_start", "1")
