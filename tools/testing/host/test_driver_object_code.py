# SPDX-License-Identifier: GPL-2.0
"""What the driver APIs leave in object code, and what the build switch takes out again."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import PROJECT

FORMAT = b"cannot post to QP %u: %d"


class Build:
    """Objects that were built for one kernel, and the binary tools of the build root."""

    def __init__(self, kernel: str, folder: Path, source: str, *goals: str) -> None:
        self.kernel = kernel
        self.folder = folder
        make = ["sh", "-c", 'make -s -j2 -C "$KDIR" ${LLVM:+LLVM=1} "$@"', "sh"]
        self.run(*make, f"M={PROJECT / source}", f"MO={folder}", f"REFTRACE_DIR={PROJECT}", *goals)

    def run(self, *command: str) -> str:
        build = [PROJECT / "tools/vm/build", "--kernel", self.kernel, "--dir", self.folder, "--"]
        return subprocess.check_output([*build, *command], text=True)

    def sizes(self, name: str) -> dict[str, int]:
        """The size of each section that is loaded into the kernel."""
        table = self.run("objdump", "--section-headers", "--wide", name)
        rows = re.findall(r"^ *\d+ (\S+) +([0-9a-f]+) .*ALLOC", table, re.MULTILINE)
        return {section: int(size, 16) for section, size in rows}

    def loaded_bytes(self, name: str) -> bytes:
        """The file, less its debugging information and the symbols that linking does not need."""
        self.run("objcopy", "--strip-unneeded", name, "stripped")
        return (self.folder / "stripped").read_bytes()

    def functions(self, name: str) -> dict[str, list[str]]:
        """The instructions and relocations of each function, without addresses or padding."""
        listing = self.run("objdump", "-dr", "--no-show-raw-insn", "--no-addresses", name)
        found = re.findall(r"^<(call_\S+)>:\n((?:.+\n)+)", listing, re.MULTILINE)
        return {
            function: [line for line in body.splitlines() if not re.search("nop|xchg +%ax", line)]
            for function, body in found
        }


@pytest.fixture(scope="module")
def objects(request, tmp_path_factory):
    kernel, folder = request.config.getoption("kernel"), tmp_path_factory.mktemp("objects")
    return Build(kernel, folder, "tools/testing/driver-modules/object-code", "./")


@pytest.fixture(scope="module")
def disabled(request, tmp_path_factory):
    kernel, folder = request.config.getoption("kernel"), tmp_path_factory.mktemp("disabled")
    return Build(kernel, folder, "tools/samples", "REFTRACE_DISABLE=1", "modules")


@pytest.mark.parametrize("name", ["dbg_out.o", "disabled.o"])
def test_a_compiled_out_message_leaves_nothing(objects, name):
    assert objects.loaded_bytes(name) == objects.loaded_bytes("none.o")
    assert FORMAT not in (objects.folder / name).read_bytes()


def test_a_compiled_in_data_path_message_is_behind_a_static_key(objects):
    assert FORMAT in objects.loaded_bytes("dbg_in.o")
    assert objects.sizes("dbg_in.o")["__jump_table"] == 16


def test_an_error_is_small(objects):
    none, printk, err = (objects.sizes(name) for name in ("none.o", "printk.o", "err.o"))
    assert FORMAT in objects.loaded_bytes("err.o")
    assert err[".text"] <= none[".text"] + 16
    assert sum(err.values()) <= sum(printk.values()) + 16


def test_a_compiled_out_message_is_still_type_checked(objects):
    wrong = ["make", "-s", "-C", objects.run("printenv", "KDIR").strip(), "KCFLAGS=-Werror"]
    source = PROJECT / "tools/testing/driver-modules/object-code"
    wrong += [f"M={source}", f"MO={objects.folder}", f"REFTRACE_DIR={PROJECT}", "wrong_type.o"]
    output = objects.run("sh", "-c", '! "$@" 2>&1', "sh", *wrong)
    assert re.search(r"error: format .*%s", output)


def test_disabled_wrappers_are_the_plain_calls(objects):
    plain = objects.functions("plain_calls.o")
    assert len(plain) >= 32
    assert objects.functions("disabled_calls.o") == plain


@pytest.mark.parametrize("module", ["reftrace_sample_c", "reftrace_sample_rust"])
def test_a_disabled_sample_has_no_trace_of_us(disabled, module):
    name = f"{module}.ko"
    loaded = disabled.loaded_bytes(name)
    assert b"depends=ib_core\0" in loaded
    assert "__jump_table" not in disabled.sizes(name)
    assert not re.search(" __reftrace|unprobed|rdma_reftrace", disabled.run("nm", name))
    for text in (b"no GID in slot", b"failed_lookups", b"lookups", b"sample_rust.rs"):
        assert text not in loaded
