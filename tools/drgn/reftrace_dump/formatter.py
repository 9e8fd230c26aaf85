# SPDX-License-Identifier: GPL-2.0
"""Runs the module's own formatter, from the dump and on the dump, in an emulator.

Pages are copied from the dump as the code touches them. Whatever it writes stays in the emulator.
"""

import errno
import struct
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_uint
from dataclasses import dataclass

import drgn
import unicorn
from unicorn import arm64_const, x86_const

from . import DumpError
from .dump import Dump
from .table import Table

PAGE = 4096
# Our own memory is in the user's half, of which the module's code knows nothing.
STACK, STACK_BYTES = 1 << 32, 1 << 20
HEAP = 1 << 33
END = STACK
"""The formatter returns to here."""

# Damaged memory can lead the code in a circle.
PATIENCE_SECS = 1800


@dataclass(frozen=True)
class Cpu:
    arch: int
    mode: int
    pc: int
    sp: int
    first: int
    """The registers of a call's first two arguments, and of its result."""
    second: int
    result: int
    ret: bytes
    return_zero: bytes


X86 = Cpu(
    *(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64, x86_const.UC_X86_REG_RIP, x86_const.UC_X86_REG_RSP),
    *(x86_const.UC_X86_REG_RDI, x86_const.UC_X86_REG_RSI, x86_const.UC_X86_REG_RAX),
    ret=bytes.fromhex("c3"),
    return_zero=bytes.fromhex("31c0 c3"),
)
ARM64 = Cpu(
    *(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM),
    *(arm64_const.UC_ARM64_REG_PC, arm64_const.UC_ARM64_REG_SP),
    *(arm64_const.UC_ARM64_REG_X0, arm64_const.UC_ARM64_REG_X1, arm64_const.UC_ARM64_REG_X0),
    ret=bytes.fromhex("c0035fd6"),
    return_zero=bytes.fromhex("000080d2 c0035fd6"),
)


class Formatter:
    def __init__(self, dump: Dump, table: Table) -> None:
        self._dump, self._table = dump, table
        self._cpu = ARM64 if dump.is_arm64 else X86
        self._machine = unicorn.Uc(self._cpu.arch, self._cpu.mode)
        # Addresses are taken as they are, with no page tables.
        self._machine.ctl(
            unicorn.UC_CTL_TLB_TYPE, unicorn.UC_CTL_IO_WRITE, c_uint(unicorn.UC_TLB_VIRTUAL)
        )
        self._machine.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, self._missed)
        self._machine.mem_map(STACK, STACK_BYTES)
        self._heap_end = HEAP
        self._pages: set[int] = set()
        self._copies = 0
        self._fault: drgn.FaultError | None = None
        self._text = bytearray()

        # The dump has no clock, so "now" is when the kernel last logged something.
        ticks, log_ns, khz = struct.unpack("<QQI", dump.read(table.clock, 20))
        now = ticks + max(dump.last_log_time() - log_ns, 0) * khz // 1_000_000
        for address in table.skipped:
            self._store(address, self._cpu.return_zero)
        self._stand_in(table.now, lambda _, __: now)
        self._stand_in(table.allocate, lambda size, _: self._allocate(size))
        self._stand_in(table.write, self._write)
        # A CPU that stopped while it held an object's lock will never let go.
        self._stand_in(table.spin, lambda lock, _: self._store(lock, b"\0"))

    def _allocate(self, size: int) -> int:
        """Nothing is freed. Memory comes in large pieces, each a region of the emulator."""
        piece = 64 << 20
        start, self._heap_end = self._heap_end, self._heap_end + -(-size // PAGE) * PAGE
        for mapped in range(-(-start // piece) * piece, self._heap_end, piece):
            self._machine.mem_map(mapped, piece)
        return start

    def _copy_in(self, address: int) -> None:
        """Copies a page, and those of its neighbours that the dump has.

        The emulator can have only a few thousand regions, so later ones take more neighbours.
        """
        page = address - address % PAGE
        if page in self._pages:
            return
        found = {page: self._dump.read(page, PAGE)}
        reach = PAGE << 4 + self._copies // 128
        for step in (PAGE, -PAGE):
            with suppress(drgn.FaultError, OverflowError):
                for other in range(page + step, page + reach * step // PAGE, step):
                    if other in self._pages:
                        break
                    found[other] = self._dump.read(other, PAGE)
        self._machine.mem_map(min(found), len(found) * PAGE)
        self._machine.mem_write(min(found), b"".join(found[it] for it in sorted(found)))
        self._pages.update(found)
        self._copies += 1

    def _missed(self, _: unicorn.Uc, __: int, address: int, size: int, *___: object) -> bool:
        try:
            self._copy_in(address)
            self._copy_in(address + size - 1)
        except drgn.FaultError as error:
            self._fault = error
        return not self._fault

    def _store(self, address: int, data: bytes) -> None:
        self._copy_in(address)
        self._copy_in(address + len(data) - 1)
        self._machine.mem_write(address, data)

    def _write(self, address: int, size: int) -> None:
        self._text += self._machine.mem_read(address, size)

    def _stand_in(self, address: int, function: Callable[[int, int], int | None]) -> None:
        def called(machine: unicorn.Uc, *_: object) -> None:
            arguments = machine.reg_read(self._cpu.first), machine.reg_read(self._cpu.second)
            machine.reg_write(self._cpu.result, function(*arguments) or 0)

        self._store(address, self._cpu.ret)
        self._machine.hook_add(unicorn.UC_HOOK_CODE, called, begin=address, end=address)

    def read(self, path: str) -> list[str]:
        """The lines of a file in the module's debugfs directory."""
        machine, cpu = self._machine, self._cpu
        name, top = STACK + PAGE, STACK + STACK_BYTES - PAGE
        machine.mem_write(name, path.encode() + b"\0")
        machine.reg_write(cpu.first, name)
        machine.reg_write(cpu.sp, top)
        if cpu is ARM64:
            machine.reg_write(arm64_const.UC_ARM64_REG_LR, END)
            machine.reg_write(arm64_const.UC_ARM64_REG_X18, name + PAGE)  # The shadow call stack.
        else:
            machine.mem_write(top, struct.pack("<Q", END))
            # The stack protector and some return thunks use a CPU's own data. Any CPU's will do.
            offsets = self._table.cpu_offsets
            machine.reg_write(x86_const.UC_X86_REG_GS_BASE, offsets and self._dump.word(offsets))

        self._text.clear()
        try:
            machine.emu_start(self._table.dump, END, timeout=PATIENCE_SECS * 1_000_000)
        except unicorn.UcError as error:
            raise self._fault or DumpError(f"the module's memory is damaged ({error})") from None
        if machine.reg_read(cpu.pc) != END:
            raise self._fault or DumpError(f"the module's memory is damaged: {path} has no end")
        if status := -machine.reg_read(cpu.result) & 0xFFF:
            if status == errno.ENODEV:
                raise DumpError("the module was starting or stopping, so it holds no record")
            raise DumpError(f"the module cannot write {path}: {errno.errorcode.get(status)}")
        return self._text.decode("ascii", "replace").splitlines()
