# SPDX-License-Identifier: GPL-2.0
"""Faults in drivers that use the wrappers, and their corrected twins."""

import pytest

from driver_faults import CONTROLS, mark, module, recording, run, where
from harness.features import RUST, needs
from harness.guest import PARAMETERS
from harness.lines import one, select
from sentence_check import assert_sentences_are_logged
from why_check import assert_why

PAIRS = 10_000_000


def start_waiting(guest, scenario):
    guest.sh(f"rm -f /tmp/done; (echo 1 >{CONTROLS}/{scenario}; touch /tmp/done) &>/dev/null &")


def counter(guest, name):
    return int(one(guest.read("counters"), group="faults", name=name)["value"])


@pytest.mark.parametrize("pairing", ["tag", "token"])
def test_a_double_put_names_the_get_and_both_puts(guest, pairing):
    with recording(guest), module(guest, "driver_faults"):
        guest.sh("dmesg --clear")
        for _ in range(3):
            run(guest, create_qp=int(pairing == "token"))
        (finding,) = guest.wait_for(lambda: select(guest.read("findings"), repeats=2))
        assert len(guest.read("findings")) == 1
        assert_why(guest, f"serial={finding['serial']}", mark("cases.c", f"{pairing}-second"))
        guest.wait_until("dmesg | grep -q over-put")
        assert guest.sh("dmesg | grep -c over-put").stdout == "1\n"
        assert_sentences_are_logged(guest)

    assert one([finding], "over-put", "driver", name="domain", blame="driver_faults")
    assert finding.children[0].kind == "noticed"
    assert where(finding.children[0]) == mark("cases.c", f"{pairing}-second")
    assert finding.children[0].function == f"qp_cleanup_by_{pairing}"
    gets, puts = (select(finding.children, "event", kind) for kind in ("get", "put"))
    assert where(gets[0]) == mark("cases.c", f"{pairing}-get")
    assert mark("cases.c", f"{pairing}-first") in map(where, puts)


def test_a_get_after_the_teardown_names_both(guest):
    with recording(guest), module(guest, "driver_faults"):
        run(guest, late_receive=1)
        (finding,) = guest.read("findings")
        assert_sentences_are_logged(guest)

    assert one([finding], "use-after-destroy", name="receiving", blame="driver_faults")
    assert where(one(finding.children, "noticed")) == mark("cases.c", "receiving")
    assert where(one(finding.children, "event", "destroy")) == mark("cases.c", "too-early")


def test_a_skipped_decrement_is_stuck_while_the_wait_hangs(guest):
    with recording(guest, "stuck_secs=1"), module(guest, "driver_faults"):
        run(guest, receive=1000)
        start_waiting(guest, "drain")
        try:
            (finding,) = guest.wait_for(lambda: guest.read("findings"))
            assert_why(guest, "receiving", mark("cases.c", "receiving"))
            guest.sh("test ! -e /tmp/done")
        finally:
            run(guest, end_receives=1)
            guest.wait_until("test -e /tmp/done")
        guest.wait_for(lambda: select(guest.read("findings"), state="ended"))

    assert one([finding], "stuck", "driver", name="receiving", state="waiting")
    holder = finding.children[0]
    assert (holder.kind, holder["count"]) == ("held-at", "1")
    assert where(holder) == mark("cases.c", "receiving")
    assert float(holder["age"]) >= 1
    assert where(one(finding.children, "noticed")) == mark("cases.c", "drain")


def test_children_that_pin_their_parent_are_listed_with_their_births(guest):
    with recording(guest, "stuck_secs=1"), module(guest, "driver_faults"):
        run(guest, listen_all=1)
        start_waiting(guest, "destroy_listener")
        try:
            (finding,) = guest.wait_for(lambda: guest.read("findings"))
            assert_why(guest, "listener", "child", mark("cases.c", "second-child"))
        finally:
            run(guest, end_children=1)
            guest.wait_until("test -e /tmp/done")

    assert one([finding], "stuck", "driver", name="listener", state="waiting")
    children = select(finding.children[:2], "held-by", name="child")
    births = {mark("cases.c", "first-child"), mark("cases.c", "second-child")}
    assert set(map(where, children)) == births
    paths = select(finding.children, "held-at", tag="child", count=1)
    assert list(map(where, paths)) == [mark("cases.c", "adopt")] * 2


def test_the_corrected_twins_give_no_finding(guest):
    with recording(guest, "stuck_secs=1"):
        with module(guest, "driver_faults", "fixed=1"):
            run(guest, create_qp=0, receive=1000, drain=1, listen_all=1, destroy_listener=1)
            run(
                guest,
                late_receive=1,
                create_qp=1,
                conn_open=1,
                conn_leak=1,
                pairs=2000,
                conn_close=1,
            )
        assert guest.text("findings") == ""
        assert not select(guest.read("objects"), "driver")
        ended = {line["name"] for line in select(guest.read("graveyard"), "driver")}
        assert ended == {"domain", "receiving", "listener", "child", "conn"}


@pytest.mark.parametrize("pairs", [PAIRS // 10, pytest.param(PAIRS, marks=pytest.mark.soak)])
def test_one_leak_is_named_after_millions_of_pairs(guest, pairs):
    with recording(guest):
        with module(guest, "driver_faults"):
            run(guest, conn_open=1, conn_leak=1, pairs=20_000)
            before = one(guest.read("status"), "memory")
            guest.sh(f"echo {pairs} >{CONTROLS}/pairs", timeout=3000)
            after = one(guest.read("status"), "memory")
            assert counter(guest, "task_pairs") == pairs + 20_000
            assert counter(guest, "softirq_pairs") > 1000
            assert counter(guest, "hardirq_pairs") > 1000
            history = select(guest.read("history/driver"), "get+put")
            run(guest, conn_close=1)
        (finding,) = guest.read("findings")
        assert not [line for line in select(guest.read("status"), "drop") if line["count"] != "0"]

    # An interrupt may yet come by a new path, which takes a site and a stack but no more memory.
    assert (after["bytes"], after["objects"]) == (before["bytes"], before["objects"])
    contexts = {(line["cpu"], line.fields.get("ctx")) for line in history}
    assert contexts == {(cpu, ctx) for cpu in "01" for ctx in (None, "softirq", "hardirq")}
    assert one([finding], "leak", name="conn", when="unload")
    holder = one(finding.children, "held-at", count=1, claim="exact")
    assert where(holder) == mark("holds.c", "leak")


@pytest.mark.parametrize(
    "steps",
    [
        "open hold=0 off unhold=0 on hold=1",
        "open off hold=0 on unhold=0 hold=1",
        "open hold=0 off on unhold=0 hold=1",
        "off open hold=0 on hold=1 unhold=0",
        "open hold=0 unhold=0 off hold=0 on unhold=0 hold=1",
        "open hold=0 unhold=0 close off open hold=0 on hold=1 unhold=0",
        "open hold=0 off unhold=0 close open on hold=1",
    ],
)
def test_a_gap_in_the_recording_gives_a_partial_balance_and_no_finding(guest, steps):
    with recording(guest):
        with module(guest, "driver_faults"):
            for step in steps.split():
                if step in ("on", "off"):
                    guest.set_parameter("debug_mask", "+driver" if step == "on" else "-driver")
                else:
                    name, _, slot = step.partition("=")
                    run(guest, **{f"conn_{name}": slot or 0})
            objects = guest.read("objects")
            run(guest, conn_unhold=1, conn_close=1)
        assert guest.text("findings") == ""
    assert one(objects, "driver")["balance"] == "partial"


def test_switching_the_category_under_traffic_gives_no_finding(guest):
    with recording(guest):
        with module(guest, "driver_faults"):
            guest.sh(f"""
                rm -f /tmp/stop
                until [ -e /tmp/stop ]; do echo 2000 >{CONTROLS}/churn; done &
                for i in $(seq 40); do
                    echo -driver >{PARAMETERS}/debug_mask
                    echo +driver >{PARAMETERS}/debug_mask
                done
                touch /tmp/stop
                wait
            """)
            assert counter(guest, "lives") >= 4000
        assert guest.text("findings") == ""


def test_an_object_that_ends_while_the_category_is_off_is_no_leak(guest):
    with recording(guest):
        with module(guest, "driver_faults"):
            run(guest, conn_open=1, conn_hold=0)
            assert one(guest.read("objects"), "driver")["balance"] == "exact"
            guest.set_parameter("debug_mask", "-driver")
            run(guest, conn_unhold=0, conn_close=1)
            guest.set_parameter("debug_mask", "+driver")
            assert not select(guest.read("objects"), "driver")
        assert guest.text("findings") == ""


@pytest.mark.parametrize("state", ["on", "off", "full"])
def test_wrappers_do_what_the_plain_calls_do(guest, state):
    parameters = {"on": "", "off": "debug_mask=none", "full": "max_objects=1024"}
    with recording(guest, parameters[state]), module(guest, "driver_faults"):
        try:
            run(guest, hoard=5000 if state == "full" else 0, compare=1)
            dropped = int(one(guest.read("status"), "drop", reason="object_pool")["count"])
        finally:
            run(guest, hoard=0)
        assert counter(guest, "compared") == 24 * 8
        assert (dropped > 0) == (state == "full")


@pytest.mark.parametrize("fixed", [0, 1])
@needs(RUST)
def test_a_lost_raw_pointer_is_a_leak(guest, fixed):
    with recording(guest):
        guest.sh(f"modprobe driver_faults_rust scenario=1 fixed={fixed}; rmmod driver_faults_rust")
        findings = guest.read("findings")
    if fixed:
        assert not findings
    else:
        (finding,) = findings
        assert one(findings, "leak", name="rust::Request", when="unload")
        assert where(one(finding.children, "held-at", tag="into_raw")) == mark(
            "rust.rs", "into-raw"
        )


# Last, since the device can never be removed after it.
@needs(RUST)
def test_forgotten_handles_are_named_when_their_device_cannot_go(guest):
    add = "ip link add d1 up type dummy; rdma link add rxe1 type rxe netdev d1"
    load = "modprobe driver_faults_rust scenario=2 fixed={}; rmmod driver_faults_rust"
    with guest.loaded("stuck_secs=1"):
        guest.sh(f"{add}; {load.format(1)}; rdma link del rxe1; ip link del d1")
        assert not select(guest.read("findings"), "leak")

        guest.sh(f"{add}; {load.format(0)}")
        # The core still reads the owner's name, which must have outlived the module.
        assert "[driver_faults_" in guest.sh("rdma resource show pd dev rxe1").stdout
        assert where(one(guest.read("holders"), "gid", claim="exact")) == mark("rust.rs", "gid")
        guest.sh("rdma link del rxe1 &>/dev/null &")
        (finding,) = guest.wait_for(
            lambda: select(guest.read("findings"), "stuck", "device", state="waiting")
        )
    assert finding["blame"] == "driver_faults_rust"
    holders = {where(line) for line in select(finding.children, "held-at")}
    assert holders >= {mark("rust.rs", label) for label in ("device", "gid", "pd", "cq")}
