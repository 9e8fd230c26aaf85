# SPDX-License-Identifier: GPL-2.0
"""The module's types, from readelf.

drgn leaves out the variants of Rust enums, and findings are made of those.
"""

import os
import re
import subprocess
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from . import DumpError

ENTRY = re.compile(r" <(\d+)><([0-9a-f]+)>: Abbrev Number: \d+ \(DW_TAG_(\w+)\)")
ATTRIBUTE = re.compile(r" +<[0-9a-f]+> +DW_AT_(\w+) *: (?:\(ind[^)]*\): )?(.*)")
ALIASES = ("typedef", "const_type", "volatile_type")
POINTER_BYTES = 8


@dataclass(eq=False, repr=False)
class Entry:
    """A debugging information entry."""

    tag: str
    table: dict[int, "Entry"]
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Entry"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.attributes.get("name", "")

    def number(self, attribute: str) -> int:
        return int(self.attributes.get(attribute, "0").split()[0], 0)

    def follow(self, attribute: str) -> "Entry":
        return self.table[int(self.attributes[attribute].strip("<>"), 16)]

    def tagged(self, tag: str) -> list["Entry"]:
        return [child for child in self.children if child.tag == tag]

    @cached_property
    def type(self) -> "Entry":
        target = self.follow("type")
        return target.type if target.tag in ALIASES else target

    @cached_property
    def offset(self) -> int:
        return self.number("data_member_location")

    @cached_property
    def size(self) -> int:
        if self.tag == "pointer_type":
            return POINTER_BYTES
        if self.tag == "array_type":
            bounds = self.children[0]
            is_counted = "count" in bounds.attributes
            count = bounds.number("count") if is_counted else bounds.number("upper_bound") + 1
            return count * self.type.size
        return self.number("byte_size")

    @cached_property
    def members(self) -> dict[str, "Entry"]:
        return {member.name: member for member in self.tagged("member")}

    @cached_property
    def enumerators(self) -> dict[int, str]:
        return {item.number("const_value"): item.name for item in self.tagged("enumerator")}


def readelf(option: str, path: Path) -> str:
    command = ["readelf", option, "--", str(path)]
    try:
        result = subprocess.run(
            command,
            env=os.environ | {"LC_ALL": "C"},
            capture_output=True,
            check=False,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise DumpError("cannot run readelf; install binutils") from None
    if result.returncode:
        raise DumpError(f"cannot read {path} as ELF; name an uncompressed rdma_reftrace.ko")
    return result.stdout


class ModuleFile:
    """An rdma_reftrace.ko with its debug information."""

    def __init__(self, path: Path) -> None:
        self.path = path
        build_id = re.search(r"Build ID: ([0-9a-f]+)", readelf("--notes", path))
        self.build_id = bytes.fromhex(build_id[1]) if build_id else b""
        self._table: dict[int, Entry] = {}
        above: list[Entry] = []
        for line in readelf("--debug-dump=info", path).splitlines():
            if above and (found := ATTRIBUTE.match(line)):
                above[-1].attributes[found[1]] = found[2]
            elif found := ENTRY.match(line):
                entry = self._table[int(found[2], 16)] = Entry(found[3], self._table)
                above[int(found[1]) :] = [entry]
                if len(above) > 1:
                    above[-2].children.append(entry)

    def find(self, tag: str, name: str, having: str = "") -> Entry:
        """A definition. `having` is one of its members or enumerators, to tell it from others."""
        # From the end, where C's own struct module is; Rust's copy of it renames fields.
        for entry in reversed(self._table.values()):
            is_named = entry.tag == tag and entry.name == name
            if is_named and (not having or any(it.name == having for it in entry.children)):
                return entry
        raise DumpError(
            f"{self.path} has no debug information for {name}; name the rdma_reftrace.ko "
            "that was loaded, built with CONFIG_DEBUG_INFO and not stripped"
        )
