# SPDX-License-Identifier: GPL-2.0
"""Holders that are neither a child verb nor a counted get: loans, sends, groups and contexts."""

import pytest

from harness.features import RXE_POOLS, needs
from harness.lines import one, select
from harness.rig import functions
from planted import MEND, UNPLUG


def prepare(rig, *, fake=False, fixed=False, parameters=""):
    rig.add_fake() if fake else rig.add_link()
    rig.record(parameters)
    rig.load_faults(fixed=fixed)


def test_an_mr_on_loan_names_its_borrower(rig):
    prepare(rig, fake=True)
    rig.run("keep_borrowed_mr")
    finding = one(rig.findings(), "freed-in-use", "pd")
    loan = one(one(finding.children, "held-by", "mr").children, "held-at")
    assert (loan.function, loan["count"], loan["claim"]) == ("borrow", "1", "exact")
    assert finding["blame_function"] == "cancel_io"


def test_a_pd_that_is_freed_in_use_has_the_freeing_stack(rig):
    prepare(rig, fake=True)
    rig.run("free_without_share")
    finding = one(rig.findings(), "freed-in-use", "pd")
    assert functions(one(finding.children, "noticed"))[1:3] == ["put_share", "close_connection"]
    assert (finding["basis"], finding["runner_up"]) == ("child", "put_share")


def test_a_send_holds_its_mad_agent(rig):
    prepare(rig)
    with rig.hanging(rig.scenario("hang_mad_agent"), "unregister_mad_agent"):
        [finding] = rig.await_findings("stuck", "mad", name="agent")
    assert (finding["blame"], finding["blame_function"]) == ("faulty_ulp", "prepare_mad")
    assert "hang_mad_agent" in functions(one(finding.children, "held-by", "mad", name="send"))
    assert one(finding.children, "object").function == "hang_mad_agent"


@needs(RXE_POOLS)
def test_soft_roces_own_last_put_is_counted(rig):
    prepare(rig, parameters="debug_mask=default,rxe")
    with rig.hanging(rig.scenario("hang_rxe"), "__rxe_cleanup"):
        [finding] = rig.await_findings("stuck", "rxe")
    holder = one(finding.children, "held-at")
    assert (holder.function, holder["count"]) == ("rxe_get_dma_mr", "1")
    assert not select(finding.children, "unexplained")


@needs(RXE_POOLS)
def test_soft_roces_wait_is_stuck_at_the_defaults_too(rig):
    prepare(rig)
    with rig.hanging(rig.scenario("hang_rxe"), "__rxe_cleanup"):
        [finding] = rig.await_findings("stuck", "pd")
    assert one(finding.children, "noticed")["calls"] == "rxe_dealloc_pd"


def test_a_kernel_clients_group_keeps_its_qp_busy(rig):
    prepare(rig)
    rig.run("stay_in_group")
    [finding] = rig.findings()
    assert (finding.words[2:], finding["blame_function"]) == (["busy", "qp"], "join_group")
    assert one(finding.children, "held-by", "mcast")["name"] == "ff0e::42"
    assert not select(finding.children, "unexplained")


def test_a_programs_group_keeps_its_qp_busy(rig):
    rig.record()
    pid = rig.hold("leaky mcast --hold")
    [finding] = rig.findings()
    assert one(finding.children, "held-by", "mcast", name="ff0e::42")["pid"] == str(pid)
    assert not select(finding.children, "unexplained")
    rig.kill(pid)
    assert not rig.objects("mcast")


def assert_blames_the_process(finding, name, pid):
    assert (finding.words[3], finding["blame"], finding["pid"]) == ("device", name, str(pid))
    assert finding.children[0].words == ["held-by", "context"]


def test_an_open_context_blocks_the_removal(rig):
    rig.add_fake()
    rig.record()
    pid = rig.hold("fake_user $(uverbs_node) mr 0")
    with rig.hanging(UNPLUG, "ib_uverbs_remove_one", f"kill {pid}"):
        [finding] = rig.await_findings("stuck")
    assert_blames_the_process(finding, "fake_user", pid)


@pytest.mark.parametrize("guest", ["debug"], indirect=True)
def test_an_open_context_blocks_the_removal_of_siw(rig):
    rig.add_link("siw")
    rig.record()
    pid = rig.hold("healthy hoard pd 1")
    with rig.hanging(f"rdma link del {rig.dev}", "ib_uverbs_remove_one", f"kill {pid}"):
        [finding] = rig.await_findings("stuck")
    assert_blames_the_process(finding, "healthy", pid)


@pytest.mark.parametrize("command", ["rmmod faulty_ulp", "rdma link del $RDMA_DEV"])
def test_a_clients_remove_hangs(rig, command):
    prepare(rig)
    rig.load("healthy_ulp", f"dev={rig.dev}")
    rig.set_option("healthy_ulp", "holders", 3)
    rig.run("block_own_remove")
    with rig.hanging(command, "msleep", MEND):
        [finding] = rig.await_findings("stuck", "device", dev=rig.dev)
    assert (finding["blame"], finding["blame_function"]) == ("faulty_ulp", "client_remove")
    assert "block_own_remove" in functions(one(finding.children, "held-by"))
    assert not select(finding.children, "held-at")


def test_the_twins_are_silent(rig):
    prepare(rig, fixed=True)
    rig.run("keep_borrowed_mr", "free_without_share", "stay_in_group", "hang_mad_agent")
    rig.run("block_own_remove", "block_core_queue", "pin_netdev")
    rig.sh("leaky mcast --fixed; slow_query --fixed; rmmod faulty_ulp")
    rig.assert_clean_removal()
