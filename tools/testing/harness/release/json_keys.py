# SPDX-License-Identifier: GPL-2.0
"""Lists the keys in a command's JSON, each with its place and the type of its value."""

import re
from collections.abc import Iterator

TYPES = {
    bool: "bool",
    int: "number",
    float: "number",
    str: "string",
    list: "list",
    dict: "object",
}


def walk(path: str, value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from walk(path, item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}: {key}"
            if item is not None:
                yield f"{path}: {key}={TYPES[type(item)]}"
            # Trees nest to any depth, so .held_by.held_by counts as .held_by.
            yield from walk(re.sub(r"(\.\w+)\1$", r"\1", f"{path}.{key}"), item)


def json_keys(command: str, answer: object) -> set[str]:
    """Entries such as `objects.objects.site: line` and `objects.objects.site: line=number`."""
    return set(walk(command, answer))
