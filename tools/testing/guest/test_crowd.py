# SPDX-License-Identifier: GPL-2.0
"""A fault gives the same verdict alone and among 20,000 healthy objects, with a noisy tenant."""

from contextlib import closing, contextmanager

import pytest

from harness.features import REMOVAL_WITH_LEAKS, RXE_DISASSOCIATES, RXE_ROOM, needs
from harness.lines import one, select
from harness.rig import Rig, functions
from planted import LEAKS, SETS, nobody, verdicts

CROWD = 20_000
IN_MAKE_TEST = ("destroy", "helpers")
# These remove the device while the crowd's processes have it open.
REMOVING = ("cm-id", "device", "queue", "clients")
ON_FAKE = ("destroy", "adapter")


@contextmanager
def crowd(rig):
    """A module's objects stay until their device goes. Processes' have to go before it can."""
    on_fake = rig.dev == "fake0"
    before = len(rig.objects())
    rig.copy_module("faulty_ulp", "steady_ulp")
    rig.sh(f"insmod steady_ulp.ko dev={rig.dev} netdev={rig.netdev} fixed=1")
    rig.afterwards("[ ! -e /sys/module/steady_ulp ] || rmmod steady_ulp")
    kinds = ("leak_xrcd", "leak_wq", *LEAKS[:-1]) if on_fake else LEAKS
    for kind in kinds:
        rig.sh(f"echo {1600 if on_fake else 700} >/sys/kernel/debug/steady_ulp/{kind}")
    hoards = () if on_fake else ("all 400", "pd 5000", "ah 5000")
    pids = [rig.hold(f"healthy hoard {it}") for it in hoards]
    pids += [] if on_fake else [rig.hold("healthy hold")]
    assert len(rig.objects()) - before >= CROWD
    if not rig.sh("test -e /sys/module/driver_faults", check=False).returncode:
        rig.copy_module("driver_faults", "driver_steady")
        rig.sh("insmod driver_steady.ko fixed=1 counts=0")
        rig.sh("echo 5000 >/sys/kernel/debug/driver_steady/hoard")
        rig.afterwards("echo 0 >/sys/kernel/debug/driver_steady/hoard; rmmod driver_steady")

    noise = "while [ -e noisy ]; do tenants 5; sleep 0.5; done"
    rig.sh("touch noisy")
    noisy = rig.start(f"""RDMA_DEV=rxe0 bash -c '. $WORKLOADS; in_cgroup noisy sh -c "{noise}"'""")
    try:
        rig.await_findings(blame="tenants")
        yield
    finally:
        rig.sh("rm noisy")
        rig.join(noisy)
        for pid in pids:
            rig.kill(pid)


def outcome(guest, plant, company, *, fixed=False):
    with closing(Rig(guest)) as rig:
        rig.record()
        plant(rig, company, fixed=fixed)
        return verdicts(rig)


def case(name, *, fixed):
    is_quick = name in IN_MAKE_TEST and not fixed
    marks = [] if is_quick else [pytest.mark.soak]
    marks += [needs(RXE_ROOM)] * (name not in ON_FAKE)
    marks += [needs(RXE_DISASSOCIATES)] * (name in REMOVING)
    return pytest.param(name, marks=marks)


@pytest.mark.parametrize("name", [case(it, fixed=False) for it in SETS])
def test_the_verdicts_are_the_same_in_a_crowd(guest, name):
    plant, fewest = SETS[name]
    alone = outcome(guest, plant, nobody)
    assert len(alone) >= fewest
    assert outcome(guest, plant, crowd) == alone


@pytest.mark.parametrize("name", [case(it, fixed=True) for it in SETS])
def test_the_twins_are_silent_in_a_crowd(guest, name):
    assert outcome(guest, SETS[name][0], crowd, fixed=True) == set()


@pytest.mark.parametrize(
    "guest", ["stock", pytest.param("5.10", marks=pytest.mark.soak)], indirect=True
)
def test_the_culprit_is_listed_among_true_holders(rig):
    """Each of these processes has a CM id on the device, and is slow to let it go."""
    rig.add_link()
    rig.record()
    rig.load_faults()
    rig.run("keep_bound_cm_id")
    pids = [rig.hold("healthy hold") for _ in range(30)]
    with rig.hanging(f"rdma link del {rig.dev}", "cma_remove_one|cma_process_remove"):
        [finding] = rig.await_findings("stuck")
        for pid in pids:
            rig.kill(pid)
    assert "make_endpoint" in functions(one(finding.children, "held-by", owner="faulty_ulp"))
    assert finding["blame"] == "faulty_ulp"


@needs(REMOVAL_WITH_LEAKS)
def test_one_leak_is_not_hidden_behind_hundreds(rig):
    rig.add_fake()
    rig.record()
    rig.load_faults()
    rig.run("leak_cq")
    rig.run("leak_pd", times=600)
    rig.remove_device()
    findings = select(rig.findings(), "leak", status="open")
    assert [(it.words[3], it["repeats"]) for it in findings] == [("pd", "599"), ("cq", "0")]
