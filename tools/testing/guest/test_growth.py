# SPDX-License-Identifier: GPL-2.0
"""A leak is found before anything hangs, from a count whose floor keeps rising."""

import pytest

from harness.lines import one, select
from sentence_check import assert_sentences_are_logged

FINDINGS = "/sys/kernel/debug/rdma_reftrace/findings"

# Six rises in a row take seven windows.
WINDOWS = 7
WINDOW_SECS = 2


def prepare(rig, *, fixed):
    rig.add_link()
    rig.record(f"growth_secs={WINDOW_SECS}")
    rig.load_faults(fixed=fixed)


@pytest.mark.parametrize("kind", ["gid", pytest.param("pd", marks=pytest.mark.soak)])
def test_one_leak_in_a_thousand_operations_is_growth(rig, kind):
    """A slow host can fail to leak in some window. Then the rises are counted anew."""
    prepare(rig, fixed=False)
    if kind == "pd":
        rig.guest.set_parameter("growth_secs", 3 * WINDOW_SECS)
    rig.sh(f"until grep -q . {FINDINGS}; do {rig.scenario(f'grow_{kind}')}; done")

    [finding] = rig.findings()
    assert finding.words[2:] == ["growth", kind]
    assert (finding["blame"], finding["blame_function"]) == ("faulty_ulp", "keep_on_error")
    assert int(finding["count"]) >= WINDOWS - 1
    assert float(finding["per_hour"]) > 0
    assert_sentences_are_logged(rig.guest)
    assert rig.check() == (1, {"growth": "fault"})
    metric = f'growth_per_hour{{category="{kind}",function="keep_on_error",owner="faulty_ulp"}} '
    assert metric in rig.tool("metrics").stdout

    rig.run("rescue")
    rig.await_findings("growth", status="resolved")
    assert "growth_per_hour" not in rig.tool("metrics").stdout


def test_the_twins_and_a_load_that_comes_and_goes_are_no_growth(rig):
    prepare(rig, fixed=True)
    rig.sh(f"""
        repeat healthy churn qp 5
        while ((SECONDS < {2 * WINDOWS * WINDOW_SECS})); do
            {rig.scenario("grow_gid")}; {rig.scenario("grow_pd")}
        done
        stop_repeating
    """)
    assert not select(rig.findings(), "growth")
    assert one(rig.guest.read("status"), "settings")["growth_secs"] == str(WINDOW_SECS)
    rig.assert_clean_removal()


SLOW_ON_BOTH = [pytest.param(kernel, marks=pytest.mark.soak) for kernel in ("stock", "6.12")]


@pytest.mark.parametrize("guest", SLOW_ON_BOTH, indirect=True)
def test_pools_that_are_slowly_renewed_are_no_growth_but_a_drip_beside_them_is(rig):
    rig.hold("services pool 300")
    rig.record(f"growth_secs={WINDOW_SECS}")
    rig.hold("services pool 300")
    rig.start_agent()
    rig.hold("services pool 300")
    rig.sh(f"sleep {2 * WINDOW_SECS}")
    leaker = rig.hold("services drip 10000")
    assert [finding["pid"] for finding in rig.await_findings("growth")] == [str(leaker)]


@pytest.mark.parametrize("guest", SLOW_ON_BOTH, indirect=True)
def test_the_core_is_not_blamed_for_the_references_of_children_that_we_do_not_record(rig):
    rig.add_link()
    rig.record(f"growth_secs={WINDOW_SECS} debug_mask=default,-ah")
    for _ in range(2 * WINDOWS):
        rig.hold("healthy hoard ah 3")
        rig.sh(f"sleep {WINDOW_SECS * 0.7}")
    assert rig.findings() == []
