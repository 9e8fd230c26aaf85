# SPDX-License-Identifier: GPL-2.0
"""The guest kernels: Debian's own, and a debug build of the same source."""

import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from .cache import CACHE, PROJECT, VM_DIR, cached, key
from .root import INNER_CACHE, inner, root, sandboxed, sources
from .step import VmError, run_step

# Point releases come and go in backports, so only the series is pinned.
SERIES = {"stock": "7.3", "debug": "7.3", "previous": "7.2"}


@dataclass(frozen=True)
class Kernel:
    name: str
    modules: Path
    """Its /usr/lib/modules/<release>."""
    packages: Path
    """The unpacked Debian packages of its series."""
    kdir: Path
    """A build tree with Rust metadata."""
    make_variables: dict[str, str] = field(default_factory=dict)

    @property
    def release(self) -> str:
        return self.modules.name

    @property
    def image(self) -> Path:
        return self.modules / "vmlinuz.unsigned"

    @property
    def mounts(self) -> dict[str, Path]:
        return {**sources(self.packages), "/usr/lib/modules": self.modules.parent}


def toolchain() -> str:
    """Identifies the compilers, so that kernels outlive other changes to the root."""
    stanzas = (root() / "var/lib/dpkg/status").read_text().split("\n\n")
    names = tuple(f"Package: {name}\n" for name in ("rustc", "bindgen", "clang-19", "gcc-14"))
    lines = (line for stanza in stanzas if stanza.startswith(names) for line in stanza.splitlines())
    return key(*(line for line in lines if line.startswith("Version:")))


def release_dir(prefix: Path) -> Path:
    return next((prefix / "usr/lib/modules").iterdir())


def debian_packages(series: str) -> Path:
    def fetch(target: Path) -> None:
        command: list[str | Path] = [VM_DIR / "fetch-kernel", series, inner(target)]
        run_step(f"fetching Debian's {series} kernel", sandboxed(command))

    return cached(f"debian-{series}-{key(VM_DIR / 'fetch-kernel', toolchain())}", fetch)


def debian_kernel(name: str) -> Kernel:
    packages = debian_packages(SERIES[name])
    modules = release_dir(packages)
    pointer = packages / "kdir"
    if not (pointer / ".complete").exists():
        command = sandboxed(
            [PROJECT / "scripts/rust-kdir", f"/usr/src/linux-headers-{modules.name}"],
            mounts=sources(packages),
        )
        run_step(f"making Rust metadata for {modules.name}", command)
        tree = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        pointer.unlink(missing_ok=True)
        pointer.symlink_to(".." / Path(tree.strip()).relative_to(INNER_CACHE))
    return Kernel(name, modules, packages, CACHE / pointer.resolve().name)


def debug_kernel() -> Kernel:
    series = SERIES["debug"]
    packages = debian_packages(series)
    fragment = VM_DIR / "debug.config"
    wanted = [line for line in fragment.read_text().splitlines() if line.startswith("CONFIG_")]

    def build(target: Path) -> None:
        tree = target / "linux"
        tree.mkdir()
        archive = inner(packages / f"usr/src/linux-source-{series}.tar.xz")
        unpack: list[str | Path] = ["tar", "-xf", archive, "-C", inner(tree)]
        run_step("unpacking the kernel source", sandboxed([*unpack, "--strip-components=1"]))

        def make(title: str, *goals: str) -> None:
            jobs = f"-j{len(os.sched_getaffinity(0))}"
            # Looking for things to warn about is a sixth of clang's time.
            options = (jobs, "LLVM=1", "KCFLAGS=-w")
            run_step(title, sandboxed(["make", "-C", inner(tree), *options, *goals]))

        make("configuring the debug kernel", f"KCONFIG_ALLCONFIG={fragment}", "allnoconfig")
        if dropped := set(wanted) - set((tree / ".config").read_text().splitlines()):
            raise VmError(f"Kconfig dropped these from {fragment}: {' '.join(sorted(dropped))}")
        make("building the debug kernel, once", "bzImage", "modules")
        make("installing its modules", f"INSTALL_MOD_PATH={inner(target)}/usr", "modules_install")
        shutil.copy(tree / "arch/x86/boot/bzImage", release_dir(target) / "vmlinuz.unsigned")

    entry = cached(f"debug-{key(packages.name, *wanted)}", build)
    return Kernel("debug", release_dir(entry), packages, entry / "linux", {"LLVM": "1"})


def kernel(name: str) -> Kernel:
    return debug_kernel() if name == "debug" else debian_kernel(name)
