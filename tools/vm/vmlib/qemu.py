# SPDX-License-Identifier: GPL-2.0
"""The virtual machine: QEMU's options, the initramfs, and whether KVM works."""

import os
import subprocess
from pathlib import Path

from .cache import VM_DIR, cached, key
from .kernels import Kernel
from .root import inner, sandboxed
from .step import run_step, say

KVM_TRIAL_SECS = 8
# The MP table, which a kernel without ACPI goes by, lists one CPU for each socket.
TWO_CPUS = "2,sockets=2"
# For the kernel's command line. Setting up PCI changes the memory map, and QEMU can then abort
# in iotlb_to_section if another emulated CPU is running.
BOOT_ON_ONE_CPU = "maxcpus=1"


def machine(kernel: Kernel, *options: str) -> list[str]:
    """A machine with no network card, which stops where another would reboot."""
    return [
        *(
            ("qemu-system-aarch64", "-machine", "virt")
            if kernel.is_arm64
            else ["qemu-system-x86_64"]
        ),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-kernel", str(inner(kernel.image))),
        *options,
    ]


def kvm_works(kernel: Kernel) -> bool:
    """/dev/kvm can open and yet never run a guest, so try one, once for each host boot."""
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False

    def trial(target: Path) -> None:
        say("trying KVM")
        # With no root file system, a kernel that runs panics at once, which ends QEMU.
        options = ("-accel", "kvm", "-cpu", "host", "-m", "512", "-serial", "stdio")
        qemu = machine(kernel, *options, "-append", "console=ttyS0 quiet panic=-1")
        command = sandboxed(["timeout", "--signal=KILL", str(KVM_TRIAL_SECS), *qemu])
        result = subprocess.run(command, check=False, stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode == 0 and b"Unable to mount root" in result.stdout:
            (target / "works").touch()
        else:
            say("KVM does not run a guest here; using emulation")

    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return (cached(f"kvm-{key(boot)}", trial) / "works").exists()


def processors(kernel: Kernel, *, icount: bool, parallel: bool) -> list[str]:
    """QEMU discards its translation of some code just before the guest overwrites that code.

    A CPU on another thread can translate it again in between, and so keep the breakpoint with
    which the kernel patches an instruction. The guest then dies of `Oops: int3`. That is why
    emulated CPUs take turns unless asked not to.
    """
    emulator = "tcg,thread=multi" if parallel else "tcg,thread=single"
    if kernel.is_arm64:
        timing = ("-smp", "1", "-icount", "shift=0,sleep=off") if icount else ("-smp", "2")
        return ["-accel", "tcg" if icount else emulator, "-cpu", "cortex-a72", *timing]
    if icount:
        return ["-accel", "tcg", "-cpu", "Nehalem", "-smp", "1", "-icount", "shift=0,sleep=off"]
    if kvm_works(kernel):
        return ["-accel", "kvm", "-cpu", "host", "-smp", TWO_CPUS]
    return ["-accel", emulator, "-cpu", "Nehalem", "-smp", TWO_CPUS]


def initramfs(kernel: Kernel) -> Path:
    script = VM_DIR / "make-initramfs"

    def make(target: Path) -> None:
        command: list[str | Path] = [script, kernel.release, inner(kernel.guest_root)]
        command.append(inner(target) / "initramfs.cpio")
        run_step("making the initramfs", sandboxed(command, mounts=kernel.mounts))

    inputs = key(
        script, VM_DIR / "guest/early-init", kernel.kdir.as_posix(), kernel.guest_root.name
    )
    return cached(f"initramfs-{inputs}", make) / "initramfs.cpio"


def share(tag: str, path: Path, *, writable: bool = False) -> list[str]:
    escaped = str(path).replace(",", ",,")
    options = f"local,path={escaped},mount_tag={tag},security_model=none,multidevs=remap"
    return ["-virtfs", options if writable else f"{options},readonly=on"]
