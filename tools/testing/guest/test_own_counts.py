# SPDX-License-Identifier: GPL-2.0
"""Faults in an unmodified module's own counts, at the defaults, each with its corrected twin."""

import pytest

from harness.features import NEIGHBOUR_EVENTS, TRAPS, needs
from harness.guest import DEBUGFS
from harness.lines import one, select
from harness.rig import functions
from own_counts import MODULE, ON_BOTH, blamed, families, load, run, step
from why_check import assert_why

pytestmark = [needs(TRAPS), ON_BOTH]

SLEEPERS = {
    "sleep_after_put": "shut_down",
    "sleep_by_tail_call": "live_until",
    "sleep_polling": "shut_down_by_polling|msleep",
    "sleep_on_event": "shut_down_by_event",
}


def start(rig, parameters="", *, recorder="", fixed=False):
    rig.add_link()
    rig.record(recorder)
    load(rig, parameters, fixed=fixed)


def test_an_extra_put_is_named_when_the_count_runs_out_and_again_when_the_removal_hangs(rig):
    start(rig, "with_objects=1")
    run(rig, good_life=3, short_life=1)
    [over_put] = rig.findings()
    assert over_put.words[2:] == ["over-put", "driver"]
    assert blamed(over_put) == (MODULE, "drop_on_error")
    assert over_put["runner_up"] == "close_connection"
    assert "drop_on_error" in functions(one(over_put.children, "culprit"))

    with rig.hanging(rig.removal, "cma_", step("rescue")):
        stuck = one(rig.await_findings("stuck"), "stuck")
        prose = " ".join(rig.tool("findings").stdout.split())
    assert (*blamed(stuck), stuck["basis"]) == (MODULE, "drop_on_error", "aftermath")
    assert stuck["runner_up"] == "short_life"
    assert "probably because drop_on_error() in counting_ulp got one of the module's own" in prose


@pytest.mark.parametrize("sleeper", SLEEPERS)
def test_a_task_that_sleeps_on_a_count_is_stuck_and_the_keeper_is_named(rig, sleeper):
    start(rig)
    with rig.hanging(step(sleeper), SLEEPERS[sleeper], step("rescue")):
        [finding] = rig.await_findings()
        assert (finding.words[2:], finding["status"]) == (["stuck", "driver"], "open")
        assert blamed(finding) == (MODULE, "keep_on_error")
        assert_why(rig.guest, f"serial={finding['awaited']}", "get_connection")
    rig.await_findings("stuck", status="resolved")


def test_a_removal_behind_a_sleeper_names_the_keeper_and_not_the_maker(rig):
    start(rig, "with_objects=1")
    with (
        rig.hanging(step("sleep_after_put"), "shut_down", step("rescue")),
        rig.hanging(rig.removal, "cma_", step("rescue")),
    ):
        findings = rig.await_findings("stuck", "device")
    assert {blamed(finding) for finding in findings} == {(MODULE, "keep_on_error")}


def test_a_removal_that_a_held_count_hangs_gives_one_finding_which_names_the_keeper(rig):
    start(rig, "with_objects=1")
    run(rig, good_life=2, leaky_life=1)
    with rig.hanging(rig.removal, "cma_", step("rescue")):
        [finding] = rig.await_findings()
    assert (*blamed(finding), finding["basis"]) == (MODULE, "keep_on_error", "aftermath")


@needs(NEIGHBOUR_EVENTS)
@pytest.mark.parametrize("fixed", [False, True])
def test_a_cm_id_that_rdma_cm_keeps_gives_one_finding_which_names_the_function(rig, fixed):
    rig.add_link()
    rig.record()
    rig.load_faults(fixed=fixed)
    update = f"neighbour replace {rig.address[:-1]}2 dev {rig.netdev} lladdr 02:00:00:00:02:%02g"
    rig.sh(f"""
        ip link set $NETDEV arp on
        seq -f '{update} nud permanent' 50 >/tmp/updates
        tail -n 1 /tmp/updates | ip -batch -
        {rig.scenario("reach_neighbour")}
        chrt -f 1 ip -batch /tmp/updates
    """)
    if fixed:
        rig.run("leave_neighbour")
        rig.assert_no_finding()
        return
    with rig.hanging(rig.scenario("leave_neighbour"), "_destroy_id"):
        [finding] = rig.await_findings()
    assert finding.words[2:] == ["stuck", "cm"]
    assert blamed(finding) == ("rdma_cm", "cma_netevent_callback")


def test_a_count_is_in_the_ledger_the_history_and_holders_and_leaks_at_unload(rig):
    start(rig)
    run(rig, good_life=2, leaky_life=1)
    count = one(rig.guest.read("objects"), "driver", owner=MODULE)
    assert (count["name"], count["tracked"]) == ("refcount@get_connection", "1")
    events = select(rig.guest.read("history/driver"), serial=count["serial"])
    assert " ".join(event.words[2] for event in events) == "found get put get get put put"
    holder = one(rig.guest.read("holders"), "driver", serial=count["serial"])
    assert (holder["kept_by"], holder["count"]) == ("keep_on_error", "1")
    assert not rig.findings()

    rig.sh(f"rmmod {MODULE}")
    [finding] = rig.findings()
    assert (finding.words[2:], finding["when"]) == (["leak", "driver"], "unload")
    assert blamed(finding) == (MODULE, "keep_on_error")
    assert not families(rig)


def test_references_that_pile_up_on_such_counts_are_a_growth(rig):
    start(rig, recorder="growth_secs=1")
    run(rig, good_life=2)
    rig.sh(f"until grep -q growth {DEBUGFS}/findings; do {step('leaky_life')}; sleep 0.2; done")
    run(rig, rescue=1)
    assert blamed(one(rig.findings(), "growth")) == (MODULE, "keep_on_error")


@pytest.mark.parametrize("track", ["auto", "none"])
def test_the_kernels_warning_gives_a_finding_whether_or_not_the_count_is_followed(rig, track):
    start(rig, recorder=f"track={track}")
    run(rig, revive=1, put_late=1)
    assert [(finding.words[2], *blamed(finding)) for finding in rig.findings()] == [
        ("use-after-destroy", MODULE, "revive"),
        ("over-put", MODULE, "put_in_worker"),
    ]
    assert bool(families(rig)) == (track == "auto")


def test_a_device_that_an_init_function_pins_is_named_at_unload(rig):
    start(rig, "pins_device=1")
    rig.removable = False
    rig.sh(f"rmmod {MODULE}")
    [finding] = rig.findings()
    assert (finding.words[2:], *blamed(finding)) == (["leak", "device"], MODULE, "counting_init")


def test_the_twins_and_the_correct_uses_are_silent(rig):
    start(rig, "with_objects=1 pins_device=1", recorder="growth_secs=1", fixed=True)
    run(rig, good_life=2, short_life=1, leaky_life=1, revive=1, **dict.fromkeys(SLEEPERS, 1))
    rig.set_option(MODULE, "with_objects", 0)
    run(rig, put_late=1, put_under_lock=3, free_unreleased=3)
    rig.sh("rdma-reftrace snapshot /tmp/before.snap")
    run(rig, borrow_others=10)
    rig.sh("rdma-reftrace diff /tmp/before.snap && rm /tmp/before.snap")
    with rig.hanging(step("await_answer"), "await_answer", step("answer")):
        rig.sh("sleep 4")
    assert one(families(rig), function="put_under_lock")["lives"] == "3"
    rig.sh(f"rmmod {MODULE}")
    rig.assert_clean_removal()
