# SPDX-License-Identifier: GPL-2.0
"""The tests' own parser, on which every guest test leans."""

import re
from textwrap import dedent

import pytest

from harness import PROJECT
from harness.lines import one, parse, parse_line


def test_reads_every_example_in_the_manual():
    manual = (PROJECT / "Documentation/files.rst").read_text()
    lines = parse("".join(map(dedent, re.findall(r"::\n\n((?:    .*\n)+)", manual))))
    holder = one(lines, "finding", "busy").children[0]
    assert (holder.words, holder["owner"]) == (["held-by", "mr"], "leaky")
    assert (holder.frames[0].function, holder.frames[0].module) == ("ib_uverbs_reg_mr", "ib_uverbs")
    assert one(lines, "message")["msg"] == "no route: -113"
    assert one(lines, "message").function == "conn_resolve"
    assert one(lines, "get+put").function == "arm_timer"


def test_undoes_escapes():
    assert parse_line(r"pd owner=a\x20\x5cx41\xff").raw("owner") == b"a \\x41\xff"


@pytest.mark.parametrize("text", ["pd a=b c", "pd a=b=c", "pd a=\x1b", "pd a=1 a=2", r"pd a=\n"])
def test_rejects_what_was_not_escaped(text):
    with pytest.raises(ValueError):
        parse_line(text)
