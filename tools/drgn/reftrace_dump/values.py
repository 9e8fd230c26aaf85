# SPDX-License-Identifier: GPL-2.0
"""Bytes from the dump, seen through the module's types."""

import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .dwarf import Entry

Read = Callable[[int, int], bytes]


class Value(NamedTuple):
    read: Read
    type: Entry
    data: bytes

    def _part(self, member: Entry) -> "Value":
        start = member.offset
        return Value(self.read, member.type, self.data[start : start + member.type.size])

    def at(self, *path: str) -> "Value":
        """A field, a field of that, and so on. The engine's Boxed is seen through."""
        value = self
        for name in path:
            value = value._part(value.type.members[name])
            if value.type.name.startswith("Boxed<"):
                (value,) = value.at("__0").items()
        return value

    def number(self, *path: str, signed: bool = False) -> int:
        """An integer, whatever it is wrapped in: a newtype, an atomic or a cell."""
        return int.from_bytes(self.at(*path).data, sys.byteorder, signed=signed)

    def enumerator(self, *path: str) -> str:
        return self.at(*path).type.enumerators[self.number(*path)]

    def variant(self) -> tuple[str, "Value"]:
        """The name and the fields of a Rust enum's variant."""
        (part,) = self.type.tagged("variant_part")
        tag = self._part(part.follow("discr"))
        modulus = 256 ** len(tag.data)
        variants = {
            it.number("discr_value") % modulus if "discr_value" in it.attributes else None: it
            for it in part.tagged("variant")
        }
        (member,) = (variants.get(tag.number()) or variants[None]).children
        return member.name, self._part(member)

    def option(self, *path: str) -> "Value | None":
        name, fields = self.at(*path).variant()
        return fields.at("__0") if name == "Some" else None

    def locked(self) -> "Value":
        """What a Lock guards."""
        return self.at("data", "value")

    def unwrapped(self) -> "Value":
        """What is inside any number of structs that have one field with a size."""
        members = [it for it in self.type.members.values() if it.type.size]
        return self._part(members[0]).unwrapped() if len(members) == 1 else self

    def _split(self, item: Entry, data: bytes) -> Iterator["Value"]:
        for start in range(0, len(data), item.size):
            yield Value(self.read, item, data[start : start + item.size])

    def elements(self) -> Iterator["Value"]:
        """Those of an array that is stored in place."""
        return self._split(self.type.type, self.data)

    def pointed(self, count: int = 1) -> Iterator["Value"]:
        """The first `count` values that a pointer leads to."""
        item = self.unwrapped().type.type
        return self._split(item, self.read(self.number(), count * item.size) if count else b"")

    def items(self) -> Iterator["Value"]:
        """Those of the engine's Array."""
        return self.at("items").pointed(self.number("len"))
