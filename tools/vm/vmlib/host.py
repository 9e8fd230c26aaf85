# SPDX-License-Identifier: GPL-2.0
"""What we need from the host: a few packages, its clock rate, and its way to reach Debian."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from .cache import locked
from .step import VmError, say

PACKAGES = ("bubblewrap", "debian-archive-keyring", "mmdebstrap", "python3-venv", "uidmap")
APT_NETWORK_OPTION = re.compile(r"Acquire::(https?::|Check-|Retries|Force)\S* \".+\";")


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def installed(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, check=False, capture_output=True).stdout == b"installed"


def missing_packages() -> str:
    return " ".join(package for package in PACKAGES if not installed(package))


def install_packages() -> None:
    """The only place that asks for privilege. It asks once, for all that any command needs."""
    if not shutil.which("apt-get"):
        raise VmError("the host must be Debian or a derivative: there is no apt-get")
    if not missing_packages():
        return
    with locked("host"):
        # Another run may have installed them while this one waited for the lock.
        if missing := missing_packages():
            install(missing)


def install(packages: str) -> None:
    say(f"installing host packages: {packages}")
    script = f"apt-get -qq update && apt-get -qq install -y --no-install-recommends {packages}"
    sudo = ["sudo"] if os.geteuid() else []
    command = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", script]
    if not shutil.which(command[0]) or subprocess.run(command, check=False, stdout=2).returncode:
        raise VmError(f"run this as root, then try again: {script}")


def tsc_khz() -> int:
    """On x86, BogoMIPS are twice the TSC's MHz, whatever the speed of the moment."""
    [bogomips, *_] = re.findall(r"^bogomips\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return round(float(bogomips) * 500)


def debian_mirror() -> str:
    """$DEBIAN_MIRROR, or else the mirror that the host's own apt uses."""
    if mirror := os.environ.get("DEBIAN_MIRROR"):
        return mirror
    sources = output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    for uri in sources.split():
        if uri.rstrip("/").endswith(("/debian", "/debian.list")):
            return uri
    raise VmError("the host's apt names no Debian mirror: set DEBIAN_MIRROR to the URL of one")


def apt_network_options() -> list[str]:
    lines = output("apt-config", "dump").splitlines()
    return [line for line in lines if APT_NETWORK_OPTION.fullmatch(line)]
