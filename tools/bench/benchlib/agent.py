# SPDX-License-Identifier: GPL-2.0
"""In the guest: what programs' stacks cost, and the agent's memory."""

import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import Figures, expect
from .kernel import FILES, RECORDER, load_recorder, recorder, run, status
from .timing import timed, warm_up

# The hooks that learn an MR's size, and those that see a registration fail.
SIZE_HOOKS = ("ib_umem_get",)
FAILURE_HOOKS = ("ib_uverbs_reg_mr", "_METHOD_REG_MR")

PROCESSES = 100


@contextmanager
def agent() -> Iterator[int]:
    """Stacks that it lost would make it look cheap."""
    with subprocess.Popen(["rdma-reftrace", "agent"], stderr=subprocess.PIPE, text=True) as child:
        try:
            first = child.stderr.readline() if child.stderr else ""
            expect("the agent is ready", "ready" in first, True)
            # The first births of a program wait until its files have been read.
            warm_up("mr_churn")
            yield child.pid
        finally:
            child.send_signal(signal.SIGTERM)
    expect("missed stacks", status("agent", "lost") + status("agent", "unreadable"), 0)


@contextmanager
def recorder_without(*hooks: str) -> Iterator[None]:
    """A copy of the module that looks for those functions under names which no kernel has."""
    code = RECORDER.read_bytes()
    for name in map(str.encode, hooks):
        code = code.replace(name, name[:-1] + b"Q")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "rdma_reftrace.ko"
        copy.write_bytes(code)
        load_recorder(copy)
    try:
        missing = re.findall(r"name=(\w+) .* state=missing", (FILES / "status").read_text())
        expect("a hook is missing", any(hooks[0][:-1] + "Q" in name for name in missing), True)
        yield
    finally:
        run("rmmod", "rdma_reftrace")


def mr_hooks() -> Figures:
    with recorder_without(*FAILURE_HOOKS, *SIZE_HOOKS):
        warm_up("mr_churn")
        yield "mr_churn_without_failures", timed("mr_churn").cost
    with recorder_without(*SIZE_HOOKS):
        warm_up("mr_churn")
        yield "mr_churn_without_sizes", timed("mr_churn").cost


def mr_agent() -> Figures:
    with recorder():
        with agent() as pid:
            threads = tuple(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())
            yield "mr_churn_agent", timed("mr_churn", beside=threads).cost
        with tempfile.NamedTemporaryFile() as data:
            if not Path("/sys/kernel/tracing/events").exists():
                run("mount", "-t", "tracefs", "none", "/sys/kernel/tracing")
            record = ["perf", "record", "--quiet", "--all-cpus", "--mmap-pages=4M"]
            record += ["--call-graph=dwarf", "--event=rdma_reftrace:reftrace_birth"]
            timing = timed("mr_churn", prefix=(*record, f"--output={data.name}", "--"))
            yield "mr_churn_perf", timing.cost
            samples = run("perf", "script", f"--input={data.name}", "--fields=event", "-G")
            expect("perf kept every sample", len(samples.split()) >= timing.operations, True)


def agent_memory() -> Figures:
    """Each process runs a copy of its own, as the tenants of a host would."""
    with recorder(), agent() as pid, tempfile.TemporaryDirectory() as folder, ExitStack() as undo:
        program = Path(run("which", "hoarder").strip()).read_bytes()
        for number in range(PROCESSES):
            copy = Path(folder) / f"tenant{number}"
            copy.write_bytes(program)
            copy.chmod(0o755)
            child = undo.enter_context(
                subprocess.Popen([copy, "staging", "--fixed"], stdout=subprocess.PIPE)
            )
            undo.callback(child.kill)
            expect("a tenant", child.stdout and child.stdout.readline(), b"ready\n")
        time.sleep(5)
        objects = (FILES / "objects").read_text()
        expect("objects with stacks", objects.count(" program_stack="), PROCESSES * 42)
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        yield "mib_agent_100_processes", int(peak[0]) / 1024
