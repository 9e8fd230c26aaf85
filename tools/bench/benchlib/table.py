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
    limit: Callable[[Results], float]
    is_floor: bool = False


def one(key: str) -> Callable[[Results], float]:
    return lambda results: results[key]


def fixed(limit: float) -> Callable[[Results], float]:
    return lambda _: limit


def share(key: str, parts: float) -> Callable[[Results], float]:
    return lambda results: results[key] / parts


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


TARGETS = (
    Target("C pair, off, over bare", excess("wrapper_off", "bare"), fixed(8)),
    Target("Rust pair, off, over Arc", excess("wrapper_off_rust", "bare_rust"), fixed(8)),
    Target("pair, callers: 2/5 of ftrace", one("wrapper_worst"), share("ftrace_event", 2.5)),
    Target("pair, site alone: 1/4 of ftrace", one("wrapper_worst_site"), share("ftrace_event", 4)),
    Target("stacks: 1/12 of ref_tracker", one("wrapper_worst_stack"), share("ref_tracker", 12)),
    Target("stacks: 1/8 of ref_tracker", one("wrapper_worst_stack"), share("ref_tracker", 8)),
    Target("probed pair: 1/12 of bpftrace", one("probe_worst"), share("bpftrace_kstack", 12)),
    Target("QP churn, times unloaded", slowdown("qp_churn"), fixed(1.08)),
    Target("MR churn, times unloaded", slowdown("mr_churn"), fixed(1.08)),
    Target("CM connect, times unloaded", slowdown("cm_connect"), fixed(1.08)),
    Target("NVMe-oF read, times unloaded", slowdown("nvme_read"), fixed(1.08)),
    Target("round trip, times unloaded", slowdown("pingpong"), fixed(1.07)),
    Target("mlx5: QP churn, times unloaded", slowdown("qp_churn_mlx5"), fixed(1.08)),
    Target("mlx5: MR churn, times unloaded", slowdown("mr_churn_mlx5"), fixed(1.08)),
    Target("mlx5: CM connect, times unloaded", slowdown("cm_connect_mlx5"), fixed(1.08)),
    Target("mlx5: NVMe-oF read, times unloaded", slowdown("nvme_read_mlx5"), fixed(1.08)),
    Target("mlx5: round trip, times unloaded", slowdown("pingpong_mlx5"), fixed(1.07)),
    Target("round trip, mask none", ratio("pingpong_none", "pingpong_unloaded"), fixed(1.005)),
    Target("MR churn, agent: at most perf", one("mr_churn_agent"), one("mr_churn_perf")),
    Target(
        "MR churn, times without sizes",
        ratio("mr_churn_default", "mr_churn_without_sizes"),
        fixed(1.02),
    ),
    Target(
        "MR churn, times without sizes, failures",
        ratio("mr_churn_default", "mr_churn_without_failures"),
        fixed(1.02),
    ),
    Target("agent's MiB, 100 processes", one("mib_agent_100_processes"), fixed(100)),
    Target("2 threads, times 1", one("native_2_threads_separate_ratio"), fixed(1.8), is_floor=True),
    Target("1M objects, times 1,000", ratio("pair_1m_objects", "pair_1k_objects"), fixed(1.3)),
    Target("1M objects, times 1,000, natively", one("native_1m_objects_ratio"), fixed(1.5)),
    Target("births, 2 threads, times 1", one("native_2_threads_lives_ratio"), fixed(1.7), True),
    Target("MiB on 2 CPUs", memory("mib_2_cpus"), fixed(32)),
    Target("MiB on 512 CPUs, worked out", one("memory_mib_512_cpus"), fixed(128)),
    Target("bytes for each object", memory("bytes_per_object"), fixed(256)),
    Target("bytes for each QP, with its edges", one("memory_bytes_per_qp"), fixed(256)),
    # The kernel's own figure is not quite still, even with nothing to do.
    Target("whole bytes for each event", whole(memory("bytes_per_event")), fixed(0)),
    Target(
        "objects line, 16 times as many",
        ratio("objects_line_large", "objects_line_small"),
        fixed(1.2),
    ),
    Target(
        "history line, 16 times as many",
        ratio("history_line_large", "history_line_small"),
        fixed(1.2),
    ),
    Target("interrupts off, reading", one("irqs_off"), fixed(20_000)),
    Target("interrupts off, 100,000 children", one("irqs_off_finding_100k"), fixed(20_000)),
    Target("preemption off, 100,000 children", one("preemption_off_finding_100k"), fixed(50_000)),
    Target(
        "repeated refusal, times 10 children",
        ratio("repeated_refusal_100k", "repeated_refusal_10"),
        fixed(1),
    ),
)


def shown(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):g}"


def lines(results: Results) -> Iterator[str]:
    """Every figure, then each target whose figures were all measured."""
    for key, value in results.items():
        yield f"{key:<42}{shown(value):>12}"
    yield ""
    yield f"{'target':<42}{'figure':>12}{'limit':>12}"
    for target in TARGETS:
        with suppress(KeyError):
            figure, limit = target.figure(results), target.limit(results)
            met = figure >= limit if target.is_floor else figure <= limit
            bound = f"{'>=' if target.is_floor else '<='} {shown(limit)}"
            yield f"{target.work:<42}{shown(figure):>12}{bound:>12}  {'met' if met else 'MISSED'}"
