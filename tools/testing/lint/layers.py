# SPDX-License-Identifier: GPL-2.0
"""Which of the module's layers may use which. Documentation/design.rst says why."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

ENGINE = ["engine::verdict", "engine::ledger", "engine::history", "engine::base"]
BELOW_THE_MIDDLE = ["engine", "rdma", "os", "shared"]

# A layer may use itself, and what stands beside it here. The longest name that fits counts.
MAY_USE = {
    "kunit": ["report", *BELOW_THE_MIDDLE],
    "module": ["observe", "api", "report", *BELOW_THE_MIDDLE],
    "observe": BELOW_THE_MIDDLE,
    "api": BELOW_THE_MIDDLE,
    "report": BELOW_THE_MIDDLE,
    "rdma": ["os"],
    "engine": ["os::platform", "shared"],
    **{name: [*ENGINE[index + 1 :], "os::platform", "shared"] for index, name in enumerate(ENGINE)},
    "shared": [],
    "os": [],
    "os::platform": ["os::Os"],
}

# A static of such a type can change.
STATE = re.compile(r"^\s*(pub\S* )?static (mut |\w+: .*(Atomic|Global|Mutex|Cell|Shared))", re.M)


def within(path: str, layer: str) -> bool:
    return f"{path}::".startswith(f"{layer}::")


def paths(code: str) -> Iterator[list[str]]:
    """Every path that starts with crate or super, in an import or not, with braces expanded."""
    path: list[str] = []
    open_braces: list[list[str]] = []
    last = ""
    for token in re.findall(r"\w+|::|\S", re.sub(r"//.*", "", code)):
        if token == "{" and last == "::" and path:
            open_braces.append(path)
        elif token in ("crate", "super") and not path and not open_braces:
            path = [token]
        elif path and token != "::" and (last == "::" or (open_braces and last in "{,")):
            if token == "}":
                open_braces.pop()
                path = []
            else:
                path = [*path, token]
        elif token != "::":
            if len(path) > 1:
                yield path
            if token == "}" and open_braces:
                open_braces.pop()
            path = open_braces[-1] if token == "," and open_braces else []
        last = token


def faults(name: str, code: str) -> list[str]:
    """What is wrong with a file, given its path below rust/."""
    module = [part for part in PurePosixPath(name).with_suffix("").parts if part != "mod"]
    layer = max((it for it in MAY_USE if within("::".join(module), it)), key=len)
    found = []
    for path in paths(code):
        ups = path.count("super")
        whole = "::".join(module[:-ups] + path[ups:] if ups else path[1:])
        if not any(within(whole, it) for it in (layer, *MAY_USE[layer])):
            found.append(f"{name}: {layer} may not use {whole}")
    if layer != "module" and STATE.search(code):
        found.append(f"{name}: only module may have global state")
    if layer != "kunit" and re.search(r"(?<![\w:])kernel::", re.sub(r"//.*", "", code)):
        found.append(f"{name}: only the crate's root may use the kernel crate")
    return found
