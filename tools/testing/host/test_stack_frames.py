# SPDX-License-Identifier: GPL-2.0
"""The kernel's stack is 16 KiB, and rustc has no warning for a frame that uses it up."""

import re
from functools import cache
from typing import NamedTuple

import pytest

from harness.sources import in_build_root
from vmlib.kernels import kernel
from vmlib.products import staged

LARGEST_FRAME = 4096

# test_stack_depth.py allows 10 KiB in all. The kernel's own frames take up to 3 KiB of that, and
# a different amount in each run: a system call starts at a random offset, and allocations differ.
LARGEST_CHAIN = 7 * 1024

FRAME = re.compile(r"\tsub +\$0x([0-9a-f]{1,8}),%rsp")
# A call or a jump has its target beside it, unless a relocation on the next line gives that.
CALL = re.compile(r"\t(?:call|jmp) +\w+ <(.+)>\n(?:.*R_X86_64_PLT32\t(.+)\n)?")


class Function(NamedTuple):
    name: str
    start: int
    code: str

    @property
    def frame(self):
        """The bytes of stack for its locals."""
        return max((int(size, 16) for size in FRAME.findall(self.code)), default=0)

    @property
    def targets(self):
        """Each way in which a call can refer to it. A relocation points four bytes early."""
        return self.name, f"{self.name}-0x4", f".text+{self.start - 4:#x}"


@pytest.fixture(scope="module")
def functions():
    staged(kernel("stock"))
    script = 'objdump --disassemble --reloc --section=.text "$REFTRACE_OUT/rdma_reftrace.ko"'
    found = re.findall(r"^(\w+) <(.+)>:\n((?:.+\n)+)", in_build_root(script), re.MULTILINE)
    return [Function(name, int(start, 16), code) for start, name, code in found]


def test_no_function_has_a_large_frame(functions):
    frames = {function.name: function.frame for function in functions}
    assert any(frames.values())
    assert {name: size for name, size in frames.items() if size > LARGEST_FRAME} == {}


def test_no_chain_of_direct_calls_is_deep(functions, record_property):
    by_target = {target: function for function in functions for target in function.targets}
    callers = []

    @cache
    def deepest_from(target):
        """The bytes that a function and its callees take, and the names along that chain."""
        function = by_target.get(target)
        if function is None or function in callers:
            return 0, []
        callers.append(function)
        callees = [relocated or named for named, relocated in CALL.findall(function.code)]
        below, chain = max(map(deepest_from, callees), default=(0, []))
        callers.pop()
        registers_and_return_address = 8 * (function.code.count("\tpush ") + 1)
        return function.frame + registers_and_return_address + below, [function.name, *chain]

    depth, chain = max(deepest_from(function.name) for function in functions)
    record_property("bytes of stack", depth)
    assert len(chain) > 3
    assert depth <= LARGEST_CHAIN, "\n".join([str(depth), *chain])
