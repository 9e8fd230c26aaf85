# SPDX-License-Identifier: GPL-2.0
"""The names of release 0.1.0 are still there. guest/test_released.py checks the module's."""

import hashlib
import re

import pytest

from harness import PROJECT
from released import (
    FOLDER,
    LATEST_SNAPSHOT,
    OLDEST_SNAPSHOT,
    RELEASE_SNAPSHOT,
    guest_names,
    host_names,
)
from released.inventory import assert_still_there

FROZEN = {
    FOLDER / "sample_c.c": "2c7c3411584149ea",
    FOLDER / "sample_rust.rs": "3f9f9625041bfff4",
    FOLDER / "sample_rust_fault.c": "f81fda976f498a40",
    OLDEST_SNAPSHOT: "63d4e608cafdc4e9",
    RELEASE_SNAPSHOT: "04d65c386c5c14aa",
    LATEST_SNAPSHOT: "51dc947e6cb3066b",
}


def digest(path):
    """The start of the file's SHA-256."""
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


@pytest.mark.parametrize("section", host_names.SECTIONS)
def test_the_released_names_are_still_there(section):
    assert_still_there(section, host_names.SECTIONS[section]())


def test_every_section_of_the_inventory_is_checked():
    sections = re.findall(r"^\[(.*)\]$", (FOLDER / "inventory.txt").read_text(), re.MULTILINE)
    assert sections == [*host_names.SECTIONS, *guest_names.SECTIONS]


def test_the_frozen_files_are_unchanged():
    """A search and replace over the whole tree would otherwise hide a broken promise."""
    assert {path: digest(path) for path in FROZEN} == FROZEN


def test_the_file_that_users_edit_is_as_it_was_released():
    """If both they and we have changed it, dpkg asks which to keep. An unattended upgrade fails."""
    assert digest(PROJECT / "tools/packaging/modprobe.conf") == "9788e5ae84e9fdee"
