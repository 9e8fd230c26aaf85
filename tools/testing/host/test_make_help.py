# SPDX-License-Identifier: GPL-2.0
"""make help lists what the rules.mk files add."""

import re

from harness import PROJECT
from harness.sources import succeed

# Steps of other targets.
INTERNAL = re.compile(
    r"guest-.*|demo-files|soak-.*|bench-files|(api|boot|dkms|dracut)_install|help"
)


def test_every_target_is_listed():
    text = "".join(
        it.read_text() for it in (PROJECT / "Makefile", *PROJECT.glob("tools/*/rules.mk"))
    )
    targets = " ".join(re.findall(r"^\.PHONY:(.*)", text, re.MULTILINE)).split()
    listed = re.findall(r"^([a-z]\S*)  +", succeed("make", "help"), re.MULTILINE)
    assert {name for name in targets if not INTERNAL.fullmatch(name)} - set(listed) == set()
