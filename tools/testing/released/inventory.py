# SPDX-License-Identifier: GPL-2.0
"""Reads inventory.txt, the names that were released."""

from . import FOLDER

# What has changed on purpose. CHANGELOG.md has the upgrade step for each.
CHANGED = {"status.findings: refusals=string": "status.findings: refusals=number"}


def released(section: str) -> set[str]:
    """The entries under `[section]`. The line `a: b c` stands for the entries `a: b` and `a: c`."""
    text = (FOLDER / "inventory.txt").read_text()
    lines = text.partition(f"\n[{section}]\n")[2].partition("\n\n")[0].splitlines()
    entries = set()
    for line in lines:
        subject, _, names = line.partition(": ")
        entries |= {f"{subject}: {name}" for name in names.split()} or {subject}
    assert entries, f"the inventory has nothing under [{section}]"
    if section == "debugfs files":
        # Likewise on purpose, for lockdown. Their folders now keep other users out.
        return {entry.replace(": 400", ": 444") for entry in entries}
    return {CHANGED.get(entry, entry) for entry in entries}


def assert_still_there(section: str, present: set[str]) -> None:
    gone = sorted(released(section) - present)
    assert not gone, f"these released {section} are gone:\n" + "\n".join(gone)
