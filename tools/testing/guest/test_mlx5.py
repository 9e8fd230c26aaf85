# SPDX-License-Identifier: GPL-2.0
"""The real mlx5 drivers, on the model adapter: their objects, their memory, and the gate."""

import json

import pytest

from harness.features import MLX5, needs
from harness.lines import one, select
from harness.resources import assert_agrees
from harness.rig import functions

pytestmark = [
    pytest.mark.mlx5,
    needs(MLX5),
    pytest.mark.parametrize(
        "guest", ["stock", pytest.param("6.12", marks=pytest.mark.soak)], indirect=True
    ),
]

ON_ANY_LINK = "rc dct dci xrc mr odp dm mw umem mkey domain uar"
KINDS = {"infiniband": ON_ANY_LINK, "roce": f"{ON_ANY_LINK} raw rss"}
MIB = 2**20


@pytest.fixture
def mlx5(rig):
    """The rig, recording on mlx5_1."""
    rig.add_mlx5()
    rig.record()
    return rig


def gate(rig, command):
    result = rig.tool(f"run --json --strict -- {command}")
    assert result.stdout, result.stderr
    return result.returncode, json.loads(result.stdout)


def test_what_the_driver_and_its_library_make_once_is_no_leak(mlx5):
    """The first MR makes a QP and a CQ in mlx5_ib. rping leaves its UARs behind."""
    before = len(mlx5.objects(owner="mlx5_ib"))
    status, report = gate(mlx5, "bash -ec '. $WORKLOADS; rping_briefly'")
    assert (status, report["reclaimed"]) == (0, [])
    assert len(mlx5.objects(owner="mlx5_ib")) > before
    assert select(mlx5.guest.read("graveyard"), "vendor", name="uar", owner="rping")
    mlx5.assert_clean_removal()


def test_a_leak_of_devx_objects_fails_the_gate_with_its_bytes(mlx5):
    assert gate(mlx5, "mlx5_user umem mkey uar")[0] == 0
    status, report = gate(mlx5, "mlx5_user umem mkey uar --leak")
    rows = [(row["category"], row["pinned"]["bytes"]) for row in report["reclaimed"]]
    assert (status, sorted(rows)) == (1, [("cq", 0), ("pd", 0), ("vendor", 0), ("vendor", 4 * MIB)])


def test_a_vendors_object_has_the_name_of_its_type_and_its_pinned_bytes(mlx5):
    pid = mlx5.hold("mlx5_user umem umem gpu_umem domain uar channel --hold")
    objects = [(it["name"], it.fields.get("pinned")) for it in mlx5.objects("vendor", pid=pid)]
    assert [pinned for name, pinned in objects if name == "devx_umem"] == [
        *(str(4 * MIB), str(4 * MIB), "0")
    ]
    assert {it for it in objects if it[0] != "devx_umem"} == {
        *(("devx_obj", None), ("uar", None), ("devx_async_event_fd", None))
    }
    counters = mlx5.guest.read("counters")
    assert one(counters, "process", pid=pid)["value"] == str(8 * MIB)
    assert one(counters, dev=mlx5.dev, name="vendor_live")["value"] == str(len(objects))
    mlx5.kill(pid)
    assert not select(mlx5.guest.read("counters"), "process")
    mlx5.assert_clean_removal()


def test_each_mrs_pinned_bytes_equal_the_rise_in_vmpin(mlx5):
    pid, printed = mlx5.hold_reading("mlx5_user mr ranges rereg odp dm dmabuf --hold")
    rises = {it["lkey"]: it["pinned"] for it in printed}
    assert len(rises) == 11
    assert {it["lkey"]: it["pinned"] for it in mlx5.objects("mr", pid=pid)} == rises


@pytest.mark.parametrize("link", KINDS)
def test_the_ledger_equals_rdma_resource_and_what_the_driver_hides(rig, link):
    rig.record("debug_mask=all")
    rig.add_mlx5(link)
    pid, printed = rig.hold_reading(f"mlx5_user {KINDS[link]} --hold")
    dct = one(printed, "dct")["number"]
    assert_agrees(rig, hidden=("-", dct))
    # Beside the DCT, the driver hides an RSS QP.
    assert len(rig.objects("qp", pid=pid, id="-")) == (link == "roce")
    assert f"qp {rig.dev}/qp/{dct}: owner mlx5_user" in rig.sh(f"rdma-reftrace why {dct}").stdout
    rig.assert_clean_removal()


def test_a_kernel_clients_posts_are_counted(rig):
    rig.add_mlx5()
    rig.record("debug_mask=all")
    rig.sh("rping_briefly")
    counters = select(rig.guest.read("counters"), dev=rig.dev, owner="ib_core")
    sends, receives = (one(counters, name=name)["value"] for name in ("send_wrs", "recv_wrs"))
    # A request, a reply, a ready-to-use, and a disconnect with its reply, or two.
    assert int(sends) == int(receives) >= 5
    rig.assert_no_finding()


def test_the_agent_takes_no_stack_for_a_programs_mads(rig):
    rig.add_mlx5("infiniband")
    rig.record()
    rig.load("ib_umad")
    rig.start_agent()
    node = rig.sh("grep -lx mlx5_0 /sys/class/infiniband_mad/umad*/ibdev").stdout.split("/")[-2]
    rig.sh(f"send_mads /dev/infiniband/{node} 20; healthy churn pd 1")
    assert len(select(rig.guest.read("history/ah"), "create", task="send_mads")) == 20

    def agent():
        return {key: int(it) for key, it in one(rig.guest.read("status"), "agent").fields.items()}

    # The program that came afterwards has made far fewer objects than 20.
    rig.guest.wait_for(lambda: agent()["stacks"])
    assert sum(agent().values()) < 20
    assert {it["owner"] for it in select(rig.guest.read("graveyard"), "ah")} == {"ib_core"}


def test_a_kernel_clients_leak_is_found_when_the_driver_is_unbound(mlx5):
    mlx5.load_faults()
    mlx5.run("leak_qp", "cancel_request")
    mlx5.remove_device()
    findings = mlx5.await_findings("leak", "gid")
    assert {it["blame"] for it in findings} == {"faulty_ulp"}
    assert "leak_qp" in functions(one(findings, "leak", "qp").children[0])


@pytest.mark.parametrize(
    "upheaval",
    [
        "rmmod mlx5_ib; restore_mlx5",
        pytest.param("remove_device; restore_mlx5", marks=pytest.mark.soak),
        pytest.param("crash_mlx5; restore_mlx5", marks=pytest.mark.soak),
    ],
    ids=["reload", "rebind", "recovery"],
)
@pytest.mark.parametrize("link", [pytest.param("infiniband", marks=pytest.mark.soak), "roce"])
def test_the_driver_comes_and_goes_under_a_process_without_a_finding(rig, link, upheaval):
    rig.record("debug_mask=all")
    rig.add_mlx5(link)
    pid = rig.hold(f"mlx5_user {KINDS[link]} --hold")
    rig.sh(upheaval)
    rig.kill(pid)
    rig.sh(f"mlx5_user {KINDS[link]}")
    assert_agrees(rig, hidden=["-"])
    rig.assert_clean_removal()
