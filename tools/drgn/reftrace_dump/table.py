# SPDX-License-Identifier: GPL-2.0
"""The table by which the module makes itself known in a dump: rust/helpers/dump.c."""

import struct
from dataclasses import dataclass

from . import DumpError
from .dump import Dump

NAME = b"rdma_reftrace dump table 1\0"
LAYOUT = struct.Struct("<32s24Q")


@dataclass(frozen=True)
class Table:
    """Addresses in the dump."""

    dump: int
    clock: int
    cpu_offsets: int
    write: int
    allocate: int
    now: int
    spin: int
    skipped: tuple[int, ...]


def find(dump: Dump) -> Table:
    for address in dump.places_of(NAME):
        # A copy of the name, such as one in the module's file, does not point to itself.
        if address % 256 == 0:
            _, itself, *words = LAYOUT.unpack(dump.read(address, LAYOUT.size))
            if itself == address:
                entry, clock, offsets, write, allocate, now, spin, *skipped = words
                return Table(
                    entry, clock, offsets, write, allocate, now, spin, tuple(filter(None, skipped))
                )
    raise DumpError(
        "rdma_reftrace is not in the dump; either it was not loaded, or the dump is incomplete, "
        "or it is version 0.1.0, whose dumps need the script of that release"
    )
