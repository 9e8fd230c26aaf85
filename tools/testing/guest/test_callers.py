# SPDX-License-Identifier: GPL-2.0
"""The function that keeps a reference is named at the defaults, whichever helpers took it."""

from collections import Counter

import pytest

from driver_faults import mark, module, recording, run, where
from harness.features import GET_NETDEV, REMOVAL_WITH_LEAKS, RUST, TRAPS, needs
from harness.lines import one, select
from harness.rig import functions
from why_check import assert_why

KINDS = ["gid", "held_gid", "cq", "pd", "device", "inline_device", "netdev"]


def each_depth(*kinds):
    """The deepest of each kind is in make test, and every depth of the first."""
    for kind in kinds:
        for depth in (1, 2, 3):
            marks = [] if depth == 3 or kind == "gid" else [pytest.mark.soak]
            marks += [needs(GET_NETDEV)] * (kind == "netdev")
            marks += [needs(TRAPS)] * (kind == "inline_device")
            yield pytest.param(kind, depth, marks=marks)


def plant(rig, kinds, depth, parameters="", *, fixed=False):
    rig.add_link()
    rig.record(parameters)
    rig.load_faults(fixed=fixed)
    rig.set_option("faulty_ulp", "helpers", depth)
    rig.run(*(f"helpers_{kind}" for kind in kinds))


def gid_holders(rig):
    """On an old kernel, the devices of earlier tests are still there, with their leaks."""
    serials = {it["serial"] for it in rig.objects("gid")}
    return [it for it in select(rig.guest.read("holders"), "gid") if it["serial"] in serials]


def assert_blames_the_caller(finding, depth):
    assert (finding["blame"], finding["blame_function"]) == ("faulty_ulp", "keep_on_error")
    culprit = finding.children[0]
    assert culprit.function == "take_1"
    callers = [it.function for it in culprit.frames]
    assert callers[callers.index("take_1") + depth] == "keep_on_error"


@pytest.mark.parametrize(("kind", "depth"), list(each_depth("gid", "held_gid", "cq", "pd")))
def test_a_leak_behind_helpers_is_named_at_unload(rig, kind, depth):
    plant(rig, [kind], depth)
    rig.removable = rig.guest.has(REMOVAL_WITH_LEAKS)
    rig.sh("dmesg --clear; rmmod faulty_ulp")

    [finding] = rig.findings()
    assert finding.words[2:] == ["leak", kind.removeprefix("held_")]
    assert_blames_the_caller(finding, depth)
    assert len(select(finding.children, "held-at")) == (kind != "pd")
    rig.sh("dmesg | grep 'blame=faulty_ulp blame_function=keep_on_error '")


@pytest.mark.parametrize(("kind", "depth"), list(each_depth("device", "inline_device", "netdev")))
def test_a_leak_behind_helpers_is_named_in_a_hang(rig, kind, depth):
    plant(rig, [kind], depth)
    hang = (f"rdma link del {rig.dev}", "disable_device")
    with rig.hanging(*((f"ip link del {rig.netdev}", "msleep") if kind == "netdev" else hang)):
        findings = rig.await_findings("stuck", kind.removeprefix("inline_"))
        finding = one(findings, kind.removeprefix("inline_"))
        assert_blames_the_caller(finding, depth)
        assert (finding["basis"] == "rarity") == (kind == "netdev")


def test_the_twins_behind_helpers_are_silent(rig):
    plant(rig, KINDS, 3, fixed=True)
    rig.sh("rmmod faulty_ulp")
    rig.assert_clean_removal()


def test_holders_and_why_name_each_caller(rig):
    plant(rig, ["gid"], 2)
    holders = gid_holders(rig)
    counts = Counter(it["kept_by"] for it in holders for _ in range(int(it["count"])))
    assert counts == {"hold_8": 4, "hold_9": 4, "hold_10": 4, "keep_on_error": 1}
    assert_why(rig.guest, f"{rig.dev}/gid/1", "kept by keep_on_error")
    rig.run("rescue")


def test_with_no_callers_the_site_is_all_that_is_known(rig):
    plant(rig, ["gid"], 2, "callers=0")
    [holder] = gid_holders(rig)
    assert (holder.function, holder["count"], "stack" in holder) == ("take_1", "13", False)
    rig.run("rescue")


@pytest.mark.parametrize(
    "guest", ["stock", pytest.param("5.10", marks=pytest.mark.soak)], indirect=True
)
def test_a_netdev_that_is_held_from_outside_rdma_blames_nobody(rig):
    rig.add_link()
    rig.record()
    rig.load_faults()
    rig.sh("dmesg --clear; rping_briefly")
    rig.run("pin_netdev")
    with rig.hanging(f"ip link del {rig.netdev}", "msleep"):
        finding = one(rig.await_findings("stuck", "netdev"), "netdev")
    assert (finding["blame"], finding["basis"], finding["blame_site"]) == ("-", "none", "?")
    assert "nobody is blamed" in one(finding.children, "warning")["msg"]
    rig.sh("dmesg | grep 'stuck netdev .* blame=- at ?'")


def driver_findings(guest, parameters, **scenarios):
    with recording(guest):
        with module(guest, "driver_faults", parameters):
            run(guest, **scenarios)
        print(guest.text("findings"))
        return guest.read("findings")


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_wrapper_behind_helpers_names_its_caller(guest, depth):
    steps = {"conn_open": 1, "conn_helpers": 1, "conn_close": 1}
    [finding] = driver_findings(guest, f"helpers={depth}", **steps)
    assert finding["blame_function"] == "keep_on_error"
    assert where(one(finding.children, "held-at", count=1)) == mark("callers.c", "helper")


@pytest.mark.parametrize(
    ("scenario", "line", "keeper"),
    [("reject_queue", "find", "connect_queue"), ("fail_mapping", "get-adapter", "map_memory")],
)
def test_a_real_drivers_count_names_the_get_and_its_caller(guest, scenario, line, keeper):
    [finding] = driver_findings(guest, "", **{scenario: 5})
    holder = one(finding.children, "held-at")
    assert (where(holder), holder["count"]) == (mark("real.c", line), "1")
    assert finding["blame_function"] == keeper
    assert keeper in functions(holder)


def test_the_drivers_twins_are_silent(guest):
    steps = {"conn_open": 1, "conn_helpers": 1, "conn_close": 1}
    assert not driver_findings(guest, "fixed=1", **steps, reject_queue=5, fail_mapping=5)


def test_a_count_that_is_used_again_is_no_leak_and_wipes_out_nothing(rig):
    rig.record("debug_mask=driver")
    rig.load("driver_faults", "fixed=1")
    on_one_cpu = "taskset 1 sh -c 'echo {} >/sys/kernel/debug/driver_faults/{}'"
    rig.sh(on_one_cpu.format(1, "create_qp"))
    story = select(rig.guest.read("history/driver"), name="domain")
    rig.sh(on_one_cpu.format(3000, "cancel_requests"))

    history = rig.guest.read("history/driver")
    assert select(history, "lost")
    assert [it.text for it in select(history, name="domain")] == [it.text for it in story]
    assert story[-1].words[2] == "destroy"
    assert select(rig.guest.read("graveyard"), name="domain")
    rig.sh("rmmod driver_faults")
    rig.assert_no_finding()


@needs(RUST)
@pytest.mark.parametrize("fixed", [0, 1])
def test_a_rust_drivers_plain_pairs_are_corrected_as_a_c_drivers_are(rig, fixed):
    rig.record("debug_mask=driver")
    rig.sh(f"modprobe driver_faults_rust scenario=5 fixed={fixed}; rmmod driver_faults_rust")
    if fixed:
        rig.assert_no_finding()
        return
    holder = one(one(rig.findings(), "leak").children, "held-at")
    assert (where(holder), holder["count"]) == (mark("rust.rs", "timer"), "3")
    assert "blame_function=rust::start_timer " in rig.tool("findings --raw").stdout
    assert "after rust::start_timer() " in rig.tool("findings").stdout
