# SPDX-License-Identifier: GPL-2.0
"""Puts the files together, as Documentation/snapshot.rst specifies."""

import os
import tempfile
from pathlib import Path

from . import table
from .dump import Dump
from .formatter import Formatter

MAGIC = "rdma-reftrace snapshot"
FILES = "status objects holders stacks graveyard findings counters history/all"


def field(text: bytes) -> str:
    """Escapes a value, as Documentation/files.rst specifies."""
    plain = set(range(0x21, 0x7F)) - set(b'\\"=')
    return "".join(chr(byte) if byte in plain else f"\\x{byte:02x}" for byte in text) or "-"


def read_files(dump: Dump) -> dict[str, list[str]]:
    formatter = Formatter(dump, table.find(dump))
    host = f"host name={field(dump.host_name())} kernel={dump.info['OSRELEASE']}"
    return {
        "host": [f"{host} boot_id=- taken=- source=vmcore"],
        **{name: formatter.read(name) for name in FILES.split()},
    }


def write(path: Path, files: dict[str, list[str]]) -> None:
    """The file appears whole or not at all."""
    with tempfile.TemporaryDirectory(prefix=".rdma-reftrace", dir=path.parent) as folder:
        new = Path(folder, "new")
        new.touch(0o600)
        with new.open("w") as out:
            print(f"{MAGIC} version=1", file=out)
            for name, lines in files.items():
                print(f"file name={name} lines={len(lines)}", file=out)
                out.writelines(line + "\n" for line in lines)
            print(f"end files={len(files)}", file=out, flush=True)
            os.fsync(out)
        new.replace(path)


def is_snapshot(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return MAGIC.encode().startswith(file.read(len(MAGIC)))
