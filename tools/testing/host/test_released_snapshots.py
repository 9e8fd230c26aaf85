# SPDX-License-Identifier: GPL-2.0
"""Snapshots of every release open whole: what is in the file comes out of the commands.

The files are read here with the tests' own parser, which shares no code with the tool's.
"""

import re
from shlex import quote

import pytest

from harness.lines import files_of, one, parse, select
from harness.release import SNAPSHOTS
from harness.release.tool import answers, todays


class Snapshot:
    def __init__(self, path):
        self.path = path
        self.texts = files_of(path)

    def read(self, name):
        lines = parse(self.texts[name])
        assert lines, f"{name} is empty, so it would prove nothing"
        return lines

    def ask(self, *commands):
        return answers(todays(), *(f"{words} --from {quote(str(self.path))}" for words in commands))

    def stack_of(self, line):
        """The kernel's frames, and then the program's."""
        ids = [line[key] for key in ("stack", "program_stack") if key in line]
        return [frame for number in ids for frame in one(self.read("stacks"), id=number).frames]


@pytest.fixture(params=SNAPSHOTS, ids=lambda path: path.stem)
def snapshot(request):
    return Snapshot(request.param)


def assert_site(shown, text):
    if text.startswith("_R"):
        # The tool demangles the name of a Rust function.
        assert shown["function"].rpartition("::")[2] in text
        assert shown["text"] == re.sub(r"^[\w.]+", shown["function"], text)
    elif shown.get("build_id") and shown["function"]:
        # Beside a function's name, the build id has a key of its own.
        assert f"{shown['text'][:-1]} {shown['build_id']}]" == text
    else:
        assert shown["text"] == text


def assert_line(shown, line):
    """A JSON object has every field of a line, and its site."""
    for key, text in line.fields.items():
        value = shown[key]
        if value is None:
            assert text == "-", (key, line)
        elif isinstance(value, str):
            assert value == line.raw(key).decode(errors="backslashreplace"), (key, line)
        elif isinstance(value, list):
            assert ",".join(map(str, value)) == text, (key, line)
        elif isinstance(value, dict):
            assert_site(value, line.raw(key).decode())
        else:
            assert value == float(text), (key, line)
    if line.site:
        assert_site(shown["site"], line.site)


def assert_frames(shown, frames):
    for site, frame in zip(shown, frames, strict=True):
        assert_site(site, frame.site)


def assert_indented_lines(shown, parent):
    lines = [line for line in parent.children if line.kind != "at"]
    for item, line in zip(shown["lines"], lines, strict=True):
        assert item["kind"] == line.kind
        if line.kind == "event":
            assert (item["time"], item["event"]) == (float(line.words[1]), line.words[2])
        assert_line(item, line)
        assert_frames(item["frames"], line.frames)
        assert_indented_lines(item, line)


def test_every_object(snapshot):
    (answer,) = snapshot.ask("objects")
    lines = sorted(snapshot.read("objects"), key=lambda line: int(line["serial"]))
    for shown, line in zip(answer["objects"], lines, strict=True):
        assert shown["category"] == line.kind
        assert_line(shown, line)


def test_the_stack_and_the_holders_of_every_object(snapshot):
    objects, holders = snapshot.read("objects"), snapshot.read("holders")
    assert {line["serial"] for line in holders} <= {line["serial"] for line in objects}
    trees = snapshot.ask(*(f"why serial={line['serial']} --all --stacks" for line in objects))
    for tree, line in zip(trees, objects, strict=True):
        (shown,) = tree["objects"]
        assert_frames(shown["frames"], snapshot.stack_of(line))
        sites = select(holders, serial=line["serial"])
        for held_at, holder in zip(shown["held_at"], sites, strict=True):
            assert_line(held_at, holder)
            assert_frames(held_at["frames"], snapshot.stack_of(holder))


def test_every_dead_object(snapshot):
    dead = snapshot.read("graveyard")
    trees = snapshot.ask(*(f"why serial={line['serial']}" for line in dead))
    for tree, line in zip(trees, dead, strict=True):
        (shown,) = tree["dead"]
        assert shown["category"] == line.kind
        assert_line(shown, line)
        assert_indented_lines(shown, line)


def test_every_finding(snapshot):
    (answer,) = snapshot.ask("findings")
    for shown, line in zip(answer["findings"], snapshot.read("findings"), strict=True):
        assert ["finding", f"{shown['number']}:", shown["type"], shown["category"]] == line.words
        assert_line(shown, line)
        assert_indented_lines(shown, line)


def test_every_event(snapshot):
    (answer,) = snapshot.ask("history")
    for shown, line in zip(answer["events"], snapshot.read("history/all"), strict=True):
        assert [f"{shown['time']:.9f}", shown["category"], shown["event"]] == line.words
        assert_line(shown, line)


def test_every_counter(snapshot):
    (answer,) = snapshot.ask("counters")
    for shown, line in zip(answer["counters"], snapshot.read("counters"), strict=True):
        assert shown["kind"] == line.kind
        assert_line(shown, line)


def test_every_port_counter(snapshot):
    (answer,) = snapshot.ask("ports")
    in_file = []
    for line in snapshot.read("ports"):
        if line.kind == "port":
            device = line["dev"]
        elif line.kind == "counter":
            in_file.append((device, line["group"], line["name"], int(line["value"])))
    shown = [
        (port["dev"], counter["group"], counter["name"], counter["raw"])
        for port in answer["ports"]
        for counter in port["counters"]
    ]
    assert in_file
    assert set(in_file) <= set(shown)


def test_every_line_of_the_status(snapshot):
    (answer,) = snapshot.ask("status")
    lists = {"category": "categories", "hook": "hooks", "drop": "drops", "type": "types"}
    lists |= {"tracepoint": "tracepoints", "watch": "watches"}
    for line in snapshot.read("host") + snapshot.read("status"):
        shown = answer[lists[line.kind]].pop(0) if line.kind in lists else answer[line.kind]
        assert_line(shown, line)
