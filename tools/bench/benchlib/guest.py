# SPDX-License-Identifier: GPL-2.0
"""In the guest: runs the groups that its arguments name, and prints a figure a line."""

import sys
from collections.abc import Callable
from functools import partial

from . import Figures, Invalid, agent, pairs, readers, refusals, scale, workloads
from .kernel import module

GROUPS: dict[str, Callable[[], Figures]] = {
    "wrapper": pairs.wrapper,
    "stack": pairs.stack,
    "probe": pairs.probe,
    "ftrace": pairs.ftrace,
    "ref_tracker": pairs.ref_tracker,
    "bpftrace": pairs.bpftrace,
    "qp_churn": workloads.qp_churn,
    "pingpong": workloads.pingpong,
    "cm_connect": workloads.cm_connect,
    "nvme_read": workloads.nvme_read,
    "mr_only": workloads.mr_churn,
    "mr_hooks": agent.mr_hooks,
    "mr_agent": agent.mr_agent,
    "qp_churn_mlx5": partial(workloads.on_mlx5, workloads.qp_churn),
    "mr_churn_mlx5": partial(workloads.on_mlx5, workloads.mr_churn),
    "pingpong_mlx5": partial(workloads.on_mlx5, workloads.pingpong),
    "cm_connect_mlx5": partial(workloads.on_mlx5, workloads.cm_connect),
    "nvme_read_mlx5": partial(workloads.on_mlx5, workloads.nvme_read),
    **{name: partial(workloads.other, name) for name in workloads.UNTUNED | workloads.KEPT},
    "scatter": scale.scatter,
    "reading": readers.reading,
    "latency": readers.latency,
    "refusals": refusals.refusals,
    "crowd": scale.crowd,
    "memory": scale.memory,
    "agent_memory": agent.agent_memory,
}


def main() -> int:
    failed = False
    with module("bench_base"):
        for name in sys.argv[1:]:
            print(f"bench: {name}", file=sys.stderr, flush=True)
            try:
                figures = list(GROUPS[name]())
            except Invalid as error:
                print(f"bench: {name} is invalid: {error}", file=sys.stderr, flush=True)
                failed = True
                continue
            for key, value in figures:
                print(key, round(value, 2), flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
