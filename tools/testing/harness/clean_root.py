# SPDX-License-Identifier: GPL-2.0
"""A user's Debian: a kernel, DKMS, and no checkout. And our packages, to install on it."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from vmlib import qemu
from vmlib.cache import CACHE, cached, key
from vmlib.guest import KERNEL_FAULT, dump_if_crashed
from vmlib.kernels import kernel
from vmlib.products import checkout_dir
from vmlib.root import SUITES, bootstrap, host_network, inner, sandboxed

from . import PROJECT, release
from .lines import one, parse
from .sources import succeed

PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

KERNEL = ("linux-image-amd64", "linux-headers-amd64")
SYSTEM = """
    dkms ibverbs-providers initramfs-tools iproute2 libc6-dev libibverbs-dev librdmacm-dev zstd
"""
RUST_DRIVERS_NEED = """
    bc bindgen bison flex gcc libdw-dev libelf-dev libssl-dev make pahole python3 rust-src rustc
    rustfmt xz-utils
"""

INIT = r"""#!/bin/bash
(
set -ex
export PATH=%s
cd /root
cp /proc/modules out/modules-at-init
cp /sys/module/rdma_reftrace/parameters/stuck_secs out/
/usr/lib/klibc/bin/mount -t debugfs none /sys/kernel/debug
modprobe --all qemu_fw_cfg ib_uverbs rdma_rxe
modprobe dummy numdummies=0
ip link add d0 type dummy
ip address add 192.0.2.1/24 dev d0
ip link set d0 up
rdma link add rxe0 type rxe netdev d0
./leaky mr || true
for sample in driver/*.ko; do
    [ -e $sample ] || continue
    insmod $sample fault=leak
    cat /proc/modules >>out/modules-with-drivers
    rmmod $sample
done
for name in status findings history/all; do
    cat /sys/kernel/debug/rdma_reftrace/$name >out/${name#*/}
done
rdma-reftrace findings >out/diagnosis || true
sync
)
echo c >/proc/sysrq-trigger
"""

# It runs once the system is up, and then crashes the kernel, which ends the boot.
JOB_UNIT = """
[Unit]
After=multi-user.target
[Service]
ExecStart=bash -c 'bash /root/job >/root/job.out 2>/root/job.err; sync; echo c >/proc/sysrq-trigger'
"""


@cache
def packages(kind: str, *, released: bool = False) -> Path:
    """The folder of what make deb, rpm or dist makes: now, or at the last release."""
    if released:
        return cached(
            f"release-{release.COMMIT[:7]}-{kind}", lambda target: build_released(kind, target)
        )
    output = checkout_dir() / f"packages-{kind}"
    shutil.rmtree(output, ignore_errors=True)
    succeed("make", f"O={output}", kind)
    return output / "dist"


def build_released(kind: str, target: Path) -> None:
    """Its own tools/vm would make another build root, so ours runs its script."""
    # With these two set, it would share its tool and its Rust object with today's build.
    script = f"""
        unset REFTRACE_CARGO_DIR FREESTANDING_DIR
        cp -R {inner(release.source())} /tmp/source
        cd {inner(target)}
        /tmp/source/tools/packaging/build-{kind} {release.VERSION}
    """
    succeed(PROJECT / "tools/vm/build", "--kernel", "6.12", "--", "sh", "-ec", script)


class CleanRoot:
    """A copy of a system, in a folder of the cache."""

    def __init__(self, pristine: Path, path: Path) -> None:
        self.path = path
        # dpkg replaces the files in /usr and never rewrites them, so links will do.
        succeed("cp", "-al", pristine / "usr", path)
        succeed("cp", "-a", *(it for it in pristine.iterdir() if it.name != "usr"), path)
        (path / "etc/apt/apt.conf.d/one-user").write_text('APT::Sandbox::User "root";\n')
        (path / "etc/initramfs-tools/modules").write_text("virtio_pci\n9pnet_virtio\n9p\n")
        (path / "etc/initramfs-tools/conf.d/small").write_text("MODULES=list\n")
        [self.release] = os.listdir(path / "lib/modules")

    def sh(self, script: str, *, online: bool = False) -> str:
        """Runs on the host's kernel, with no power to load a module."""
        return succeed(
            *("bwrap", "--die-with-parent", "--unshare-all", "--uid", "0", "--gid", "0"),
            *("--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"),
            *("--bind", self.path, "/", "--proc", "/proc", "--dev", "/dev", "--chdir", "/root"),
            *(["--share-net", *host_network(self.path)] if online else []),
            *("--clearenv", "--setenv", "HOME", "/root", "--setenv", "PATH", PATH),
            *("--setenv", "RELEASE", self.release),
            *("--setenv", "DEBIAN_FRONTEND", "noninteractive", "bash", "-eo", "pipefail"),
            *("-c", script),
        )

    def files(self) -> set[str]:
        return set(
            self.sh("find /boot /etc /usr /var ! -type d -o -iname '*reftrace*'").split("\n")
        )

    def install(self, script: str) -> None:
        log = "cat /var/lib/dkms/*/*/build/make.log"
        self.sh(f"trap '{log}' ERR\n{script}", online=True)

    def initramfs(self) -> str:
        return self.sh("lsinitramfs /boot/initrd.img-$RELEASE")

    def build_samples(self) -> None:
        """With the manual's command for any driver, which downloads the kernel's source."""
        shutil.copytree(PROJECT / "tools/samples", self.path / "root/driver")
        make = "make -C /usr/share/rdma-reftrace M=$PWD/driver KDIR=/lib/modules/$RELEASE/build"
        self.sh(make, online=True)

    def diagnose(self, parameters: str) -> dict[str, str]:
        """Boots with the module in the initramfs, runs a leaky program, and crashes.

        Returns the files that INIT wrote. The crash dump is root/vmcore.
        """
        home = self.path / "root"
        shutil.copytree(PROJECT / "tools/testing/programs", home / "programs")
        self.sh("$(ls /usr/bin/gcc-[0-9]*) -O2 -o leaky programs/leaky.c -libverbs -lrdmacm")
        self.sh("update-initramfs -u")
        (home / "out").mkdir()
        (home / "init").write_text(INIT % PATH)
        (home / "init").chmod(0o755)
        self._boot(f"init=/root/init {parameters}")

        console = (home / "console").read_text(errors="replace")
        files = {it.name: it.read_text() for it in (home / "out").iterdir()}
        assert not KERNEL_FAULT.search(console.partition("sysrq: Trigger")[0]), console
        assert "leaky" in files.get("diagnosis", ""), console
        assert "rdma_reftrace " in files["modules-at-init"]
        one(parse(files["all"]), "device", "create", dev="rxe0")
        one(parse(files["findings"]), "busy", "pd", blame="leaky")
        return files

    def run_under_systemd(self, script: str) -> str:
        """Boots as a real host does, with systemd and udev, and returns what `script` prints."""
        (self.path / "root/job").write_text(script)
        (self.path / "etc/systemd/system/job.service").write_text(JOB_UNIT)
        self.sh("systemctl add-wants multi-user.target job.service; update-initramfs -u")
        self._boot(
            "init=/usr/lib/systemd/systemd systemd.unit=multi-user.target systemd.firstboot=0"
        )
        print((self.path / "root/job.err").read_text())
        return (self.path / "root/job.out").read_text()

    def _boot(self, parameters: str) -> None:
        top = inner(self.path)
        words = "console=ttyS0 quiet panic=-1 oops=panic no_timer_check rw"
        words += " root=root rootfstype=9p rootflags=trans=virtio,cache=loose,msize=512000"
        command = [
            *("timeout", "900", "qemu-system-x86_64", "-nodefaults", "-nic", "none", "-no-reboot"),
            *("-display", "none", "-serial", f"file:{top}/root/console", "-m", "768"),
            *("-qmp", "stdio", "-device", "vmcoreinfo", "-no-shutdown"),
            *qemu.processors(kernel("6.12"), icount=False, parallel=False),
            *qemu.share("root", top, writable=True),
            *("-kernel", f"{top}/boot/vmlinuz-{self.release}"),
            *("-initrd", f"{top}/boot/initrd.img-{self.release}"),
            *("-append", f"{words} {qemu.BOOT_ON_ONE_CPU} {parameters}"),
        ]
        ours, theirs = socket.socketpair()
        with subprocess.Popen(sandboxed(command), stdin=theirs.fileno(), stdout=theirs.fileno()):
            theirs.close()
            dump_if_crashed(ours, self.path / "root")


@contextmanager
def clean_root(suite: str, *, for_rust_drivers: bool = False) -> Iterator[CleanRoot]:
    """A driver in Rust needs the backports kernel, and all that builds its Rust metadata."""
    names, suites = [*KERNEL, *SYSTEM.split()], [suite]
    if for_rust_drivers:
        names = [
            *(f"{it}/{SUITES[1]}" for it in KERNEL),
            *SYSTEM.split(),
            *RUST_DRIVERS_NEED.split(),
        ]
        suites = list(SUITES)
    pristine = cached(
        f"clean-{key(suite, *names)}", lambda target: bootstrap(target, names, suites=suites)
    )
    with tempfile.TemporaryDirectory(prefix="packages-", dir=CACHE) as folder:
        yield CleanRoot(pristine, Path(folder))
