# SPDX-License-Identifier: GPL-2.0
"""Lists the names that a tool or a source tree offers: the release's, or today's."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from shlex import quote

from harness import PROJECT
from harness.sources import succeed

from . import SNAPSHOTS, VERSION, source
from .json_keys import json_keys
from .tool import answers, outputs

# An option in --help: its letter if it has one, its name, and all the text up to the next option.
OPTION = re.compile(r"^ +(?:(-\w), )?(--[\w-]+)(.*?)(?=^ +-[\w-]|^\S|\Z)", re.M | re.S)

# What has changed on purpose, and so has an upgrade step in CHANGELOG.md. Each is an expression for
# a whole name. Empty this when a release is made.
CHANGED = (
    r"status\.findings: refusals=string",
    r"/sys/module/rdma_reftrace/parameters/watch",
    r"status (settings|drop reason): watch",
)


def assert_still_there(released: set[str], present: set[str]) -> None:
    assert released, "the release has no such names, so they were looked for in the wrong way"
    gone = [name for name in released - present if not re.fullmatch("|".join(CHANGED), name)]
    assert not gone, f"these names of release {VERSION} are gone:\n" + "\n".join(sorted(gone))


def flags(command: str, text: str) -> Iterator[str]:
    for letter, name, description in OPTION.findall(text):
        yield f"{command}: {name}"
        if letter:
            yield f"{command}: {name},{letter}"
        for values in re.findall(r"\[possible values: (.*?)\]", description):
            yield from (f"{command}: {name}={value}" for value in values.split(", "))


def commands_and_flags(program: Path) -> set[str]:
    (summary,) = outputs(program, "-h")
    listing = summary.partition("Commands:\n")[2].partition("\n\n")[0]
    commands = [name for name in re.findall(r"^  (\S+)", listing, re.M) if name != "help"]
    found = set(flags("rdma-reftrace", summary))
    helps = outputs(program, *(f"{command} -h" for command in commands))
    for command, text in zip(commands, helps, strict=True):
        found.update(flags(command, text))
    return found


def questions() -> list[str]:
    """Each command that reads a snapshot, on the releases' snapshots."""
    readers = ["status", "objects", "history", "findings", "counters", "ports", "metrics"]
    readers += ["graph --all", "top --once", "counters --group-by owner"]
    for command in ("objects", "history", "findings"):
        keys = ("owner", "site", "category", "device", "pid", "cgroup", "stack")
        readers += (f"{command} --group-by {key}" for key in keys)
    paths = [quote(str(path)) for path in SNAPSHOTS]
    commands = [f"{words} --from {path}" for words in readers for path in paths]
    commands += (f"diff {before} {after}" for before, after in pairwise(paths))
    # A device's tree has every kind of holder, and the driver's type "domain" is dead.
    commands += [f"why rxe1 --all --stacks --from {paths[1]}", f"why domain --from {paths[1]}"]
    commands.append(f"why rxe0 --all --stacks --from {paths[2]}")
    return commands


def json_keys_from_snapshots(program: Path) -> set[str]:
    commands, found = questions(), set()
    for words, answer in zip(commands, answers(program, *commands), strict=True):
        found |= json_keys(words.split()[0], answer)
    return found


def metrics(program: Path) -> set[str]:
    """Each metric with its type, and each of its labels."""
    text = "".join(outputs(program, *(f"metrics --from {quote(str(path))}" for path in SNAPSHOTS)))
    types = dict(re.findall(r"^# TYPE (\w+) (\w+)$", text, re.M))
    found = {f"{kind} {name}" for name, kind in types.items()}
    for name, labels in re.findall(r"^(\w+)\{(.*)\} ", text, re.M):
        found |= {f"{types[name]} {name}: {key}" for key in re.findall(r'(\w+)="[^"]*"', labels)}
    return found


def c_names(top: Path) -> set[str]:
    """The macros that a driver calls, and the categories that it passes to them."""
    text = "".join(path.read_text() for path in top.glob("include/rdma/*.h"))
    found = set(re.findall(r"^#\s*define\s+((?:reftrace|REFTRACE)_\w+)\(", text, re.M))
    (categories,) = re.findall(r"^enum reftrace_category \{(.*?)\}", text, re.M | re.S)
    return found | set(re.findall(r"\bREFTRACE_\w+", categories))


def make_targets(top: Path) -> set[str]:
    """Those that `make help` lists and that have a prerequisite or a recipe."""
    listed = re.findall(r"^([a-z]\S*)  +", succeed("make", "-C", top, "help"), re.M)
    database = succeed("make", "-C", top, "--print-data-base", "help")
    rules = re.findall(r"^([\w-]+):(?: \S|\n(?:#.*\n)*\t)", database, re.M)
    return set(listed) & set(rules)


def tracepoints(top: Path) -> set[str]:
    """Each tracepoint's fields, which filters and perf scripts name."""
    text = (top / "rust/helpers/trace.h").read_text()
    found = set()
    for name, body in re.findall(r"^TRACE_EVENT\w*\((\w+),(.*?)^\);", text, re.M | re.S):
        declared = re.findall(r"__(?:string\(|(?:field|array)\(\w+, )(\w+)", body)
        found |= {f"{name}: {field}" for field in declared}
    return found


def table_of_fields() -> set[str]:
    return set(re.findall(r'= "(\w+)",  +\w', (PROJECT / "rust/shared/fields.rs").read_text()))


def without_new_fields(keys: set[str]) -> set[str]:
    """The release's tool, on today's module, passes on as a string each field that is new to it."""
    paths = [*source().glob("rust/report/*.rs"), *source().glob("tools/rdma-reftrace/src/**/*.rs")]
    code = "".join(path.read_text() for path in paths)
    new = table_of_fields() - set(re.findall(r'(\w+)(?:=|")', code))
    return {key for key in keys if not any(key.endswith(f": {name}=string") for name in new)}
