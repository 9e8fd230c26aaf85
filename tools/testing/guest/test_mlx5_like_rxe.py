# SPDX-License-Identifier: GPL-2.0
"""What is known to be right on Soft-RoCE comes out the same on the real mlx5 drivers."""

import json
import shlex
from contextlib import closing

import pytest

from harness.features import MLX5, needs
from harness.lines import select
from harness.resources import assert_agrees
from harness.rig import MLX5 as LINKS
from harness.rig import Rig
from planted import SETS, nobody, verdicts

pytestmark = [pytest.mark.soak, pytest.mark.mlx5, needs(MLX5)]

KERNELS = ["stock", "6.12"]
EVERYTHING = "debug_mask=all growth_secs=10"

# The other sets need a netdev, or an address that the CM can resolve. "adapter" is fake_hca's own.
ON_INFINIBAND = ("unload", "destroy", "removal", "growth", "queue", "clients")
FAULTS = [
    (link, name)
    for link in LINKS
    for name in SETS
    if name != "adapter" and (link == "roce" or name in ON_INFINIBAND)
]


def outcome(guest, name, *, link, on_mlx5, fixed):
    """The type of each finding, and whom it blames."""
    with closing(Rig(guest, link if on_mlx5 else "")) as rig:
        rig.has_ip, rig.is_portable = link == "roce", True
        rig.record()
        SETS[name][0](rig, nobody, fixed=fixed)
        found = {(it.kind, it.blame) for it in verdicts(rig)}
        if fixed:
            rig.assert_no_finding()
        return found


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("link", "name"), FAULTS)
def test_a_planted_fault_has_the_same_type_and_blame_and_its_twin_none(boot, kernel, link, name):
    """Some faults leave a device that can never be removed, so each set has a guest of its own."""
    guest = boot(kernel)
    assert outcome(guest, name, link=link, on_mlx5=True, fixed=True) == set()
    found = outcome(guest, name, link=link, on_mlx5=True, fixed=False)
    assert found
    expected = outcome(boot(kernel), name, link=link, on_mlx5=False, fixed=False)
    if name == "destroy":
        # The firmware refuses to free a PD that is in use, so on mlx5 that PD leaks as well.
        expected.add((("leak", "pd", "removal"), "faulty_ulp"))
    assert found == expected


WORKLOADS = [
    *(("infiniband", it) for it in ("pingpong", "perftest")),
    *(("roce", it) for it in ("pingpong", "perftest", "rping_briefly", "nfs_session")),
    *(("roce", it) for it in ("kill_mid_traffic", "change_addresses", "remove_device_in_use")),
    *(("roce", it) for it in ("nvme_session", "remove_device_under_nvme")),
]


@pytest.mark.parametrize("guest", KERNELS, indirect=True)
@pytest.mark.parametrize(("link", "workload"), WORKLOADS)
def test_a_workload_gives_no_finding(rig, link, workload):
    rig.add_mlx5(link)
    rig.record(EVERYTHING)
    rig.sh(workload)
    assert len(select(rig.guest.read("history/qp"), "create", dev=rig.dev)) > 1
    if rig.objects("device"):
        assert_agrees(rig, hidden=["-"])
    rig.assert_clean_removal()


PROGRAMS = {
    "rping": "rping_briefly",
    "perftest": "perftest",
    "fi_pingpong": "fabric_pingpong",
    "ucx_perftest": "ucx_briefly",
}


@pytest.mark.parametrize("guest", KERNELS, indirect=True)
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_gate_gives_the_same_verdict(rig, name, record_property):
    script = shlex.quote(f"set -e; . $WORKLOADS; {PROGRAMS[name]}")

    def verdict():
        result = rig.tool(f"run --json --strict -- bash -c {script}")
        report = json.loads(result.stdout)
        assert report["exit_code"] == 0, result.stderr
        return result.returncode, sorted(row["category"] for row in report["reclaimed"])

    rig.record()
    on_rxe = verdict()
    rig.add_mlx5()
    assert verdict() == on_rxe
    rig.assert_clean_removal()
    record_property(name, on_rxe)
