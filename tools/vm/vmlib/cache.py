# SPDX-License-Identifier: GPL-2.0
"""The cache: directories named after a hash of whatever they were made from."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .step import say

VM_DIR = Path(__file__).resolve().parent.parent
PROJECT = VM_DIR.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "rdma_reftrace"


def key(*inputs: str | Path) -> str:
    """Hashes strings, and the contents of paths."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(item.read_bytes() if isinstance(item, Path) else item.encode())
        digest.update(b"\0")
    return digest.hexdigest()[:12]


def words(path: Path) -> list[str]:
    """The words of a list file, without its comments."""
    lines = path.read_text().splitlines()
    return [word for line in lines for word in line.partition("#")[0].split()]


@contextmanager
def locked(name: str) -> Iterator[None]:
    locks = CACHE / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / name).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another run to finish with {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """Returns the entry `name`, made afresh unless an earlier run completed it."""
    entry = CACHE / name
    stamp = entry / ".complete"
    if stamp.exists():
        return entry
    with locked(name):
        if not stamp.exists():
            if entry.exists():
                shutil.rmtree(entry)
            entry.mkdir()
            make(entry)
            stamp.touch()
    return entry
