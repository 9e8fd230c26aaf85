# SPDX-License-Identifier: GPL-2.0
"""In the guest: real work on Soft-RoCE and on mlx5, with and without the recorder."""

import os
from collections.abc import Callable
from pathlib import Path
from statistics import median

from . import Figures, expect, profile
from .kernel import BUILT, events, recorder, run, settings, shell, status, write

BATCHES = 5
COUNT = 200
CONNECTS = 40


def cost(workload: str, *arguments: str, count: int = COUNT) -> float:
    """A batch is long enough to take in its share of deferred work, and of timer ticks."""
    batches = run(BUILT / "workload", workload, str(BATCHES + 1), str(count), *arguments).split()
    profile.keep(f"{workload}, {settings()}", count)
    return round(median(map(int, batches[1:])) / count)


def compare(name: str, measure: Callable[[], float], qp_events: int) -> Figures:
    yield f"{name}_unloaded", measure()
    with recorder():
        before = events("qp")
        yield f"{name}_default", measure()
        expect("the events of QPs", events("qp") - before, qp_events)
    with recorder("debug_mask=none"):
        yield f"{name}_none", measure()
        expect("events", status("category", "events"), 0)


def qp_churn() -> Figures:
    return compare("qp_churn", lambda: cost("qp_churn"), 2 * (BATCHES + 1) * COUNT)


def pingpong() -> Figures:
    """Each of two QPs is born, passes through three states, and dies."""
    return compare("pingpong", lambda: cost("pingpong"), 10)


def cm_connect() -> Figures:
    """Each of two QPs is born, passes through four states, and dies."""
    qp_events = 12 * (BATCHES + 1) * CONNECTS
    return compare("cm_connect", lambda: cost("cm_connect", count=CONNECTS), qp_events)


def nvme_read() -> Figures:
    """The host and the target are both in the guest, so both are counted."""
    shell("nvme_serve; nvme_connect; nvme_io")
    disk = shell("nvme_disk").strip()
    try:
        yield from compare("nvme_read", lambda: cost("disk_read", disk), 0)
    finally:
        shell("nvme_disconnect; nvme_unserve")


def mlx5() -> Figures:
    """The same work on mlx5_1. It needs a guest of its own, since it changes the environment."""
    os.environ.update(RDMA_DEV="mlx5_1", NETDEV="eth0", ADDRESS="198.51.100.1")
    # Time counts instructions here, so the model must not sleep between looks at its queues.
    write(Path("/sys/module/fake_connectx/parameters/busy"), 1)
    mr_churn = compare("mr_churn", lambda: cost("mr_churn"), 0)
    # The first MR makes a QP in the driver.
    cost("mr_churn", count=1)
    for figures in (mr_churn, qp_churn(), pingpong(), cm_connect(), nvme_read()):
        for key, value in figures:
            work, _, setting = key.rpartition("_")
            yield f"{work}_mlx5_{setting}", value
