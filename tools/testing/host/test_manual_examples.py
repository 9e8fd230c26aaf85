# SPDX-License-Identifier: GPL-2.0
"""The manual's examples are what the tool and the module really print.

REWRITE_EXAMPLES=1 writes the real output into the pages. RDMA_REFTRACE names a build of the tool
to use, which is quicker than bringing the guests' files up to date.
"""

import os
import re
import shlex
import subprocess
from pathlib import Path
from textwrap import indent

import pytest

from harness import PROJECT, manual
from harness.guest import DEBUGFS
from harness.lines import files_of
from harness.manual import ELLIPSIS, PAGES, REWRITE, SNAPSHOTS, blocks
from vmlib.kernels import kernel
from vmlib.products import staged

# An example's other commands, such as modprobe, are shown to the reader but are never run.
READERS = ("rdma-reftrace", "cat", "cut", "grep", "head", "tail")
NEEDS_THE_MODULE = ("agent", "clear", "run", "snapshot")

LOOKS_LIKE_OUTPUT = re.compile(
    r"""
    ^[#$]\ .*(rdma-reftrace\ |/rdma_reftrace/).*\n(?![#$]\ |\n|\Z)  # a command, and more below it
    | ^\ *[Ff]inding\ \d+
    | ^\ *[\w.+-]+\ (?!-).*\b(serial|count|name|number)=\S+\ \w+=  # a line of a debugfs file
    | ^\ *[A-Z]{3,}(\ +[A-Z]{2,}){3}  # the heading of a table
    | \brdma[-_]reftrace:[ ]  # a message of the tool, or a line of the kernel log
    """,
    re.MULTILINE | re.VERBOSE,
)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def tool():
    given = os.environ.get("RDMA_REFTRACE")
    return Path(given).resolve() if given else staged(kernel("stock")) / "bin/rdma-reftrace"


class Host:
    """A folder that stands in for the host of one example, set up as the example's marker says."""

    def __init__(self, tool, folder, marker):
        self.tool = tool
        self.folder = folder
        self.snapshot = None
        self.most_lines = None
        folder.mkdir()
        for word in marker.split():
            name, _, value = word.rpartition("=")
            if name == "lines":
                self.most_lines = int(value)
            elif name:
                (folder / name).write_bytes((SNAPSHOTS / value).read_bytes())
            else:
                # The tool repeats this name in the commands that it suggests.
                self.snapshot = folder / "host.snap"
                self.snapshot.write_bytes((SNAPSHOTS / value).read_bytes())
                self.unpack_debugfs()

    def unpack_debugfs(self):
        for name, lines in files_of(self.snapshot).items():
            path = self.folder / "debugfs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(lines)
        self.split_history()

    def split_history(self):
        """A snapshot has only history/all. The second word of each line is its category."""
        history = self.folder / "debugfs/history/all"
        for line in history.read_text().splitlines(keepends=True) if history.exists() else []:
            with history.with_name(line.split()[1]).open("a") as file:
                file.write(line)

    def arguments(self, stage):
        """One stage of a pipeline, made to read the snapshot in place of the live module."""
        program, *words = (word.replace(DEBUGFS, "debugfs") for word in stage)
        assert program in READERS, f"an example cannot run {program}"
        if program != "rdma-reftrace":
            return [program, *words]
        if self.snapshot and "--from" not in words:
            words += ["--from", self.snapshot.name]
        return [self.tool, *words]

    def output(self, command):
        """What a terminal would show, or None for a command that is not run."""
        stages = [shlex.split(stage, comments=True) for stage in command.split(" | ")]
        program, *words = stages[0]
        if program not in READERS or (program == "rdma-reftrace" and words[0] in NEEDS_THE_MODULE):
            return None
        text = ""
        for stage in stages:
            result = subprocess.run(
                self.arguments(stage),
                input=text,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                cwd=self.folder,
                env={"PATH": os.defpath, "TZ": "UTC", "LC_ALL": "C.UTF-8"},
                check=False,
            )
            text = result.stdout
            # Status 2 can be the tool's answer, "cannot tell". A usage error is no answer.
            failed = result.returncode not in ((0, 1, 2) if stage[0] == "rdma-reftrace" else (0,))
            assert not failed and not text.startswith("error: "), f"{command}:\n{text}"
        lines = [line.rstrip() for line in text.rstrip().splitlines()]
        if self.most_lines and len(lines) > self.most_lines:
            lines[self.most_lines :] = [ELLIPSIS]
        return lines

    def replay(self, block):
        """The block's commands, each with its real output."""
        assert manual.PROMPT.match(block.text), f"{block.where}: an example starts with a command"
        lines = []
        for command, shown in block.steps():
            real = self.output(command[2:])
            assert real is not None or not any(shown), (
                f"{block.where}: no snapshot gives the output of {command!r}; name a guest test"
            )
            gap = [""] if shown[-1:] == [""] else []
            lines += [command, *(real or []), *gap]
        return "\n".join(lines) + "\n"


def with_real_output(page, tool, scratch):
    """The text of the page, with each example that names a snapshot run again."""
    text = page.read_text()
    for number, block in enumerate(reversed(list(blocks(page)))):
        if block.marker and not block.checked_by:
            real = Host(tool, scratch / str(number), block.marker).replay(block)
            start, end = block.span
            text = text[:start] + indent(real, block.indent) + text[end:]
    return text


def unmarked_output(page):
    return [
        block.where
        for block in blocks(page)
        if not block.marker and LOOKS_LIKE_OUTPUT.search(block.text)
    ]


@every_page
def test_the_examples_are_current(page, tool, tmp_path):
    real = with_real_output(page, tool, tmp_path)
    if REWRITE and real != page.read_text():
        page.write_text(real)
    assert page.read_text() == real, "REWRITE_EXAMPLES=1 brings the examples up to date"


@every_page
def test_all_output_has_a_marker(page):
    assert unmarked_output(page) == []


def test_each_test_that_a_marker_names_reads_the_manual():
    named = {block.checked_by for page in PAGES for block in blocks(page) if block.checked_by}
    for file, _, function in (name.partition("::") for name in named):
        source = (PROJECT / "tools/testing" / file).read_text()
        assert f"def {function}(" in source
        assert re.search(rf'assert_as_in_manual\(\s*"{function}"', source), function


def page_with(folder, text):
    page = folder / "page.rst"
    page.write_text(text)
    return page


def test_a_stale_example_is_rewritten(tool, tmp_path):
    start = ".. example: release-0.2.0.snap lines=1\n\nFor example::\n\n"
    commands = f"    # modprobe nothing\n    # grep ^finding {DEBUGFS}/findings | cut -c-18\n"
    page = page_with(tmp_path, f"{start}{commands}    stale\n\nMore.\n")
    real = f"{start}{commands}    finding 1: busy pd\n    {ELLIPSIS}\n\nMore.\n"
    assert with_real_output(page, tool, tmp_path) == real


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("# rdma-reftrace findings --no-such-flag", "unexpected argument"),
        ("# rdma-reftrace run -- true\n    all is well", "name a guest test"),
        ("# rdma-reftrace status | tee copy", "cannot run tee"),
        ("finding 1: busy pd", "starts with a command"),
    ],
)
def test_an_example_that_cannot_be_run_is_refused(tool, tmp_path, lines, complaint):
    page = page_with(tmp_path, f".. example: release-0.2.0.snap\n\n::\n\n    {lines}\n")
    with pytest.raises(AssertionError, match=complaint):
        with_real_output(page, tool, tmp_path)


@pytest.mark.parametrize(
    ("lines", "is_output"),
    [
        ("# rdma-reftrace check\n    All is well.", True),
        ("Finding 2 (busy, open): the CQ is in use.", True),
        ("gid serial=4 count=3 claim=exact", True),
        ("COUNT  OLDEST  OF  OWNER", True),
        ("# rdma-reftrace snapshot a.snap\n    # rdma-reftrace diff a.snap", False),
        ("make KDIR=/usr/src/linux V=1", False),
    ],
)
def test_output_without_a_marker_is_noticed(tmp_path, lines, is_output):
    page = page_with(tmp_path, f"Like this::\n\n    {lines}\n")
    assert unmarked_output(page) == (["page.rst:3"] if is_output else [])


def test_a_guests_output_may_differ_only_in_its_numbers(tmp_path, monkeypatch):
    text = ".. example: checked by guest/test_a.py::test_b\n\n::\n\n    # x\n    3 MRs\n    1 PD\n"
    monkeypatch.setattr(manual, "PAGES", [page_with(tmp_path, text)])
    manual.assert_as_in_manual("test_b", "40  MRs\n2 QPs\n7 PD\n")
    for wrong in ("3 MWs\n1 PD\n", "1 PD\n3 MRs\n"):
        with pytest.raises(AssertionError, match="is not in"):
            manual.assert_as_in_manual("test_b", wrong)
