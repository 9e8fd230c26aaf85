# SPDX-License-Identifier: GPL-2.0
"""In the guest: memory, and what a million objects do to the cost of an event."""

import re
import time
from pathlib import Path
from statistics import median

from . import Figures, Invalid, expect, profile
from .kernel import (
    BATCHES,
    BENCH,
    batch,
    module,
    number,
    recorder,
    recording,
    settings,
    status,
    write,
)

FEW = 1_000
MANY = 1_000_000
SWEEP = 1_000
MIB = 1 << 20


def kernel_bytes() -> int:
    """What the kernel has allocated and cannot reclaim, once its workers have caught up."""
    time.sleep(2)
    fields = dict(re.findall(r"(\w+): +(\d+) kB", Path("/proc/meminfo").read_text()))
    return 1024 * sum(int(fields[name]) for name in ("SUnreclaim", "VmallocUsed", "Percpu"))


def used() -> tuple[int, int]:
    """By the kernel's account, and by the recorder's."""
    return kernel_bytes(), status("memory", "bytes")


def grow_crowd(size: int) -> None:
    write(BENCH / "crowd/size", size)
    if status("memory", "objects") < size:
        raise Invalid(f"fewer than {size} objects are live")


def sweep() -> float:
    with recording("driver", BATCHES * SWEEP * 2):
        return median(number(BENCH / "crowd/sweep") for _ in range(BATCHES)) / SWEEP


def crowd() -> Figures:
    with recorder(f"max_objects={2 * MANY}"), module("bench_c", f"capacity={MANY}"):
        grow_crowd(FEW)
        yield "pair_1k_objects", sweep()
        before = used()
        grow_crowd(MANY)
        yield "pair_1m_objects", sweep()
        after = used()
    yield "bytes_per_object", (after[0] - before[0]) / (MANY - FEW)
    yield "bytes_per_object_status", (after[1] - before[1]) / (MANY - FEW)


def scatter() -> Figures:
    """The mean includes the first sweeps, in which an object meets each path for the first time."""
    sweeps = 100
    with recorder(), module("bench_c", f"capacity={FEW}"):
        grow_crowd(FEW)
        with recording("driver", sweeps * SWEEP * 2):
            total = sum(number(BENCH / "crowd/scatter") for _ in range(sweeps))
        profile.keep("scattered pairs", settings(), SWEEP)
    yield "pair_scattered", round(total / sweeps / SWEEP)


def default_memory() -> Figures:
    possible = Path("/sys/devices/system/cpu/possible").read_text()
    expect("possible CPUs", possible, "0-1\n")
    # A first load brings in the modules that it depends on.
    with recorder():
        pass
    before = kernel_bytes()
    with recorder():
        after = used()
    yield "mib_2_cpus", (after[0] - before) / MIB
    yield "mib_2_cpus_status", after[1] / MIB


def memory() -> Figures:
    yield from default_memory()
    pairs = 250_000
    with recorder(), module("bench_c"):
        batch("c_tagged", "both", 2)
        before = used()
        with recording("driver", 2 * pairs):
            batch("c_tagged", "both", pairs)
        after = used()
    yield "bytes_per_event", max(after[0] - before[0], 0) / (2 * pairs)
    yield "bytes_per_event_status", (after[1] - before[1]) / (2 * pairs)
