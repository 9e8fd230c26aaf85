# SPDX-License-Identifier: GPL-2.0
"""The last release, taken from git. What it offered, today's code must offer too."""

from functools import cache
from pathlib import Path

from harness import PROJECT
from harness.sources import in_build_root, succeed
from vmlib.cache import cached
from vmlib.kernels import kernel
from vmlib.products import output_dir, staged
from vmlib.root import inner

# Change these two when a release is made.
COMMIT = "b38221c97dca5de0bd9e3e9f86441738a9d3a5ba"
VERSION = "0.2.0"

# These come from real guests. Never change them: every release must go on reading them.
SNAPSHOTS = [
    PROJECT / "tools/rdma-reftrace/tests/data" / name
    for name in ("version-1.snap", "release-0.1.0.snap", "release-0.2.0.snap")
]

# The drivers get today's API. Their own helpers, under tools, stay those of the release.
BUILD_DRIVERS = """
    top=$1/top
    mkdir -p "$top"
    ln -sfn "$REFTRACE_OUT/../source/include" "$REFTRACE_OUT/../source/rust" "$2/tools" "$top"
    scripts/kbuild "$KDIR" "$2/$3" "$1/modules" -j"$(nproc)" REFTRACE_DIR="$top" \
        KBUILD_EXTRA_SYMBOLS="$REFTRACE_OUT/Module.symvers" modules
"""


def export(repository: Path, target: Path) -> None:
    """Puts the release's files into `target`, or says why the repository cannot give them."""
    git = ["git", "-C", str(repository)]
    try:
        succeed(*git, "cat-file", "-e", f"{COMMIT}^{{commit}}")
    except (FileNotFoundError, AssertionError) as error:
        raise AssertionError(
            f"this test needs release {VERSION}, and git cannot find its commit {COMMIT[:7]} in "
            f"{repository}; install git, and use a whole clone or run `git fetch --unshallow`"
        ) from error
    archive = target / "source.tar"
    succeed(*git, "archive", f"--output={archive}", COMMIT)
    succeed("tar", "-xf", archive, "-C", target)
    archive.unlink()


@cache
def source() -> Path:
    """The top of the release's files."""
    return cached(f"release-{COMMIT[:7]}-source", lambda target: export(PROJECT, target))


def text(name: str) -> str:
    """One of the release's files, named from its top."""
    return (source() / name).read_text()


@cache
def program() -> Path:
    """The release's rdma-reftrace, as the build root and guests see it."""

    def build(target: Path) -> None:
        script = """
            cd "$1/tools/rdma-reftrace"
            CARGO_PROFILE_DEV_DEBUG=false cargo build --locked --target-dir /tmp/target
            cp /tmp/target/debug/rdma-reftrace "$2"
        """
        in_build_root(script, str(inner(source())), str(inner(target)))

    return inner(cached(f"release-{COMMIT[:7]}-tool", build)) / "rdma-reftrace"


def build_drivers(folder: str, kernel_name: str) -> Path:
    """Builds the modules in one of the release's folders against today's API, and returns where."""
    staged(kernel(kernel_name))
    output = output_dir(kernel(kernel_name)) / f"release-{COMMIT[:7]}" / folder
    in_build_root(
        BUILD_DRIVERS, str(inner(output)), str(inner(source())), folder, kernel=kernel_name
    )
    return output / "modules"
