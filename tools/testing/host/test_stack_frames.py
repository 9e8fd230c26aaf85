# SPDX-License-Identifier: GPL-2.0
"""The kernel's stack is 16 KiB, and rustc has no warning for a frame that uses it up."""

import re

from harness.sources import in_build_root
from vmlib.kernels import kernel
from vmlib.products import staged

LARGEST_FRAME = 4096


def test_no_function_has_a_large_frame():
    staged(kernel("stock"))
    code = in_build_root('objdump --disassemble --demangle "$REFTRACE_OUT/rdma_reftrace.ko"')
    frames = {
        function.partition("\n")[0]: int(size, 16)
        for function in code.split("\n\n")
        for size in re.findall(r"\tsub +\$0x([0-9a-f]{1,8}),%rsp", function)
    }
    assert frames
    assert {name: size for name, size in frames.items() if size > LARGEST_FRAME} == {}
