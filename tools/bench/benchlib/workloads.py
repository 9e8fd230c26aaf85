# SPDX-License-Identifier: GPL-2.0
"""In the guest: real work on Soft-RoCE and on mlx5, with and without the recorder."""

import os
from collections.abc import Callable

from . import Figures, expect, profile
from .kernel import events, recorder, shell, status
from .timing import timed, warm_up


def compare(name: str, work: tuple[str, ...], category: str, made: Callable[[int], int]) -> Figures:
    """`made` gives the events of `category` that so many operations must make."""
    warm_up(*work)
    yield f"{name}_unloaded", timed(*work).cost
    with recorder():
        warm_up(*work)
        before = events(category)
        timing = timed(*work)
        expect(f"{category} events", events(category) - before, made(timing.operations))
        yield f"{name}_default", timing.cost
    if not profile.IS_ON:
        with recorder("debug_mask=none"):
            warm_up(*work)
            yield f"{name}_none", timed(*work).cost
            expect("events", status("category", "events"), 0)


def qp_churn() -> Figures:
    return compare("qp_churn", ("qp_churn",), "qp", lambda lives: 2 * lives)


def mr_churn() -> Figures:
    return compare("mr_churn", ("mr_churn",), "mr", lambda lives: 2 * lives)


def pingpong() -> Figures:
    """Each of two QPs is born, passes through three states, and dies."""
    return compare("pingpong", ("pingpong",), "qp", lambda _: 10)


def cm_connect() -> Figures:
    """Each of two QPs is born, passes through four states, and dies."""
    return compare("cm_connect", ("cm_connect",), "qp", lambda connects: 12 * connects)


def nvme_read() -> Figures:
    """The host and the target are both in the guest, so both are counted."""
    shell("nvme_serve; nvme_connect; nvme_io")
    disk = shell("nvme_disk").strip()
    try:
        yield from compare("nvme_read", ("disk_read", disk), "qp", lambda _: 0)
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
