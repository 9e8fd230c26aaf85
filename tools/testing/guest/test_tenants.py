# SPDX-License-Identifier: GPL-2.0
"""What one tenant does or suffers costs no other tenant anything, and the agent recovers."""

import pytest

from harness.features import THUNKS
from harness.lines import one, select
from harness.rig import NOBODY

CPU = "/sys/devices/system/cpu/cpu1/online"

slow_on_both_kernels = pytest.mark.parametrize(
    "guest",
    [pytest.param(kernel, marks=pytest.mark.soak) for kernel in ("stock", "6.12")],
    indirect=True,
)

# Kills each of the agent's next helpers that reads a file, once that has the file open.
KILLER = """
import os, sys
agent, left = sys.argv[1], int(sys.argv[2])
print("ready", flush=True)
while left:
    for pid in open(f"/proc/{agent}/task/{agent}/children").read().split():
        try:
            if b"Describe" in open(f"/proc/{pid}/fd/0", "rb").read():
                while not os.stat(f"/proc/{pid}/fd/1").st_size:
                    pass
                os.kill(int(pid), 9)
                left -= 1
        except OSError:
            pass
"""


@pytest.fixture(autouse=True)
def _open_to_all(guest):
    guest.sh("chmod 666 /dev/infiniband/*")


def in_job(cgroup, command):
    return f"bash -c '. $WORKLOADS; in_cgroup {cgroup} {command}'"


def agent_counts(rig):
    return {key: int(count) for key, count in one(rig.guest.read("status"), "agent").fields.items()}


def await_new_stack(rig, under=""):
    """Starts programs until one gets its stack."""

    def has_stack():
        pid = rig.hold(f"{under} healthy hoard mr 1")
        rig.sh("sleep 1")
        return "program_site" in one(rig.objects("mr"), pid=pid)

    rig.guest.wait_for(has_stack)


def test_a_job_with_a_cgroup_for_each_task_has_one_share_of_the_findings(rig):
    rig.record("max_findings=8")
    rig.sh(f"! {in_job('job_2/task_0', 'leaky mr')}")
    for task in range(9):
        rig.hold(in_job(f"job_1/task_{task}", "leaky mr --hold"))
    rig.hold(in_job("job_2/task_1", "leaky mr --hold"))
    cgroups = [finding["cgroup"] for finding in rig.findings()]
    assert [cgroup for cgroup in cgroups if "job_2" in cgroup] == ["/job_2/task_0", "/job_2/task_1"]
    assert rig.drops().keys() == {"user_findings"}


def test_a_job_is_known_by_its_id_and_is_not_taken_for_one_with_a_longer_id(rig):
    rig.record()
    for job in (12, 123):
        rig.hold(in_job(f"job_{job}/task_12", f"{NOBODY} healthy hoard mr 1"))
    (row,) = rig.tool("objects --category mr --cgroup 12").stdout.splitlines()[1:]
    assert " 65534  Slurm job 12 " in row

    for job, status in ((123, 2), (12, 1)):
        rig.sh("rm -f /tmp/go /tmp/done; mkfifo /tmp/go /tmp/done")
        leak = in_job(f"job_{job}/task_12", "leaky mr")
        rig.sh(f"(read </tmp/go; {leak} || :; echo >/tmp/done) >/dev/null 2>&1 &")
        asks = "sh -c 'echo >/tmp/go; read line </tmp/done'"
        assert rig.tool(f"run --strict --cgroup job_12 -- {asks}").returncode == status


def test_a_user_who_fills_the_ledger_takes_no_other_users_objects_or_verdict(rig):
    rig.record("max_objects=1024")
    greedy = rig.hold(f"{NOBODY} healthy hoard pd 1200")
    assert rig.drops()["object_pool"] > 0
    modest = rig.hold("healthy hoard mr 10")
    assert len(rig.objects("mr", pid=modest)) == 10
    assert rig.tool("run --strict -- leaky mr --fixed").returncode == 0
    assert rig.tool(f"run --strict -- {NOBODY} leaky mr --fixed").returncode == 2

    rig.kill(greedy)
    rig.guest.wait_for(
        lambda: rig.tool(f"run --strict -- {NOBODY} leaky mr --fixed").returncode == 0
    )


def test_containers_whose_paths_differ_only_after_199_bytes_are_told_apart(rig):
    rig.record()
    rig.sh("rdma-reftrace snapshot before.snap")
    pod = f"node-{'n' * 120}/pod-{'p' * 120}"
    rig.hold(in_job(f"{pod}/container-aa11", "healthy hoard mr 5"))
    rig.hold(in_job(f"{pod}/container-bb22", "healthy hoard mr 1"))
    growth = rig.json("diff before.snap --category mr --cgroup container-aa11")["objects"]
    assert [row["growth"] for row in growth] == [5]
    assert rig.tool("metrics").stdout.count("\nrdma_reftrace_pinned_bytes{") == 2


@pytest.mark.soak
@pytest.mark.parametrize("guest", ["stock", "6.12", "5.10"], indirect=True)
def test_a_job_whose_ranks_all_end_at_once_costs_another_tenant_nothing(rig):
    """They sleep in the adapter's deregistration, in more calls than a kretprobe has places."""
    rig.record()
    agent = rig.start_agent()
    tenant = rig.hold("healthy hold")
    rig.await_stacks("--category mr")
    rig.kill(agent)

    def known():
        lines = select(rig.guest.read("objects"), pid=tenant)
        return [
            {key: value for key, value in line.fields.items() if key != "age"} for line in lines
        ]

    before = known()
    rig.add_fake("slow_ms=8000")
    rig.sh(f"chmod 666 $(uverbs_node); {NOBODY} fake_user $(uverbs_node) ranks 300; sleep 3")
    assert ("missed_call" in rig.drops()) != rig.guest.has(THUNKS)
    assert known() == before
    assert not rig.objects("mr")


@slow_on_both_kernels
def test_a_tenant_with_countless_call_paths_leaves_room_for_other_stacks(rig):
    rig.record("max_symbols=2048")
    rig.start_agent()
    greedy = rig.hold(f"prlimit --memlock=unlimited {NOBODY} services paths 3000")
    rig.guest.wait_for(lambda: agent_counts(rig)["no_room"] > 0)
    rig.await_stacks(f"--pid {rig.hold('healthy hold')} --category mr")
    rig.kill(greedy)
    await_new_stack(rig, NOBODY)


@slow_on_both_kernels
def test_a_flood_of_births_loses_only_its_own_stacks(rig):
    rig.record()
    rig.start_agent("--buffer-kb 1024")
    await_new_stack(rig)
    flood = rig.hold(f"{NOBODY} services flood 64")
    leaker = rig.hold("services drip 60")
    rig.guest.wait_for(lambda: len(rig.objects("mr", pid=leaker)) == 60)
    rig.guest.wait_for(lambda: agent_counts(rig)["lost"] > 0)
    rig.kill(flood)
    assert len(rig.await_stacks(f"--pid {leaker} --category mr")) == 60


@pytest.mark.parametrize("kills", [1, pytest.param(3, marks=pytest.mark.soak)])
def test_the_agent_recovers_from_killed_helpers(rig, kills):
    rig.record()
    agent = rig.start_agent()
    (rig.guest.dir / "killer.py").write_text(KILLER)
    killer = rig.hold(f"python3 killer.py {agent} {kills}")
    # Each copy is a file that the agent has yet to read.
    copy = "copy=$(mktemp); install $(command -v leaky) $copy"
    rig.guest.wait_until(f"{copy}; $copy mr --fixed; ! kill -0 {killer}")
    await_new_stack(rig)


def test_the_agent_recovers_from_cpu_hotplug_and_counts_each_birth_that_it_missed(rig):
    rig.record()
    agent = rig.start_agent()
    # The agent does not get to see the CPU offline.
    rig.sh(f"""
        kill -STOP {agent}; echo 0 >{CPU}; echo 1 >{CPU}
        taskset 2 hoarder exit --fixed
        kill -CONT {agent}
    """)
    rig.guest.wait_for(lambda: agent_counts(rig)["lost"] == 102)
    await_new_stack(rig, "taskset 2")
