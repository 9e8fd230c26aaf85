# SPDX-License-Identifier: GPL-2.0
"""A running guest, in which a test runs shell scripts."""

import os
import re
import select
import shlex
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import PROJECT, features
from .lines import Line, parse

DEBUGFS = "/sys/kernel/debug/rdma_reftrace"
PARAMETERS = "/sys/module/rdma_reftrace/parameters"

# Deadlines only end a test that has already failed, so they allow for a slow, busy host.
WAIT_SECS = int(os.environ.get("WAIT_SECS", "120"))
SCRIPT_SECS = WAIT_SECS * 5 // 2
# The first boot may have to build the kernel.
BOOT_SECS = 3 * 3600

SHOW_STATE = "ps -N --ppid 2 -o pid,stat,wchan,args; echo w >/proc/sysrq-trigger; dmesg | tail -80"

T = TypeVar("T")


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str


class Guest:
    """One `tools/vm/run`. It works in `dir`, a scratch folder that the host sees too."""

    def __init__(self, kernel: str, directory: Path, *options: str) -> None:
        self.kernel = kernel
        self.dir = directory
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by close)
        agent = Path(__file__).with_name("agent.bash")
        run = [PROJECT / "tools/vm/run", "--kernel", kernel, "--dir", directory, *options]
        self._run = subprocess.Popen(
            [*map(str, run), "--", "bash", str(agent)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
        )
        self.sh("true", timeout=BOOT_SECS)

    def sh(self, script: str, *, check: bool = True, timeout: float = SCRIPT_SECS) -> Result:
        """Runs a script in a new bash with `set -e -o pipefail`. Its `&` jobs outlive it."""
        result = self._request(script, timeout)
        if not result:
            state = self._request(SHOW_STATE, 60)
            raise TimeoutError(f"after {timeout} s: {script}\n{state.stdout if state else ''}")
        if check and result.returncode:
            raise AssertionError(
                f"exit status {result.returncode}: {script}\n{result.stdout}{result.stderr}"
            )
        return result

    def has(self, *wanted: str) -> bool:
        return all(features.has(self.kernel, feature) for feature in wanted)

    def wait_for(self, condition: Callable[[], T], *, timeout: float = WAIT_SECS) -> T:
        """Calls `condition` until it returns something true, and returns that."""
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            if time.monotonic() > deadline:
                state = self.sh(f"dmesg | tail -n 40; cat {DEBUGFS}/findings", check=False)
                raise TimeoutError(f"still {value!r} after {timeout} s\n{state.stdout}")
            time.sleep(0.3)
        return value

    def wait_until(self, script: str, *, timeout: float = WAIT_SECS) -> None:
        """Runs a script until it succeeds."""
        self.wait_for(lambda: not self.sh(script, check=False).returncode, timeout=timeout)

    def text(self, name: str) -> str:
        """One of our debugfs files, such as `history/qp`."""
        return self.sh(f"cat {DEBUGFS}/{name}").stdout

    def read(self, name: str) -> list[Line]:
        """One of our debugfs files, parsed."""
        return parse(self.text(name))

    def parameter(self, name: str) -> str:
        return self.sh(f"cat {PARAMETERS}/{name}").stdout.removesuffix("\n")

    def set_parameter(self, name: str, value: object, *, check: bool = True) -> Result:
        return self.sh(f"echo {shlex.quote(str(value))} >{PARAMETERS}/{name}", check=check)

    @contextmanager
    def loaded(self, parameters: str = "") -> Iterator[None]:
        """Has rdma_reftrace loaded, and so with no findings, for the length of a block."""
        self.sh(f"modprobe --first-time rdma_reftrace {parameters}")
        try:
            yield
        finally:
            self.unload()

    def unload(self) -> None:
        """Unloads rdma_reftrace if it is loaded, in the way that works on a busy host."""
        self.sh(f"""
            if [ -e {PARAMETERS} ] && ! rmmod rdma_reftrace; then
                echo none >{PARAMETERS}/debug_mask
                rmmod rdma_reftrace
            fi
        """)

    def close(self) -> None:
        """Ends the run, which fails if the kernel reported a fault."""
        if self._log.closed:
            return
        try:
            self._run.communicate(timeout=SCRIPT_SECS)
        except subprocess.TimeoutExpired:
            self._run.terminate()
            self._run.wait()
        with self._log:
            self._log.seek(0)
            log = self._log.read().decode(errors="replace")
        if self._run.returncode:
            raise AssertionError(f"tools/vm/run exited with {self._run.returncode}:\n{log}")

    def _request(self, script: str, timeout: float) -> Result | None:
        if self._run.poll() is not None:
            self.close()
            raise AssertionError("the guest has stopped")
        assert self._run.stdin
        assert self._run.stdout
        token = uuid.uuid4().hex.encode()
        self._run.stdin.write(b"%s\0%s\0" % (token, os.fsencode(script)))
        deadline = time.monotonic() + timeout
        reply = bytearray()
        while not (end := re.search(token + rb"(\d+)\n$", reply[-64:])) or reply.count(token) < 3:
            if not select.select([self._run.stdout], [], [], max(deadline - time.monotonic(), 0))[
                0
            ]:
                return None
            if not (data := self._run.stdout.read(1 << 20)):
                self.close()
                raise AssertionError(f"the guest stopped during: {script}")
            reply += data
        _, stdout, stderr, _ = reply.split(token)
        return Result(int(end[1]), os.fsdecode(bytes(stdout)), os.fsdecode(bytes(stderr)))
