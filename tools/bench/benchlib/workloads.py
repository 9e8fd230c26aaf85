# SPDX-License-Identifier: GPL-2.0
"""In the guest: real work on Soft-RoCE, with and without the recorder."""

from statistics import median

from . import Figures, expect
from .kernel import BUILT, events, recorder, run, status

BATCHES = 5
COUNT = 200


def cost(workload: str) -> float:
    """A batch is long enough to take in its share of deferred work, and of timer ticks."""
    batches = run(BUILT / "workload", workload, str(BATCHES + 1), str(COUNT)).split()
    return round(median(map(int, batches[1:])) / COUNT)


def compare(workload: str, qps: int) -> Figures:
    yield f"{workload}_unloaded", cost(workload)
    with recorder():
        before = events("qp")
        yield f"{workload}_default", cost(workload)
        expect("a birth and a death for each QP", events("qp") - before, 2 * qps)
    with recorder("debug_mask=none"):
        yield f"{workload}_none", cost(workload)
        expect("events", status("category", "events"), 0)


def qp_churn() -> Figures:
    return compare("qp_churn", (BATCHES + 1) * COUNT)


def pingpong() -> Figures:
    return compare("pingpong", 2)
