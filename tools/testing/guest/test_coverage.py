# SPDX-License-Identifier: GPL-2.0
"""Probes follow the RDMA modules as they come and go, and status tells the truth about them."""

import pytest

from harness.features import FPROBE, RXE_POOLS, RXE_WINDOWS, needs
from harness.guest import DEBUGFS
from harness.lines import one, select
from harness.resources import assert_agrees


def states(rig, module):
    return {line["state"] for line in select(rig.guest.read("status"), "hook", module=module)}


def test_nothing_is_missing_from_debians_kernel(rig):
    rig.load("ib_ipoib")
    rig.record("debug_mask=all")
    status = rig.guest.read("status")
    lacking = set() if rig.guest.has(RXE_POOLS) else {"rxe"}
    assert {line["name"] for line in select(status, "category") if line["state"] != "on"} == lacking
    # Kernels that delete in one step lack the functions of the other steps.
    harmless = {"nothing", *lacking}
    hooks = [
        it for it in select(status, "hook") if "affects" not in it or it["affects"] not in harmless
    ]
    assert {(line["state"], line["missed"]) for line in hooks} == {("attached", "0")}
    probed = rig.sh("cut -d' ' -f1 /sys/kernel/tracing/enabled_functions").stdout.split()
    assert {line["function" if "function" in line else "name"] for line in hooks} <= set(probed)


@needs(RXE_POOLS)
def test_probes_follow_modules_through_a_reload(rig):
    rig.record("debug_mask=all")
    for _ in range(2):
        rig.sh("rdma link del rxe0; rmmod rdma_ucm rdma_cm rdma_rxe")
        assert states(rig, "rdma_cm") == states(rig, "rdma_rxe") == {"waiting"}
        assert "waiting" not in states(rig, "ib_core")
        assert not rig.remains()

        rig.sh("modprobe --all rdma_ucm rdma_rxe; rdma link add rxe0 type rxe netdev d0")
        assert states(rig, "rdma_cm") == states(rig, "rdma_rxe") == {"attached"}
        pid = rig.hold("healthy hold")
        assert "found" not in one(rig.objects("cm"), pid=pid)
        assert rig.objects("rxe")
        rig.kill(pid)
    rig.assert_no_finding()


@pytest.mark.parametrize(
    ("module", "function", "affects", "unavailable"),
    [
        ("rdma_rxe", "rxe_pool_get_index", "rxe", {"rxe"}),
        ("rdma_cm", "_destroy_id", "stuck-in-it", set()),
    ],
    ids=["required", "optional"],
)
@needs(RXE_POOLS)
def test_a_missing_hook_costs_only_what_depends_on_it(rig, module, function, affects, unavailable):
    """A copy of the module has the function under another name, as if it had been inlined."""
    remove = "rdma link del rxe0; rmmod rdma_ucm rdma_cm rdma_rxe"
    restore = "modprobe --all rdma_ucm rdma_rxe; rdma link add rxe0 type rxe netdev d0"
    rig.sh(f"""
        objcopy --redefine-sym {function}=inlined $(modinfo -n {module}) /tmp/copy.ko
        {remove}; insmod /tmp/copy.ko; {restore}
    """)
    rig.afterwards(f"{remove}; {restore}")
    rig.record("debug_mask=all")

    status = rig.guest.read("status")
    hook = one(status, "hook", name=function)
    assert (hook["state"], hook["affects"]) == ("missing", affects)
    assert {line["name"] for line in select(status, state="unavailable")} == unavailable
    rig.sh("rping_briefly")
    assert bool(rig.objects("rxe")) == (not unavailable)
    assert_agrees(rig)
    rig.assert_no_finding()
    rig.hold("leaky mr --hold")
    assert one(rig.findings(), "busy", "pd")["blame"] == "leaky"


@needs(FPROBE)
def test_a_task_that_ftrace_left_out_brings_no_finding(rig):
    """Such a task shows us the birth of an MW, which is an entry probe, but not its death."""
    rig.add_link()
    rig.load_faults(fixed=True)
    rig.record()
    rig.sh(f"""
        {rig.scenario("lose_return_stack")}
        await grep -q 'start over' {DEBUGFS}/history/driver
        await grep -q '^category name=mw state=on' {DEBUGFS}/status
        exec healthy churn mw 3
    """)
    assert len(select(rig.guest.read("history/mw"), "destroy")) == 3
    rig.assert_clean_removal()


def test_loading_before_any_other_rdma_module(rig):
    rig.sh("rdma link del rxe0; modprobe --remove rdma_ucm rdma_rxe ib_uverbs")
    rig.record("debug_mask=all")
    assert states(rig, "rdma_cm") == {"waiting"}
    rig.sh("modprobe --all ib_uverbs rdma_ucm rdma_rxe; rdma link add rxe0 type rxe netdev d0")
    assert one(rig.guest.read("history/device"), "create")["dev"] == "rxe0"
    kind = "mw" if rig.guest.has(RXE_WINDOWS) else "ah"
    rig.hold(f"leaky {kind} --hold")
    assert one(rig.findings(), "busy", "pd").children[0].words == ["held-by", kind]


@pytest.mark.soak
@pytest.mark.parametrize("guest", ["previous"], indirect=True)
def test_probes_that_fall_silent_are_noticed_and_caught_up_with(rig):
    """Since 7.3 the sysctl no longer turns ftrace off."""

    def state():
        return one(rig.guest.read("status"), "category", name="qp")["state"]

    rig.add_link()
    rig.record()
    dies_unseen = rig.hold("healthy hold")
    rig.afterwards("sysctl kernel.ftrace_enabled=1")
    rig.sh("sysctl kernel.ftrace_enabled=0")
    rig.guest.wait_for(lambda: state() == "unavailable")
    rig.kill(dies_unseen)
    born_unseen = rig.hold("healthy hold")

    rig.sh("sysctl kernel.ftrace_enabled=1")
    rig.guest.wait_for(lambda: state() == "on")
    assert_agrees(rig)
    assert one(rig.objects("qp"), pid=born_unseen)["found"] == "1"
    rig.kill(born_unseen)
    rig.assert_clean_removal()
