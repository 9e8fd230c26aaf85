# SPDX-License-Identifier: GPL-2.0
"""Programs that we did not write: their stacks, and `run --strict` against their own calls."""

import json
import shlex
from collections import Counter

import pytest

from harness.lines import one

PYVERBS = """
from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPInitAttr
import os, sys
context = Context(name="rxe0")
pd, cq = PD(context), CQ(context, 8)
qps = [QP(pd, QPInitAttr(scq=cq, rcq=cq)) for _ in range(5)]
mrs = [MR(pd, 4096, 1) for _ in range(100)]
for mr in mrs[:60]:
    mr.close()
if sys.argv[1:]:
    os._exit(0)
"""

SCRIPTS = {
    "perftest": "perftest --comm_rdma_cm",
    "libfabric": "fabric_pingpong",
    "pyverbs": f"python3 -c {shlex.quote(PYVERBS)}",
    "pyverbs-abrupt": f"python3 -c {shlex.quote(PYVERBS)} abrupt",
    "ucx": "ucx_briefly",
}


@pytest.mark.soak
@pytest.mark.parametrize("name", SCRIPTS)
def test_stacks_and_leftovers(rig, name, record_property):
    rig.record()
    script = shlex.quote(f"set -e; . $WORKLOADS; {SCRIPTS[name]}")

    # Nothing is preloaded into the run that the stacks are counted on.
    agent = rig.start_agent()
    report = rig.json(f"run --strict -- bash -c {script}")
    assert report["exit_code"] == 0
    births = report["births"]

    def counts():
        return {key: int(it) for key, it in one(rig.guest.read("status"), "agent").fields.items()}

    rig.kill(agent)
    assert births["seen"] >= births["with_stack"] >= 0.99 * births["seen"] > 0
    assert counts()["lost"] + counts()["unreadable"] <= 0.01 * births["seen"]

    counting = f"env LD_PRELOAD=/usr/local/bin/libcount_verbs.so VERBS_LOG=/tmp/{name}"
    result = rig.tool(f"run --json --strict -- {counting} bash -c {script}")
    report = json.loads(result.stdout)
    assert report["exit_code"] == 0, result.stderr
    calls = Counter(rig.sh(f"cat /tmp/{name}").stdout.split())
    made = Counter({word[1:]: count for word, count in calls.items() if word[0] == "+"})
    left = made - Counter({word[1:]: count for word, count in calls.items() if word[0] == "-"})
    reclaimed = Counter()
    for row in report["reclaimed"]:
        reclaimed[row["category"]] += row["count"]
    assert made["mr"] > 0
    assert reclaimed == left
    assert result.returncode == (1 if left else 0)
    rig.assert_no_finding()
    figures = f"{births['with_stack']} of {births['seen']} with a stack; {made.total()} created"
    record_property(name, f"{figures}, left {dict(left)}")
