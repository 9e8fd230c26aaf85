# SPDX-License-Identifier: GPL-2.0
"""QEMU cannot enforce IBT, so this checks in the object code that the thunks obey it."""

import re

import pytest

from harness.sources import in_build_root
from vmlib.kernels import kernel
from vmlib.products import staged

SECTION = ".text..rr_thunks"


def objdump(options):
    return in_build_root(f'objdump {options} "$REFTRACE_OUT/rdma_reftrace.ko"')


@pytest.fixture(scope="module")
def thunks():
    """The offset and the code of each."""
    stock = kernel("stock")
    assert "CONFIG_X86_KERNEL_IBT=y" in (stock.kdir / ".config").read_text()
    staged(stock)
    listing = objdump(f"--disassemble --reloc --no-show-raw-insn --section={SECTION}")
    found = re.findall(r"^(\w+) <rr_thunk_\d+>:\n((?:.+\n)+)", listing, re.MULTILINE)
    assert len(found) > 50
    return {int(start, 16): code for start, code in found}


def test_bpf_can_call_each_thunk_indirectly(thunks):
    """The kernel turns the ENDBRs that .ibt_endbr_seal lists into NOPs."""
    assert all(code.splitlines()[0].endswith("endbr64") for code in thunks.values())
    seals = objdump("--reloc --section=.ibt_endbr_seal")
    assert "R_X86_64" in seals
    assert not re.search(rf"{re.escape(SECTION)}|rr_thunk_\d", seals)


def test_a_thunk_reaches_its_body_and_its_handlers_directly(thunks):
    """A function's body has no ENDBR."""
    for code in thunks.values():
        assert not re.search(r"(call|jmp) +\*|indirect_thunk", code)
        assert re.search(r"R_X86_64_PLT32\trr_body_\d", code)
    bodies = re.findall(r"<rr_body_\d+>:\n((?:.+\n)+)", objdump("--disassemble --reloc -j .text"))
    assert len(bodies) == len(thunks)
    assert all(re.search(r"\tjmp +\w+ .*\n.*\t__SCT__rr_body_call_", body) for body in bodies)
