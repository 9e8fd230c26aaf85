# SPDX-License-Identifier: GPL-2.0
"""Devices, names and addresses come and go."""

import pytest

from harness.features import NAMES_PER_NETNS, needs
from harness.lines import one, select


def test_live_devices_have_their_counters_and_labels_after_many_have_gone(rig):
    rig.add_link()
    rig.record()
    rig.sh("cycle_devices gone 70; cycle_names name 500")
    rig.add_link()
    rig.hold("healthy hoard qp 3")
    rig.guest.wait_for(lambda: "gone" not in rig.guest.text("counters"))
    assert (
        one(rig.guest.read("counters"), dev=rig.dev, owner="user", name="qp_live")["value"] == "3"
    )
    sample = f'rdma_reftrace_objects{{category="qp",device="{rig.dev}",owner="user"}} 3'
    assert sample in rig.tool("metrics").stdout
    rig.assert_no_finding()


@pytest.mark.parametrize(
    ("symbols", "addresses"), [(2048, 2200), pytest.param(8192, 20000, marks=pytest.mark.soak)]
)
def test_the_names_of_old_addresses_are_reclaimed(rig, symbols, addresses):
    rig.add_link()
    rig.record(f"max_symbols={symbols}")
    rig.sh(f"cycle_addresses 0 {addresses}", timeout=1800)
    rig.add_link()
    assert one(rig.objects("gid"), id=1)["name"].endswith(rig.address)
    assert one(rig.objects("netdev"))["name"] == rig.netdev
    assert int(one(rig.guest.read("status"), "memory")["names"]) < addresses
    rig.assert_no_finding()


def test_a_renamed_device_is_the_same_device(rig):
    rig.add_link()
    rig.record()
    rig.hold("leaky mr --hold")
    old, objects = rig.dev, len(rig.objects())
    rig.sh(f"rdma-reftrace snapshot before.snap; rdma dev set {old} name new0")
    rig.afterwards(f"rdma dev set new0 name {old}")
    for name in ("objects", "findings", "counters"):
        assert not select(rig.guest.read(name), dev=old)
    assert len(select(rig.guest.read("objects"), dev="new0")) == objects
    assert rig.tool("diff before.snap").returncode == 0


@needs(NAMES_PER_NETNS)
def test_a_device_that_moves_to_another_namespace_is_the_same_device(boot):
    guest = boot()
    guest.sh("""
        rdma system set netns exclusive
        modprobe rdma_reftrace
        modprobe fake_hca disassociates=1
        ip netns add tenant
        rdma-reftrace snapshot before.snap
    """)
    index = one(guest.read("objects"), "device", dev="fake0")["dev_index"]
    guest.sh("rdma dev set fake0 netns tenant")
    guest.sh("nsenter --net=/run/netns/tenant rdma dev set fake0 name rxe0")
    devices = select(guest.read("objects"), "device", dev="rxe0")
    assert [it["dev_index"] == index for it in devices] == [False, True]
    guest.sh("rdma-reftrace diff before.snap")
