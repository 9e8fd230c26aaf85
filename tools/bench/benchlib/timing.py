# SPDX-License-Identifier: GPL-2.0
"""In the guest: times a workload with the scheduler's noise left out, and deferred work left in."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import profile
from .kernel import BUILT, run, settings, write

# One period of the module's watchdog, so that each figure includes a tick.
WINDOW_MS = 500
# Long enough for an earlier run's delayed work to end, such as a connection's time-wait.
SETTLE_SECS = 10
SHALLOW_IDS = 4096

THROTTLE = Path("/proc/sys/kernel/sched_rt_runtime_us")
RANDOM_LAYOUT = Path("/proc/sys/kernel/randomize_va_space")
KTHREADD = 2


@dataclass(frozen=True)
class Timing:
    operations: int
    """All that the program did, its warm-up included."""
    cost: int
    """The instructions for one."""


def kernel_threads() -> Iterator[int]:
    """All but the model adapter's, which must run only when nothing else can."""
    for pid in Path(f"/proc/{KTHREADD}/task/{KTHREADD}/children").read_text().split():
        with suppress(FileNotFoundError, ProcessLookupError):
            if not Path(f"/proc/{pid}/comm").read_text().startswith("connectx"):
                yield int(pid)


@contextmanager
def real_time(*others: int) -> Iterator[None]:
    """Gives one real-time priority to the kernel's threads, to `others`, and to our new children.

    None then preempts another, and they run in the order in which they were woken. Under the fair
    scheduler, a few more instructions in one task change how often every task is switched.
    """
    write(THROTTLE, -1)
    raised = []
    for pid in (os.getpid(), *others, *kernel_threads()):
        with suppress(ProcessLookupError):
            if os.sched_getscheduler(pid) == os.SCHED_OTHER:
                os.sched_setscheduler(pid, os.SCHED_FIFO, os.sched_param(1))
                raised.append(pid)
    try:
        yield
    finally:
        for pid in raised:
            with suppress(ProcessLookupError):
                os.sched_setscheduler(pid, os.SCHED_OTHER, os.sched_param(0))


@cache
def age(work: str) -> None:
    """Uses up the device's first ids for the objects that `work` makes.

    Ids are given out in turn, and an xarray is a level deeper from 4,096 on. So a new device is
    faster by several percent, which would count against whatever is measured second.
    """
    done = 0
    with real_time():
        while done < SHALLOW_IDS:
            done += int(run(BUILT / "workload", work, "100").split()[0])


def warm_up(work: str, *arguments: str) -> None:
    """Has the kernel start the workers that `work` needs, since a new one is not real-time."""
    with real_time():
        run(BUILT / "workload", work, "0", *arguments)
    time.sleep(SETTLE_SECS)


def timed(
    work: str, *arguments: str, prefix: tuple[str, ...] = (), beside: tuple[int, ...] = ()
) -> Timing:
    """The mean over the whole window: a median of batches would hide what a worker does later.

    `prefix` is a command that runs the workload, and `beside` has processes that work for it.
    """
    # The layout decides how many page tables a fork copies.
    write(RANDOM_LAYOUT, 0)
    with real_time(*beside):
        output = run(*prefix, BUILT / "workload", work, str(WINDOW_MS), *arguments)
    operations, counted, busy = map(int, output.split())
    profile.keep(f"{work} on {os.environ.get('RDMA_DEV', 'rxe0')}", settings(), counted)
    return Timing(operations, round(busy / counted))
