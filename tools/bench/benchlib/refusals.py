# SPDX-License-Identifier: GPL-2.0
"""In the guest: what a finding costs when its object has very many children."""

import os
import re
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from . import Figures, expect
from .kernel import BATCHES, BENCH, BUILT, FILES, PARAMETERS, recorder, status, write
from .readers import STALL, lateness

SIZES = {"10": 10, "100k": 100_000}
REFUSALS = 200
PREEMPTION = Path("/sys/kernel/debug/sched/preempt")


def preemption_off(work: Callable[[], object]) -> int:
    """The longest stretch in which `work` keeps a real-time thread from running."""
    [usual] = re.findall(r"\((\w+)\)", PREEMPTION.read_text())
    write(PREEMPTION, "full")
    try:
        seen = lateness(partial(write, BENCH / "preemption_off", STALL), "wakeup_latency")
        expect("whether the thread sees a planted stall", STALL < seen < 1.5 * STALL, True)
        return lateness(work, "wakeup_latency")
    finally:
        write(PREEMPTION, usual)


def refusals() -> Figures:
    command = [str(BUILT / "refusal"), *map(str, SIZES.values())]
    with (
        recorder(findings=True),
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
    ):

        def refuse(index: int, times: int) -> float:
            assert child.stdin
            assert child.stdout
            child.stdin.write(b"%d %d\n" % (index, times))
            child.stdin.flush()
            return int(child.stdout.readline()) / times

        def make_finding(index: int) -> float:
            write(PARAMETERS / "clear_findings", "all")
            cost = refuse(index, 1)
            # This waits until the worker has been through the children.
            findings, size = (FILES / "findings").read_text(), list(SIZES.values())[index]
            expect("whether every child is counted", f" count={size} " in findings, True)
            return cost

        assert child.stdout
        expect("the program's first line", child.stdout.readline(), b"ready\n")
        # Otherwise the recorder's worker may run within the call that is being timed.
        os.sched_setscheduler(child.pid, os.SCHED_FIFO, os.sched_param(1))
        for index, label in enumerate(SIZES):
            yield f"first_refusal_{label}", min(make_finding(index) for _ in range(3))
            before = status("findings", "refusals")
            repeats = [refuse(index, REFUSALS) for _ in range(BATCHES)]
            expect("refusals", status("findings", "refusals") - before, BATCHES * REFUSALS)
            yield f"repeated_refusal_{label}", round(median(repeats))
        yield "irqs_off_finding_100k", lateness(lambda: make_finding(1))
        yield "preemption_off_finding_100k", preemption_off(lambda: make_finding(1))
