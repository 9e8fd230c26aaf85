# SPDX-License-Identifier: GPL-2.0
"""One fault of each type of finding, on each kernel and each way of building.

Other guests run with mitigations=off. Here the kernel patches every thunk that we have.
"""

import re
from contextlib import closing

import pytest

from driver_faults import run
from harness.features import LIVE_PATCHES, REMOVAL_WITH_LEAKS, THUNKS
from harness.guest import Guest
from harness.lines import one, select
from harness.resources import assert_agrees
from harness.rig import functions
from thunks import (
    check_a_patch_that_comes_under_load,
    check_unloading_under_a_sleeper,
    with_thunk_alone,
)

MITIGATIONS = "mitigations=auto spectre_v2=retpoline retbleed=force,stuff"
IN_THE_SOAK = "stock stock-freestanding previous 6.1 6.12-rt arm64 debug-freestanding"

pytestmark = pytest.mark.parametrize(
    "guest",
    ["6.12", "5.10", *(pytest.param(it, marks=pytest.mark.soak) for it in IN_THE_SOAK.split())],
    indirect=True,
)


@pytest.fixture(scope="module")
def guest(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    with closing(Guest(request.param, folder, "--append", MITIGATIONS)) as running:
        yield running


def plant(rig, *, fixed):
    rig.record()
    rig.add_fake()
    rig.load_faults(fixed=fixed)
    rig.run("free_pd_in_use", "miscount_pd", "busy_srq")
    rig.remove_device()
    rig.sh("rmmod faulty_ulp")

    rig.add_link()
    rig.load("driver_faults", f"fixed={fixed:d}")
    run(rig.guest, create_qp=0, late_receive=1)
    rig.sh("leaky mr --fixed" if fixed else "! leaky mr")
    rig.load_faults(fixed=fixed)
    rig.run("complete_request", "configure_well", times=20)
    rig.run("cancel_request", "configure_badly", "leak_cm")

    # By now nearly every hook has met a real call, and been checked against it.
    states = select(rig.guest.read("status"), "category")
    assert {it["name"] for it in states if it["state"] != "on"} == {"rxe", "counters"}


def test_the_twins_and_real_traffic_give_no_finding(rig):
    plant(rig, fixed=True)
    rig.sh("rping_briefly")
    pid = rig.hold("healthy hold")
    assert_agrees(rig)
    rig.kill(pid)
    rig.assert_clean_removal()


def test_each_type_of_finding_names_its_culprit(rig):
    plant(rig, fixed=False)
    rig.sh("rmmod faulty_ulp; rmmod driver_faults")
    rig.removable = False
    findings = rig.findings()

    assert one(findings, "freed-in-use", "pd")["blame"] == "faulty_ulp"
    assert one(findings, "miscount", "pd")["blame"] == "faulty_ulp"
    assert one(findings, "busy", "srq").children[0].words == ["held-by", "qp"]
    assert "ib_uverbs_ioctl" in functions(one(findings, "busy", "pd", blame="leaky").children[0])
    assert one(findings, "leak", "gid").children[0].function == "request_start"
    assert one(findings, "leak", "device").children[0].function == "link_configure"
    assert "make_endpoint" in functions(one(findings, "leak", "cm").children[0])
    assert one(findings, "over-put").children[0].function == "qp_cleanup_by_tag"
    born = one(one(findings, "use-after-destroy").children, "object")
    assert {"late_receive", "vfs_write"} <= set(functions(born))
    assert {it["blame"] for it in findings} == {"faulty_ulp", "driver_faults", "leaky"}


def test_a_program_with_a_short_stack_gets_a_verdict(rig):
    """perf's copy mostly runs off its top, and old kernels count that fault as a missed call."""
    rig.record()
    strict = "run --strict -- env -i /usr/local/bin/hoarder exit"
    for _ in range(3):
        assert rig.tool(f"{strict} --fixed").returncode == 0
    assert re.search(r"100 .* hoarder.c:\d+ pin ", rig.tool(strict).stdout)
    assert rig.drops() == {}


@pytest.mark.soak
def test_growth_is_found(rig):
    rig.add_link()
    rig.record("growth_secs=2")
    rig.load_faults()
    findings = "/sys/kernel/debug/rdma_reftrace/findings"
    rig.sh(
        f"until grep -q . {findings}; do {rig.scenario('complete_request')}; "
        f"{rig.scenario('cancel_request')}; sleep 0.1; done"
    )
    finding = one(rig.findings(), "growth", "gid")
    assert finding["blame"] == "faulty_ulp"
    # Inlining and tail calls make the two paths part further out in these builds.
    keepers = {"arm64": "cancel_request", "debug-freestanding": "run_request"}
    assert finding["blame_function"] == keepers.get(rig.guest.kernel, "request_start")


def test_the_kernel_unwinds_through_our_rust_code(rig):
    rig.record("debug_mask=driver")
    rig.load("driver_faults", "fixed=1")
    trace = rig.sh("""
        mkdir /sys/kernel/tracing/instances/ours
        cd /sys/kernel/tracing/instances/ours
        echo 1 >options/stacktrace
        echo 1 >events/rdma_reftrace/reftrace_event/enable
        echo 1 >/sys/kernel/debug/driver_faults/late_receive
        cat trace
        cd ..
        rmdir ours
    """).stdout
    assert re.search(r"=> rdma_reftrace_create.*?=> late_receive.*?=> vfs_write", trace, re.DOTALL)


def test_a_hung_removal_is_stuck(rig):
    rig.add_link()
    rig.record()
    rig.load_faults()
    rig.run("configure_badly")
    with rig.hanging(f"rdma link del {rig.dev}", "disable_device"):
        [finding] = rig.await_findings("stuck", "device")
    assert finding.children[0].function == "link_configure"
    log = rig.sh("dmesg").stdout
    assert not re.search("(Unpatched|missing) return thunk|sleeping function", log)


def test_unloading_under_a_sleeper_is_safe(rig):
    check_unloading_under_a_sleeper(rig)


@pytest.mark.soak
def test_a_live_patch_loads(rig):
    if rig.guest.has(THUNKS) and rig.guest.has(LIVE_PATCHES):
        check_a_patch_that_comes_under_load(rig)
    else:
        rig.record()
        assert not with_thunk_alone(rig)


def test_a_leaked_qp_is_named_whether_or_not_it_hangs_the_removal(rig):
    rig.add_link()
    rig.record()
    rig.load_faults()
    rig.run("leak_qp")
    if rig.guest.has(REMOVAL_WITH_LEAKS):
        rig.remove_device()
        qp = one(one(rig.findings(), "leak", "qp").children, "object")
        assert {it["blame"] for it in rig.findings()} == {"faulty_ulp"}
    else:
        with rig.hanging(f"rdma link del {rig.dev}", "disable_device"):
            [finding] = rig.await_findings("stuck", "device")
        qp = one(finding.children, "held-by", "qp")
        assert (finding["blame"], finding["basis"]) == ("faulty_ulp", "child")
    assert (qp["owner"], "make_qp" in functions(qp)) == ("faulty_ulp", True)


@pytest.mark.soak
def test_a_program_gets_its_line_and_a_refusal_its_finding(rig):
    rig.record()
    assert re.search(r" hoarder.c:\d+ pin ", rig.tool("run --strict -- hoarder exit").stdout)
    rig.sh("! leaky mr")
    assert one(rig.findings(), "busy", "pd")["blame"] == "leaky"
