# SPDX-License-Identifier: GPL-2.0
"""Another tracer on the functions that we hook changes no answer, whichever came first."""

import pytest

from harness.features import LIVE_PATCHES, MODULE_BTF, THUNKS, needs
from harness.lines import one, select
from harness.rig import functions
from thunks import await_patch, check_a_patch_that_comes_under_load, tracers, with_thunk_alone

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


def bpftrace(rig, kind):
    probes = ",".join(f"{kind}:{name}" for name in FUNCTIONS)
    program = f'{probes} {{ @[probe] = count() }} interval:ms:500 {{ printf("running\\n") }}'
    pid = rig.start(f"bpftrace -B none -e '{program}' >seen")
    rig.afterwards(f"while kill {pid}; do sleep 0.5; done; rm seen")
    rig.guest.wait_until("grep running seen", timeout=600)
    return f"kill {pid}; timeout 60 sh -c 'until grep rdma_get_gid_attr seen; do sleep 1; done'"


def bpf_kretprobes(rig):
    return bpftrace(rig, "kretprobe")


def bpf_fexit(rig):
    """Its trampoline calls the function, or our thunk, and so is their caller."""
    return bpftrace(rig, "fexit:ib_core")


@pytest.mark.parametrize("first", [pytest.param("we", marks=pytest.mark.soak), "they"])
@pytest.mark.parametrize(
    "tracer",
    [
        kretprobes,
        graph_tracer,
        pytest.param(bpf_kretprobes, marks=pytest.mark.soak),
        pytest.param(bpf_fexit, marks=[pytest.mark.soak, needs(THUNKS, MODULE_BTF)]),
    ],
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
    seen = "".join(map(rig.guest.text, ["history/gid", "history/device", "history/ah", "objects"]))
    assert "trampoline" not in seen
    assert "rr_thunk" not in seen
    with rig.hanging(f"rdma link del {rig.dev}", "disable_device"):
        [stuck] = select(rig.await_findings("stuck"), "stuck")
    assert functions(stuck.children[0])[1:3] == ["link_configure", "configure_badly"]
    leak = one(rig.await_findings("leak", "gid"), "leak", "gid", blame="faulty_ulp")
    assert (leak.children[0].function, leak.children[0]["count"]) == ("request_start", "1")


@needs(THUNKS, LIVE_PATCHES)
def test_no_call_is_lost_or_doubled_when_a_live_patch_comes_and_goes(rig):
    check_a_patch_that_comes_under_load(rig)


@needs(LIVE_PATCHES)
@pytest.mark.parametrize("first", [pytest.param("we", marks=pytest.mark.soak), "they"])
def test_a_patched_function_is_still_seen(rig, first):
    rig.add_fake()
    if first == "we":
        rig.record()
    rig.afterwards("unload_patch")
    rig.sh("modprobe rdma_patch")
    await_patch(rig)
    if first == "they":
        rig.record()
    assert ("rdma_get_gid_attr" in with_thunk_alone(rig)) == rig.guest.has(THUNKS)
    rig.load_faults()
    rig.run("keep_borrowed_mr")

    assert rig.sh("cat /sys/module/rdma_patch/parameters/loans").stdout == "51\n"
    finding = one(rig.findings(), "freed-in-use", "pd")
    loan = one(one(finding.children, "held-by", "mr").children, "held-at")
    assert (loan.function, loan["count"], finding["blame_function"]) == ("borrow", "1", "cancel_io")


@pytest.mark.soak
@needs(THUNKS, LIVE_PATCHES)
def test_a_patch_gets_its_function_in_a_module_that_loads_later(rig):
    rig.sh("rmmod rdma_ucm rdma_cm")
    rig.afterwards("modprobe rdma_ucm")
    rig.record()
    rig.afterwards("unload_patch")
    rig.sh("modprobe rdma_patch")
    await_patch(rig)
    rig.sh("modprobe rdma_cm")

    assert rig.sh("ls /sys/kernel/livepatch/rdma_patch/rdma_cm").stdout.count("rdma_create_qp") == 1
    assert tracers(rig)["rdma_create_qp"] == 2
    assert one(rig.guest.read("status"), "hook", name="rdma_create_qp")["state"] == "attached"
    assert "_destroy_id" in with_thunk_alone(rig)
