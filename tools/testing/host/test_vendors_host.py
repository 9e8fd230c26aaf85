# SPDX-License-Identifier: GPL-2.0
"""A host that has a vendor's RDMA stack: which headers the build takes, and openibd's hooks."""

import os
import shutil
import subprocess

import pytest

from harness import PROJECT
from harness.sources import in_build_root, succeed
from vmlib.kernels import kernel
from vmlib.products import staged

# The stack is the 6.12 kernel's own ib_core, installed as a vendor's is. NEW is a later kernel.
SET_UP = """
    OLD=$(ls /usr/lib/modules) NEW=9.9.1 ROOT=/tmp/root
    MODULES=$ROOT/lib/modules HEADERS=$ROOT/usr/src/ofa_kernel
    core=$(find /usr/lib/modules -name ib_core.ko)
    for release in $OLD $NEW; do
        install -D -t $MODULES/$release/kernel/drivers $core
        touch $MODULES/$release/modules.order $MODULES/$release/modules.builtin
    done
    install -D /dev/null $HEADERS/x86_64/$OLD/Module.symvers
    install -D -t $MODULES/$OLD/updates/vendor $core
"""
WEAK_LINK = """
    mkdir $MODULES/$NEW/updates
    ln -s $MODULES/$OLD/updates/vendor/ib_core.ko $MODULES/$NEW/updates
"""


@pytest.mark.parametrize(
    ("change", "release", "expected"),
    [
        ("", "$OLD", "HEADERS/x86_64/OLD"),
        (WEAK_LINK, "$NEW", "HEADERS/x86_64/OLD"),
        ("ln -s x86_64/$OLD $HEADERS/default", "$NEW", ""),
        ("rm -r $MODULES/$OLD/updates", "$OLD", ""),
        ("rm -r $HEADERS", "$OLD", "install that stack's development package, or set RDMA_DIR."),
    ],
    ids=["its-own-kernel", "kmods", "a-kernel-without-it", "only-its-headers", "no-headers"],
)
def test_the_build_takes_the_stack_that_the_kernel_loads(change, release, expected):
    script = f"""{SET_UP}
        {change}
        depmod --basedir $ROOT {release} 2>/dev/null
        scripts/find-stack {release} $ROOT 2>&1 | sed "s,$HEADERS,HEADERS,; s,$OLD,OLD,; s,.*: ,,"
    """
    assert in_build_root(script, kernel="6.12").strip() == expected


@pytest.mark.parametrize(
    ("arguments", "searches", "stacks"),
    [
        ([], 1, ["/found"]),
        (["modules", "help"], 1, ["/found"]),
        (["samples"], 1, ["/found", "/found"]),
        (["modules", "RDMA_DIR=/given"], 0, ["/given"]),
        (["modules", "RDMA_DIR="], 0, [""]),
        (["help"], 0, []),
    ],
    ids=["default", "two-goals", "samples", "given", "empty", "no-module"],
)
def test_each_goal_that_builds_a_module_takes_the_same_stack(tmp_path, arguments, searches, stacks):
    """The scripts that the Makefile runs are stand-ins, which say what they were asked."""
    for name in ("Makefile", "tools"):
        (tmp_path / name).symlink_to(PROJECT / name)
    (tmp_path / "scripts").mkdir()
    for name, body in {
        "find-stack": "echo searched >&2; echo /found",
        "check-kernel": 'echo "checked:$2"',
        "kbuild": 'echo "built:$RDMA_DIR"',
    }.items():
        (tmp_path / "scripts" / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "scripts" / name).chmod(0o755)
    lines = succeed("env", "-u", "MAKEFLAGS", "make", "-C", tmp_path, *arguments).splitlines()
    assert lines.count("searched") == searches
    assert [line for line in lines if line.startswith("built:")] == [f"built:{s}" for s in stacks]
    assert [line for line in lines if line.startswith("checked:")] == [
        f"checked:{stack}" for stack in stacks[:1]
    ]


def test_openibds_hooks_are_linked_and_an_administrators_own_is_left_alone(tmp_path):
    hook, folder = tmp_path / "share/openibd-hook", tmp_path / "etc/infiniband"
    hook.parent.mkdir()
    shutil.copy(PROJECT / "tools/packaging/openibd-hook", hook)
    folder.mkdir(parents=True)
    (folder / "post-start-hook.sh").write_text("theirs")

    def run(step):
        return subprocess.run([hook, step, tmp_path], check=True, capture_output=True, text=True)

    for _ in range(2):
        [advice] = run("link").stderr.splitlines()
        assert advice.endswith("post-start-hook.sh: /share/openibd-hook post-start")
        assert os.readlink(folder / "pre-stop-hook.sh") == "/share/openibd-hook"
    run("unlink")
    assert [(it.name, it.read_text()) for it in folder.iterdir()] == [
        ("post-start-hook.sh", "theirs")
    ]


def test_a_stack_whose_headers_are_broken_stops_the_build_before_any_feature_is_tried():
    script = """
        out=$(mktemp -d)
        install -D /dev/null $out/stack/Module.symvers
        echo '#include "absent.h"' | install -D /dev/stdin $out/stack/include/rdma/ib_verbs.h
        mkdir $out/source
        cp -r Kbuild include rust scripts $out/source
        ! make -k -C $KDIR M=$out/source RDMA_DIR=$out/stack rust/helpers/log.o
    """
    output = in_build_root(script, kernel="6.12")
    assert "absent.h" in output
    assert "PEER_MEMORY" not in output


def test_the_module_imports_a_symbol_whose_crc_covers_the_stacks_structures():
    """test_other_stack.py, in the soak, shows that a build for another stack is then refused."""
    staged(kernel("6.12"))
    script = "modprobe --dump-modversions $REFTRACE_OUT/rdma_reftrace.ko"
    assert "ib_device_put" in in_build_root(script, kernel="6.12").split()
