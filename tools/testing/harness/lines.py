# SPDX-License-Identifier: GPL-2.0
"""Parses the lines of Documentation/files.rst, and rejects whatever breaks their grammar."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

PLAIN = r"[!#-<>-\[\]-~]"
ESCAPE = r"\\x[0-9a-f]{2}"
FIELD = rf'([a-z_]+)=((?:{PLAIN}|{ESCAPE})*|"(?:{PLAIN}|[ =]|{ESCAPE})*")(?= |$)'
LINE = re.compile(
    rf"(?P<words>(?: (?!at ){PLAIN}+(?= |$))*)(?P<fields>(?: {FIELD})*)(?: at (?P<site>[ -~]+))?"
)


@dataclass(repr=False)
class Line:
    """One line, with the lines that are indented under it."""

    text: str
    words: list[str]
    fields: dict[str, str]
    """The values as they were printed, escapes included, but without the quotes of `msg`."""
    site: str | None
    children: list["Line"] = field(default_factory=list)

    def __getitem__(self, key: str) -> str:
        return self.fields[key]

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def __repr__(self) -> str:
        return "\n".join(line.text for line in self.walk())

    def raw(self, key: str) -> bytes:
        """The bytes that a value stands for."""
        return self[key].encode().decode("unicode_escape").encode("latin-1")

    @property
    def kind(self) -> str:
        """The first word, or `at` for a stack frame."""
        return self.words[0] if self.words else "at"

    @property
    def function(self) -> str | None:
        """The site's function, without a compiler's suffix such as `.cold`."""
        found = re.match(r"(\w+)[.\w]*\+0x|\S+:\d+ (\w+)|(\w+):\d+", self.site or "")
        return found[found.lastindex or 0] if found else None

    @property
    def module(self) -> str | None:
        """The site's module."""
        found = re.search(r"\[(\w+)\]$", self.site or "")
        return found[1] if found else None

    @property
    def frames(self) -> list["Line"]:
        return select(self.children, "at")

    def walk(self) -> Iterator["Line"]:
        """This line and all that are under it."""
        yield self
        for child in self.children:
            yield from child.walk()


def parse_line(text: str) -> Line:
    found = LINE.fullmatch(" " + text.lstrip(" "))
    if not found:
        raise ValueError(f"not a line of ours: {text!r}")
    pairs = re.findall(FIELD, found["fields"])
    fields = {key: value.strip('"') for key, value in pairs}
    if len(fields) != len(pairs):
        raise ValueError(f"a field is repeated: {text!r}")
    return Line(text, found["words"].split(), fields, found["site"])


def parse(text: str) -> list[Line]:
    """The unindented lines of a file."""
    top: list[Line] = []
    open_lists = [(-1, top)]
    for row in text.splitlines():
        depth = len(row) - len(row.lstrip(" "))
        while open_lists[-1][0] >= depth:
            open_lists.pop()
        line = parse_line(row)
        open_lists[-1][1].append(line)
        open_lists.append((depth, line.children))
    return top


def select(lines: list[Line], *words: str, **fields: object) -> list[Line]:
    """The lines that have all these words and fields: `select(history, "qp", "create", cpu=0)`."""
    return [
        line
        for line in lines
        if set(words) <= {line.kind, *line.words}
        and all(line.fields.get(key) == str(value) for key, value in fields.items())
    ]


def one(lines: list[Line], *words: str, **fields: object) -> Line:
    """Like `select`, where exactly one line must match."""
    found = select(lines, *words, **fields)
    if len(found) != 1:
        shown = "\n".join(map(repr, lines))
        raise AssertionError(f"{len(found)} lines match {words} {fields} in:\n{shown}")
    return found[0]


def files_of(snapshot: Path) -> dict[str, str]:
    """The text of each file in a snapshot, by its name."""
    heading = r"^(?:file name=(\S+) .*|end files=\d+)\n"
    parts = re.split(heading, snapshot.read_text(), flags=re.MULTILINE)
    return dict(zip(parts[1:-2:2], parts[2:-2:2], strict=True))
