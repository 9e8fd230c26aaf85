# SPDX-License-Identifier: GPL-2.0
"""Sets of planted faults, and their verdicts in a form that can be compared between runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from driver_faults import run
from harness.features import REMOVAL_WITH_LEAKS, RXE_REREG, RXE_WINDOWS
from harness.lines import Line, select
from harness.rig import PATIENT_SECS, Rig

Verdict = tuple[object, ...]

# It is entered once the faults are planted, and left when the device has to go.
Crowd = Callable[[Rig], AbstractContextManager[object]]

LEAKS = ("leak_pd", "leak_cq", "leak_qp", "leak_srq", "leak_mr", "leak_ah")
REFERENCES = ("cancel_request", "copy_route")
ON_FAKE = ("busy_cq", "busy_cq_by_wq", "busy_srq", "busy_xrcd", "free_pd_in_use")


def nobody(_: Rig) -> AbstractContextManager[None]:
    return nullcontext()


def verdict(finding: Line) -> Verdict:
    first = finding.children[0]
    holder = (*first.words, first.fields.get("owner"), first.function)
    return (*finding.words[2:], finding.fields.get("when"), finding["blame"], *holder)


def verdicts(rig: Rig) -> set[Verdict]:
    """Leaves out those of the noisy tenant."""
    return {verdict(it) for it in rig.findings() if it["blame"] != "tenants"}


def at_unload(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    """Refusals, faults in a driver, and all that a module can leave behind on Soft-RoCE."""
    rig.add_link()
    rig.load_faults(fixed=fixed)
    rig.removable = fixed
    rig.load("driver_faults", f"fixed={fixed:d}")
    rig.run(*LEAKS, *REFERENCES, "configure_badly", "leak_cm")
    faults = ["mr", "ah", "srq", "qp", "srq-qp"]
    faults += ["mw"] * rig.guest.has(RXE_WINDOWS) + ["moved-mr"] * rig.guest.has(RXE_REREG)
    with crowd(rig):
        rig.sh("\n".join(f"leaky {it} --fixed" if fixed else f"! leaky {it}" for it in faults))
        run(rig.guest, create_qp=0, late_receive=1, conn_open=1, conn_leak=1, conn_close=1)
        rig.sh("rmmod faulty_ulp; rmmod driver_faults")


def at_destroy(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    """A kernel client's wrong destroys, and its leaks of the kinds that only fake_hca has."""
    rig.add_fake()
    rig.load_faults(fixed=fixed)
    rig.run("leak_xrcd", "leak_wq")
    with crowd(rig):
        rig.run(*ON_FAKE, "miscount_pd", "miscount_cq")
    rig.remove_device()
    rig.sh("rmmod faulty_ulp")


def at_removal(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    rig.add_link()
    rig.load_faults(fixed=fixed)
    rig.run(*REFERENCES, *LEAKS * rig.guest.has(REMOVAL_WITH_LEAKS))
    with crowd(rig):
        rig.run("complete_request", times=20)
    rig.remove_device()
    if not fixed:
        rig.await_findings("leak", "gid", dev=rig.dev)
    rig.sh("rmmod faulty_ulp")


def hang(rig: Rig, command: str, sleeps_in: str, *, fixed: bool) -> int:
    """Starts a command, and rescues it once it has been found stuck. Returns its process id."""
    known, pid = len(select(rig.findings(), "stuck")), rig.start(command)
    if not fixed:
        try:
            rig.await_sleep(pid, sleeps_in)
            rig.guest.set_parameter("stuck_secs", 1)
            rig.guest.wait_for(lambda: len(select(rig.findings(), "stuck")) > known)
        finally:
            rig.guest.set_parameter("stuck_secs", PATIENT_SECS)
            rig.run("rescue")
    return pid


def hung_removal(fault: str, sleeps_in: str) -> Callable[..., None]:
    def plant(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
        rig.add_link()
        rig.load_faults(fixed=fixed)
        rig.run(fault)
        with crowd(rig):
            hang(rig, f"rdma link del {rig.dev}", sleeps_in, fixed=fixed)
        rig.guest.wait_until(f"! grep -q 'device dev={rig.dev} ' {OBJECTS}")
        rig.sh("rmmod faulty_ulp")

    return plant


def hung_destroys(rig: Rig, crowd: Crowd, *, fixed: bool) -> None:
    rig.add_link()
    hangs = {
        "hang_restrack": "ib_dealloc_pd_user|restrack",
        "hang_mad_agent": "unregister_mad_agent",
        "hang_rdma_cm_id": " _destroy_id",
        "hang_ib_cm_id": "cm_destroy_id",
    }
    with crowd(rig):
        for scenario, sleeps_in in hangs.items():
            rig.load_faults(fixed=fixed)
            pid = hang(rig, rig.scenario(scenario), sleeps_in, fixed=fixed)
            rig.join(pid)
            rig.sh("rmmod faulty_ulp")


OBJECTS = "/sys/kernel/debug/rdma_reftrace/objects"

# Each with how many different verdicts it gives at least.
SETS: dict[str, tuple[Callable[..., None], int]] = {
    "unload": (at_unload, 15),
    "destroy": (at_destroy, 9),
    "removal": (at_removal, 1),
    "cm-id": (hung_removal("keep_bound_cm_id", "cma_remove_one|cma_process_remove"), 1),
    "device": (hung_removal("configure_badly", "disable_device"), 1),
    "hangs": (hung_destroys, 4),
}
