# SPDX-License-Identifier: GPL-2.0
"""Lists today's names for the sections of the inventory that need no guest."""

import re
from collections.abc import Callable, Iterator
from shlex import quote

from harness import PROJECT
from harness.sources import in_build_root, sources, succeed
from vmlib.kernels import kernel
from vmlib.products import staged

from . import OLDEST_SNAPSHOT, RELEASE_SNAPSHOT
from .json_keys import json_keys
from .tool import answers, outputs

SNAPSHOT = quote(str(RELEASE_SNAPSHOT))

# An option in --help: its letter if it has one, its name, and all the text up to the next option.
OPTION = re.compile(r"^ +(?:(-\w), )?(--[\w-]+)(.*?)(?=^ +-[\w-]|^\S|\Z)", re.M | re.S)


def flags(command: str, text: str) -> Iterator[str]:
    for letter, name, description in OPTION.findall(text):
        yield f"{command}: {name}"
        if letter:
            yield f"{command}: {name},{letter}"
        for values in re.findall(r"\[possible values: (.*?)\]", description):
            yield from (f"{command}: {name}={value}" for value in values.split(", "))


def commands_and_flags() -> set[str]:
    (summary,) = outputs("-h")
    listing = summary.partition("Commands:\n")[2].partition("\n\n")[0]
    commands = [name for name in re.findall(r"^  (\S+)", listing, re.M) if name != "help"]
    found = set(flags("rdma-reftrace", summary))
    for command, text in zip(commands, outputs(*(f"{it} -h" for it in commands)), strict=True):
        found.update(flags(command, text))
    return found


def json_keys_from_snapshots() -> set[str]:
    readers = ["status", "objects", "history", "findings", "counters", "ports", "metrics"]
    readers += ["graph --all", "top --once", "counters --group-by owner"]
    for command in ("objects", "history", "findings"):
        readers += (f"{command} --group-by {it}" for it in ("owner", "site", "category", "device"))
    # A device's tree has every kind of holder, and the driver's type "domain" is dead.
    readers += ["why rxe1 --all --stacks", "why domain"]
    commands = [f"{words} --from {SNAPSHOT}" for words in readers]
    commands.append(f"diff {quote(str(OLDEST_SNAPSHOT))} {SNAPSHOT} 2>/dev/null")
    found = set()
    for words, answer in zip(commands, answers(*commands), strict=True):
        found |= json_keys(words.split()[0], answer)
    return found


def metrics() -> set[str]:
    (text,) = outputs(f"metrics --from {SNAPSHOT}")
    types = dict(re.findall(r"^# TYPE (\w+) (\w+)$", text, re.M))
    found = {f"{kind} {name}" for name, kind in types.items()}
    for name, labels in re.findall(r"^(\w+)\{(.*)\} ", text, re.M):
        found |= {f"{types[name]} {name}: {key}" for key in re.findall(r'(\w+)="[^"]*"', labels)}
    return found


def exported_symbols() -> set[str]:
    staged(kernel("stock"))
    return set(re.findall(r"\b__reftrace_\w+", in_build_root('cat "$REFTRACE_OUT/Module.symvers"')))


def c_names() -> set[str]:
    """The macros that a driver calls, and the categories that it passes to them."""
    text = "".join((PROJECT / name).read_text() for name in sources("include/*.h"))
    found = set(re.findall(r"^#\s*define\s+((?:reftrace|REFTRACE)_\w+)\(", text, re.M))
    (categories,) = re.findall(r"^enum reftrace_category \{(.*?)\}", text, re.M | re.S)
    return found | set(re.findall(r"\bREFTRACE_\w+", categories))


def make_targets() -> set[str]:
    """Those that `make help` lists and that have a prerequisite or a recipe."""
    listed = re.findall(r"^([a-z]\S*)  +", succeed("make", "help"), re.M)
    database = succeed("make", "--print-data-base", "help")
    rules = re.findall(r"^([\w-]+):(?: \S|\n(?:#.*\n)*\t)", database, re.M)
    return set(listed) & set(rules)


SECTIONS: dict[str, Callable[[], set[str]]] = {
    "commands and flags": commands_and_flags,
    "JSON keys": json_keys_from_snapshots,
    "metrics and labels": metrics,
    "exported symbols": exported_symbols,
    "C macros and constants": c_names,
    "make targets": make_targets,
}
