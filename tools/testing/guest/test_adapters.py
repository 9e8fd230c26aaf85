# SPDX-License-Identifier: GPL-2.0
"""What other adapters do, and neither Soft-RoCE nor mlx5, as fake_hca's parameters simulate it."""

import json

import pytest

from harness.features import NAMED_COUNTERS, XRC_TARGETS, needs
from harness.lines import one, select
from harness.rig import PATIENT_SECS, functions
from planted import IPOIB, UNBLOCK


def prepare(rig, options="", *, fixed=False):
    rig.record()
    rig.add_fake(options)
    rig.load_faults(fixed=fixed)


@pytest.mark.parametrize(
    ("verb", "scenario", "sleeps_in", "kind", "wait", "call"),
    [
        ("destroy_qp", "use_qp", "msleep", "qp", "ib_destroy_qp_user", "fake_destroy_qp"),
        ("dereg_mr", "use_mr", "msleep", "mr", "ib_dereg_mr_user", "fake_dereg_mr"),
    ],
)
def test_a_provider_that_blocks_is_blamed(rig, verb, scenario, sleeps_in, kind, wait, call):
    prepare(rig, f"blocks={verb}")
    with rig.hanging(rig.scenario(scenario), sleeps_in, UNBLOCK):
        [finding] = rig.await_findings("stuck", kind)
    assert (finding["blame"], finding["blame_function"]) == ("fake_hca", call)
    assert one(finding.children, "object")["owner"] == "faulty_ulp"
    assert one(finding.children, "noticed")["in"] == wait
    rig.await_findings("stuck", state="ended")


@pytest.mark.parametrize(
    ("scenario", "wait"),
    [("hang_sa_group", "ib_sa_free_multicast"), ("hang_sa_client", "ib_sa_unregister_client")],
)
def test_a_wait_for_the_subnet_administrator_is_stuck(rig, scenario, wait):
    prepare(rig, "link=infiniband")
    with rig.hanging(rig.scenario(scenario), f"{wait}|{scenario}"):
        [finding] = rig.await_findings("stuck")
    assert (one(finding.children, "noticed")["in"], finding["blame"]) == (wait, "-")


def test_a_removal_that_waits_for_the_cores_queue_is_stuck(rig):
    rig.add_link()
    rig.record()
    rig.load_faults()
    rig.run("block_core_queue")
    with rig.hanging(f"rdma link del {rig.dev}", "flush_workqueue"):
        [finding] = rig.await_findings("stuck", dev=rig.dev)
    assert (one(finding.children, "noticed")["in"], finding["blame"]) == (
        "ib_cache_cleanup_one",
        "-",
    )


def test_a_cm_id_that_waits_for_its_query_is_stuck(rig):
    rig.record()
    with rig.hanging("slow_query", "ucma_", "kill -9 $PID") as pid:
        [finding] = rig.await_findings("stuck", "cm")
    assert one(finding.children, "noticed", pid=pid)["in"].startswith("ucma_")


def test_ipoib_waits_for_its_provider(rig):
    prepare(rig, "link=infiniband")
    rig.load("ib_ipoib")
    rig.sh(f"{IPOIB} up")
    rig.set_option("fake_hca", "blocks", "modify_qp")
    with rig.hanging(f"{IPOIB} down", "msleep", UNBLOCK):
        [finding] = rig.await_findings("stuck")
    assert one(finding.children, "noticed")["in"] == "ipoib_ib_dev_stop"
    assert (finding["blame"], finding["blame_function"]) == ("fake_hca", "fake_modify_qp")


def test_the_twins_of_the_waits_are_silent(rig):
    prepare(rig, "link=infiniband", fixed=True)
    rig.load("ib_ipoib")
    rig.run("use_qp", "use_mr", "drain_qp", "hang_sa_group", "hang_sa_client")
    rig.sh(f"{IPOIB} up; {IPOIB} down")
    rig.assert_clean_removal()


@pytest.mark.soak
def test_a_slow_removal_that_makes_progress_is_not_stuck(rig):
    rig.record()
    rig.add_fake("disassociates=1 slow_ms=100")
    rig.hold("fake_user $(uverbs_node) mr 200")
    rig.guest.set_parameter("stuck_secs", 10)
    rig.assert_clean_removal()
    assert len(select(rig.guest.read("history/mr"), "destroy", task="rmmod")) == 200


def test_a_create_that_polls_for_ever_is_stuck(rig):
    prepare(rig, "blocks=create_qp")
    with rig.hanging(rig.scenario("use_qp"), "msleep", UNBLOCK) as pid:
        [finding] = rig.await_findings("stuck", dev="fake0", blame="fake_hca")
    assert one(finding.children, "noticed", pid=pid)["calls"] in ("fake_create_qp", "fake_alloc_qp")
    rig.await_findings("stuck", state="ended")


def test_many_slow_creates_are_not_one_stuck_create(rig):
    """At every look of the watchdog, the thread sleeps in the same place."""
    prepare(rig, "slow_ms=100")
    rig.guest.set_parameter("stuck_secs", 4)
    rig.run("use_qp", times=120)
    assert select(rig.guest.read("status"), "hook", name="slow_call", state="attached")
    rig.guest.set_parameter("stuck_secs", PATIENT_SECS)
    rig.assert_clean_removal()


def test_objects_that_are_made_before_their_device_registers_become_its_own(rig):
    rig.record()
    rig.add_fake("early_objects=1")
    everything = rig.guest.read("objects")
    assert [it["dev"] for it in select(everything, "device")] == ["rxe0", "fake0"]
    early = [it for it in select(everything, owner="fake_hca") if it.kind != "device"]
    assert [(it.kind, it["dev"], it.function) for it in early] == [
        *(("pd", "fake0", "make_early_objects"), ("cq", "fake0", "make_early_objects"))
    ]
    assert {it["dev_index"] for it in early} == {one(rig.objects("device"))["dev_index"]}
    rig.assert_clean_removal()


def test_memory_that_the_host_could_not_pin_does_not_count(rig):
    prepare(rig, "gpu_memory=1")
    pid = rig.hold("fake_user $(uverbs_node) memory 1")
    assert [(it["length"], it["pinned"]) for it in rig.objects("mr")] == [
        *((str(2**20), str(2**20)), (str(2**20), "0"))
    ]
    assert rig.sh(f"grep VmPin /proc/{pid}/status").stdout.split()[1] == "1024"


@pytest.mark.parametrize("fixed", [False, True], ids=["faulty", "fixed"])
def test_qps_of_one_number_are_objects_of_their_own(rig, fixed):
    prepare(rig, "one_qp_number=1", fixed=fixed)
    rig.run("keep_qps", "leak_qp")
    assert [it["id"] for it in rig.objects("qp")] == [str(2**20)] * 4
    if fixed:
        rig.assert_clean_removal()
        return
    rig.remove_device()
    assert "leak_qp" in functions(one(rig.findings(), "leak", "qp", repeats=0).children[0])
    assert {it.words[2] for it in rig.findings()} == {"leak"}


@pytest.mark.parametrize("fixed", [False, True], ids=["faulty", "fixed"])
@pytest.mark.parametrize(
    "link", ["", "link=infiniband", pytest.param("link=iwarp netdevs=warp", marks=pytest.mark.soak)]
)
def test_a_gid_reference_is_followed_where_slots_empty_at_once(rig, link, fixed):
    rig.add_dummies("warp", 1)
    prepare(rig, link, fixed=fixed)
    rig.run("complete_request", "cancel_request")
    if fixed:
        rig.assert_clean_removal()
        return
    rig.remove_device()
    [finding] = rig.findings()
    assert (finding.words[2:], finding["blame_function"]) == (["leak", "gid"], "request_start")


def test_a_device_holds_the_netdevs_of_128_ports(rig):
    rig.add_dummies("rep", 128)
    prepare(rig, "ports=128 netdevs=rep")
    assert len(one(rig.objects("device"))["parents"].split(",")) == 128
    rig.assert_clean_removal()


@pytest.mark.parametrize("fixed", [False, True], ids=["faulty", "fixed"])
def test_smi_and_gsi_qps_are_found_at_removal(rig, fixed):
    prepare(rig, fixed=fixed)
    rig.run("leak_special_qps")
    if fixed:
        rig.assert_clean_removal()
        return
    rig.remove_device()
    findings = select(rig.findings(), "leak", "qp", blame="faulty_ulp")
    assert sum(1 + int(it["repeats"]) for it in findings) == 2
    assert rig.drops() == {}


@needs(XRC_TARGETS)
def test_an_xrc_target_belongs_to_its_process(rig):
    prepare(rig)
    pid = rig.hold("fake_user $(uverbs_node) xrc 1")
    assert one(rig.objects("qp"))["pid"] == str(pid)
    rig.kill(pid)
    rig.assert_clean_removal()


@needs(NAMED_COUNTERS)
@pytest.mark.parametrize(
    "names",
    [
        "tx_bytes,rx_bytes,tx_pkts,rx_pkts",
        "tx_bytes,rx_bytes,tx_packets,rx_packets",
        "ip4OutOctets,ip6OutOctets,ip4InOctets,ip4OutPkts,ip4InPkts",
    ],
    ids=["efa", "mana", "irdma"],
)
def test_top_has_the_rates_of_an_adapter_with_only_its_own_counters(rig, names):
    rig.record("debug_mask=none")
    rig.add_fake(f"hw_counters={names}")
    [row] = (it for it in rig.tool("top --once -i 1s").stdout.splitlines() if "fake0/1" in it)
    assert (row.count("B/s"), row.count("/s")) == (2, 4)
    ports = json.loads(rig.tool("top --json -i 1s --device fake0").stdout)["ports"]
    assert {it["group"] for it in ports[0]["counters"]} == {"hw_counters"}
