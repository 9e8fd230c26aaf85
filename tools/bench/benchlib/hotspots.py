# SPDX-License-Identifier: GPL-2.0
"""On the host: where the instructions of each measurement went, by function."""

import json
import re
import subprocess
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from vmlib.root import sandboxed

KERNEL_START = 1 << 63
OURS = "[rdma_reftrace]"
OTHERS_SHOWN = 40

# Instructions for one operation, by module and function.
Costs = dict[tuple[str, str], float]


def shortened(name: str) -> str:
    """Turns `<a::b::Ledger<a::Os>>::born::<u8>` into `Ledger::born`, and `a::b::f` into `b::f`."""
    name = re.sub(r" \(\.llvm\.\d+\)", "", name)
    name = re.sub(r"\b(?:[a-z_0-9]+::)+(?=[A-Z]|[a-z_0-9]+::[a-z_])", "", name)
    before = None
    while name != before:
        before, name = name, re.sub(r"(?:(?<=\w)|::)<[^<>]*>", "", name.replace("->", "to"))
    return re.sub(r"^<(\w+)>", r"\1", name)


@cache
def functions(kallsyms: Path) -> list[tuple[int, str, str]]:
    """The address, module and readable name of each function, in order."""
    with kallsyms.open() as file:
        text = subprocess.check_output(sandboxed(["llvm-cxxfilt"]), stdin=file, text=True)
    rows = re.findall(r"^(\w+) [tTwW] ([^\t\n]+)\t?(.*)", text, re.MULTILINE)
    return sorted((int(address, 16), module or "[kernel]", name) for address, name, module in rows)


def by_function(counts: Path, kallsyms: Path, operations: int) -> Costs:
    known = functions(kallsyms)
    costs: Costs = defaultdict(float)
    for address, number in map(str.split, counts.read_text().splitlines()):
        place = int(address, 16)
        _, module, name = known[bisect_right(known, place, key=lambda row: row[0]) - 1]
        where = (module, shortened(name)) if place >= KERNEL_START else ("[user space]", "all")
        costs[where] += int(number) / operations
    return costs


def section(
    title: str, rows: Iterable[tuple[str, float]], most: int | None = None
) -> Iterator[str]:
    """The largest rows first, without those that round to nothing."""
    shown = sorted((row for row in rows if abs(row[1]) >= 0.5), key=lambda row: -abs(row[1]))
    if shown:
        yield f"  {title}"
    for name, cost in shown[:most]:
        yield f"{cost:12,.0f}  {name}"


def describe(costs: Costs, unloaded: Costs | None) -> Iterator[str]:
    """If the same work was also measured unloaded, this shows only what has changed."""
    change = {
        key: costs.get(key, 0) - (unloaded or {}).get(key, 0) for key in {*costs, *(unloaded or {})}
    }
    modules: dict[str, float] = defaultdict(float)
    for (module, _), cost in change.items():
        modules[module] += cost
    ours = [(name, cost) for (module, name), cost in change.items() if module == OURS]
    rest = [(f"{name} {module}", cost) for (module, name), cost in change.items() if module != OURS]
    against = ", more than unloaded" if unloaded else ""
    yield from section(f"by module{against}", modules.items())
    yield from section("rdma_reftrace's functions", ours)
    yield from section(f"other functions{against}", rest, OTHERS_SHOWN)


def report(folder: Path) -> Iterator[str]:
    """Describes each measurement that profile.py has saved in `folder`."""
    unloaded: dict[str, Costs] = {}
    for path in sorted(folder.glob("*.json")):
        about = json.loads(path.read_text())
        work, settings = about["work"], about["settings"]
        costs = by_function(
            path.with_suffix(".counts"), folder / about["symbols"], about["operations"]
        )
        yield f"{work}, {settings}: {sum(costs.values()):,.0f}"
        yield from describe(costs, unloaded.get(work))
        yield ""
        if settings == "unloaded":
            unloaded[work] = costs
