# SPDX-License-Identifier: GPL-2.0
"""Where the instructions of each measurement went, by function. The counts are counter.c's."""

import os
import shutil
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path

KERNEL_START = 1 << 63
FUNCTIONS_SHOWN = 100

numbers = count(1)


def keep(title: str, operations: int) -> None:
    """In the guest: saves the last batch's counts, and the symbols of what is loaded now."""
    if "BENCH_PROFILE" in os.environ:
        name = f"{next(numbers):03}"
        Path("counts").rename(f"{name}.counts")
        shutil.copyfile("/proc/kallsyms", f"{name}.symbols")
        Path(f"{name}.title").write_text(f"{operations} {title}")


def by_function(stem: Path) -> Counter[tuple[str, str]]:
    rows = map(str.split, stem.with_suffix(".symbols").read_text().splitlines())
    symbols = sorted(
        (int(address, 16), name, "".join(module) or "[kernel]")
        for address, kind, name, *module in rows
        if kind in "tTwW"
    )
    starts = [it[0] for it in symbols]
    counts: Counter[tuple[str, str]] = Counter()
    for address, number in map(str.split, stem.with_suffix(".counts").read_text().splitlines()):
        place = int(address, 16)
        _, name, module = symbols[bisect_right(starts, place) - 1]
        counts[(name, module) if place >= KERNEL_START else ("all", "[user space]")] += int(number)
    return counts


def report(folder: Path) -> Iterator[str]:
    """On the host: instructions for one operation."""
    for path in sorted(folder.glob("*.title")):
        operations, title = path.read_text().split(" ", 1)
        counts = by_function(path)
        modules: Counter[str] = Counter()
        for (_, module), number in counts.items():
            modules[module] += number
        yield f"{title}: {counts.total() / int(operations):,.0f}"
        rows = modules.most_common()
        rows += [(" ".join(it), number) for it, number in counts.most_common(FUNCTIONS_SHOWN)]
        for name, number in rows:
            if number >= int(operations):
                yield f"{number / int(operations):10,.0f}  {name}"
        yield ""
