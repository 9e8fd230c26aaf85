# SPDX-License-Identifier: GPL-2.0
"""In the guest: one get and one put, by us and by the peers."""

import re
import signal
import subprocess
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from . import Figures, expect
from .kernel import BUILT, EVENTS, FILES, batch, module, pair, parameter, recorder, recording, write

# These need a kernel that has Rust, and one whose source is at hand.
HAS_RUST = (BUILT / "modules/bench_rust.ko").exists()
HAS_REF_TRACKER = (BUILT / "modules/peer_ref_tracker.o").exists()

WRAPPERS = ("c_tagged", "c_token", *["rust"] * HAS_RUST)
IN_TURN = ("folded", "sites", "objects", "both")
TRACING = Path("/sys/kernel/tracing")


def rust_wrappers() -> AbstractContextManager[None]:
    return module("bench_rust") if HAS_RUST else nullcontext()


def check_folding(subject: str, category: str) -> None:
    """Only the pattern that is called folded may fold. With callers, no two calls are alike."""
    history = FILES / "history" / category
    pairs = 10
    for pattern in IN_TURN:
        before = history.read_text().count("\n")
        with parameter("callers", "0"):
            batch(subject, pattern, pairs)
        lines = history.read_text().count("\n") - before
        expect(f"whether {subject}/{pattern} folds", lines < pairs, pattern == "folded")


def recorded(subject: str, pattern: str, category: str) -> float:
    with recording(category, EVENTS):
        return pair(subject, pattern)


def overlapping(key: str) -> dict[str, float]:
    return {f"{key}_{it}": recorded(it, "overlapped", "driver") for it in WRAPPERS}


def wrapper() -> Figures:
    yield "bare", pair("bare")
    with recorder(), module("bench_c"), rust_wrappers():
        for subject in WRAPPERS:
            check_folding(subject, "driver")
        on = {
            f"wrapper_on_{subject}_{pattern}": recorded(subject, pattern, "driver")
            for subject in WRAPPERS
            for pattern in IN_TURN
        }
        yield from on.items()
        yield "wrapper_on", max(on.values())
        overlapped = overlapping("wrapper_overlapped")
        yield from overlapped.items()
        yield "wrapper_worst", max((on | overlapped).values())

        with parameter("debug_mask", "-driver"), recording("driver", 0):
            off = {f"wrapper_off_{subject}": pair(subject) for subject in WRAPPERS}
        yield from off.items()
        yield "wrapper_off", max(off["wrapper_off_c_tagged"], off["wrapper_off_c_token"])
        if HAS_RUST:
            yield "bare_rust", pair("rust_bare")

    with recorder("callers=0"), module("bench_c"), rust_wrappers():
        site = {
            f"wrapper_on_site_{subject}": max(recorded(subject, it, "driver") for it in IN_TURN)
            for subject in WRAPPERS
        }
        overlapped = overlapping("wrapper_overlapped_site")
    yield from site.items()
    yield "wrapper_on_site", max(site.values())
    yield from overlapped.items()
    yield "wrapper_worst_site", max((site | overlapped).values())


def stack() -> Figures:
    with recorder("stack_mask=driver"), module("bench_c"), rust_wrappers():
        costs = {
            f"wrapper_stack_{subject}": max(
                recorded(subject, pattern, "driver") for pattern in ("folded", "both")
            )
            for subject in WRAPPERS
        }
        overlapped = overlapping("wrapper_overlapped_stack")
        expect("the loop in a stack", "at time_rounds" in (FILES / "stacks").read_text(), True)
    yield from costs.items()
    yield "wrapper_stack", max(costs.values())
    yield from overlapped.items()
    yield "wrapper_worst_stack", max((costs | overlapped).values())


def probe() -> Figures:
    plain = pair("gid")
    yield "gid_unloaded", plain
    with recorder():
        check_folding("gid", "gid")
        added = {f"probe_on_{it}": recorded("gid", it, "gid") - plain for it in IN_TURN}
        yield from added.items()
        yield "probe_on", max(added.values())
        overlapped = recorded("gid", "overlapped", "gid") - plain
        yield "probe_overlapped", overlapped
        yield "probe_worst", max(overlapped, *added.values())
        with parameter("debug_mask", "none"), recording("gid", 0):
            yield "probe_off", pair("gid") - plain


def ftrace() -> Figures:
    write(TRACING / "trace", "")
    write(TRACING / "events/bench/enable", 1)
    yield "ftrace_event", pair("ftrace_event")
    write(TRACING / "events/bench/enable", 0)
    stats = (TRACING / "per_cpu/cpu0/stats").read_text()
    expect("ftrace's entries", re.findall(r"^entries: (\d+)", stats), [str(EVENTS)])


def ref_tracker() -> Figures:
    if HAS_REF_TRACKER:
        yield "ref_tracker", pair("ref_tracker")


def bpftrace() -> Figures:
    """One site, since the compiler may merge the bare functions of the two."""
    probes = "kprobe:bench_base:bench_bare_get0, kprobe:bench_base:bench_bare_put0"
    # An interval probe cannot fire until every probe is attached, as BEGIN can.
    program = probes + ' { @[kstack(16)] = count(); } interval:s:1 { printf("ready\\n"); }'
    command = ["bpftrace", "-q", "-B", "line", "-e", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        try:
            expect("bpftrace's first line", child.stdout.readline(), "ready\n")
            cost = pair("bare", "objects")
        finally:
            child.send_signal(signal.SIGINT)
        counts = re.findall(r"\]: (\d+)", child.stdout.read())
    expect("bpftrace's counts", sum(map(int, counts)), EVENTS)
    yield "bpftrace_kstack", cost
