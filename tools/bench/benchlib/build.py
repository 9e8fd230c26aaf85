# SPDX-License-Identifier: GPL-2.0
"""On the host: builds the benchmarks, for the checkout's module or for another commit's."""

import argparse
import subprocess
from pathlib import Path

from vmlib.cache import PROJECT, cached
from vmlib.kernels import kernel
from vmlib.products import output_dir, staged
from vmlib.root import inner
from vmlib.step import run_step

# $1 is the source of the module to measure, and $2 the folder that it is built in.
OTHER_MODULE = 'FREESTANDING_DIR= make -C "$1" -j"$(nproc)" O="$2" modules'
BENCHMARKS = 'make -C "$REFTRACE_OUT/../source" -j"$(nproc)" MEASURED="$1" O="$2" bench-files'


def commit_id(name: str) -> str:
    command = ["git", "-C", str(PROJECT), "rev-parse", "--verify", "--quiet", "--end-of-options"]
    found = subprocess.run(
        [*command, f"{name.strip()}^{{commit}}"], check=False, stdout=subprocess.PIPE, text=True
    )
    if found.returncode:
        raise argparse.ArgumentTypeError(f"git finds no commit {name} in {PROJECT}")
    return found.stdout.strip()


def exported(commit: str) -> Path:
    def export(target: Path) -> None:
        archive = subprocess.check_output(["git", "-C", PROJECT, "archive", commit])
        subprocess.run(["tar", "-xC", target], check=True, input=archive)

    return cached(f"bench-{commit[:12]}-source", export)


def build(kernel_name: str, commit: str | None) -> Path:
    """Returns the folder of the benchmarks' modules and programs, as a guest sees it."""
    target = kernel(kernel_name)
    staged(target)
    output = inner(output_dir(target))
    source, script = output.parent / "source", BENCHMARKS
    if commit:
        output /= f"commit-{commit[:12]}"
        source, script = inner(exported(commit)), f"{OTHER_MODULE} && {BENCHMARKS}"
    builder: list[str | Path] = [PROJECT / "tools/vm/build", "--kernel", kernel_name, "--"]
    run_step("building the benchmarks", [*builder, "sh", "-c", script, "sh", source, output])
    return output / "tools/bench"
