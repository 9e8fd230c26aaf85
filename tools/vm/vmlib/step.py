# SPDX-License-Identifier: GPL-2.0
"""Set-up steps: progress on stderr, output in a log that is shown on failure."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

PROGRESS_SECS = 15
LOG_TAIL_LINES = 150


class VmError(Exception):
    """A failure that is reported as a message, without a traceback."""


def say(message: str) -> None:
    print(f"vm: {message}", file=sys.stderr, flush=True)


def run_step(title: str, command: Sequence[str | Path], *, quiet: bool = False) -> None:
    """Runs a command. A quiet step is announced only if it turns out to be long."""
    if not quiet:
        say(title)
    started = time.monotonic()
    with tempfile.NamedTemporaryFile(prefix="reftrace-step-") as log:

        def tail() -> list[str]:
            return Path(log.name).read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]

        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as child:
            while child.returncode is None:
                try:
                    child.wait(PROGRESS_SECS)
                except subprocess.TimeoutExpired:
                    latest = "".join(tail()[-1:]).strip()[:60]
                    say(f"{title} [{time.monotonic() - started:.0f} s] {latest}")
        if child.returncode:
            raise VmError("\n".join([f"{title} failed:", *tail()]))
