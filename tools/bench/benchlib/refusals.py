# SPDX-License-Identifier: GPL-2.0
"""In the guest: what a finding costs when its object has very many children."""

import subprocess
from statistics import median

from . import Figures, expect
from .kernel import BATCHES, BUILT, FILES, PARAMETERS, recorder, status, write
from .readers import lateness

SIZES = {"10": 10, "100k": 100_000}
REFUSALS = 200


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
            return refuse(index, 1)

        assert child.stdout
        expect("the program's first line", child.stdout.readline(), b"ready\n")
        for index, (label, size) in enumerate(SIZES.items()):
            yield f"first_refusal_{label}", min(make_finding(index) for _ in range(3))
            findings = (FILES / "findings").read_text()
            expect("whether every child is counted", f" count={size} " in findings, True)
            before = status("findings", "refusals")
            repeats = [refuse(index, REFUSALS) for _ in range(BATCHES)]
            expect("refusals", status("findings", "refusals") - before, BATCHES * REFUSALS)
            yield f"repeated_refusal_{label}", round(median(repeats))
        yield "irqs_off_finding_100k", lateness(lambda: make_finding(1))
