# SPDX-License-Identifier: GPL-2.0
"""Finds the module in a crash dump, with no help from the kernel's own debug information."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import drgn

from . import DumpError
from .dwarf import ModuleFile
from .values import Value

MODULE = b"rdma_reftrace"

# Modules lie this near to the kernel's text, so that relative calls reach it.
REACH = 1 << 31

# Each field of struct new_utsname. The node's name is the second.
UTS_BYTES = 65


class Dump:
    def __init__(self, path: Path) -> None:
        self._program = drgn.Program()
        try:
            self._program.set_core_dump(path)
            text = self._program["VMCOREINFO"].string_().decode()
        except OSError as error:
            raise DumpError(f"cannot read {path}: {error.strerror}; check the name") from None
        except Exception as error:  # drgn raises a plain Exception for a bad ELF file.
            raise DumpError(f"{path} is not a kernel crash dump with VMCOREINFO: {error}") from None
        self.info = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._program.read(address, size))

    def _word(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), sys.byteorder)

    def _symbol(self, name: str) -> int:
        return int(self.info[f"SYMBOL({name})"], 16)

    def _offset(self, name: str) -> int:
        return int(self.info[f"OFFSET({name})"])

    def host_name(self) -> bytes:
        start = self._symbol("init_uts_ns") + self._offset("uts_namespace.name") + UTS_BYTES
        return self.read(start, UTS_BYTES).partition(b"\0")[0]

    def last_log_time(self) -> int:
        """The nanoseconds of the kernel log's last line: after a panic, the time of the crash."""
        ring = self._word(self._symbol("prb")) + self._offset("printk_ringbuffer.desc_ring")
        lines = 1 << self._word(ring + self._offset("prb_desc_ring.count_bits"), 4)
        head = self._word(ring + self._offset("prb_desc_ring.head_id"))
        infos = self._word(ring + self._offset("prb_desc_ring.infos"))
        info = infos + head % lines * int(self.info["SIZE(printk_info)"])
        return self._word(info + self._offset("printk_info.ts_nsec"))

    def _places_of(self, needle: bytes) -> Iterator[int]:
        page, text = int(self.info["PAGESIZE"]), self._symbol("_stext")
        text -= text % page
        above = range(text, min(text + REACH, 1 << 64), page)
        for address in chain(above, range(text - page, text - REACH, -page)):
            with suppress(drgn.FaultError):
                data, start = self.read(address, page), -1
                while (start := data.find(needle, start + 1)) >= 0:
                    yield address + start

    def module(self, file: ModuleFile) -> Value:
        """Our struct module: it has our name, and points to itself."""
        layout = file.find("structure_type", "module", "mkobj")
        for place in self._places_of(MODULE + b"\0"):
            address = place - layout.members["name"].offset
            with suppress(drgn.FaultError):
                module = Value(self.read, layout, self.read(address, layout.size))
                if module.number("mkobj", "mod") == address:
                    return module
        raise DumpError(
            f"{MODULE.decode()} is not in the dump; either it was not loaded, or the dump is "
            f"incomplete, or {file.path} was built for another kernel"
        )

    def version(self, module: Value) -> bytes:
        address, text = module.number("version"), b""
        while address and (byte := self.read(address + len(text), 1)) != b"\0":
            text += byte
        return text

    def variable(self, module: Value, file: ModuleFile, name: str) -> Value:
        """One of the module's global variables."""
        kind = file.find("variable", name).type
        regions = [(it.number("base"), it.number("size")) for it in module.at("mem").elements()]
        if not any(file.build_id in self.read(base, size) for base, size in regions if base):
            raise DumpError(f"{file.path} is another build; name the one that was loaded")

        (table,) = module.at("kallsyms").pointed()
        wanted = name.encode() + b"\0"
        for symbol in table.at("symtab").pointed(table.number("num_symtab")):
            with suppress(drgn.FaultError):
                place = table.number("strtab") + symbol.number("st_name")
                if self.read(place, len(wanted)) == wanted:
                    return Value(self.read, kind, self.read(symbol.number("st_value"), kind.size))
        raise DumpError(f"the kernel kept no address for {name}; it needs CONFIG_KALLSYMS_ALL")
