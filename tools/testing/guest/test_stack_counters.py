# SPDX-License-Identifier: GPL-2.0
"""The counters for unmodified kernel clients."""

import pytest

from harness.lines import select

pytestmark = pytest.mark.parallel

MIB = 1 << 20


def counters(rig, owner):
    """Keyed by name, then opcode, status or event if there is one: `send_wrs/send`."""
    values = {}
    for line in select(rig.guest.read("counters"), "stack", dev=rig.dev, owner=owner):
        detail = [line[key] for key in ("opcode", "status", "event") if key in line]
        values["/".join([line["name"], *detail])] = int(line["value"])
    return values


def total(values, name):
    return sum(value for key, value in values.items() if key.startswith(f"{name}/"))


def test_objects_are_always_counted_and_work_is_not(rig):
    rig.record()
    rig.kill(rig.hold("healthy hoard qp 7"))
    rig.hold("healthy hoard qp 2")
    rig.sh("rping_briefly")
    values = counters(rig, "user")
    counts = [values[f"qp_{name}"] for name in ("created", "destroyed", "live", "peak")]
    assert counts == [11, 9, 2, 7]
    assert total(values, "send_wrs") == total(values, "cm_events") == 0


def test_posts_from_two_cpus_are_counted_exactly_past_32_bits(rig):
    rig.add_fake()
    rig.record("debug_mask=default,counters")
    rig.load_faults()
    post = rig.scenario("post_work", 2)
    rig.sh(f"taskset 1 sh -c '{post}' & taskset 2 sh -c '{post}'; wait $!")

    rounds = 4000
    expected = {
        "send_wrs/send": rounds,
        "send_bytes/send": rounds * (3 * MIB + 1),
        "send_wrs/rdma_write": rounds,
        "send_bytes/rdma_write": rounds * 100,
        "recv_wrs": rounds,
        "recv_bytes": rounds * 100,
        "cq_arms": rounds,
        "polls_empty": rounds,
    }
    assert expected["send_bytes/send"] > 2 * 2**32
    values = counters(rig, "faulty_ulp")
    assert {name: values.get(name) for name in expected} == expected

    rig.guest.set_parameter("debug_mask", "-counters")
    rig.run("post_work")
    assert counters(rig, "faulty_ulp").get("recv_wrs", rounds) == rounds


def test_completion_errors_and_cm_events(rig):
    rig.add_link()
    rig.record("debug_mask=default,counters")
    rig.load_faults(fixed=True)
    rig.run("flush_receives", "connect_rejected", times=2)
    values = counters(rig, "faulty_ulp")
    assert values["completion_errors/wr_flush_err"] == total(values, "completion_errors") == 6
    assert values["polls_with_work"] == 6
    events = [
        values[f"cm_events/{name}"] for name in ("addr_resolved", "route_resolved", "rejected")
    ]
    assert events == [2, 2, 2]


def test_nvme_bytes_are_split_between_host_and_target(rig):
    rig.add_link()
    rig.record("debug_mask=default,counters")
    rig.sh("nvme_serve; nvme_connect")
    rig.afterwards("nvme_disconnect; nvme_unserve")
    # Opening the disk waits for its partition scan.
    rig.sh("nvme_io")

    owners = ("nvme_rdma", "nvmet_rdma", "ib_core")
    before = [counters(rig, owner) for owner in owners]
    rig.sh("""
        dd if=/dev/zero of=$(nvme_disk) bs=64K count=32 oflag=direct
        dd if=$(nvme_disk) of=/dev/null bs=64K count=48 iflag=direct
    """)
    host, target, core = (
        {name: value - old.get(name, 0) for name, value in counters(rig, owner).items()}
        for owner, old in zip(owners, before, strict=True)
    )

    # The target moves the data: it reads what the host writes, and writes what the host reads.
    assert target["send_bytes/rdma_read"] == 2 * MIB
    assert target["send_bytes/rdma_write"] == 3 * MIB
    commands = host["send_wrs/send"]
    assert commands >= 32 + 48
    assert host["send_bytes/send"] == 64 * commands
    assert "send_bytes/rdma_write" not in host
    assert min(core["cq_arms"], core["cq_wakeups"], core["polls_with_work"]) > 0


def test_a_post_that_fails_part_way_counts_what_went_and_reads_none_of_it_again(rig):
    rig.add_fake()
    rig.record("debug_mask=default,counters")
    rig.load_faults()
    rig.run("post_in_part", times=3)
    values = counters(rig, "faulty_ulp")
    assert values["send_wrs/send"] == total(values, "send_wrs") == 3
