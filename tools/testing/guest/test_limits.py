# SPDX-License-Identifier: GPL-2.0
"""A month in minutes. The planted leak is for good, so no test in this guest can ask kmemleak."""

import pytest

from harness.lines import one, select
from harness.resources import assert_agrees
from why_check import assert_why

pytestmark = [pytest.mark.soak, pytest.mark.parametrize("guest", ["debug"], indirect=True)]


@pytest.mark.parametrize("bits", [32, 64])
def test_counters_and_clocks_run_across_their_limits(rig, bits):
    """A serial has 40 bits, so the second case wraps that too."""
    rig.add_link()
    rig.record(f"debug_mask=all test_origin={2**bits - 100}")
    rig.load_faults()
    pid = rig.hold("healthy hoard mr 1")
    rig.run("cancel_request")

    # Just short of 2**31 and 2**32 milliseconds, and of 2**31 seconds.
    for limit in (2**31 // 1000, 2**32 // 1000, 2**31):
        now = float(one(rig.guest.read("status"), "clock")["now"])
        skew = int(rig.guest.parameter("test_skew_secs")) + limit - int(now) - 2
        rig.guest.set_parameter("test_skew_secs", skew)
        rig.sh("repeat healthy churn all 5; sleep 4; stop_repeating")
        rig.run("complete_request", times=100)
        assert float(one(rig.objects("mr"), pid=pid)["age"]) == pytest.approx(skew, abs=3600)

    history = rig.guest.read("history/qp")
    times = [float(line.words[0]) for line in history]
    assert times == sorted(times)
    assert times[0] < 3600 < 2**31 < times[-1]
    serials = [int(line["serial"]) for line in select(history, "create")]
    assert len(set(serials)) == len(serials)
    assert serials[-1] < 2**32 < serials[0] if bits == 64 else serials[0] < 2**32 < serials[-1]
    for cpu in range(2):
        kept = [int(line["seq"]) for line in select(history, cpu=cpu)]
        assert kept == list(range(len(kept)))
    assert_agrees(rig)
    rig.assert_no_finding()

    [holder] = [line for line in rig.guest.read("holders") if line.function == "request_start"]
    assert (holder["count"], float(holder["age"])) == ("1", pytest.approx(2**31, abs=3600))
    assert_why(rig.guest, f"{rig.dev}/gid/1", "request_start")
    rig.hold("leaky mr --hold")
    assert float(one(rig.findings(), "busy", "pd", blame="leaky")["time"]) > 2**31
