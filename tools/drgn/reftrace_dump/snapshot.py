# SPDX-License-Identifier: GPL-2.0
"""Puts the files together, as Documentation/snapshot.rst specifies."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import DumpError
from .dump import Dump
from .dwarf import ModuleFile
from .findings import findings, kept
from .history import events_in, history, rings
from .ledger import Ledger, stacks
from .recorder import Recorder, field, seconds

GLOBAL = "RDMA_REFTRACE_STATE"
MAGIC = "rdma-reftrace snapshot"


def status(recorder: Recorder, version: str) -> Iterator[str]:
    value = recorder.value
    shown = ",".join(filter(recorder.is_shown, recorder.categories)) or "none"
    store = value.at("findings", "__0").locked()
    made, refusals = store.number("made"), store.number("refusals")
    yield f"version module={version} format=1"
    yield f"clock now={seconds(recorder.now)} loaded={recorder.time(0)}"
    yield f"settings debug_mask={shown} max_objects={value.number('config', 'max_objects')}"
    yield f"memory objects={value.at('graph', '__0').locked().number('live')}"
    yield f"findings total={made} stored={len(kept(recorder))} refusals={refusals}"
    events: Counter[str] = Counter()
    for category, _, ring in rings(recorder):
        events[category] += events_in(ring)
    for name in recorder.categories:
        state = "on" if recorder.is_shown(name) else "off"
        yield f"category name={name} state={state} events={events[name]}"
    reasons = recorder.enumerators("Reason", "ObjectPool", "_")
    for reason, count in zip(reasons, value.at("drops", "__0").elements(), strict=True):
        yield f"drop reason={reason} count={count.number()}"


def counters(recorder: Recorder) -> Iterator[str]:
    accounts = list(recorder.value.at("accounts", "accounts").items())
    for account in accounts[: recorder.value.number("accounts", "used")]:
        dev, owner = account.number("dev"), account.number("owner")
        start = f"stack dev={recorder.name(dev)} owner={recorder.name(owner) if owner else 'user'}"
        populations = account.at("populations").elements()
        for category, counts in zip(recorder.categories, populations, strict=False):
            if counts.number("peak"):
                for name in ("created", "destroyed", "live", "peak"):
                    yield f"{start} name={category}_{name} value={counts.number(name)}"


def read_files(dump: Dump, file: ModuleFile) -> dict[str, Iterable[str]]:
    module = dump.module(file)
    state = dump.variable(module, file, GLOBAL)
    if not state.number("filled"):
        raise DumpError("the module was starting or stopping, so it holds no record")
    # Through an UnsafeCell, a MaybeUninit and a ManuallyDrop.
    while "recorder" not in state.type.members:
        state = state.at("value") if "value" in state.type.members else state.at("__0")
    (value,) = state.at("recorder").pointed()
    recorder = Recorder(value, state.at("clock", "__0"), file, dump.last_log_time())
    ledger = Ledger(recorder)
    host = f"host name={field(dump.host_name())} kernel={dump.info['OSRELEASE']}"
    return {
        "host": [f"{host} boot_id=- taken=- source=vmcore"],
        "status": status(recorder, field(dump.version(module))),
        "objects": ledger.objects(),
        "holders": ledger.holders(),
        "stacks": stacks(recorder),
        "graveyard": ledger.graveyard(),
        "findings": findings(recorder),
        "counters": counters(recorder),
        "history/all": history(recorder),
    }


def write(path: Path, files: dict[str, list[str]]) -> None:
    """The file appears whole or not at all."""
    with tempfile.TemporaryDirectory(prefix=".rdma-reftrace", dir=path.parent) as folder:
        new = Path(folder, "new")
        new.touch(0o600)
        with new.open("w") as out:
            print(f"{MAGIC} version=1", file=out)
            for name, lines in files.items():
                print(f"file name={name} lines={len(lines)}", file=out)
                out.writelines(line + "\n" for line in lines)
            print(f"end files={len(files)}", file=out, flush=True)
            os.fsync(out)
        new.replace(path)


def is_snapshot(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return MAGIC.encode().startswith(file.read(len(MAGIC)))
