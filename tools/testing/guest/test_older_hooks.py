# SPDX-License-Identifier: GPL-2.0
"""What can go wrong with kprobes, which stand in for fprobe on older kernels."""

import pytest

from harness.guest import DEBUGFS
from harness.lines import one, select
from harness.resources import assert_agrees

pytestmark = pytest.mark.soak

ARMED = "/sys/kernel/debug/kprobes/enabled"


@pytest.mark.parametrize("guest", ["6.12"], indirect=True)
def test_disarmed_kprobes_are_noticed_and_caught_up_with(rig):
    def qp():
        return one(rig.guest.read("status"), "category", name="qp")

    rig.add_link()
    rig.record()
    one(rig.guest.read("status"), "build", hooks="kprobes")
    dies_unseen = rig.hold("healthy hold")
    rig.afterwards(f"echo 1 >{ARMED}")
    rig.sh(f"echo 0 >{ARMED}")
    rig.guest.wait_for(lambda: qp()["state"] == "unavailable")
    assert qp()["why"] == "silent"
    rig.kill(dies_unseen)

    rig.sh(f"echo 1 >{ARMED}")
    rig.guest.wait_for(lambda: qp()["state"] == "on")
    assert_agrees(rig)
    rig.assert_clean_removal()


@pytest.mark.parametrize("guest", ["5.10"], indirect=True)
def test_deaths_that_a_kretprobe_had_no_room_for_are_no_leak(rig):
    """More tasks sleep in restrack's delete than its kretprobe has places. 6.1 has a thunk."""
    rig.add_link()
    rig.record()
    rig.load_faults()
    rig.sh(f"""
        until grep -q '^drop reason=missed_call count=[1-9]' {DEBUGFS}/status; do
            for _ in $(seq 20); do {rig.scenario("hang_restrack")} & done
        done
        while [ -n "$(jobs -rp)" ]; do {rig.scenario("rescue")}; sleep 0.2; done
        rmmod faulty_ulp
    """)
    assert not rig.findings()
    assert not select(rig.objects(), owner="faulty_ulp")
    assert_agrees(rig)
