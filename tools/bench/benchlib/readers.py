# SPDX-License-Identifier: GPL-2.0
"""In the guest: what reading costs the reader, and what it costs everyone else."""

import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import Figures, Invalid, expect
from .kernel import BENCH, FILES, batch, module, number, recorder, write
from .scale import grow_crowd

BUFFER = bytearray(1 << 16)
STALL = 50_000
CHILDREN = 500
TRIES = 3


def drain(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        while file.readinto(BUFFER):
            pass


def line_cost(name: str, least: int) -> float:
    lines = (FILES / name).read_bytes().count(b"\n")
    if lines < least:
        raise Invalid(f"{name} has {lines} lines, where at least {least} were made")
    start = time.monotonic_ns()
    drain(FILES / name)
    return round((time.monotonic_ns() - start) / lines)


def reading() -> Figures:
    with recorder(), module("bench_c", "capacity=16000"):
        for label, size in (("small", 1_000), ("large", 16_000)):
            grow_crowd(size)
            yield f"objects_line_{label}", line_cost("objects", size)
    with recorder("ring_kb=4096"), module("bench_c"):
        batch("c_tagged", "both", 1_000)
        yield "history_line_small", line_cost("history/driver", 1_000)
        batch("c_tagged", "both", 15_000)
        yield "history_line_large", line_cost("history/driver", 16_000)


def lateness(work: Callable[[], object], meter: str = "latency") -> int:
    """The least of a few tries: a stall in `work` is in all of them, and a chance one is not."""

    def once() -> int:
        write(BENCH / meter, 1)
        work()
        return number(BENCH / meter)

    return min(once() for _ in range(TRIES))


def latency() -> Figures:
    seen = lateness(partial(write, BENCH / "interrupts_off", STALL))
    expect("whether the timer sees a planted stall", 0.9 * STALL < seen < 1.5 * STALL, True)
    yield "irqs_off_no_reader", lateness(lambda: sum(range(200_000)))

    hoard = ["healthy", "hoard", "mr", str(CHILDREN)]
    with (
        recorder(findings=True),
        module("bench_c", "capacity=2000"),
        subprocess.Popen(hoard, stdout=subprocess.PIPE, text=True) as child,
    ):
        assert child.stdout
        try:
            expect("the hoard's first line", child.stdout.readline(), "ready\n")
            for kind in ("mr", "srq-qp"):
                subprocess.run(["leaky", kind], check=False, capture_output=True)
            grow_crowd(2_000)
            worst = {}
            for name in ("objects", "holders", "findings", "history/all"):
                expect(f"whether {name} has lines", bool((FILES / name).read_bytes()), True)
                key = f"irqs_off_{name.removesuffix('/all')}"
                worst[key] = lateness(partial(drain, FILES / name))
        finally:
            child.terminate()
    yield from worst.items()
    yield "irqs_off", max(worst.values())
