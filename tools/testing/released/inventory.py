# SPDX-License-Identifier: GPL-2.0
"""Reads inventory.txt, the names that were released."""

import re

from . import FOLDER

# What has changed on purpose. CHANGELOG.md has the upgrade step for each.
# Each key is a regular expression for a whole entry, and its value is what that entry is now.
CHANGED = {
    r"status\.findings: refusals=string": "status.findings: refusals=number",
    r"(.+): 400": r"\1: 444",
}


def released(section: str) -> set[str]:
    """The entries under `[section]`. The line `a: b c` stands for the entries `a: b` and `a: c`."""
    text = (FOLDER / "inventory.txt").read_text()
    lines = text.partition(f"\n[{section}]\n")[2].partition("\n\n")[0].splitlines()
    entries = set()
    for line in lines:
        subject, _, names = line.partition(": ")
        entries |= {f"{subject}: {name}" for name in names.split()} or {subject}
    assert entries, f"the inventory has nothing under [{section}]"
    for old, new in CHANGED.items():
        entries = {re.sub(f"^{old}$", new, entry) for entry in entries}
    return entries


def assert_still_there(section: str, present: set[str]) -> None:
    gone = sorted(released(section) - present)
    assert not gone, f"these released {section} are gone:\n" + "\n".join(gone)
