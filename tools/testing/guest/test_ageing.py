# SPDX-License-Identifier: GPL-2.0
"""Ten times its capacity goes through every table. Then the answers are those of a fresh load."""

from contextlib import closing

import pytest

from harness.lines import one
from harness.rig import Rig
from planted import SETS, nobody, verdicts

pytestmark = pytest.mark.soak

# The graveyards and history alone keep half of these in use.
SYMBOLS = 4096
FINDINGS = 32
ROUNDS = 10

# What one round has to cycle: the tool's labels, the accounts of unloaded modules, and the
# processes that there are entries ready for. A build of driver_faults has 320 sites and stacks.
DEVICES = MODULES = 64
PROCESSES = 1024
BUILDS = 13

# Each device gets an account for each of 512 owners, and there is room for 32,768.
ACCOUNTED_DEVICES = 64


def age(rig, number):
    half = 2050
    rig.sh(f"cycle_addresses {number * half} {half}", timeout=1800)
    for part in range(10):
        rig.sh(f"cycle_names r{number}p{part}n {half // 10}; sleep 0.5")
    rig.sh(f"cycle_devices gone{number}x {DEVICES}")
    names = [f"aged_{number}_{it:03}" for it in range(MODULES)]
    rig.copy_module("faulty_ulp", *names)
    rig.sh(f"""
        for name in {" ".join(names)}; do
            insmod $name.ko dev={rig.dev} fixed=1
            echo 1 >/sys/kernel/debug/$name/leak_pd
            rmmod $name
        done
        rm aged_*.ko
    """)
    rig.sh(f"""
        for build in $(seq {number * BUILDS} {number * BUILDS + BUILDS - 1}); do
            modprobe driver_faults
            echo $build >/sys/kernel/debug/driver_faults/new_code
            rmmod driver_faults
            sleep 1
        done
    """)
    rig.sh(f"(in_cgroup jobs tenants {PROCESSES} $CGROUPS/jobs)", timeout=1800)

    # The same fault on another device is another finding.
    rig.sh(
        f"""
        modprobe faulty_ulp dev=fake0
        for _ in $(seq {FINDINGS * 5 // 4 // 4}); do
            modprobe fake_hca
            for fault in busy_cq busy_srq busy_xrcd miscount_pd; do {rig.scenario("$fault")}; done
            rmmod fake_hca
        done
        for _ in $(seq {ACCOUNTED_DEVICES}); do
            modprobe fake_hca
            {rig.scenario("many_owners")}
            rmmod fake_hca
        done
        rmmod faulty_ulp
    """,
        timeout=1800,
    )


def lasting(verdict):
    """Only a recorder that has seen a helper's other objects die can name its caller."""
    return verdict if verdict.holder[0] == "held-at" else verdict._replace(function=None)


def answers(guest):
    found = {}
    for name, (plant, _) in SETS.items():
        guest.set_parameter("clear_findings", "all")
        with closing(Rig(guest)) as rig:
            plant(rig, nobody, fixed=False)
            found[name] = set(map(lasting, verdicts(rig)))
    return found


def test_an_old_recorder_answers_as_a_fresh_one_does(rig, record_property):
    with closing(Rig(rig.guest)) as fresh:
        fresh.record(f"max_findings={FINDINGS}")
        expected = answers(rig.guest)

    rig.add_link()
    rig.record(f"max_symbols={SYMBOLS} max_findings={FINDINGS}")
    sizes = []
    for number in range(ROUNDS):
        age(rig, number)
        sizes.append(int(one(rig.guest.read("status"), "memory")["bytes"]))
        assert rig.drops() == {}
    record_property("bytes", sizes)
    assert int(one(rig.guest.read("status"), "findings")["total"]) > ROUNDS * PROCESSES
    assert len(set(sizes[1:])) == 1
    assert answers(rig.guest) == expected
