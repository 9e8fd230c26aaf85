# SPDX-License-Identifier: GPL-2.0
"""Probes follow the RDMA modules as they come and go, and status tells the truth about them."""

from harness.lines import one, select


def states(rig, module):
    return {line["state"] for line in select(rig.guest.read("status"), "hook", module=module)}


def test_nothing_is_missing_from_debians_kernel(rig):
    rig.record("debug_mask=all")
    status = rig.guest.read("status")
    assert {line["state"] for line in select(status, "category")} == {"on"}
    hooks = select(status, "hook")
    assert {(line["state"], line["missed"]) for line in hooks} == {("attached", "0")}
    probed = rig.sh("cut -d' ' -f1 /sys/kernel/tracing/enabled_functions").stdout.split()
    assert {line["function" if "function" in line else "name"] for line in hooks} <= set(probed)


def test_probes_follow_modules_through_a_reload(rig):
    rig.record("debug_mask=all")
    for _ in range(2):
        rig.sh("rdma link del rxe0; rmmod rdma_ucm rdma_cm rdma_rxe")
        assert states(rig, "rdma_cm") == states(rig, "rdma_rxe") == {"waiting"}
        assert "waiting" not in states(rig, "ib_core")
        assert not rig.remains()

        rig.sh("modprobe --all rdma_ucm rdma_rxe; rdma link add rxe0 type rxe netdev d0")
        assert states(rig, "rdma_cm") == states(rig, "rdma_rxe") == {"attached"}
        pid = rig.hold("healthy hold")
        assert "found" not in one(rig.objects("cm"), pid=pid)
        assert rig.objects("rxe")
        rig.kill(pid)
    rig.assert_no_finding()


def test_loading_before_any_other_rdma_module(rig):
    rig.sh("rdma link del rxe0; modprobe --remove rdma_ucm rdma_rxe ib_uverbs")
    rig.record("debug_mask=all")
    assert states(rig, "rdma_cm") == {"waiting"}
    rig.sh("modprobe --all ib_uverbs rdma_ucm rdma_rxe; rdma link add rxe0 type rxe netdev d0")
    assert one(rig.guest.read("history/device"), "create")["dev"] == "rxe0"
    rig.hold("leaky mw --hold")
    assert one(rig.findings(), "busy", "pd").children[0].words == ["held-by", "mw"]
