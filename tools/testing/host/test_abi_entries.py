# SPDX-License-Identifier: GPL-2.0
"""Documentation/ABI has an entry for every file and parameter in the source, and no other."""

import re

from harness import PROJECT


def find(pattern, name):
    return set(re.findall(pattern, (PROJECT / name).read_text(), re.MULTILINE | re.DOTALL))


def entries(name, folder):
    return find(rf"^What:\t+{folder}/(\S+)$", f"Documentation/ABI/testing/{name}")


def test_every_debugfs_file():
    histories = {"history/all", "history/<category>"}
    files = find(r'\("(\w+)", File::', "rust/report/mod.rs") | histories
    assert entries("debugfs-rdma_reftrace", "/sys/kernel/debug/rdma_reftrace") == files


def test_every_parameter():
    parameters = find(r"^module_param\w*\((\w+),", "rust/helpers/params.c")
    assert parameters
    folder = "/sys/module/rdma_reftrace/parameters"
    assert entries("sysfs-module-rdma_reftrace", folder) == parameters
