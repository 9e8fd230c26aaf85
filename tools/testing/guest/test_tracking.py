# SPDX-License-Identifier: GPL-2.0
"""Which modules' own counts are followed, at what cost in events, and how exactly."""

import re
from contextlib import closing

import pytest

from driver_faults import run as run_driver
from harness.features import TRAPS, needs
from harness.guest import PARAMETERS
from harness.lines import one, select
from harness.rig import Rig
from own_counts import MODULE, blamed, families, load, run, step

pytestmark = pytest.mark.parallel

# Each round has three events, so this is past the budget on any host.
HOT_ROUNDS = 20_000


def states(rig):
    return {line["module"]: line["state"] for line in select(rig.guest.read("status"), "track")}


@needs(TRAPS)
def test_auto_follows_the_users_of_rdma_and_names_add_to_it(rig):
    rig.add_link()
    load(rig)
    rig.record()
    rig.load("library_client", f"dev={rig.dev} fixed=1")
    rig.afterwards("rmmod library_client ulp_library")
    users = {MODULE, "rdma_rxe", "ulp_library", "library_client"}
    assert states(rig) == {"rdma_cm": "whole"} | dict.fromkeys(users, "budgeted")
    assert f"{MODULE}," in rig.tool("status").stdout

    rig.guest.set_parameter("track", " Counting-ULP.ko, dummy\r")
    assert rig.guest.parameter("track") == "counting_ulp,dummy"
    assert states(rig) == dict.fromkeys(users, "warnings") | {MODULE: "whole", "dummy": "whole"}

    run(rig, leaky_life=1)
    assert select(rig.guest.read("objects"), owner=MODULE)
    rig.guest.set_parameter("track", "NONE")
    assert not select(rig.guest.read("objects"), owner=MODULE)
    rig.guest.set_parameter("debug_mask", "-driver")
    assert not states(rig)
    assert not select(rig.guest.read("status"), "family")
    assert "refcount_warn" not in rig.sh("cat /sys/kernel/debug/kprobes/list").stdout


@needs(TRAPS)
def test_a_family_that_fires_too_often_is_dropped_whole_and_takes_no_verdict(rig):
    rig.add_link()
    rig.record()
    load(rig)
    rig.sh("rdma-reftrace snapshot before.snap")
    ran = rig.tool(f"run -- sh -c '{step('hot_count', HOT_ROUNDS)}; {step('good_life')}'")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert {line["function"]: line["state"] for line in families(rig)} == {
        "contest": "hot",
        "get_connection": "followed",
    }
    rig.guest.wait_until("! grep contest /sys/kernel/debug/kprobes/list")
    assert f"add {MODULE} to `track` to keep it" in rig.tool("status").stdout
    compared = rig.tool("diff before.snap")
    assert compared.returncode == 0, compared.stdout + compared.stderr
    run(rig, leaky_life=1)
    compared = rig.tool("diff before.snap")
    assert (compared.returncode, compared.stdout.count("+1")) == (1, 1), compared.stdout
    assert not select(rig.guest.read("objects"), name="refcount@contest")
    rig.assert_no_finding()

    rig.guest.set_parameter("track", f"auto,{MODULE}")
    run(rig, hot_count=HOT_ROUNDS)
    assert [(line["state"], int(line["events"])) for line in families(rig)] == [
        ("followed", 3 * HOT_ROUNDS)
    ]


@pytest.mark.parametrize("kernel", ["stock", "debug"])
@needs(TRAPS)
def test_a_race_on_two_cpus_with_interrupts_gives_no_mismatch(request, kernel):
    with closing(
        Rig(request.getfixturevalue("debug_guest" if kernel == "debug" else "guest"))
    ) as rig:
        rig.add_link()
        rig.record(f"track={MODULE}")
        load(rig)
        log = rig.sh(f"dmesg --clear; {step('race')}; dmesg").stdout
        rounds, interrupts = map(int, re.search(r"rounds=(\d+) interrupts=(\d+)", log).groups())
        family = one(families(rig), function="contest")
        assert rounds > interrupts > 0
        assert (int(family["events"]), family["mismatches"]) == (3 * rounds, "0")
        contexts = {line.fields.get("ctx") for line in rig.guest.read("history/driver")}
        assert contexts == {None, "hardirq"}
        rig.assert_no_finding()


@needs(TRAPS)
def test_switching_tracking_under_traffic_gives_no_finding(rig):
    rig.add_link()
    load(rig)
    rig.record("track=none")
    rig.sh(f"""
        rm -f /tmp/stop
        until [ -e /tmp/stop ]; do {step("good_life", 20)}; done &
        for i in 1 2 3; do
            echo none >{PARAMETERS}/track
            echo {MODULE} >{PARAMETERS}/track
        done
        touch /tmp/stop
        wait
    """)
    run(rig, good_life=1)
    family = one(families(rig), function="get_connection")
    # The one event that is under way as the recording begins can be missed.
    assert int(family["mismatches"]) <= 1 <= int(family["lives"])
    rig.sh(f"rmmod {MODULE}")
    rig.assert_no_finding()


@needs(TRAPS)
def test_a_count_that_has_wrappers_is_not_counted_twice(rig):
    def story(track):
        rig.guest.set_parameter("track", track)
        known = {line.fields.get("serial") for line in rig.guest.read("history/driver")}
        run_driver(rig.guest, conn_open=1, conn_helpers=1, conn_close=1)
        events = [line for line in rig.guest.read("history/driver") if line["serial"] not in known]
        return sorted((line.words[2], line["name"]) for line in events)

    rig.record("track=none")
    rig.load("driver_faults", "fixed=1")
    assert story("none") == story("driver_faults") != []
    assert {line["state"] for line in families(rig, "driver_faults")} == {"wrapped"}
    rig.assert_no_finding()


def test_an_extra_put_is_named_on_the_oldest_kernel(boot):
    rig = Rig(boot("5.10"))
    rig.add_link()
    rig.record()
    load(rig, fixed=True)
    run(rig, good_life=2, short_life=1)
    rig.assert_no_finding()
    rig.set_option(MODULE, "fixed", 0)
    run(rig, short_life=1)
    assert [blamed(finding) for finding in rig.findings()] == [(MODULE, "drop_on_error")]


@pytest.mark.soak
def test_arm64_says_that_it_is_unsupported(boot):
    rig = Rig(boot("arm64"))
    rig.record()
    assert states(rig) == {"-": "unsupported"}
