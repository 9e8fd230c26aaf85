# SPDX-License-Identifier: GPL-2.0
"""A user's Debian 13: the backports kernel, what our packages depend on, and no checkout."""

import os
import re
from pathlib import Path

from vmlib import qemu
from vmlib.cache import cached, key
from vmlib.kernels import kernel
from vmlib.root import SUITE, bootstrap, host_network, inner, sandboxed

from . import PROJECT
from .sources import succeed

SYSTEM = (
    *(f"linux-{part}-amd64/{SUITE}-backports" for part in ("image", "headers")),
    *("initramfs-tools", "dkms", "zstd", "ibverbs-providers", "iproute2", "librdmacm1t64"),
)


def dependencies() -> list[str]:
    """The first choice of each, so that the root lacks whatever the packages forget."""
    control = (PROJECT / "tools/packaging/debian/control").read_text()
    fields = re.findall(r"^Depends:(.*(?:\n .*)*)", control, re.MULTILINE)
    names = (choice.split()[0] for choice in ",".join(fields).split(","))
    return [name for name in names if not name.startswith("$")]


def pristine() -> Path:
    packages = sorted({*SYSTEM, *dependencies()})
    return cached(f"clean-{key(SUITE, *packages)}", lambda target: bootstrap(target, packages))


class CleanRoot:
    """A copy of that system, in a folder of the cache."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # dpkg replaces the files in /usr and never rewrites them, so links will do.
        succeed("cp", "-al", pristine() / "usr", path)
        succeed("cp", "-a", *(it for it in pristine().iterdir() if it.name != "usr"), path)
        (path / "etc/apt/apt.conf.d/one-user").write_text('APT::Sandbox::User "root";\n')
        [self.release] = os.listdir(path / "usr/lib/modules")

    def sh(self, script: str, *, online: bool = False) -> str:
        """Runs on the host's kernel, with no power to load a module."""
        return succeed(
            *("bwrap", "--die-with-parent", "--unshare-all", "--uid", "0", "--gid", "0"),
            *("--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"),
            *("--bind", self.path, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/root"),
            *(["--share-net", *host_network(self.path)] if online else []),
            *("--clearenv", "--setenv", "HOME", "/root", "--setenv", "PATH", "/usr/sbin:/usr/bin"),
            *("--setenv", "DEBIAN_FRONTEND", "noninteractive", "bash", "-eo", "pipefail"),
            *("-c", script),
        )

    def files(self) -> set[str]:
        return set(
            self.sh("find /boot /etc /usr /var ! -type d -o -iname '*reftrace*'").split("\n")
        )

    def boot(self, script: str, parameters: str) -> str:
        """Boots the root's own kernel and initramfs, with `script` as init. Returns the console."""
        init = self.path / "root/init"
        init.write_text(f"#!/bin/bash\n(\n{script}\n)\necho b >/proc/sysrq-trigger\n")
        init.chmod(0o755)
        words = "console=ttyS0 quiet panic=-1 oops=panic mitigations=off no_timer_check rw"
        words += " root=root rootfstype=9p rootflags=trans=virtio,cache=loose,msize=512000"
        command = [
            *("timeout", "900", "qemu-system-x86_64", "-nodefaults", "-nic", "none", "-no-reboot"),
            *("-display", "none", "-serial", "stdio", "-m", "2048"),
            *qemu.processors(kernel("stock"), icount=False),
            *qemu.share("root", inner(self.path), writable=True),
            *("-kernel", f"{inner(self.path)}/boot/vmlinuz-{self.release}"),
            *("-initrd", f"{inner(self.path)}/boot/initrd.img-{self.release}"),
            *("-append", f"{words} {qemu.BOOT_ON_ONE_CPU} init=/root/init {parameters}"),
        ]
        return succeed(*sandboxed(command))
