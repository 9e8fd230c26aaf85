# SPDX-License-Identifier: GPL-2.0
"""Drives counting_ulp, the client whose faults are in counts of its own."""

import pytest

from harness.lines import Line, select
from harness.rig import Rig

MODULE = "counting_ulp"

ON_BOTH = pytest.mark.parametrize(
    "guest", ["stock", pytest.param("6.12", marks=pytest.mark.soak)], indirect=True
)


def load(rig: Rig, parameters: str = "", *, fixed: bool = False) -> None:
    rig.load(MODULE, f"dev={rig.dev} fixed={fixed:d} {parameters}")


def step(name: str, times: int = 1) -> str:
    return f"echo {times} >/sys/kernel/debug/{MODULE}/{name}"


def run(rig: Rig, **steps: int) -> None:
    rig.sh("\n".join(step(name, times) for name, times in steps.items()))


def families(rig: Rig, module: str = MODULE) -> list[Line]:
    return select(rig.guest.read("status"), "family", module=module)


def blamed(finding: Line) -> tuple[str, str | None]:
    return finding["blame"], finding.fields.get("blame_function")
