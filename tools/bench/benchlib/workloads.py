# SPDX-License-Identifier: GPL-2.0
"""In the guest: real work on Soft-RoCE and on mlx5, with and without the recorder."""

import os
import re
from collections.abc import Callable

from . import Figures, expect, profile
from .kernel import BUILT, FILES, events, recorder, run, shell, status
from .timing import WINDOW_MS, age, timed, warm_up

# Work that the module was not tuned to: the category to check, and its events for one operation.
UNTUNED = {
    "pd_life": ("pd", 2),
    "cq_life": ("cq", 2),
    "srq_life": ("srq", 2),
    "ah_life": ("ah", 2),
    "mw_life": ("mw", 2),
    "cm_id_life": ("cm", 2),
    "context_life": ("context", 2),
    "ready_qp_life": ("qp", 5),
    "process_life": ("qp", 2),
    "two_tenants": ("mr", 4),
    "kernel_client": ("qp", 2),
}
KEPT = {"kept_mr": ("mr", 2), "kept_qp": ("qp", 2)}
# The events of those categories that a workload makes once, to set itself up.
SET_UP_EVENTS = {"pd_life": 2, "cq_life": 2, "context_life": 2, "cm_id_life": 4}
# A workload ages the device by itself (see `age`), unless that would take long or do nothing.
AGED_BY = {
    "cm_connect": ["qp_churn", "cm_id_life"],
    "ready_qp_life": ["qp_churn"],
    "kept_qp": ["qp_churn"],
    "kept_mr": ["mr_churn"],
    "process_life": ["mr_churn", "qp_churn", "pd_life", "cq_life"],
    "context_life": [],
    "pingpong": [],
    "nvme_read": [],
}


def budgeted_events() -> int:
    """The events of the families of counts that are followed, and that can still be dropped."""
    pattern = r"^family module=(?!rdma_cm ).* state=followed events=(\d+)"
    return sum(map(int, re.findall(pattern, (FILES / "status").read_text(), re.MULTILINE)))


def spend_budgets(work: tuple[str, ...]) -> None:
    """Works until the families that fire too often have been dropped, as on a busy host."""
    for _ in range(20):
        before = budgeted_events()
        run(BUILT / "workload", work[0], str(WINDOW_MS), *work[1:])
        if 0 <= budgeted_events() - before < WINDOW_MS:
            break
    # A device's puts look for the gets of a dropped family until most of them have found none.
    if "state=hot" in (FILES / "status").read_text():
        run(BUILT / "workload", work[0], str(2 * WINDOW_MS), *work[1:])


def recorded(
    work: tuple[str, ...], category: str, each: int, besides: int = 0, settings: str = "track=auto"
) -> int:
    """The cost with the module. An operation must make `each` events, and set-up `besides`."""
    with recorder(settings):
        spend_budgets(work)
        warm_up(*work)
        before = events(category)
        timing = timed(*work)
        wanted = each * timing.operations + besides
        expect(f"{work[0]}'s {category} events", events(category) - before, wanted)
    return timing.cost


def compare(
    name: str, category: str, each: int, besides: int = 0, work: tuple[str, ...] = ()
) -> Figures:
    """Times `work`, or else the work called `name`, without the module and with it."""
    work = work or (name,)
    for cheap in AGED_BY.get(name, [name]):
        age(cheap)
    warm_up(*work)
    yield f"{name}_unloaded", timed(*work).cost
    yield f"{name}_default", recorded(work, category, each, besides)
    if name not in UNTUNED | KEPT and not profile.IS_ON:
        with recorder("debug_mask=none"):
            warm_up(*work)
            yield f"{name}_none", timed(*work).cost
            expect("events", status("category", "events"), 0)


def qp_churn() -> Figures:
    return compare("qp_churn", "qp", 2)


def mr_churn() -> Figures:
    return compare("mr_churn", "mr", 2)


def other(name: str) -> Figures:
    """One of UNTUNED or KEPT."""
    category, each = (UNTUNED | KEPT)[name]
    return compare(name, category, each, SET_UP_EVENTS.get(name, 0))


def pingpong() -> Figures:
    """Each of two QPs is born, passes through three states, and dies."""
    return compare("pingpong", "qp", 0, besides=10)


def cm_connect() -> Figures:
    """Each of two QPs is born, passes through four states, and dies."""
    yield from compare("cm_connect", "qp", 12)
    yield "cm_connect_untracked", recorded(("cm_connect",), "qp", 12, settings="track=none")


def nvme_read() -> Figures:
    """The host and the target are both in the guest, so both are counted."""
    shell("nvme_serve; nvme_connect; nvme_io")
    disk = shell("nvme_disk").strip()
    try:
        yield from compare("nvme_read", "qp", 0, work=("disk_read", disk))
    finally:
        shell("nvme_disconnect; nvme_unserve")


def on_mlx5(group: Callable[[], Figures]) -> Figures:
    """The same work on mlx5_1. It needs a guest of its own, since it changes the environment."""
    os.environ.update(RDMA_DEV="mlx5_1", NETDEV="eth0", ADDRESS="198.51.100.1")
    # The first MR makes a QP in the driver.
    warm_up("mr_churn")
    for key, value in group():
        work, _, setting = key.rpartition("_")
        yield f"{work}_mlx5_{setting}", value
