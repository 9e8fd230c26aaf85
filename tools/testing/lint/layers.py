# SPDX-License-Identifier: GPL-2.0
"""Which layers of the module and of the tool may use which. Documentation/design.rst says why."""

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
    "rdma": ["os", "shared"],
    "engine": ["os::platform", "shared"],
    **{name: [*ENGINE[index + 1 :], "os::platform", "shared"] for index, name in enumerate(ENGINE)},
    "shared": [],
    "os": [],
    "os::platform": ["os::Os"],
}

# The tool's layers, from the top. Each may use those of the rows below it, but not its neighbour.
TOOL = [
    ["commands"],
    ["analysis", "agent"],
    ["render"],
    ["symbols"],
    ["model", "source"],
    ["format"],
    ["shared"],
]
TOOL_MAY_USE = {
    name: [lower for row in TOOL[index + 1 :] for lower in row]
    for index, names in enumerate(TOOL)
    for name in names
}

# A static of such a type can change.
STATE = re.compile(r"^\s*(pub\S* )?static (mut |\w+: .*(Atomic|Global|Mutex|Cell|Shared))", re.M)

# A key that is written out in a string, where it should come from the table in shared/fields.rs.
LITERAL_KEY = re.compile(r'"(?:[^"\n]* )?([a-z_]+)=[^"\n]*"')

# The engine knows these three categories by name. It asks shared/kinds.rs about all the others.
NAMED_KIND = re.compile(r"\bCategory::(?!Device\b|Driver\b|Counters\b)([A-Z][a-z]\w*)")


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


def module_of(name: str) -> list[str]:
    return [part for part in PurePosixPath(name).with_suffix("").parts if part != "mod"]


def layer_of(name: str, may_use: dict[str, list[str]]) -> str | None:
    fitting = [layer for layer in may_use if within("::".join(module_of(name)), layer)]
    return max(fitting, key=len, default=None)


def import_faults(name: str, code: str, may_use: dict[str, list[str]]) -> list[str]:
    module, layer = module_of(name), layer_of(name, may_use)
    if layer is None:
        return [f"{name}: it is in no layer; move it into one, or add its layer to layers.py"]
    found = []
    for path in paths(code):
        ups = path.count("super")
        whole = "::".join(module[:-ups] + path[ups:] if ups else path[1:])
        if not any(within(whole, allowed) for allowed in (layer, *may_use[layer])):
            found.append(f"{name}: {layer} may not use {whole}")
    return found


def tool_faults(name: str, code: str) -> list[str]:
    """What is wrong with a file of the tool, given its path below src/."""
    return [] if name in ("lib.rs", "main.rs") else import_faults(name, code, TOOL_MAY_USE)


def faults(name: str, code: str) -> list[str]:
    """What is wrong with a file of the module, given its path below rust/."""
    layer, found = layer_of(name, MAY_USE), import_faults(name, code, MAY_USE)
    if layer != "module" and STATE.search(code):
        found.append(f"{name}: only module may have global state")
    code = re.sub(r"//.*", "", code)
    if layer == "report":
        keys = LITERAL_KEY.findall(code)
        found += (f"{name}: write {key}= through a Field of shared/fields.rs" for key in keys)
    if name.startswith("engine/"):
        kinds = NAMED_KIND.findall(code)
        found += (f"{name}: ask for a Trait of shared/kinds.rs, not for {kind}" for kind in kinds)
    if layer != "kunit" and re.search(r"(?<![\w:])kernel::", code):
        found.append(f"{name}: only the crate's root may use the kernel crate")
    return found
