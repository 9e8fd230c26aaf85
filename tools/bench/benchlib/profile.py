# SPDX-License-Identifier: GPL-2.0
"""In the guest: saves the counts that counter.c makes, for hotspots.py to read on the host."""

import json
import os
import shutil
from functools import cache
from itertools import count
from pathlib import Path

IS_ON = "BENCH_PROFILE" in os.environ

numbers = count(1)


@cache
def saved_symbols(_state: tuple[object, ...]) -> str:
    """Reading kallsyms takes longer than most measurements, so it is read once for each state."""
    name = f"{next(numbers):03}.symbols"
    shutil.copyfile("/proc/kallsyms", name)
    return name


def keep(work: str, settings: str, operations: int) -> None:
    """Saves the counts between the latest marks, and the symbols of what is loaded now."""
    if not IS_ON:
        return
    stem = f"{next(numbers):03}"
    Path("counts").rename(f"{stem}.counts")
    # A module that is loaded again gets a new folder.
    loaded = (folder.stat().st_ino for folder in Path("/sys/module").iterdir())
    symbols = saved_symbols((settings, *loaded))
    about = {"work": work, "settings": settings, "operations": operations, "symbols": symbols}
    Path(f"{stem}.json").write_text(json.dumps(about))
