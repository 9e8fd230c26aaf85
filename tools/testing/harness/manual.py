# SPDX-License-Identifier: GPL-2.0
"""The manual's pages, and the examples in them. Documentation/testing.rst explains the markers."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from . import PROJECT

PAGES = [PROJECT / "README.md", *sorted(PROJECT.glob("Documentation/*.rst"))]
SNAPSHOTS = PROJECT / "tools/rdma-reftrace/tests/data"
REWRITE = os.environ.get("REWRITE_EXAMPLES") == "1"
PROMPT = re.compile(r"[#$] (?=\S)")
ELLIPSIS = "…"

MARKER = re.compile(r"^ *(?:\.\.|<!--) example: *(.*?)(?: *-->)?$", re.MULTILINE)
BLOCKS = {
    ".md": re.compile(r"^```\w*\n(?P<body>(?P<indent>)(?s:.*?))^```$", re.MULTILINE),
    # A literal block lasts for as long as its lines are indented as far as its first.
    ".rst": re.compile(
        r"^(?! *\.\. ).*::\n\n(?P<body>(?P<indent> +)\S.*\n(?:\n*(?P=indent).*\n)*)", re.MULTILINE
    ),
}


@dataclass(frozen=True)
class Block:
    """A literal block of a page."""

    where: str
    """The page and the line, for a message."""
    span: tuple[int, int]
    indent: str
    text: str
    """The block's lines, without the indentation that they share."""
    marker: str | None
    """What follows `example:` in the marker before the block."""

    @property
    def checked_by(self) -> str | None:
        """The test that compares this block with real output, as `FILE::FUNCTION`."""
        found = re.fullmatch(r"checked by (\S+::\w+)", self.marker or "")
        return found[1] if found else None

    def steps(self) -> list[tuple[str, list[str]]]:
        """Each command with its prompt, and the lines that follow it."""
        steps: list[tuple[str, list[str]]] = []
        for line in self.text.splitlines():
            # Prometheus text has comments, which look like root's prompt.
            if PROMPT.match(line) and not re.match(r"# (HELP|TYPE) ", line):
                steps.append((line, []))
            elif steps:
                steps[-1][1].append(line)
        return steps


def blocks(page: Path) -> Iterator[Block]:
    """A marker belongs to the next literal block, so a paragraph may stand between the two."""
    text = page.read_text()
    end = 0
    for found in BLOCKS[page.suffix].finditer(text):
        start = found.start("body")
        line = text.count("\n", 0, start) + 1
        where = f"{page.name}:{line}"
        markers = MARKER.findall(text, end, start)
        assert len(markers) <= 1, f"{where}: the block has several markers"
        marker = markers[0] if markers else None
        yield Block(where, found.span("body"), found["indent"], dedent(found["body"]), marker)
        end = found.end()
    assert not MARKER.search(text, end), f"{page.name}: no block follows the last marker"


def shape(line: str) -> str:
    """A line without what changes from one run to the next: numbers, and columns' widths."""
    return " ".join(re.sub(r"0x[0-9a-f]+|\d+(\.\d+)*", "N", line).split())


def assert_as_in_manual(test: str, output: str) -> None:
    """Checks the examples that name the test function `test` against a command's real output.

    The output must have each line that an example shows, in the same order. Numbers may differ.
    """
    examples = [
        block
        for page in PAGES
        for block in blocks(page)
        if (block.checked_by or "").endswith(f"::{test}")
    ]
    assert examples, f"no example in the manual is checked by {test}"
    for example in examples:
        shown = [line for _, lines in example.steps() for line in lines]
        assert shown, f"{example.where}: the example shows no output below a command"
        real = map(shape, output.splitlines())
        for line in shown:
            if line.strip() not in ("", ELLIPSIS):
                assert shape(line) in real, f"{example.where}: {line!r} is not in:\n{output}"
