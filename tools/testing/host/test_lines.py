# SPDX-License-Identifier: GPL-2.0
"""The tests' own parser, on which every guest test leans."""

import pytest

from harness import PROJECT
from harness.lines import one, parse, parse_line
from harness.manual import ELLIPSIS, blocks


def test_reads_every_example_in_the_manual():
    steps = [
        step for block in blocks(PROJECT / "Documentation/files.rst") for step in block.steps()
    ]
    shown = [line for command, output in steps if "dmesg" not in command for line in output]
    lines = parse("\n".join(line for line in shown if line != ELLIPSIS))
    holder = one(lines, "finding", "busy").children[0]
    assert (holder.words, holder["owner"]) == (["held-by", "mr"], "leaky")
    assert (holder.function, holder.module) == ("ib_uverbs_reg_mr", "ib_uverbs")
    assert any(line.kind == "stack" and line.frames for line in lines)
    assert one(lines, "message")["msg"] == "no GID in slot 2: -ENODATA"
    assert one(lines, "message").function == "sample_add"
    assert one(lines, "gid", "get").function == "request_start"


def test_reads_a_folded_pair_of_a_wrapper():
    line = parse_line("9.4 driver get+put put_site=conn.c:88 repeat=5 at conn.c:61 arm_timer [ulp]")
    assert (line.words[2], line["put_site"], line.function) == ("get+put", "conn.c:88", "arm_timer")


def test_undoes_escapes():
    assert parse_line(r"pd owner=a\x20\x5cx41\xff").raw("owner") == b"a \\x41\xff"


@pytest.mark.parametrize("text", ["pd a=b c", "pd a=b=c", "pd a=\x1b", "pd a=1 a=2", r"pd a=\n"])
def test_rejects_what_was_not_escaped(text):
    with pytest.raises(ValueError):
        parse_line(text)
