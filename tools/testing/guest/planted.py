# SPDX-License-Identifier: GPL-2.0
"""Sets of planted faults, and their verdicts in a form that can be compared between runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from driver_faults import CONTROLS, run
from harness.features import (
    GET_NETDEV,
    REMOVAL_WITH_LEAKS,
    RUST,
    RXE_POOLS,
    RXE_REREG,
    RXE_WINDOWS,
)
from harness.guest import DEBUGFS
from harness.lines import Line, select
from harness.rig import Rig

# It is entered once the faults are planted, and left when the device has to go.
Crowd = Callable[[Rig], AbstractContextManager[object]]

LEAKS = ("leak_pd", "leak_cq", "leak_qp", "leak_srq", "leak_mr", "leak_ah")
REFERENCES = ("cancel_request", "copy_route")
ON_FAKE = ("busy_cq", "busy_srq", "busy_xrcd", "free_pd_in_use")

# Each of these scenarios hangs, and this is where its task then sleeps.
HANGS = {
    "hang_restrack": "ib_dealloc_pd_user|restrack",
    "hang_rxe": "__rxe_cleanup",
    "hang_mad_agent": "unregister_mad_agent",
    "hang_rdma_cm_id": " _destroy_id",
    "hang_ib_cm_id": "cm_destroy_id",
}

# These scripts end the hangs that faulty_ulp's rescue cannot.
MEND = "echo 1 >/sys/module/faulty_ulp/parameters/fixed"
UNPLUG = "echo 1 >/sys/module/fake_hca/parameters/unplug"
UNBLOCK = "echo none >/sys/module/fake_hca/parameters/blocks"

IPOIB = "ip link set $(ls /sys/class/net | grep ^ib)"


class Verdict(NamedTuple):
    kind: tuple[str | None, ...]
    blame: str
    holder: tuple[str | None, ...]
    function: str | None


def nobody(_: Rig) -> AbstractContextManager[None]:
    return nullcontext()


def verdict(finding: Line) -> Verdict:
    first = finding.children[0]
    return Verdict(
        (*finding.words[2:], finding.fields.get("when")),
        finding["blame"],
        (*first.words, first.fields.get("owner"), first.function),
        finding.fields.get("blame_function"),
    )


def verdicts(rig: Rig) -> set[Verdict]:
    """Leaves out the noisy tenant's, and what an earlier run left on a device that could not go."""

    def is_leftover(finding: Line) -> bool:
        return finding["dev"] != rig.dev and bool(select(finding.children, "object", found=1))

    findings = (it for it in rig.findings() if it["blame"] != "tenants")
    return {verdict(it) for it in findings if not is_leftover(it)}


def hang(rig: Rig, command: str, sleeps_in: str, rescue: str = "", *, fixed: bool) -> None:
    """Runs a command, and rescues it once it has been found stuck."""
    if fixed:
        rig.sh(command)
        return
    known = len(select(rig.findings(), "stuck"))
    with rig.hanging(command, sleeps_in, rescue):
        rig.guest.wait_for(lambda: len(select(rig.findings(), "stuck")) > known)


def await_removal(rig: Rig) -> None:
    rig.guest.wait_until(f"! grep -q '^device dev={rig.dev} ' {DEBUGFS}/objects")


def at_unload(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    """Refusals, faults in a driver, and all that a module can leave behind on Soft-RoCE."""
    rig.add_link()
    rig.load_faults(fixed=fixed)
    rig.removable = fixed
    rig.load("driver_faults", f"fixed={fixed:d}")
    rig.run(*LEAKS, *REFERENCES, *["configure_badly"] * rig.has_ip, "leak_cm")
    faults = ["mr", "ah", "srq", "qp", "srq-qp", "mcast"]
    faults += ["mw"] * rig.guest.has(RXE_WINDOWS) + ["moved-mr"] * rig.guest.has(RXE_REREG)
    with crowd(rig):
        rig.sh("\n".join(f"leaky {it} --fixed" if fixed else f"! leaky {it}" for it in faults))
        rig.run("stay_in_group")
        run(rig.guest, create_qp=0, late_receive=1, conn_open=1, conn_leak=1, conn_close=1)
        rig.sh("rmmod faulty_ulp; rmmod driver_faults")


def at_destroy(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    """A kernel client's wrong destroys, and its leaks of the kinds that only fake_hca has."""
    rig.add_fake()
    rig.load_faults(fixed=fixed)
    rig.run("leak_xrcd", "cancel_request")
    with crowd(rig):
        rig.run(*ON_FAKE, "miscount_pd", "miscount_cq", "keep_borrowed_mr", "free_without_share")
        # mlx5 gives WQs only to libmlx5, and has its special QPs already.
        if not rig.is_portable:
            rig.run("leak_wq", "leak_special_qps", "busy_cq_by_wq")
            rig.kill(rig.hold(f"leaky_wq $(uverbs_node) {'--fixed' * fixed}"))
    rig.remove_device()
    rig.sh("rmmod faulty_ulp")


def at_removal(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    rig.add_link()
    rig.load_faults(fixed=fixed)
    objects = (*LEAKS, *["open_connection", "connect_rejected"] * rig.has_ip)
    rig.run(*REFERENCES, *objects * rig.guest.has(REMOVAL_WITH_LEAKS))
    with crowd(rig):
        rig.run("complete_request", times=20)
    rig.remove_device()
    if not fixed:
        rig.await_findings("leak", "gid", dev=rig.dev)
    rig.sh("rmmod faulty_ulp")


def behind_helpers(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    """Each unload reports one leak, on an object of its own."""
    rig.add_link()
    rig.removable = fixed
    with crowd(rig):
        for kind in ("gid", "cq", "pd", "inline_device"):
            rig.load_faults(fixed=fixed)
            rig.set_option("faulty_ulp", "helpers", 3)
            rig.run(f"helpers_{kind}")
            rig.sh("rmmod faulty_ulp")


def growing(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    rig.add_link()
    rig.load_faults(fixed=fixed)
    enough = "((SECONDS > 30))" if fixed else f"grep -q ': growth ' {DEBUGFS}/findings"
    with crowd(rig):
        rig.guest.set_parameter("growth_secs", 3)
        rig.sh(f"until {enough}; do {rig.scenario('grow_gid')}; done")
        rig.guest.set_parameter("growth_secs", 0)
        rig.run("rescue")
    rig.sh("rmmod faulty_ulp")


def in_drivers(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    """The crowd has drivers' counts too."""
    rig.add_link()
    rig.load("driver_faults", f"fixed={fixed:d}")
    with crowd(rig):
        run(rig.guest, create_qp=1, receive=100, listen_all=1)
        for waits, ends in (("drain", "end_receives"), ("destroy_listener", "end_children")):
            hang(
                rig, f"echo 1 >{CONTROLS}/{waits}", waits, f"echo 1 >{CONTROLS}/{ends}", fixed=fixed
            )
        run(rig.guest, conn_open=1, conn_helpers=1, conn_close=1, reject_queue=5, fail_mapping=5)
        rig.sh("rmmod driver_faults")
        if rig.guest.has(RUST):
            # It has the name of its device's netdev built in.
            if rig.netdev != "d1":
                rig.sh(f"ip link set d1 name was{rig.netdev} || true; ip link set $NETDEV name d1")
            rig.removable = fixed
            for scenario in (1, 5, 2):
                rig.load("driver_faults_rust", f"scenario={scenario} fixed={fixed:d}")
                rig.sh("rmmod driver_faults_rust")


def hung_removal(fault: str, sleeps_in: str) -> Callable[..., None]:
    def plant(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
        rig.add_link()
        rig.load_faults(fixed=fixed)
        rig.run(fault)
        with crowd(rig):
            hang(rig, rig.removal, sleeps_in, fixed=fixed)
        await_removal(rig)
        rig.sh("rmmod faulty_ulp")

    return plant


def hung_netdev(fault: str) -> Callable[..., None]:
    def plant(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
        rig.add_link()
        rig.load_faults(fixed=fixed)
        rig.run(fault if rig.guest.has(GET_NETDEV) else "pin_netdev")
        with crowd(rig):
            # Until the RDMA device has gone, that holds the netdev too. mlx5 removes both at once.
            command = rig.removal
            if not rig.mlx5:
                rig.remove_device()
                await_removal(rig)
                command = f"ip link del {rig.netdev}"
            hang(rig, command, "msleep", fixed=fixed)
        rig.sh("rmmod faulty_ulp")

    return plant


def hung_clients(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    rig.add_link()
    with crowd(rig):
        rig.load_faults(fixed=fixed)
        rig.run("block_own_remove")
        hang(rig, "rmmod faulty_ulp", "msleep", MEND, fixed=fixed)
        rig.load_faults(fixed=fixed)
        client = rig.start(rig.scenario("hang_client"))
        rig.guest.wait_until(f"dmesg | grep 'waiting for {rig.dev} to go'")
        if fixed:
            rig.remove_device()
        else:
            with rig.hanging(rig.removal, "slow_remove|remove_client_context"):
                rig.guest.wait_for(lambda: len(select(rig.findings(), state="waiting")) == 2)
        rig.join(client)
    rig.sh("rmmod faulty_ulp")


def hung_destroys(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    rig.add_link()
    with crowd(rig):
        for scenario, sleeps_in in HANGS.items():
            if scenario != "hang_rxe" or (rig.guest.has(RXE_POOLS) and not rig.is_portable):
                rig.load_faults(fixed=fixed)
                hang(rig, rig.scenario(scenario), sleeps_in, fixed=fixed)
                rig.sh("rmmod faulty_ulp")
        hang(rig, f"slow_query {'--fixed' * fixed}", "ucma_", "kill -9 $PID", fixed=fixed)


def on_adapter(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    """The twin of an awkward provider is one that is not."""

    def make(option: str, value: object) -> None:
        if not fixed:
            rig.set_option("fake_hca", option, value)

    rig.add_fake("link=infiniband")
    with crowd(rig):
        for scenario in ("hang_sa_group", "hang_sa_client"):
            rig.load_faults(fixed=fixed)
            hang(rig, rig.scenario(scenario), "_sa_", fixed=fixed)
            rig.sh("rmmod faulty_ulp")
        rig.load("ib_ipoib")
        rig.load_faults(fixed=fixed)
        rig.sh(f"{IPOIB} up")
        for verb, command in (
            ("modify_qp", f"{IPOIB} down"),
            ("destroy_qp", rig.scenario("use_qp")),
            ("dereg_mr", rig.scenario("use_mr")),
            ("create_qp", rig.scenario("use_qp")),
        ):
            make("blocks", verb)
            hang(rig, command, "msleep", UNBLOCK, fixed=fixed)
        make("one_qp_number", 1)
        rig.run("keep_qps", "leak_qp")
        pid = rig.hold("fake_user $(uverbs_node) mr 0")
        if fixed:
            rig.kill(pid)
        hang(rig, UNPLUG, "ib_uverbs_remove_one", f"kill {pid}", fixed=fixed)
    rig.sh("rmmod faulty_ulp ib_ipoib")


# Each with how many different verdicts it gives at least.
SETS: dict[str, tuple[Callable[..., None], int]] = {
    "unload": (at_unload, 17),
    "destroy": (at_destroy, 12),
    "removal": (at_removal, 1),
    "helpers": (behind_helpers, 4),
    "growth": (growing, 1),
    "drivers": (in_drivers, 6),
    "cm-id": (hung_removal("keep_bound_cm_id", "cma_remove_one|cma_process_remove"), 1),
    "device": (hung_removal("configure_badly", "disable_device"), 1),
    "queue": (hung_removal("block_core_queue", "flush_workqueue"), 1),
    "netdev": (hung_netdev("read_port_mtu"), 1),
    "pinned": (hung_netdev("pin_netdev"), 1),
    "clients": (hung_clients, 3),
    "hangs": (hung_destroys, 5),
    "adapter": (on_adapter, 10),
}
