# SPDX-License-Identifier: GPL-2.0
"""A crash dump's memory, with no help from the kernel's own debug information."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import drgn

from . import DumpError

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
        if self.is_arm64:
            self._map_top_page_table()

    def _map_top_page_table(self) -> None:
        """drgn reads it at its virtual address, but a hypervisor's dump has only physical ones."""
        offset = int(self.info["NUMBER(kimage_voffset)"], 16)

        def read(address: int, size: int, *_: object) -> bytes:
            return bytes(self._program.read(address - offset, size, physical=True))

        start, size = self._symbol("swapper_pg_dir"), int(self.info["PAGESIZE"])
        self._program.add_memory_segment(start, size, read)

    @property
    def is_arm64(self) -> bool:
        return bool(self._program.platform.arch == drgn.Architecture.AARCH64)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._program.read(address, size))

    def word(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), sys.byteorder)

    def _symbol(self, name: str) -> int:
        return int(self.info[f"SYMBOL({name})"], 16)

    def _offset(self, name: str) -> int:
        return int(self.info[f"OFFSET({name})"])

    def host_name(self) -> bytes:
        # Kernels that do not say where the names are have them after a count of four bytes.
        names = int(self.info.get("OFFSET(uts_namespace.name)", 4))
        start = self._symbol("init_uts_ns") + names + UTS_BYTES
        return self.read(start, UTS_BYTES).partition(b"\0")[0]

    def last_log_time(self) -> int:
        """The nanoseconds of the kernel log's last line: after a panic, the time of the crash."""
        ring = self.word(self._symbol("prb")) + self._offset("printk_ringbuffer.desc_ring")
        lines = 1 << self.word(ring + self._offset("prb_desc_ring.count_bits"), 4)
        head = self.word(ring + self._offset("prb_desc_ring.head_id"))
        infos = self.word(ring + self._offset("prb_desc_ring.infos"))
        info = infos + head % lines * int(self.info["SIZE(printk_info)"])
        return self.word(info + self._offset("printk_info.ts_nsec"))

    def places_of(self, needle: bytes) -> Iterator[int]:
        """Searches the pages in which a module can be."""
        page, text = int(self.info["PAGESIZE"]), self._symbol("_stext")
        text -= text % page
        above = range(text, min(text + REACH, 1 << 64), page)
        for address in chain(above, range(text - page, text - REACH, -page)):
            with suppress(drgn.FaultError):
                data, start = self.read(address, page), -1
                while (start := data.find(needle, start + 1)) >= 0:
                    yield address + start
