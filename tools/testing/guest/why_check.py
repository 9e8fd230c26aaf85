# SPDX-License-Identifier: GPL-2.0
"""The check that `rdma-reftrace why` leads to a planted fault's culprit."""

import re
import shlex

from harness.guest import Guest

# The object of these may be dead or overdrawn, so that only the finding has the culprit.
NOT_HELD = re.compile(r"^Finding \d+ \((over-put|use-after-destroy|freed-in-use|miscount),", re.M)
GONE = re.compile(r"has been destroyed|gone, or not recorded")
SNAPSHOT_BEGINS = "-- from the snapshot --"


def assert_why(guest: Guest, name: str, *culprit: str) -> None:
    """One line of the answer has every text of `culprit`, both live and from a snapshot.

    While the object is held, that line must be in the tree, not merely in a finding under it.
    """
    why = f"rdma-reftrace why {shlex.quote(name)}"
    script = f"{why}; echo {SNAPSHOT_BEGINS}; rdma-reftrace snapshot - | {why} --from -"
    live, saved = guest.sh(script).stdout.split(SNAPSHOT_BEGINS + "\n")
    for answer in (live, saved):
        is_held = not NOT_HELD.search(answer) and not GONE.search(answer)
        searched = answer.partition("\nFinding ")[0] if is_held else answer
        # In the tree, the site is on the line after its holder.
        lines = re.sub(r"\n[│ ]*(?=(born|taken) at )", " ", searched).splitlines()
        if not any(all(text in line for text in culprit) for line in lines):
            raise AssertionError(f"why {name} does not lead to {culprit}:\n{answer}")
