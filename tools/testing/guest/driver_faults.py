# SPDX-License-Identifier: GPL-2.0
"""Drives the modules of tools/testing/driver-modules, and finds the lines that they mark."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from harness import PROJECT
from harness.guest import Guest
from harness.lines import Line

CONTROLS = "/sys/kernel/debug/driver_faults"
SOURCES = PROJECT / "tools/testing/driver-modules/faults"


def place(path: str, text: str) -> str:
    """`file:line` of the one line that holds `text`, in a file named from the project's top."""
    source = PROJECT / path
    (number,) = (n for n, line in enumerate(source.read_text().splitlines(), 1) if text in line)
    return f"{source.name}:{number}"


def mark(name: str, label: str) -> str:
    """`file:line` of a `mark:` comment in one of the fault modules' files."""
    return place(str(SOURCES / name), f"mark: {label}")


def where(line: Line) -> str:
    """`file:line` of a wrapper's site, without the file's folder."""
    return (line.site or "").split(" ")[0].rpartition("/")[2]


def run(guest: Guest, **scenarios: int) -> None:
    """Runs scenarios of driver_faults, in order."""
    guest.sh("\n".join(f"echo {n} >{CONTROLS}/{name}" for name, n in scenarios.items()))


@contextmanager
def module(guest: Guest, name: str, parameters: str = "") -> Iterator[None]:
    """Has a module loaded for the length of a block."""
    guest.sh(f"modprobe --first-time {name} {parameters}")
    try:
        yield
    finally:
        guest.sh(f"rmmod {name}")


def recording(guest: Guest, parameters: str = "") -> AbstractContextManager[None]:
    """Has rdma_reftrace loaded for the wrappers alone, which spares attaching probes."""
    return guest.loaded(f"debug_mask=driver track=none {parameters}")
