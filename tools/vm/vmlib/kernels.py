# SPDX-License-Identifier: GPL-2.0
"""The guest kernels: Debian's own, and a debug build of the newest one's source."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

from .cache import CACHE, PROJECT, VM_DIR, cached, key
from .root import INNER_CACHE, arm64_root, inner, root, sandboxed, sources
from .step import VmError, run_step

# Point releases come and go in backports, so only the series is pinned.
SERIES = {"stock": "7.3", "debug": "7.3", "debug-orc": "7.3", "previous": "7.2"}

# The kernels that Debian 11, 12 and 13 install, none of which has Rust: suite and flavour.
DEFAULTS = {
    "5.10": ("bullseye", "amd64"),
    "6.1": ("bookworm", "amd64"),
    "6.12": ("trixie", "amd64"),
    "6.12-rt": ("trixie", "rt-amd64"),
    "arm64": ("trixie", "arm64"),
}

# After the name of a kernel that has Rust: build the module as if it had not.
FREESTANDING = "-freestanding"

NAMES = [*SERIES, *DEFAULTS, f"stock{FREESTANDING}", f"debug{FREESTANDING}"]


@dataclass(frozen=True)
class Kernel:
    name: str
    modules: Path
    """Its /usr/lib/modules/<release>."""
    packages: Path
    """The unpacked Debian packages of its series."""
    kdir: Path
    """Its build tree, with Rust metadata if the kernel has Rust."""
    make_variables: dict[str, str] = field(default_factory=dict)

    @property
    def release(self) -> str:
        return self.modules.name

    @property
    def image(self) -> Path:
        return self.modules / "vmlinuz.unsigned"

    @property
    def is_arm64(self) -> bool:
        return self.release.endswith("arm64")

    @property
    def guest_root(self) -> Path:
        return arm64_root() if self.is_arm64 else root()

    @property
    def identity(self) -> str:
        """Tells apart the kernels, and ways of building, whose products cannot be shared."""
        return f"{self.name}-{key(str(self.kdir.relative_to(CACHE)))}"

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


def default_kernel(name: str) -> Kernel:
    script = VM_DIR / "fetch-default-kernel"

    def fetch(target: Path) -> None:
        command: list[str | Path] = [script, *DEFAULTS[name], inner(target)]
        run_step(f"fetching Debian's {name} kernel", sandboxed(command))

    packages = cached(f"debian-{name}-{key(script)}", fetch)
    modules = release_dir(packages)
    variables = {}
    if name == "arm64":
        variables = {
            "ARCH": "arm64",
            "CROSS_COMPILE": "aarch64-linux-gnu-",
            "CARGO_TARGET": "aarch64-unknown-linux-gnu",
            "GUEST_SYSROOT": str(inner(arm64_root())),
        }
    kdir = packages / f"usr/src/linux-headers-{modules.name}"
    return Kernel(name, modules, packages, kdir, variables)


def debug_options(name: str) -> list[str]:
    """The lines of debug.config, as this kernel's own fragment changes them."""
    text = (VM_DIR / "debug.config").read_text()
    if name != "debug":
        text += (VM_DIR / f"{name}.config").read_text()
    unset = re.findall(r"^# (CONFIG_\w+) is not set$", text, re.MULTILINE)
    lines = re.finditer(r"^(CONFIG_\w+)=.*", text, re.MULTILINE)
    return [line[0] for line in lines if line[1] not in unset]


def debug_kernel(name: str) -> Kernel:
    series = SERIES[name]
    packages = debian_packages(series)
    wanted = debug_options(name)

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

        fragment = target / "wanted.config"
        fragment.write_text("\n".join([*wanted, ""]))
        make(
            f"configuring the {name} kernel", f"KCONFIG_ALLCONFIG={inner(fragment)}", "allnoconfig"
        )
        if dropped := set(wanted) - set((tree / ".config").read_text().splitlines()):
            raise VmError(f"Kconfig dropped these from {name}.config: {' '.join(sorted(dropped))}")
        make(f"building the {name} kernel, once", "bzImage", "modules")
        make("installing its modules", f"INSTALL_MOD_PATH={inner(target)}/usr", "modules_install")
        shutil.copy(tree / "arch/x86/boot/bzImage", release_dir(target) / "vmlinuz.unsigned")

    entry = cached(f"debug-{key(packages.name, *wanted)}", build)
    return Kernel(name, release_dir(entry), packages, entry / "linux", {"LLVM": "1"})


def kernel(name: str) -> Kernel:
    if name.endswith(FREESTANDING):
        plain = kernel(name.removesuffix(FREESTANDING))
        variables = {**plain.make_variables, "FREESTANDING": "1"}
        if plain.name == "debug":
            # No kernel that lacks fprobe has the checkers, so they meet the other hooks here.
            variables["REFTRACE_NO_FPROBE"] = "1"
        return replace(plain, name=name, make_variables=variables)
    if name in DEFAULTS:
        return default_kernel(name)
    return debug_kernel(name) if name.startswith("debug") else debian_kernel(name)
