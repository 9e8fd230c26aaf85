# SPDX-License-Identifier: GPL-2.0
"""In the guest: runs the groups that its arguments name, and prints a figure a line."""

import sys

from . import Invalid, agent, pairs, readers, refusals, scale, workloads
from .kernel import module

GROUPS = {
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
    "mlx5": workloads.mlx5,
    "mr_churn": agent.mr_churn,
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
