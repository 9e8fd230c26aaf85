# SPDX-License-Identifier: GPL-2.0
"""Real, healthy workloads with every category on. Each ends in the device's removal."""

import re
from collections import Counter

import pytest

from harness.features import RXE_NETNS, needs
from harness.lines import select
from harness.rig import PATIENT_SECS

# The default window of growth is longer than any test, and so would judge nothing.
EVERYTHING = "debug_mask=all growth_secs=10"

ANYWHERE = [
    "rping_briefly",
    "perftest",
    "nfs_session",
    "kill_mid_traffic",
    "change_addresses",
    "remove_device_in_use",
    "remove_netdev_in_use",
]
# NVMe-oF works only in the first network namespace, and pingpong only on RoCE.
LOOPBACK_ONLY = ["nvme_session", "remove_device_under_nvme"]
ROCE_ONLY = ["pingpong"]

QUICK = {
    "stock-rxe-loopback-change_addresses",
    "stock-rxe-loopback-remove_device_in_use",
    "debug-siw-loopback-rping_briefly",
}


def runs():
    # Debian's kernel has no siw.
    for kernel, driver in [("stock", "rxe"), ("debug", "rxe"), ("debug", "siw")]:
        for path in ("loopback", "veth"):
            workloads = ANYWHERE + LOOPBACK_ONLY * (path == "loopback")
            for workload in workloads + ROCE_ONLY * (driver == "rxe"):
                name = f"{kernel}-{driver}-{path}-{workload}"
                # siw opens its socket in the namespace of the kernel's worker, which is the first.
                if name.endswith("siw-veth-nfs_session"):
                    continue
                marks = [] if name in QUICK else [pytest.mark.soak]
                marks += [needs(RXE_NETNS)] * (path == "veth")
                yield pytest.param(kernel, driver, path, workload, id=name, marks=marks)


@pytest.mark.parametrize(
    ("guest", "driver", "path", "workload"), list(runs()), indirect=["guest"], scope="module"
)
def test_workload(rig, driver, path, workload):
    """One recording spans them all, so the first failure is the one to read."""
    rig.sh(f"modprobe rdma_reftrace {EVERYTHING} stuck_secs={PATIENT_SECS}")
    rig.add_link(driver, veth=path == "veth")
    rig.sh(workload)
    assert len(select(rig.guest.read("history/qp"), "create", dev=rig.dev)) > (driver == "rxe")
    rig.assert_clean_removal()


def suite_results(rig, files):
    output = rig.sh(f"rdma_core_suite {files}", timeout=3600).stdout
    pattern = r"^test\w+ \((\S+)\).*?\.\.\. .*?\b(ok|skipped|FAIL|ERROR)\b"
    results = dict(re.findall(pattern, output, re.MULTILINE | re.DOTALL))
    # This one shrinks a CQ without waiting for its sends, which rxe completes later. It fails
    # now and then with no recorder loaded, so it is run but its result is not compared.
    results.pop("tests.test_cq.CQTest.test_resize_cq", None)
    return results


@pytest.mark.parametrize(
    ("guest", "files", "fewest"),
    [
        pytest.param("stock", "test_addr test_pd", 5, id="stock-quick"),
        pytest.param("stock", "", 100, id="stock", marks=pytest.mark.soak),
        pytest.param("debug", "", 100, id="debug", marks=pytest.mark.soak),
    ],
    indirect=["guest"],
    scope="module",
)
def test_rdma_cores_suite_gives_the_same_results(rig, files, fewest, record_property):
    rig.sh("[ ! -e /sys/module/rdma_reftrace ] || rmmod rdma_reftrace")
    rig.add_link()
    without_us = suite_results(rig, files)
    assert list(without_us.values()).count("ok") >= fewest
    rig.record(EVERYTHING)
    assert suite_results(rig, files) == without_us
    rig.assert_clean_removal()
    record_property("results", dict(Counter(without_us.values())))
