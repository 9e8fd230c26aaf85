# SPDX-License-Identifier: GPL-2.0
"""The targets, and the table that make bench prints."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

Results = Mapping[str, float]


@dataclass(frozen=True)
class Target:
    work: str
    figure: Callable[[Results], float]
    must: float
    aim: float | None = None
    is_floor: bool = False

    def is_within(self, figure: float, limit: float) -> bool:
        return figure >= limit if self.is_floor else figure <= limit

    def verdict(self, figure: float) -> str:
        if not self.is_within(figure, self.must):
            return "MISSED"
        return "met, and the aim" if self.aim and self.is_within(figure, self.aim) else "met"


def one(key: str) -> Callable[[Results], float]:
    return lambda results: results[key]


def ratio(key: str, base: str) -> Callable[[Results], float]:
    return lambda results: results[key] / results[base]


def slowdown(work: str) -> Callable[[Results], float]:
    return ratio(f"{work}_default", f"{work}_unloaded")


def excess(key: str, base: str) -> Callable[[Results], float]:
    return lambda results: results[key] - results[base]


def memory(key: str) -> Callable[[Results], float]:
    return lambda results: max(results[key], results[f"{key}_status"])


def whole(figure: Callable[[Results], float]) -> Callable[[Results], float]:
    return lambda results: int(figure(results))


# Each workload's name, label, and the most that it must and should be slowed by.
WORKLOADS = (
    ("qp_churn", "QP's life", 1.03, 1.015),
    ("pingpong", "round trip", 1.04, 1.02),
    ("nvme_read", "NVMe-oF read", 1.05, 1.02),
    ("mr_churn", "MR's life", 1.06, 1.03),
    ("cm_connect", "connect", 1.15, 1.06),
)

TARGETS = (
    *(
        Target(f"{adapter}{label}, times unloaded", slowdown(work + suffix), must, aim)
        for adapter, suffix in (("", ""), ("mlx5: ", "_mlx5"))
        for work, label, must, aim in WORKLOADS
    ),
    *(
        Target(
            f"{adapter}connect, track=none",
            ratio(f"{work}_untracked", f"{work}_unloaded"),
            1.06,
            1.03,
        )
        for adapter, work in (("", "cm_connect"), ("mlx5: ", "cm_connect_mlx5"))
    ),
    Target("round trip, mask none", ratio("pingpong_none", "pingpong_unloaded"), 1.005),
    Target("wrapper pair, times ftrace", ratio("wrapper_worst", "ftrace_event"), 0.35, 0.2),
    Target(
        "bpftrace, times a probed pair",
        ratio("bpftrace_kstack", "probe_worst"),
        20,
        30,
        is_floor=True,
    ),
    Target(
        "ref_tracker, times a pair with stacks",
        ratio("ref_tracker", "wrapper_worst_stack"),
        12,
        is_floor=True,
    ),
    Target("C pair, off, over bare", excess("wrapper_off", "bare"), 8, 2),
    Target("Rust pair, off, over Arc", excess("wrapper_off_rust", "bare_rust"), 8, 2),
    Target("MR's life, agent, times perf", ratio("mr_churn_agent", "mr_churn_perf"), 1),
    Target("agent's MiB, 100 processes", one("mib_agent_100_processes"), 100),
    Target("2 threads, times 1", one("native_2_threads_separate_ratio"), 1.8, is_floor=True),
    Target("births, 2 threads, times 1", one("native_2_threads_lives_ratio"), 1.7, is_floor=True),
    Target("loans, 2 threads, times 1", one("native_2_threads_loans_ratio"), 1.7, is_floor=True),
    Target("1M objects, times 1,000", ratio("pair_1m_objects", "pair_1k_objects"), 1.3),
    Target("1M objects, times 1,000, natively", one("native_1m_objects_ratio"), 1.5),
    Target("MiB on 2 CPUs", memory("mib_2_cpus"), 32, 16),
    Target("MiB on 512 CPUs, worked out", one("memory_mib_512_cpus"), 128),
    Target("bytes for each object", memory("bytes_per_object"), 256),
    Target("bytes for each QP, with its edges", one("memory_bytes_per_qp"), 256),
    # The kernel's own figure is not quite still, even with nothing to do.
    Target("whole bytes for each event", whole(memory("bytes_per_event")), 0),
    Target(
        "objects line, 16 times as many", ratio("objects_line_large", "objects_line_small"), 1.2
    ),
    Target(
        "history line, 16 times as many", ratio("history_line_large", "history_line_small"), 1.2
    ),
    Target("interrupts off, reading", one("irqs_off"), 20_000),
    Target("interrupts off, 100,000 children", one("irqs_off_finding_100k"), 20_000),
    Target("preemption off, 100,000 children", one("preemption_off_finding_100k"), 50_000),
    Target(
        "repeated refusal, times 10 children",
        ratio("repeated_refusal_100k", "repeated_refusal_10"),
        1,
    ),
)

COMPARED_PAIRS = (
    *("wrapper_worst", "wrapper_worst_site", "wrapper_worst_stack", "probe_worst"),
    *("pair_1k_objects", "pair_1m_objects", "pair_scattered"),
)


def shown(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 3):g}"


def lines(results: Results) -> Iterator[str]:
    """Every figure, then each target whose figures were all measured."""
    for key, value in results.items():
        yield f"{key:<42}{shown(value):>12}"
    yield ""
    yield f"{'target':<42}{'figure':>12}{'must':>12}{'aim':>8}"
    for target in TARGETS:
        with suppress(KeyError):
            figure = target.figure(results)
            must = f"{'>=' if target.is_floor else '<='} {shown(target.must)}"
            aim = shown(target.aim) if target.aim else ""
            verdict = target.verdict(figure)
            yield f"{target.work:<42}{shown(figure):>12}{must:>12}{aim:>8}  {verdict}"


def against(results: Results, baseline: Results) -> Iterator[str]:
    """Whether each workload and each kind of pair costs no more than in an earlier run."""
    works = (key.removesuffix("_default") for key in results if key.endswith("_default"))
    figures = {f"{work}, times unloaded": slowdown(work) for work in works}
    figures |= {key: one(key) for key in COMPARED_PAIRS}
    yield ""
    yield f"{'against the baseline':<42}{'figure':>12}{'baseline':>12}"
    for label, figure in figures.items():
        with suppress(KeyError):
            now, then = figure(results), figure(baseline)
            verdict = "met" if round(now, 3) <= round(then, 3) else "MISSED"
            yield f"{label:<42}{shown(now):>12}{shown(then):>12}  {verdict}"
