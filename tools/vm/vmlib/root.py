# SPDX-License-Identifier: GPL-2.0
"""The Debian 13 root, and the sandbox that runs host-side commands in it."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from . import host
from .cache import CACHE, PROJECT, VM_DIR, cached, key, words
from .step import run_step

SUITE = "trixie"
SUITES = (SUITE, f"{SUITE}-backports")

# make demo sets this. It then needs only demo.list, the module, the tool and two programs.
SMALL = bool(os.environ.get("REFTRACE_VM_SMALL"))
# Half the bytes and most of the files of those packages, none of which the demo opens.
NOT_IN_THE_SMALL_ROOT = """
    /usr/lib/llvm-*/include/* /usr/lib/llvm-*/lib/lib*.a
    /usr/share/doc/* /usr/share/locale/* /usr/src/rustc-*/compiler/* /usr/src/rustc-*[0-9]/src/*
"""

# The arm64 guest's programs, and the libraries that ours are linked with.
ARM64_PACKAGES = """
    base-files bash busybox-static coreutils dash diffutils findutils grep ibverbs-providers
    ibverbs-utils iproute2 kmod libc-bin libibverbs-dev librdmacm-dev libstd-rust-dev gawk mount
    perftest procps rdmacm-utils sed util-linux
"""

# The cache has one path in every sandbox and guest, because kernel trees record theirs.
INNER_CACHE = Path("/run/rdma_reftrace")

HOST_NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt")
PASSED_VARIABLES = ("TERM", "http_proxy", "https_proxy", "no_proxy", "V", "W")


def inner(path: Path) -> Path:
    """Where a path in the cache appears in sandboxes and guests."""
    return INNER_CACHE / path.relative_to(CACHE)


def bootstrap(
    target: Path, packages: Sequence[str], *options: str, suites: Sequence[str] = SUITES
) -> None:
    """Makes a Debian system of the first suite. `options` go to mmdebstrap."""
    mirror = host.debian_mirror()
    archive = target / "root.tar"
    # Going through an archive leaves every file owned by the user, not by a subordinate id.
    run_step(
        f"making a Debian root ({suites[0]})",
        [
            "mmdebstrap",
            "--verbose",
            f"--mode={'unshare' if os.geteuid() else 'root'}",
            "--variant=apt",
            f"--include={','.join(packages)}",
            "--dpkgopt=force-unsafe-io",
            *(f"--aptopt={option}" for option in host.apt_network_options()),
            *options,
            suites[0],
            archive,
            *(f"deb {mirror} {suite} main" for suite in suites),
        ],
    )
    run_step(
        "unpacking the root",
        ["tar", "-xf", archive, "-C", target, "--no-same-owner", "--exclude=./dev/*"],
    )
    archive.unlink()
    (target / "usr/lib/modules").mkdir(exist_ok=True)


@cache
def root() -> Path:
    host.install_packages()
    lists = ["demo.list"] if SMALL else ["demo.list", "packages.list"]
    packages = sorted(word for name in lists for word in words(VM_DIR / name))
    unwanted = NOT_IN_THE_SMALL_ROOT.split() if SMALL else []
    options = [f"--dpkgopt=path-exclude={pattern}" for pattern in unwanted]
    name = f"root-{key(SUITE, *packages, *options)}"
    return cached(name, lambda target: bootstrap(target, packages, *options))


def arm64_root() -> Path:
    """Its packages are only unpacked, since the host cannot run their scripts."""
    packages = ARM64_PACKAGES.split()

    def make(target: Path) -> None:
        bootstrap(target, packages, "--variant=extract", "--architectures=arm64")
        (target / "usr/local/bin").mkdir(parents=True, exist_ok=True)
        (target / "usr/bin/awk").symlink_to("gawk")

    return cached(f"root-arm64-{key(SUITE, *packages)}", make)


def sources(prefix: Path) -> dict[str, Path]:
    """The mounts that add the contents of prefix/usr/src to /usr/src."""
    entries = (prefix / "usr/src").iterdir()
    return {f"/usr/src/{entry.name}": entry for entry in entries if entry.exists()}


def host_network(top: Path) -> list[str]:
    """The options of bwrap that let the root at `top` reach the mirror as the host does."""
    names = (name for name in HOST_NETWORK_FILES if (top / name[1:]).is_file())
    return [word for name in names for word in ("--ro-bind-try", name, name)]


def sandboxed(
    command: Sequence[str | Path],
    *,
    directory: Path | None = None,
    env: Mapping[str, str | Path] | None = None,
    mounts: Mapping[str, Path] | None = None,
) -> list[str]:
    """The command line that runs `command` in the root, with `directory` writable."""
    line: list[str | Path] = ["bwrap", "--die-with-parent", "--unshare-pid", "--clearenv"]
    if os.geteuid():
        line += ["--unshare-user", "--uid", "0", "--gid", "0"]
    for name in ("usr", "etc", "var"):
        line += ["--ro-bind", root() / name, f"/{name}"]
    for name in ("bin", "sbin", "lib", "lib64"):
        line += ["--symlink", f"usr/{name}", f"/{name}"]
    line += host_network(root())
    line += ["--proc", "/proc", "--dev", "/dev", "--dev-bind-try", "/dev/kvm", "/dev/kvm"]
    line += ["--tmpfs", "/tmp", "--bind", CACHE, INNER_CACHE, "--ro-bind", PROJECT, PROJECT]
    line += ["--tmpfs", "/usr/src"]
    # perf learns the CPUs from it.
    line += ["--ro-bind-try", "/sys", "/sys"]
    for mount_point, source in {**sources(root()), **(mounts or {})}.items():
        line += ["--ro-bind", source, mount_point]
    if directory:
        line += ["--bind", directory, directory]
    line += ["--chdir", directory or PROJECT]
    variables = {
        "PATH": "/usr/sbin:/usr/bin",
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "XDG_CACHE_HOME": INNER_CACHE.parent,
        "CARGO_HOME": INNER_CACHE / "cargo",
        **{name: os.environ[name] for name in PASSED_VARIABLES if name in os.environ},
        **(env or {}),
    }
    for name, value in variables.items():
        line += ["--setenv", name, value]
    return [str(word) for word in (*line, "--", *command)]
