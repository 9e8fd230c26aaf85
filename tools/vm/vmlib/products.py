# SPDX-License-Identifier: GPL-2.0
"""Builds the project for a guest kernel, outside the checkout."""

import os
import shutil
import subprocess
from fnmatch import fnmatch
from pathlib import Path

from .cache import CACHE, PROJECT, key, locked
from .kernels import Kernel
from .root import SMALL, inner, root, sandboxed
from .step import run_step

SOURCE_DIRS = ("include", "rust", "scripts", "tools")
NOT_SOURCE = ".* target __pycache__ *.py *.o *.ko *.mod *.mod.c *.rmeta *.rlib *_generated.*"
NOT_SOURCE += " Module.symvers modules.order"


def is_source(name: str) -> bool:
    return not any(fnmatch(name, pattern) for pattern in NOT_SOURCE.split())


def source_files(top: Path) -> list[Path]:
    """The inputs of the build, relative to `top`."""
    found = [Path("Makefile"), Path("Kbuild")]
    for start in SOURCE_DIRS:
        for folder, folders, files in os.walk(top / start):
            folders[:] = filter(is_source, folders)
            found += (Path(folder, name).relative_to(top) for name in files if is_source(name))
    return sorted(found)


def mirror(copy: Path) -> None:
    """Copies what changed. Kbuild refuses a source tree in which the user has run make."""
    wanted = source_files(PROJECT)
    for name in set(source_files(copy)) - set(wanted):
        (copy / name).unlink()
    for name in wanted:
        if (
            not (copy / name).exists()
            or (copy / name).read_bytes() != (PROJECT / name).read_bytes()
        ):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(PROJECT / name, copy / name)


def checkout_dir() -> Path:
    return CACHE / f"out-{key(str(PROJECT))}"


def output_dir(kernel: Kernel) -> Path:
    return checkout_dir() / kernel.identity


def cargo_env() -> dict[str, str | Path]:
    return {"REFTRACE_CARGO_DIR": inner(checkout_dir()) / "cargo"}


def start_building() -> None:
    """Uses the CPUs that a first set-up leaves idle. `staged` waits for it, and shows any error."""
    checkout = checkout_dir()
    if (checkout / ("freestanding" if SMALL else "cargo")).exists():
        return
    with locked(checkout.name):
        mirror(checkout / "source")
    make: list[str | Path] = ["make", f"-C{inner(checkout)}/source"]
    commands: list[list[str | Path]] = [["nice", *make, "tool"]]
    if SMALL:
        # Kbuild takes the same lock before it builds in this folder.
        (checkout / "freestanding").mkdir(exist_ok=True)
        folder = inner(checkout) / "freestanding"
        make = ["flock", folder, *make, "-fscripts/freestanding.mk"]
        commands.append([*make, "SRCARCH=x86", f"FOLDER={folder}"])
    quiet = subprocess.DEVNULL
    for command in commands:
        line = sandboxed(command, env=cargo_env())
        subprocess.Popen(line, stdin=quiet, stdout=quiet, stderr=quiet)


def build_env(kernel: Kernel) -> dict[str, str | Path]:
    return {
        "KDIR": inner(kernel.kdir),
        "REFTRACE_OUT": inner(output_dir(kernel)),
        # One freestanding object serves every kernel of an architecture.
        "FREESTANDING_DIR": inner(checkout_dir()) / "freestanding",
        **cargo_env(),
        **kernel.make_variables,
    }


def index_modules(kernel: Kernel, stage: Path) -> None:
    """Makes a module tree in which modprobe finds the kernel's modules and ours."""
    tree = stage / "lib/modules" / kernel.release
    tree.mkdir(parents=True, exist_ok=True)
    for name, target in (("kernel", kernel.modules / "kernel"), ("updates", stage / "modules")):
        (tree / name).unlink(missing_ok=True)
        (tree / name).symlink_to(inner(target))
    for name in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
        shutil.copy(kernel.modules / name, tree)
    depmod: list[str | Path] = ["depmod", "--basedir", inner(stage), kernel.release]
    run_step("indexing modules", sandboxed(depmod), quiet=True)


def staged(kernel: Kernel) -> Path:
    """Brings the guest's files up to date, and returns the folder with bin/ and lib/modules/."""
    output = output_dir(kernel)
    stage = output / "stage"
    stamp = output / "stamp"
    with locked(checkout_dir().name):
        files = source_files(PROJECT)
        state = key(root().name, *map(str, files), *(PROJECT / name for name in files))
        if not stamp.exists() or stamp.read_text() != state:
            output.mkdir(parents=True, exist_ok=True)
            copy = checkout_dir() / "source"
            mirror(copy)
            make = ["make", f"-C{inner(copy)}", f"-j{os.cpu_count()}"]
            make += [f"O={inner(output)}", "demo-files" if SMALL else "guest-files"]
            command = sandboxed(make, env=build_env(kernel), mounts=kernel.mounts)
            run_step(f"building the project for the {kernel.name} kernel", command)
            index_modules(kernel, stage)
            stamp.write_text(state)
    return stage
