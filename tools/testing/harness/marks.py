# SPDX-License-Identifier: GPL-2.0
"""Finds the lines of the test programs by the comments on them."""

from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).parents[1] / "programs"


def marked(source: str, mark: str) -> tuple[str, int]:
    """The name of `source`, and the number of its line that has the comment `mark`."""
    lines = (PROGRAMS / source).read_text().splitlines()
    (number,) = (it for it, text in enumerate(lines, 1) if f"/* {mark} */" in text)
    return Path(source).name, number


def place(site: Any) -> tuple[str, int]:
    """The same for a site in the tool's JSON."""
    return Path(site["file"] or "").name, site["line"]
