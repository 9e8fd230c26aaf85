# SPDX-License-Identifier: GPL-2.0
"""The model's firmware hangs, or fails a command. The driver is blamed, and no correct user is."""

import re
from contextlib import contextmanager

import pytest

from harness.features import MLX5, needs
from harness.lines import one, select
from harness.rig import MODEL, PATIENT_SECS, Rig

pytestmark = [
    pytest.mark.mlx5,
    needs(MLX5),
    pytest.mark.parametrize(
        "guest", ["stock", pytest.param("6.12", marks=pytest.mark.soak)], indirect=True
    ),
]

# The firmware's opcodes, from include/linux/mlx5/mlx5_ifc.h.
DESTROY_MKEY = 0x202
CREATE_QP = 0x500
DESTROY_QP = 0x501
SET_ROCE_ADDRESS = 0x761
DEALLOC_TRANSPORT_DOMAIN = 0x817
DESTROY_RQT = 0x918
DESTROY_UCTX = 0xA06
DESTROY_UMEM = 0xA0A


@pytest.fixture
def mlx5(rig):
    """The rig, recording on mlx5_1."""
    rig.add_mlx5()
    rig.record()
    return rig


@contextmanager
def impatient(rig):
    rig.guest.set_parameter("stuck_secs", 1)
    try:
        yield
    finally:
        rig.guest.set_parameter("stuck_secs", PATIENT_SECS)


def blame(finding):
    return finding["blame"], finding["blame_function"]


@pytest.mark.parametrize(
    ("opcode", "kind", "function"),
    [
        (CREATE_QP, "rc", "mlx5_ib_create_qp"),
        (DESTROY_UMEM, "umem --leak", "devx_umem_cleanup"),
        (DESTROY_UCTX, "", "mlx5_ib_devx_destroy"),
    ],
    ids=["create", "devx-destroy", "context"],
)
def test_a_call_that_hangs_is_stuck_and_blames_the_driver(mlx5, opcode, kind, function):
    with mlx5.firmware("hangs", opcode):
        pid = mlx5.start(f"mlx5_user {kind}")
        mlx5.await_sleep(pid, "cmd_exec|wait_func")
        with impatient(mlx5):
            [finding] = mlx5.await_findings("stuck", dev=mlx5.dev)
    assert blame(finding) == ("mlx5_ib", function)
    assert one(finding.children, "noticed", pid=pid)["calls"] == function
    mlx5.await_findings("stuck", state="ended")


def test_a_removal_behind_a_hung_call_blames_the_driver_and_no_process(mlx5):
    mlx5.hold("healthy hoard pd 1")
    victim = mlx5.hold("mlx5_user domain --hold")
    with mlx5.firmware("hangs", DEALLOC_TRANSPORT_DOMAIN):
        mlx5.sh(f"kill -USR1 {victim}")
        mlx5.await_sleep(victim, "cmd_exec|wait_func")
        remover = mlx5.start(mlx5.removal)
        mlx5.guest.wait_until(f"grep ib_uverbs_remove_one /proc/{remover}/stack")
        with impatient(mlx5):
            mlx5.guest.wait_for(lambda: len(mlx5.findings()) == 2)
    mlx5.join(remover)
    findings = mlx5.findings()
    assert [blame(it) for it in findings] == [("mlx5_ib", "devx_obj_cleanup")] * 2
    [removal] = (it for it in findings if select(it.children, "noticed", pid=remover))
    assert one(removal.children, "behind", pid=victim)["calls"] == "devx_obj_cleanup"
    assert not select(removal.children, "held-by")


def test_a_hung_call_on_one_adapter_does_not_excuse_a_leak_on_the_other(mlx5):
    mlx5.load_faults()
    mlx5.run("configure_badly")
    with mlx5.firmware("hangs", CREATE_QP):
        pid = mlx5.start("env RDMA_DEV=mlx5_0 mlx5_user rc")
        mlx5.await_sleep(pid, "cmd_exec|wait_func")
        with mlx5.hanging(mlx5.removal, "disable_device"):
            mlx5.guest.wait_for(lambda: len(mlx5.findings()) == 2)
    assert {it["dev"]: it["blame"] for it in mlx5.findings()} == {
        "mlx5_0": "mlx5_ib",
        "mlx5_1": "faulty_ulp",
    }


def test_a_gid_update_that_hangs_in_a_removal_blames_the_driver(mlx5):
    with mlx5.firmware("hangs", SET_ROCE_ADDRESS):
        remover = mlx5.start(mlx5.removal)
        mlx5.await_sleep(remover, "cmd_exec|wait_func")
        with impatient(mlx5):
            [finding] = mlx5.await_findings("stuck", dev=mlx5.dev)
    mlx5.join(remover)
    assert blame(finding) == ("mlx5_ib", "mlx5_ib_del_gid")
    assert one(finding.children, "noticed", pid=remover)["in"] == "ib_cache_cleanup_one"


def test_a_drain_that_never_completes_blames_the_driver(mlx5):
    mlx5.load_faults()
    with mlx5.firmware("stalls", 1), impatient(mlx5):
        pid = mlx5.start(mlx5.scenario("drain_qp"))
        [finding] = mlx5.await_findings("stuck", "qp")
    mlx5.join(pid)
    assert blame(finding) == ("mlx5_ib", "mlx5_ib_drain_sq")
    assert one(finding.children, "object")["owner"] == "faulty_ulp"


def test_a_call_that_hung_before_the_module_was_loaded_is_stuck(rig):
    rig.add_mlx5()
    with rig.firmware("hangs", CREATE_QP):
        pid = rig.start("mlx5_user rc")
        rig.await_sleep(pid, "cmd_exec|wait_func")
        rig.record("stuck_secs=1")
        [finding] = rig.await_findings("stuck", dev=rig.dev)
    rig.join(pid)
    assert blame(finding) == ("mlx5_ib", "mlx5_ib_create_qp")


@pytest.mark.parametrize(
    ("opcode", "kind", "failed", "errno"),
    [
        (DESTROY_UMEM, "umem", "vendor", 5),
        # The driver hides this failure. The QP stays in the firmware, and keeps its CQ there.
        (DESTROY_QP, "rc", "cq", 22),
        # The ledger has no indirection tables. This one keeps its WQ busy.
        (DESTROY_RQT, "rss", "context", 5),
    ],
    ids=["devx", "hidden", "unfollowed"],
)
def test_a_destroy_that_the_firmware_fails_is_the_drivers_fault(mlx5, opcode, kind, failed, errno):
    with mlx5.firmware("fails", opcode):
        mlx5.sh(f"! mlx5_user {kind}")
    assert select(mlx5.guest.read(f"history/{failed}"), "fail", what="destroy", errno=errno)
    # New handles take the memory of those that uverbs has given up.
    mlx5.sh("mlx5_user umem uar domain")
    mlx5.remove_device()
    findings = mlx5.findings()
    assert {it.words[2] for it in findings} == {"busy", "leak"}
    assert {(it["blame"], it["basis"]) for it in findings} == {("mlx5_ib", "provider")}
    assert mlx5.drops() == {}


def test_a_kernel_clients_destroy_that_fails_is_the_drivers_fault(mlx5):
    mlx5.load_faults()
    with mlx5.firmware("fails", DESTROY_MKEY):
        mlx5.run("use_mr")
    assert one(mlx5.objects("mr"))["errno"] == "5"
    assert one(mlx5.guest.read("history/mr"), "fail", what="destroy")["errno"] == "5"
    mlx5.remove_device()

    findings = mlx5.findings()
    assert [it.words[2:] for it in findings][:2] == [["freed-in-use", "pd"], ["leak", "mr"]]
    assert {blame(it) for it in findings} == {("mlx5_ib", "mlx5_ib_dereg_mr")}
    assert mlx5.drops() == {}


def test_a_pd_that_only_the_firmware_knows_to_be_in_use_gives_a_finding(mlx5):
    assert mlx5.tool("run --strict -- mlx5_user mkey").returncode == 0
    assert mlx5.tool("run --strict -- mlx5_user mkey --pd-first").returncode == 1
    [finding] = mlx5.findings()
    assert (finding.words[2:], finding["blame"]) == (["busy", "pd"], "-")
    assert one(finding.children, "object", owner="mlx5_user")["errno"] == "22"
    assert "DEVX" in one(finding.children, "warning")["msg"]
    assert one(mlx5.guest.read("history/pd"), "fail", what="destroy")["errno"] == "22"


def test_a_run_does_not_name_a_stranger_that_is_caught_in_a_hung_call(mlx5):
    with mlx5.firmware("hangs", CREATE_QP):
        pid = mlx5.start("mlx5_user rc")
        mlx5.await_sleep(pid, "cmd_exec|wait_func")
        wait = "echo 1 >/sys/module/rdma_reftrace/parameters/stuck_secs"
        wait += "; until grep -q stuck /sys/kernel/debug/rdma_reftrace/findings; do sleep 0.2; done"
        result = mlx5.tool(f"run -- sh -c '{wait}'")
        mlx5.guest.set_parameter("stuck_secs", PATIENT_SECS)
    mlx5.join(pid)
    assert (result.returncode, "mlx5_ib_create_qp" in result.stdout) == (1, True)
    assert "mlx5_user" not in result.stdout


EVERY_KIND = "rc dct dci raw rss xrc mr rereg odp dm mw umem mkey domain uar channel"
CLIENT = "/sys/kernel/debug/faulty_ulp"
WORKLOADS = {
    "program": f"mlx5_user {EVERY_KIND}",
    "rping": "rping_briefly",
    "client": f"""
        modprobe faulty_ulp dev=$RDMA_DEV netdev=$NETDEV fixed=1
        for scenario in use_mr drain_qp leak_srq leak_ah open_connection; do
            echo 1 >{CLIENT}/$scenario || true
        done
        rmmod faulty_ulp
    """,
    "nvme": """
        nvme_serve
        nvme connect -t rdma -a $ADDRESS -s 4420 -n test --queue-size 16 --nr-io-queues 1 || true
        nvme_disconnect
        nvme_unserve
    """,
    # An unbind would go on to mlx5_core's own commands, which come once the RDMA device has gone.
    "removal": "echo mlx5_core.rdma.1 >/sys/bus/auxiliary/drivers/mlx5_ib.rdma/unbind",
}


class Workload:
    """One run of a script, in the background and on a freshly bound driver."""

    def __init__(self, rig: Rig, script: str, parameter: str, value: int) -> None:
        self.rig = rig
        rig.sh("restore_mlx5")
        rig.guest.set_parameter("clear_findings", "all")
        (rig.guest.dir / "workload").write_text(f". $WORKLOADS\n{script}")
        rig.sh(f"echo 0 >{MODEL}/held; dmesg --clear; echo {value} >{MODEL}/{parameter}")
        self.pid = rig.start("setsid bash workload")
        self.parameter = parameter

    def is_running(self) -> bool:
        return self.rig.sh(f"kill -0 {self.pid}", check=False).returncode == 0

    def finish(self) -> None:
        """An rping whose peer has given up waits for ever."""
        rig = self.rig
        rig.guest.wait_until(f"pkill -9 --older 8 -x rping || true; ! kill -0 {self.pid}")
        rig.set_option("fake_connectx", self.parameter, 0)
        rig.sh("! pkill -9 -x rping || await sh -c '! pgrep -x rping'")


@pytest.mark.soak
@pytest.mark.parametrize("name", WORKLOADS)
def test_each_command_of_a_workload_hangs_and_then_fails(mlx5, name, record_property):
    def start(parameter, value):
        return Workload(mlx5, WORKLOADS[name], parameter, value)

    def assert_no_user_is_blamed():
        mlx5.sh(mlx5.removal)
        assert {it["blame"] for it in mlx5.findings()} <= {"mlx5_ib", "-"}

    start("verbose", 1).finish()
    logged = re.findall(r"adapter 1: command (\w+)", mlx5.sh("dmesg").stdout)
    opcodes = sorted({int(it, 16) for it in logged})
    assert len(opcodes) >= 5
    mlx5.sh(mlx5.removal)
    mlx5.assert_clean_removal()

    reported = []
    for opcode in opcodes:
        print(f"command {opcode:#x} hangs")
        run = start("hangs", opcode)
        mlx5.guest.wait_until(f"grep -qx {opcode} {MODEL}/held || ! kill -0 {run.pid}")
        with impatient(mlx5):
            mlx5.guest.wait_for(lambda run=run: mlx5.findings() or not run.is_running(), timeout=40)
        # The workload can end if the command was one of the driver's own, in the background.
        if run.is_running():
            assert select(mlx5.findings(), "stuck", blame="mlx5_ib")
            reported.append(opcode)
        mlx5.set_option("fake_connectx", "hangs", 0)
        run.finish()
        assert_no_user_is_blamed()

        print(f"command {opcode:#x} fails")
        start("fails", opcode).finish()
        assert_no_user_is_blamed()
    assert len(reported) >= 5
    record_property(name, f"{len(opcodes)} commands, of which {len(reported)} held the workload up")
