# SPDX-License-Identifier: GPL-2.0
"""In the guest: the modules, and their files."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from . import expect, profile

BUILT = Path(os.environ["BENCH_BUILT"])
RECORDER = BUILT.parents[1] / "rdma_reftrace.ko"
BENCH = Path("/sys/kernel/debug/bench")
FILES = Path("/sys/kernel/debug/rdma_reftrace")
PARAMETERS = Path("/sys/module/rdma_reftrace/parameters")
WORKLOADS = Path(__file__).parents[2] / "testing/harness/workloads.bash"

BATCHES = 7
PAIRS = 200
# With the batch that warms up.
EVENTS = (BATCHES + 1) * PAIRS * 2


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def shell(script: str) -> str:
    """Runs a script that can use the tests' workloads, on $RDMA_DEV or else on rxe0."""
    rig = ": ${RDMA_DEV:=rxe0} ${PEER_DEV:=$RDMA_DEV} ${NETDEV:=d0} ${ADDRESS:=192.0.2.1}"
    return run("bash", "-ec", f"{rig}; . {WORKLOADS}; {script}")


def write(path: Path, value: object) -> None:
    path.write_text(f"{value}\n")


def number(path: Path) -> int:
    return int(path.read_text())


@contextmanager
def module(name: str, *parameters: str) -> Iterator[None]:
    run("insmod", BUILT / f"modules/{name}.ko", *parameters)
    try:
        yield
    finally:
        run("rmmod", name)


def load_recorder(file: Path, *parameters: str) -> None:
    """By its file, since modprobe would load the checkout's module when another is measured."""
    if needed := run("modinfo", "--field=depends", file).replace(",", " ").split():
        run("modprobe", "--all", *needed)
    run("insmod", file, *parameters)


@contextmanager
def recorder(*parameters: str, findings: bool = False) -> Iterator[None]:
    """Loads rdma_reftrace. Work that it dropped, or took for a fault, is no measure of it."""
    load_recorder(RECORDER, *parameters)
    try:
        yield
        text = (FILES / "status").read_text()
        expect("drops", re.findall(r"drop reason=(\w+) count=[1-9]", text), [])
        expect("missed hooks", re.findall(r"hook name=(\w+) .* missed=[1-9]", text), [])
        expect("any findings", status("findings", "total") > 0, findings)
    finally:
        run("rmmod", "rdma_reftrace")


@contextmanager
def parameter(name: str, value: str) -> Iterator[None]:
    before = (PARAMETERS / name).read_text().strip()
    write(PARAMETERS / name, value)
    yield
    write(PARAMETERS / name, before)


def status(line: str, key: str) -> int:
    """The sum of a field over the lines of `status` that start with `line`."""
    values = re.findall(rf"^{line}.* {key}=(\d+)", (FILES / "status").read_text(), re.MULTILINE)
    expect(f"{key} in status", bool(values), True)
    return sum(map(int, values))


def events(category: str) -> int:
    return status(f"category name={category}(?= )", "events")


@contextmanager
def recording(category: str, count: int) -> Iterator[None]:
    before = events(category)
    yield
    expect(f"{category} events", events(category) - before, count)


def batch(subject: str, pattern: str, pairs: int) -> int:
    write(BENCH / "pairs", pairs)
    return number(BENCH / subject / pattern)


def settings() -> str:
    """Tells one profile of a piece of work from the next."""
    if not PARAMETERS.exists():
        return "unloaded"
    callers, stacks, categories = (
        (PARAMETERS / key).read_text().strip() for key in ("callers", "stack_mask", "debug_mask")
    )
    count = 0 if categories == "none" else len(categories.split(","))
    return f"callers={callers} stack_mask={stacks}, {count} categories on"


def pair(subject: str, pattern: str = "both") -> float:
    """Instructions for a get and a put. The median leaves out timer ticks."""
    batches = [batch(subject, pattern, PAIRS) for _ in range(BATCHES + 1)]
    profile.keep(f"{subject} {pattern}", settings(), PAIRS)
    return round(median(batches[1:]) / PAIRS, 1)
