# SPDX-License-Identifier: GPL-2.0
"""`run` as a gate: it passes only what it has checked, and blames only its own command."""

import json
import random
import re
from shlex import quote

import pytest

from harness.features import RXE_POOLS, needs
from harness.marks import marked, place
from harness.rig import NOBODY

BIN = "/usr/local/bin"
CPU = "/sys/devices/system/cpu/cpu1/online"
LEAKED = [("mr", 100), ("pd", 1)]

# A slow host can take longer than the default to run a child that nobody waits for.
STRICT = "run --strict --settle 2m"


@pytest.fixture
def gate(rig):
    rig.record()
    rig.sh("chmod 666 /dev/infiniband/*; rm -f go done; mkfifo go done")
    return rig


def run(rig, arguments, under=""):
    """The exit status and the report of `rdma-reftrace run`."""
    command, _, rest = arguments.partition(" ")
    ran = rig.sh(f"{under} rdma-reftrace {command} --json {rest}", check=False)
    assert ran.stdout, ran.stderr
    return ran.returncode, json.loads(ran.stdout)


def reclaimed(report):
    return [(row["category"], row["count"]) for row in report["reclaimed"]]


def doubts(report):
    return [blindness["reason"] for blindness in report["blind"] if blindness["decisive"]]


def start_on_request(rig, command):
    """Plays a daemon such as dockerd. Returns the command that asks it to run the job."""
    rig.start(f"bash -c {quote(f'. $WORKLOADS; read <go; ({command}); echo >done')}")
    return "sh -c 'echo >go; read line <done'"


@pytest.mark.parametrize(
    "privilege",
    [
        "chmod u+s",
        *(
            pytest.param(how, marks=pytest.mark.soak)
            for how in ("chmod g+s", "chmod 711", "setcap cap_ipc_lock+ep")
        ),
    ],
)
def test_a_privileged_program_leaks_with_its_lines(gate, privilege):
    gate.sh("mkdir -p /run/privileged; mount -t tmpfs none /run/privileged")
    gate.afterwards("umount -l /run/privileged")
    gate.sh(f"cp {BIN}/hoarder /run/privileged; {privilege} /run/privileged/hoarder")
    status, report = run(gate, f"{STRICT} -- {NOBODY} sh -c '/run/privileged/hoarder exit'")
    assert (status, reclaimed(report)) == (1, LEAKED)
    assert place(report["reclaimed"][0]["stack"][1]) == marked("hoarder.c", "pool")


def test_a_job_that_a_daemon_starts_is_checked_only_by_its_cgroup(gate):
    job = "in_cgroup ci/job_1 hoarder exit"
    status, report = run(gate, f"{STRICT} -- {start_on_request(gate, job)}")
    assert (status, doubts(report)) == (2, ["nothing_checked"])
    assert report["left_out"] == {"other_processes": 102, "filters": 0}

    status, report = run(gate, f"{STRICT} --cgroup /ci -- {start_on_request(gate, job)}")
    assert (status, reclaimed(report)) == (1, LEAKED)
    assert report["checked"] == {"objects": 102, "processes": 1}

    fixed = start_on_request(gate, f"{job} --fixed")
    assert run(gate, f"{STRICT} --cgroup /sys/fs/cgroup/ci/ -- {fixed}")[0] == 0


def test_a_cgroup_of_version_1_is_taken_in(gate):
    gate.sh("mkdir -p /run/v1; mount -t cgroup -o none,name=batch none /run/v1; mkdir /run/v1/ci1")
    gate.afterwards("rmdir /run/v1/ci1; umount /run/v1")
    asks = start_on_request(gate, "echo 0 >/run/v1/ci1/cgroup.procs; exec hoarder exit")
    status, report = run(gate, f"{STRICT} --cgroup /run/v1/ci1 -- {asks}")
    assert (status, reclaimed(report)) == (1, LEAKED)


def test_a_mistyped_filter_or_cgroup_gives_no_verdict(gate):
    ran = gate.tool(f"{STRICT} --owner horder -- hoarder exit")
    assert ran.returncode == 2
    assert "checked 0 objects; left out 102 objects that the filters did not match" in ran.stdout
    status, report = run(gate, f"{STRICT} --cgroup /no-such-job -- leaky mr --fixed")
    assert (status, doubts(report)) == (2, ["cgroup"])


def test_a_leak_on_a_cpu_that_has_come_back_has_its_lines(gate):
    script = f"echo 0 >{CPU}; echo 1 >{CPU}; sleep 1; taskset -c 1 hoarder exit"
    status, report = run(gate, f"{STRICT} -- sh -c '{script}'")
    assert (status, sum(count for _, count in reclaimed(report))) == (1, 101)
    assert report["births"]["with_stack"] > 0


def test_a_child_is_waited_for_and_one_that_outlives_settle_gives_no_verdict(gate):
    status, report = run(gate, f"{STRICT} -- sh -c '(sleep 1; hoarder exit) &'")
    assert (status, reclaimed(report)) == (1, LEAKED)

    gate.afterwards("pkill -9 -x healthy; while pgrep -x healthy; do sleep 0.1; done")
    daemon = "bash -c 'read -r _ < <(exec healthy hoard mr 2 2>&1)'"
    status, report = run(gate, f"run --strict --settle 0 -- {daemon}")
    assert (status, doubts(report)) == (2, ["lingering"])
    assert [name.partition("[")[0] for name in report["lingering"]] == ["healthy"]


def test_a_child_that_the_tool_inherits_is_not_waited_for(gate):
    gate.afterwards("pkill -f '^sleep 777'")
    script = f"sleep 777 >&- 2>&- & exec rdma-reftrace {STRICT} -- leaky mr --fixed"
    gate.sh(f"sh -c '{script}'", timeout=100)


def test_a_process_that_is_orphaned_in_another_pid_namespace_gives_no_verdict(gate):
    init = gate.hold("unshare -p -f --kill-child sh -c 'echo ready; exec sleep inf'")
    enter = f"nsenter --pid=/proc/{init}/ns/pid_for_children"
    orphan = f'{enter} sh -c "(read line <go; hoarder exit; echo >done) &"'
    script = f"leaky mr --fixed; {orphan}; echo >go; read line <done"
    status, report = run(gate, f"{STRICT} -- sh -c '{script}'")
    assert (status, doubts(report)) == (2, ["escaped"])


@pytest.mark.parametrize("count", [1500, pytest.param(20000, marks=pytest.mark.soak)])
def test_births_that_outrun_the_buffers_cost_only_their_stacks(gate, count):
    small = "--buffer-kb 64" * (count < 20000)
    status, report = run(gate, f"{STRICT} {small} -- healthy churn pd {count}")
    assert (status, report["checked"]["objects"]) == (0, count + 3)


def test_a_leftover_whose_stack_was_lost_neither_passes_nor_fails_a_suppression(gate):
    (gate.guest.dir / "known").write_text("library: hoarder\n")
    script = "kill -STOP $PPID; taskset 1 hoarder exit; kill -CONT $PPID"
    status, report = run(gate, f"{STRICT} --buffer-kb 64 --suppressions known -- sh -c '{script}'")
    assert (status, doubts(report)) == (2, ["stacks"])


@pytest.mark.parametrize("under", ["", "unshare -p -f --mount-proc"], ids=["host", "namespace"])
def test_nothing_of_a_stranger_is_counted_or_printed(gate, under):
    gate.afterwards("pkill -9 -x 'rping|leaky'; while pgrep -x 'rping|leaky'; do sleep 0.1; done")
    stranger = "hoarder exit; read < <(exec leaky mr --hold); start_traffic"
    asks = start_on_request(gate, stranger)
    own = f"sh -c {quote(f'healthy churn mr 1; {asks}')}"
    ran = gate.sh(f"{under} rdma-reftrace {STRICT} -- {own}", check=False)
    assert gate.findings()
    assert (ran.returncode, ran.stderr) == (0, "")
    checked, verdict = ran.stdout.splitlines()
    assert checked.startswith("checked 4 objects in 1 process; left out 1")
    assert verdict == "nothing was left behind or refused"


def test_runs_that_go_on_at_once_each_have_their_own_verdict(gate):
    statuses = gate.sh(f"""
        rdma-reftrace {STRICT} -- sh -c 'read line <go; hoarder exit; echo >done' >&2 &
        rdma-reftrace {STRICT} -- sh -c 'leaky mr --fixed; echo >go; read line <done' >&2
        echo $?; wait $! || echo $?
    """)
    assert statuses.stdout.split() == ["0", "1"]


def test_a_finding_is_printed_at_once_and_sigterm_gives_the_report_so_far(gate):
    def stopped(command, sign):
        output = gate.sh(f"""
            rdma-reftrace {STRICT} -- {command} >report 2>&1 &
            await grep -q '{sign}' report
            kill -TERM $!
            wait $! || echo "status $?"
            cat report
        """)
        gate.guest.wait_until("! pgrep -x 'leaky|healthy'")
        return output.stdout

    report = stopped("leaky mr --hold", "^Finding 1 (busy, open): leaky.* could not destroy PD")
    assert report.startswith("status 1")
    assert len(re.findall(r"^MR \d+ .*was made", report, re.M)) == 1
    assert re.search(r"^ +forget_mr +leaky.c:\d+$", report, re.M)
    report = stopped("healthy hoard mr 2", "ready")
    assert report.startswith("status 2")
    assert "this is the report so far" in report
    assert "checked 5 objects in 1 process" in report


@needs(RXE_POOLS)
def test_the_first_connection_is_not_blamed_for_elements_that_are_found_late(rig):
    rig.add_link()
    rig.record("debug_mask=all")
    status, report = run(rig, f"{STRICT} -- bash -c '. $WORKLOADS; rping_briefly >/dev/null'")
    assert (status, report["references"], report["objects"]) == (0, [], [])


LEAKING = ["hoarder exit", "hoarder close", "leaky mr", "leaky qp"]
CORRECT = [*(f"{program} --fixed" for program in LEAKING), "healthy churn mr 100"]

# Each turns a command into one that runs it in some surroundings. The first is innermost, since
# the end of a PID namespace would kill a daemon inside it.
SURROUNDINGS = {
    "set-id": lambda command: f"{NOBODY} env PATH=/run/set-id:$PATH sh -c {quote(command)}",
    "namespaces": lambda command: f"unshare -p -f -m -i -C sh -c {quote(command)}",
    "forks": lambda command: f"( ({command}) & true & wait )",
    "daemon": lambda command: f"setsid -f sh -c {quote(command)}",
    "hotplug": lambda command: f"echo 0 >{CPU}; echo 1 >{CPU}; taskset 2 sh -c {quote(command)}",
}


@pytest.mark.parametrize(
    ("seed", "rounds"),
    [(1, 8), *(pytest.param(seed, 40, marks=pytest.mark.soak) for seed in (2, 3))],
)
def test_a_leak_never_passes_and_a_correct_program_never_fails(gate, seed, rounds):
    gate.sh(f"""
        mkdir -p /run/set-id; mount -t tmpfs none /run/set-id
        install -m 4755 {BIN}/{{hoarder,leaky,healthy}} /run/set-id
    """)
    gate.afterwards("umount -l /run/set-id")
    chance, undecided = random.Random(seed), []
    for number in range(rounds):
        leaks = number % 2 == 0
        command = chance.choice(LEAKING if leaks else CORRECT)
        for surround in SURROUNDINGS.values():
            command = surround(command) if chance.random() < 0.5 else command
        under = chance.choice(["", "unshare -p -f --mount-proc"])
        sizes = chance.choice(["", "--buffer-kb 64 --stack-kb 1"])
        neighbour = chance.choice(["true", "sh -c 'hoarder exit; ! leaky mr'"])
        script = f"{under} rdma-reftrace {STRICT} {sizes} -- sh -c {quote(command)}"
        ran = gate.sh(f"""
            repeat {neighbour} 2>/dev/null
            {script} >&2 && echo 0 || echo $?
            stop_repeating
        """)
        status = int(ran.stdout)
        assert status != (0 if leaks else 1), (script, neighbour, ran.stderr)
        undecided += [ran.stderr] * (status == 2)
    # A gate that always said 2 would pass so far. Kprobes do miss a call now and then.
    assert len(undecided) <= rounds // 8, undecided
