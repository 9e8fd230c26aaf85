# SPDX-License-Identifier: GPL-2.0
"""Teardowns that hang."""

import re

import pytest

from harness.features import GET_NETDEV, RXE_POOLS, needs
from harness.guest import DEBUGFS
from harness.lines import one, select
from harness.rig import functions
from planted import HANGS
from why_check import assert_why

# The scenario, and its finding's category and `in=`.
WAITS = [
    ("hang_restrack", "pd", "rdma_restrack_(begin_)?del"),
    ("hang_rxe", "rxe", "__rxe_cleanup"),
    ("hang_mad_agent", "mad", "ib_unregister_mad_agent"),
    ("hang_rdma_cm_id", "cm", "_destroy_id"),
    ("hang_ib_cm_id", "cm", "cm_destroy_id"),
]


@pytest.fixture
def faulty(rig):
    rig.add_link()
    rig.record("debug_mask=default,rxe")
    rig.load_faults()
    return rig


@pytest.mark.parametrize(
    ("scenario", "kind", "wait"),
    [pytest.param(*it, marks=needs(*[RXE_POOLS] * (it[1] == "rxe"))) for it in WAITS],
)
def test_a_hung_destroy_is_reported_and_so_is_its_end(faulty, scenario, kind, wait):
    with faulty.hanging(faulty.scenario(scenario), HANGS[scenario]) as pid:
        [finding] = faulty.await_findings("stuck")
        assert (finding.words[3], finding["state"]) == (kind, "waiting")
        waiter = one(finding.children, "noticed", pid=pid)
        assert re.fullmatch(wait, waiter["in"])
        assert waiter.function
    [finding] = faulty.await_findings("stuck", state="ended")
    assert float(finding["waited"]) >= 1


def test_a_cm_id_that_ignores_removal(faulty):
    faulty.run("keep_bound_cm_id")
    with faulty.hanging(f"rdma link del {faulty.dev}", "cma_remove_one|cma_process_remove") as pid:
        [finding] = faulty.await_findings("stuck")
        assert finding["blame"] == "faulty_ulp"
        assert finding.children[0].words == ["held-by", "cm"]
        assert "make_endpoint" in functions(finding.children[0])
        assert one(finding.children, "noticed", pid=pid)["in"] == "cma_remove_one"
        assert_why(faulty.guest, faulty.dev, "make_endpoint", "faulty_ulp")


def start_slow_client(rig):
    pid = rig.start(rig.scenario("hang_client"))
    rig.guest.wait_until(f"dmesg | grep 'waiting for {rig.dev} to go'")
    return pid


def test_a_client_unregisters_while_its_remove_hangs(faulty):
    unregisters = start_slow_client(faulty)
    with faulty.hanging(
        f"rdma link del {faulty.dev}", "slow_remove|remove_client_context"
    ) as removes:
        faulty.guest.wait_for(lambda: len(faulty.findings()) >= 2)
        waiters = [one(finding.children, "noticed") for finding in faulty.findings()]
        assert sorted((line["in"], int(line["pid"])) for line in waiters) == [
            ("disable_device", removes),
            ("ib_unregister_client", unregisters),
        ]
    faulty.join(unregisters)


@needs(GET_NETDEV)
def test_a_netdev_is_not_put(faulty):
    faulty.load("healthy_ulp", f"dev={faulty.dev}")
    faulty.run("read_port_mtu")
    faulty.sh("echo 5000 >/sys/module/healthy_ulp/parameters/rounds")
    with faulty.hanging(f"ip link del {faulty.netdev}", "msleep"):
        finding = one(faulty.await_findings("stuck", "netdev"), "netdev", name=faulty.netdev)
        assert finding["blame"] == "faulty_ulp"
        culprit = finding.children[0]
        assert (culprit.function, culprit["claim"]) == ("read_port_mtu", "inferred")
        assert culprit["count"] == "-"
        assert_why(faulty.guest, faulty.netdev, "read_port_mtu", "faulty_ulp")
    faulty.await_findings("stuck", "netdev", state="ended")


@needs(GET_NETDEV)
def test_a_netdevs_wait_ends_before_the_hook_that_sees_it_freed_goes(faulty):
    faulty.run("read_port_mtu")
    with faulty.hanging(f"ip link del {faulty.netdev}", "msleep"):
        faulty.await_findings("stuck", "netdev")
        faulty.guest.set_parameter("debug_mask", "-netdev")
        assert one(faulty.findings(), "netdev")["state"] == "unwatched"
        assert one(faulty.guest.read("status"), "waits")["overdue"] == "0"


@needs(GET_NETDEV)
def test_unloading_while_an_overdue_netdev_is_freed(faulty):
    faulty.run("read_port_mtu")
    pid = faulty.start(f"ip link del {faulty.netdev}")
    faulty.guest.set_parameter("stuck_secs", 1)
    faulty.await_findings("stuck", "netdev", status="open")
    faulty.sh(f"rmmod rdma_reftrace & {faulty.scenario('rescue')}; wait $!")
    faulty.join(pid)
    faulty.sh("test ! -e /sys/module/rdma_reftrace")


def test_the_twins_are_silent(rig):
    rig.add_link()
    rig.record("debug_mask=default,rxe")
    rig.load_faults(fixed=True)
    rig.run(*HANGS, "keep_bound_cm_id", "read_port_mtu")
    client = start_slow_client(rig)
    rig.sh("ip link del $NETDEV; await test ! -e /sys/class/infiniband/$RDMA_DEV")
    rig.join(client)

    # A wait that had ended without being crossed off would now be overdue.
    rig.guest.set_parameter("stuck_secs", 1)
    rig.sh("sleep 2")
    rig.assert_clean_removal()


def test_every_file_reads_while_removal_hangs_and_rtnl_is_held(faulty):
    faulty.run("configure_badly")
    with faulty.hanging(f"rdma link del {faulty.dev}", "disable_device") as removal:
        faulty.await_findings("stuck")
        holder = faulty.start(faulty.scenario("hold_rtnl"))
        faulty.guest.wait_until(f"grep hold_rtnl /proc/{holder}/stack")
        blocked = faulty.start("ip link set lo up")
        faulty.guest.wait_until(f"grep -E 'rtnl|rtnetlink' /proc/{blocked}/stack")

        names = faulty.sh(f"find {DEBUGFS} -type f -printf '%P\n'").stdout.split()
        files = {name: faulty.guest.read(name) for name in names}
        assert select(files["objects"], "device", dev=faulty.dev)
        assert "link_configure" in [line.function for line in files["holders"]]
        assert select(files["findings"], "stuck", state="waiting")
        faulty.sh(f"kill -0 {removal}; kill -0 {holder}; kill -0 {blocked}")
    faulty.join(holder)
