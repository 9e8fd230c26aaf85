# SPDX-License-Identifier: GPL-2.0
"""One run of a command in a guest: its streams, its status, and the kernel's verdict."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from . import host, qemu
from .cache import CACHE, PROJECT
from .kernels import Kernel
from .products import staged
from .root import INNER_CACHE, inner, sandboxed
from .step import VmError, say

TIMED_OUT = 124

# The guest's memory that is set aside to be the model adapters' registers. connectx/bus.c has
# the same address.
ADAPTER_MEMORY_MIB = range(1024, 1056)

# An ordinary WARNING is not here, nor an older restrack's BUG: they are how the kernel reacts to
# the leaks that we look for.
KERNEL_FAULT = re.compile(
    r"BUG: (?!RESTRACK)|kernel BUG|Oops|Kernel panic|UBSAN:|kmemleak: \d+ new suspected"
    r"|WARNING: (possible |inconsistent lock|suspicious RCU|bad unlock|held lock|lock held)"
    r"|WARNING: \w+-safe"
    r"|WARNING: .*(kernel/locking/|\[rdma_reftrace\])|INFO: trying to register non-static key"
)


@dataclass(frozen=True)
class Run:
    kernel: Kernel
    command: Sequence[str]
    directory: Path
    icount: bool
    parallel: bool
    timeout: float | None
    memory_mib: int
    append: str
    """More words for the kernel's command line."""
    vmcore: Path | None = None
    """Where to dump the guest's memory if its kernel crashes."""
    plugin: str | None = None
    adapter: str | None = None


def feed_stdin(port: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, 65536):
            port.sendall(data)
    with suppress(OSError):
        port.shutdown(socket.SHUT_WR)


def drain(port: socket.socket, descriptor: int) -> None:
    with port, suppress(OSError), open(descriptor, "wb", closefd=False) as stream:
        while data := port.recv(65536):
            stream.write(data)
            stream.flush()


def dump_if_crashed(monitor: socket.socket, control: Path) -> None:
    """Talks QMP to a QEMU that pauses where it would have exited, and then ends it."""
    with monitor, suppress(OSError), monitor.makefile("rw") as stream:

        def call(command: str, **arguments: object) -> None:
            print(json.dumps({"execute": command, "arguments": arguments}), file=stream, flush=True)
            for reply in map(json.loads, stream):
                if "error" in reply:
                    say(f"{command}: {reply['error']['desc']}")
                if "error" in reply or "return" in reply:
                    break

        call("qmp_capabilities")
        any(json.loads(line).get("event") == "SHUTDOWN" for line in stream)
        if not (control / "status").exists():
            call("dump-guest-memory", paging=False, protocol=f"file:{inner(control)}/vmcore")
        call("quit")


def kernel_command_line(run: Run) -> str:
    words = "console=ttyAMA0" if run.kernel.is_arm64 else "console=ttyS0"
    words += " loglevel=5 panic=-1 oops=panic mitigations=off no_timer_check"
    words += " log_buf_len=4M clocksource=tsc tsc=reliable cryptomgr.notests"
    if not run.icount:
        # An emulated PIT is too uneven to calibrate against, and without ACPI there is no HPET.
        words += f" tsc_early_khz={host.tsc_khz()}"
        # guest/early-init starts the other.
        words += f" {qemu.BOOT_ON_ONE_CPU}"
        # Shorter grace periods save time, and show a use after free sooner.
        words += " rcupdate.rcu_expedited=1"
    # The recorder's own suites take seconds, and would run at each load.
    words += " kunit.filter_glob=reftrace_*"
    if run.adapter:
        words += f" memmap={len(ADAPTER_MEMORY_MIB)}M${ADAPTER_MEMORY_MIB.start}M"
    return f"{words} {run.append}"


def qemu_command(run: Run, control: Path) -> list[str]:
    return qemu.machine(
        run.kernel,
        *qemu.processors(run.kernel, icount=run.icount, parallel=run.parallel),
        *("-m", str(run.memory_mib), "-append", kernel_command_line(run)),
        *(("-plugin", run.plugin) if run.plugin else ()),
        *("-initrd", str(inner(qemu.initramfs(run.kernel)))),
        *("-serial", f"file:{inner(control)}/console.log", "-device", "virtio-serial-pci"),
        *qemu.share("root", inner(run.kernel.guest_root)),
        *qemu.share("cache", INNER_CACHE),
        *qemu.share("project", PROJECT),
        *qemu.share("dir", run.directory, writable=True),
        *qemu.share("control", inner(control), writable=True),
    )


def write_job(run: Run, control: Path) -> None:
    """Tells guest/init what to do."""
    stage = staged(run.kernel)
    if run.adapter and not (stage / "modules/fake_connectx.ko").exists():
        raise VmError(f"the model adapter does not run on the {run.kernel.name} kernel")
    variables = {
        "adapter": run.adapter or "",
        "project": PROJECT,
        "dir": run.directory,
        "stage": inner(stage),
        "term": os.environ.get("TERM", "dumb"),
    }
    lines = [f"{name}={shlex.quote(str(value))}" for name, value in variables.items()]
    command = run.command
    if run.vmcore:
        # This driver hands the kernel's VMCOREINFO note to QEMU.
        command = ["sh", "-c", 'modprobe qemu_fw_cfg; exec "$@"', "sh", *command]
    (control / "job").write_text("\n".join([*lines, f"set -- {shlex.join(command)}\n"]))
    shutil.copy(PROJECT / "tools/vm/guest/init", control)


def boot(run: Run, control: Path) -> bool:
    """Runs the guest to its end. Returns false if it ran out of time."""
    command = qemu_command(run, control)
    ports = [socket.socketpair() for _ in range(3)] if run.command else []
    for number, (_, theirs) in enumerate(ports):
        command += ["-chardev", f"socket,id=fd{number},fd={theirs.fileno()}"]
        command += ["-device", f"virtserialport,chardev=fd{number},nr={number + 1}"]
    if not ports:
        command += ["-chardev", "stdio,id=shell,signal=off", "-device", "virtconsole,chardev=shell"]
    monitors = [socket.socketpair()] if run.vmcore else []
    for _, theirs in monitors:
        command += ["-chardev", f"socket,id=qmp,fd={theirs.fileno()}", "-mon", "qmp,mode=control"]
        command += ["-device", "vmcoreinfo", "-no-shutdown"]

    child = subprocess.Popen(
        sandboxed(command, directory=run.directory),
        stdin=subprocess.DEVNULL if ports else None,
        pass_fds=[theirs.fileno() for _, theirs in ports + monitors],
    )
    for ours, theirs in monitors:
        theirs.close()
        threading.Thread(target=dump_if_crashed, args=(ours, control), daemon=True).start()
    drains = []
    for number, (ours, theirs) in enumerate(ports):
        theirs.close()
        if number == 0:
            threading.Thread(target=feed_stdin, args=(ours,), daemon=True).start()
        else:
            drains.append(threading.Thread(target=drain, args=(ours, number)))
            drains[-1].start()
    try:
        child.wait(run.timeout)
    except subprocess.TimeoutExpired:
        return False
    finally:
        child.kill()
        child.wait()
        for thread in drains:
            thread.join()
    return True


def execute(run: Run) -> int:
    with tempfile.TemporaryDirectory(prefix="run-", dir=CACHE) as name:
        control = Path(name)
        write_job(run, control)
        console = control / "console.log"
        console.touch()
        finished = boot(run, control)
        log = console.read_text(errors="replace")
        fault = KERNEL_FAULT.search(log)
        status = control / "status"
        if finished and not fault and status.exists():
            return int(status.read_text())

        print(log, file=sys.stderr)
        if run.vmcore and finished and (control / "vmcore").exists():
            shutil.move(control / "vmcore", run.vmcore)
            say(f"dumped the guest's memory to {run.vmcore}")
        if fault:
            raise VmError(f"the guest's kernel reported a fault: {fault[0]}")
        if finished:
            raise VmError("the guest stopped before the command ended")
        say(f"timed out after {run.timeout:g} s")
        return TIMED_OUT
