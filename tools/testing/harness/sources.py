# SPDX-License-Identifier: GPL-2.0
"""The project's source files, and the build root in which they are checked."""

import os
import re
import subprocess
import tomllib
from fnmatch import fnmatch
from pathlib import Path

from . import PROJECT

FLOORS = tomllib.loads((PROJECT / "tools/testing/floors.toml").read_text())
TOOL = "tools/rdma-reftrace"
NOT_OURS = (".git", ".*_cache", ".venv", "target", "__pycache__", "*.mod.c", "*_generated.rs")


def is_ours(name: str) -> bool:
    return not any(fnmatch(name, pattern) for pattern in NOT_OURS)


def is_script(path: Path, interpreter: str) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rf"#!.*\b({interpreter})\b".encode(), file.readline()))


def sources(*patterns: str, interpreter: str | None = None) -> list[str]:
    """The paths, from the top, that match a pattern or whose #! line names the interpreter."""
    found = []
    for folder, folders, files in os.walk(PROJECT):
        folders[:] = filter(is_ours, folders)
        for path in (Path(folder, name) for name in files if is_ours(name)):
            name = str(path.relative_to(PROJECT))
            matches = any(fnmatch(name, pattern) for pattern in patterns)
            if matches or (interpreter and is_script(path, interpreter)):
                found.append(name)
    assert found, f"there are no sources like {patterns}"
    return sorted(found)


def crates() -> list[str]:
    return [str(Path(manifest).parent) for manifest in sources("*/Cargo.toml")]


def stable_crates() -> list[str]:
    """A fuzz target needs a nightly compiler, which the build root does not have."""
    return [crate for crate in crates() if Path(crate).name != "fuzz"]


def rust_tests(*patterns: str) -> list[str]:
    """The names of the #[test] functions in these files."""
    text = "".join((PROJECT / name).read_text() for name in sources(*patterns))
    return re.findall(r"^\s*#\[test\]\s+(?:#\[.*\]\s+)*fn (\w+)", text, re.MULTILINE)


def succeed(*command: str | Path, with_stderr: bool = True) -> str:
    """Runs a command at the top of the project, and returns its output. A failure shows stderr."""
    result = subprocess.run(
        command,
        cwd=PROJECT,
        check=False,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if with_stderr else subprocess.PIPE,
        text=True,
    )
    if result.returncode:
        output = (result.stderr or "") + result.stdout
        raise AssertionError(f"exit status {result.returncode}:\n{output}")
    return result.stdout


def in_build_root(script: str, *arguments: str, kernel: str = "stock") -> str:
    """Returns both of the script's streams, without the progress messages of tools/vm/build."""
    build: list[str | Path] = [PROJECT / "tools/vm/build", "--kernel", kernel, "--"]
    shell = ["sh", "-ec", f"exec 2>&1; {script}", "sh"]
    return succeed(*build, *shell, *arguments, with_stderr=False)


def cargo(crate: str, command: str, *, rustflags: str = "") -> str:
    """Shares the guest's build of the tool. Other flags get another folder, to keep both fresh."""
    folder = "cli" if crate == TOOL else Path(crate).name + re.sub(r"\W+", "-", rustflags)
    script = f'CARGO_TARGET_DIR="$REFTRACE_CARGO_DIR/{folder}" RUSTFLAGS="$2" cargo {command}'
    return in_build_root(f'cd "$1"; {script}', crate, rustflags)
